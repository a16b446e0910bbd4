"""The corrections in a write, which go into the encrypted details of its event so that a restore can repeat them.

The log holds no records, so a restore loses every write since the backup. That must not bring back a record that has
since been found to be wrong, to be another patient's, or to be sensitive, nor words that were taken out of one.
"""

from collections.abc import Iterable, Mapping
from contextlib import suppress

import msgspec

from ehr.fhir.removals import removals
from ehr.fhir.status import IN_ERROR, status_of
from ehr.gate.changes.edits import KEPT_BY_A_RETIRED_CHART, Edit
from ehr.metadata.ids import owner_of
from ehr.metadata.labels.handling import NOPAT
from ehr.metadata.records import RecordMetadata
from policies.ledger import Details
from privacy.keys.cipher import Unreadable

_KEY = "corrections"
_MERGING_ACTS = ("merge", "correct-charts")


class Corrections(msgspec.Struct, omit_defaults=True):
    """A stored format. Every member names records by their ids."""

    removed: list[str] = []  # deleted, moved away or entered in error
    returned: list[str] = []  # back in the chart, after one of those
    moved: list[tuple[str, str, bool]] = []  # as in `remnants.Move`
    labelled: dict[str, list[str]] = {}  # the record's own categories, where they have changed
    restricted: dict[str, list[str]] = {}  # those of its `restrictions` that are new
    cut: dict[str, list[str]] = {}  # as in `ehr.fhir.removals`

    @classmethod
    def logged_in(cls, details: Details) -> "Corrections":
        return msgspec.convert(details.get(_KEY, {}), cls)


def restrictions(record: RecordMetadata) -> set[str]:
    """The codes of its own security labels that keep it from someone, other than categories."""
    return {code for code in ("R", "V") if record.marks.level == code} | ({NOPAT} if record.marks.nopat else set())


def cuts_in(edit: Edit, changed: Iterable[RecordMetadata]) -> dict[str, list[str]]:
    """What the edit takes out of each record. It reads their content, so call it before any lock is taken."""
    found = {}
    for after in changed:
        before = edit.before.get(after.id)
        if before is None or after.withdrawn or after.type == "Consent":
            continue
        if before.versions[-1].digest != after.versions[-1].digest:
            with suppress(Unreadable):  # a damaged record can still be replaced
                found[after.id] = removals(edit.content(before), edit.contents.get(after.id) or edit.content(after))
    return found


def correction_details(
    edit: Edit, act: str, changed: Iterable[str], cuts: Mapping[str, list[str]], *, is_last: bool
) -> Details:
    """For one event, which logs the `changed` records. Most writes correct nothing, and get no details."""
    # A restore learns of a merge from the charts' links, and moves those records itself.
    merged = {one.left for one in edit.moves if act in _MERGING_ACTS and one.to != owner_of(one.to)}
    found = Corrections()
    if is_last:
        found.moved += (one for one in edit.moves if one.left not in merged)
        found.removed += (id_ for id_ in edit.deleted_elsewhere if edit.records[id_].withdrawn)
    for id_ in changed:
        before, after = edit.before.get(id_), edit.records[id_]
        if before is None or before.version == after.version or id_ in merged:
            continue
        if _own_labels(after) != _own_labels(before):
            found.labelled[id_] = sorted(_own_labels(after))
        if added := restrictions(after) - restrictions(before):
            found.restricted[id_] = sorted(added)
        if cuts.get(id_):
            found.cut[id_] = cuts[id_]
        if after.void == before.void and after.withdrawn == before.withdrawn:
            continue
        if not (after.withdrawn or (after.void and status_of(edit.content(after)) == IN_ERROR)):
            found.returned.append(id_)
        elif after.type not in KEPT_BY_A_RETIRED_CHART:  # the log itself has the end of a consent
            found.removed.append(id_)
    return {} if found == Corrections() else {_KEY: found}


def _own_labels(record: RecordMetadata) -> frozenset[str]:
    return record.marks.categories | record.chosen if record.corrected is None else record.corrected
