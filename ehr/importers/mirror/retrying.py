"""Keeps track of the records that can't be stored yet, so that the cursor can pass them and none is lost."""

from collections.abc import Collection, Mapping

import msgspec

from ehr.importers.report import Remark
from ehr.importers.routing import NO_PATIENT
from privacy.models import organisation_keys

MOST_WAITING = 1000  # with more records than this waiting for their patients, the cursor stays where it is


class Retries:
    """The Type/id of each record that is to be read again.

    A record whose patient has not come waits for as long as that takes. One that names no patient may belong with a
    record that comes a little later, but often belongs with none, so it is tried in one further pull only. A Binary
    never waits, because it is fetched with whatever cites it.
    """

    def __init__(self, feed: str, sealed: bytes) -> None:
        self._place = f"mirror/{feed}"
        stored = organisation_keys().details.open(sealed, self._place) if sealed else b"[]"
        self._from_earlier_pulls = frozenset(msgspec.json.decode(stored, type=list[str]))
        self.waiting = set(self._from_earlier_pulls)
        self._without_patient: set[str] = set()
        self.remarks: dict[str, Remark] = {}  # for the pull's report

    def add(self, rejected: Mapping[str, Remark]) -> None:
        self.remarks |= rejected
        for reference, remark in rejected.items():
            if remark.reason.endswith(NO_PATIENT):
                if len(self.waiting) < MOST_WAITING:
                    self.waiting.add(reference)
                    self._without_patient.add(reference)
            elif not reference.startswith("Binary/"):
                self.waiting.add(reference)

    def tried(self, fetched: Collection[str], rejected: Mapping[str, Remark]) -> None:
        """All that waited have been asked for. These were `fetched`, Binaries too, and these `rejected` again."""
        self.remarks = {one: remark for one, remark in self.remarks.items() if one not in fetched}
        self.waiting = set()
        self.add(rejected)
        self.waiting -= self._without_patient & self._from_earlier_pulls

    def sealed(self) -> bytes | None:
        """For the cursor. It is None if too many wait, in which case the cursor must not move."""
        if len(self.waiting - self._without_patient) > MOST_WAITING:
            return None
        listed = msgspec.json.encode(sorted(self.waiting))
        return organisation_keys().details.seal(listed, self._place) if self.waiting else b""
