"""Works out which patient's chart each write of a request goes to."""

import re
from collections import defaultdict
from collections.abc import Mapping

from ehr.fhir.references import references_in, target_of
from ehr.fhir.subjects import listed_references, owner_references
from ehr.metadata.ids import in_directory, owner_of
from ehr.metadata.submissions import Submission
from wardkey.api.write.writes import NEVER_DELETED, Write

_CHART = re.compile(r"[0-9a-f]{16}")


def owners_of(submissions: Mapping[Write, Submission]) -> dict[Write, str]:
    """Returns each write's patient. One that names none, such as a Medication, goes with those linked to it."""
    owners = {write: owner for write, one in submissions.items() if (owner := _named_owner(write, one))}
    named = {f"{one.type}/{one.record or one.key}": write for write, one in submissions.items()}
    linked: dict[Write, list[Write]] = defaultdict(list)
    for write, one in submissions.items():
        for other in filter(None, (named.get(one.meaning(key)) for _, key in references_in(one.resource))):
            linked[write].append(other)
            linked[other].append(write)
    placed = list(owners)
    for write in placed:
        for other in linked[write]:
            if other not in owners:
                owners[other] = owners[write]
                placed.append(other)
            elif owners[other] != owners[write]:
                raise other.problem(422, "business-rule", "It is linked to the records of more than one patient.")
    if loose := next((write for write in submissions if write not in owners), None):
        raise loose.problem(422, "required", "It must name its patient, with a reference such as Patient/ID.")
    return owners


def _named_owner(write: Write, submission: Submission) -> str:
    """Returns the patient whom the write names, if any. The gate checks that it is about no other."""
    if write.moves and write.type not in NEVER_DELETED:
        for name, id_, _ in (target_of(submission.meaning(key)) for key in owner_references(write.resource)):
            if name == "Patient" and _CHART.fullmatch(id_):
                return id_  # if that is another patient, the record moves
    if submission.record or write.type == "Patient":
        return owner_of(submission.record or submission.key)
    for key in (*owner_references(write.resource), *listed_references(write.resource)):
        name, id_, _ = target_of(submission.meaning(key))
        if name == "Patient" and id_:
            return id_
        if write.type == "Provenance" and "-" in id_ and not in_directory(id_):
            return owner_of(id_)
    return ""
