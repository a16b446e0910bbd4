"""What a rule can do during a write: save new versions of other records, and add steps to the transaction."""

from collections.abc import Callable, Iterable, Iterator
from datetime import date
from typing import Any, NamedTuple

from msgspec.structs import replace

from ehr.fhir.codec import Resource, encode
from ehr.fhir.digests import digest_of
from ehr.gate.changes.edits import MOST_VERSIONS, Edit
from ehr.gate.readers import addressed_staff
from ehr.gate.store import blind_index
from ehr.metadata.records import RecordMetadata, Version
from ehr.metadata.submissions import Fault, InvalidRecord, Submission
from ehr.notifications import Link, notify
from ehr.periods import day_of
from policies.ledger import Chain

Step = Callable[[Chain], object]


class Changed(NamedTuple):
    before: RecordMetadata | None
    after: RecordMetadata
    by_source: bool  # and not by someone who works in Wardkey, or by another rule


class Dependents:
    """The versions that a rule saves are attributed to the writer, who needs no right to see or change them."""

    def __init__(self, edit: Edit) -> None:
        self.edit, self.day = edit, day_of(edit.chain.context.time)
        self.today = self.day.isoformat()
        self.amended: list[str] = []
        self._steps: list[Step] = []
        self._told: set[tuple[str, str]] = set()

    def changed(self, *types: str) -> Iterator[Changed]:
        """Yields the records of these types that have a new version. Moving a record in a merge does not count."""
        edit = self.edit
        for id_ in dict.fromkeys([*edit.written, *self.amended]):
            before, after = edit.before.get(id_), edit.records[id_]
            if after.type in types and id_ not in edit.copied and (before is None or before.version != after.version):
                yield Changed(before, after, after.versions[-1].imported)

    def stored(self, *types: str) -> list[RecordMetadata]:
        """Returns the chart's records of these types, as they will be after the write."""
        self.edit.fetch(types=types)
        return [one for one in self.edit.records.values() if one.type in types and not one.shadowed]

    def amend(self, record: RecordMetadata, content: Resource, *, labelled_like: Version | None = None) -> None:
        """Gives the record a new version, which keeps the labels and the review of its last unless told otherwise."""
        edit, counted = self.edit, self.edit.outcomes.copy()
        if record.version >= MOST_VERSIONS:
            return
        submission = Submission(content, "", neighbours={one.key: one.means for one in record.links}, record=record.id)
        edit.add_version(record.id, submission, encode(content), digest_of(content))
        edit.outcomes, new = counted, edit.records[record.id]
        own = {name: getattr(new.versions[-1], name) for name in ("digest", "saved", "by", "imported", "batch", "home")}
        version = replace(labelled_like or record.versions[-1], **own)
        edit.records[record.id] = replace(new, versions=(*record.versions, version))
        edit.contents[record.id] = content
        self.amended.append(record.id)

    def put(self, record: RecordMetadata, **elements: Any) -> None:
        self.amend(record, self.edit.content(record) | elements)

    def refuse(self, record: RecordMetadata, reason: str) -> None:
        """Raises `InvalidRecord`, if the record is one that the actor has entered."""
        if (submission := self.edit.written.get(record.id)) and not submission.imported:
            raise InvalidRecord(Fault(submission, reason))

    def then(self, step: Step) -> None:
        self._steps.append(step)

    def tell(self, who: Callable[[Chain], Iterable[str]], message: str, link: Link | None = None) -> None:
        """Notifies these accounts when the write commits. Nobody gets the same text twice from one write."""

        def step(chain: Chain) -> None:
            accounts = [one for one in who(chain) if (one, message) not in self._told]
            self._told.update((one, message) for one in accounts)
            notify(chain, accounts, message, link)

        self.then(step)

    def tell_addressees(self, record: RecordMetadata, message: str, link: Link) -> None:
        """Notifies the record's pharmacy or insurer. One that loses access with this write gets no link."""
        self.tell(lambda chain: addressed_staff(chain, record), message, link)
        self.tell(lambda chain: addressed_staff(chain, record, formerly=True), message)

    def look_again(self, day: date) -> None:
        self.then(lambda chain: look_again(chain.name, max(day, self.day)))

    def commit(self, chain: Chain) -> None:
        """Call it in the write's transaction, once the records are stored."""
        for step in self._steps:
            step(chain)


def look_again(patient: str, day: date) -> None:
    """Schedules the chart for `catching_up` on that day."""
    blind_index.update(set(), {(blind_index.due_term(day), patient)})
