"""The corrections in a write, which go into the encrypted details of its event so that a restore can repeat them.

The log holds no records, so a restore loses every write since the backup. That must not bring back a record that has
since been found to be wrong, to be another patient's, or to be sensitive.
"""

from collections.abc import Iterable

import msgspec

from ehr.fhir.status import IN_ERROR, status_of
from ehr.gate.changes.edits import KEPT_BY_A_RETIRED_CHART, Edit
from ehr.metadata.ids import owner_of
from ehr.metadata.records import RecordMetadata
from policies.ledger import Details

_KEY = "corrections"
_MERGING_ACTS = ("merge", "correct-charts")


class Corrections(msgspec.Struct, omit_defaults=True):
    """A stored format. Every member names records by their ids."""

    removed: list[str] = []  # deleted, moved away or entered in error
    returned: list[str] = []  # back in the chart, after one of those
    moved: list[tuple[str, str, bool]] = []  # as in `remnants.Move`
    labelled: dict[str, list[str]] = {}  # the record's own categories, where they have changed

    @classmethod
    def logged_in(cls, details: Details) -> "Corrections":
        return msgspec.convert(details.get(_KEY, {}), cls)


def correction_details(edit: Edit, act: str, changed: Iterable[str]) -> Details:
    """Most writes correct nothing, and get no details."""
    # A restore learns of a merge from the charts' links, and moves those records itself.
    merged = {one.left for one in edit.moves if act in _MERGING_ACTS and one.to != owner_of(one.to)}
    found = Corrections(moved=[one for one in edit.moves if one.left not in merged])
    for id_ in changed:
        before, after = edit.before.get(id_), edit.records[id_]
        if before is None or before.version == after.version or id_ in merged:
            continue
        if _own_labels(after) != _own_labels(before):
            found.labelled[id_] = sorted(_own_labels(after))
        if after.void == before.void and after.withdrawn == before.withdrawn:
            continue
        if not (after.withdrawn or (after.void and status_of(edit.content(after)) == IN_ERROR)):
            found.returned.append(id_)
        elif after.type not in KEPT_BY_A_RETIRED_CHART:  # the log itself has the end of a consent
            found.removed.append(id_)
    return {} if found == Corrections() else {_KEY: found}


def _own_labels(record: RecordMetadata) -> frozenset[str]:
    return record.marks.categories | record.chosen if record.corrected is None else record.corrected
