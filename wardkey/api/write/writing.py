"""Creating and updating. One write and a transaction take the same way: all of it is stored, or none."""

import logging
import re
import secrets
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from ehr import gate
from ehr.fhir.elements import text
from ehr.fhir.references import references_in, target_of
from ehr.fhir.subjects import listed_references, owner_references
from ehr.fhir.types import CHART_TYPES
from ehr.gate import ChartChanges
from ehr.gate.rendering import ReleasedRecord
from ehr.marks import drop_reference
from ehr.metadata.ids import in_directory, new_patient_id, owner_of
from ehr.metadata.submissions import Conflict, InvalidRecord, OverQuota, Submission
from policies import ledger
from wardkey.api.caller import Caller
from wardkey.api.outcomes import NOT_FOUND, NOT_WRITTEN, Issue, Problem
from wardkey.api.search.including import fetch
from wardkey.api.write.links import Links, Write
from wardkey.api.write.validation import validate

READ_ONLY = "Practitioners, organisations and the rest of the directory come in by import only."
_VERSION = re.compile(r'(?:W/)?"?([1-9]\d{0,8})"?', re.ASCII)
_REFUSALS: dict[type[InvalidRecord], tuple[int, str]] = {Conflict: (412, "conflict"), OverQuota: (413, "too-costly")}
_log = logging.getLogger(__name__)


class Written(NamedTuple):
    location: str  # below the base
    record: ReleasedRecord | None  # as the caller now reads it, if they may
    created: bool


def store(caller: Caller, writes: Sequence[Write]) -> list[Written]:
    """Raises `Problem`. Validation costs the most, so it waits until the gate has admitted the caller."""
    for write in writes:
        _check(caller, write)
    try:
        submissions, changes = _changes(caller, writes)
        result = gate.write(caller.actor, changes)
    except gate.Refused:
        raise refusal(updating=writes[0].id is not None) from None
    except InvalidRecord as invalid:
        where = {submission: write.where for write, submission in submissions.items()}
        status, code = _REFUSALS.get(type(invalid), (422, "business-rule"))
        issues = (Issue(code, f"Not stored: {one.reason}.", where.get(one.submission, "")) for one in invalid.faults)
        raise Problem(status, *issues) from None
    ids = dict(zip((one for change in changes for one in change.submissions), result.records, strict=True))
    stored = {write: ids[submissions[write]] for write in writes}
    shown = _read_back(caller, {f"{write.type}/{id_}" for write, id_ in stored.items()})

    def written(write: Write, id_: str) -> Written:
        version = f"/_history/{shown[id_].version}" if id_ in shown else ""
        return Written(f"{write.type}/{caller.marker.id_of(id_)}{version}", shown.get(id_), write.id is None)

    return [written(write, id_) for write, id_ in stored.items()]


def refusal(*, updating: bool) -> Problem:
    return Problem(404, NOT_FOUND) if updating else Problem(403, NOT_WRITTEN)


def _read_back(caller: Caller, references: set[str]) -> dict[str, ReleasedRecord]:
    """The write has committed. An error now would make the client send it again, so it is answered without content."""
    try:
        return {one.id: one for one in fetch(caller, references)}
    except Exception:
        _log.exception("a write was stored, and could not be read back")
        return {}


def _check(caller: Caller, write: Write) -> None:
    if write.type not in CHART_TYPES:
        raise write.problem(422, "not-supported", f"Only records of a chart are written here. {READ_ONLY}")
    caller.require(write.type, "c" if write.id is None else "u")
    if write.id is None:
        write.resource.pop("id", None)  # FHIR has the server ignore it
    elif write.resource.get("id") != write.id:
        raise write.problem(400, "invalid", "The resource's id must be the one in its URL.")


def _changes(caller: Caller, writes: Sequence[Write]) -> tuple[dict[Write, Submission], list[ChartChanges]]:
    """Each write's submission, valid and with its references resolved, and the same by chart."""
    submissions = {write: _submission(caller, write) for write in writes}
    links = Links(caller, {write: one.record or one.key for write, one in submissions.items()})
    submissions = {write: replace(one, neighbours=links.found[write]) for write, one in submissions.items()}
    links.look_up_patients()
    owners, charts = _owners(submissions), defaultdict(list)
    for write, patient in owners.items():
        charts[patient].append(submissions[write])
    new = {submissions[write].key for write in writes if write.type == "Patient" and write.id is None}
    changes = [ChartChanges(patient, some, patient in new) for patient, some in charts.items()]
    for change in changes:
        permissions = gate.permissions(caller.actor, change.patient)
        permissions.exists |= change.new
        ledger.require(permissions, "write", change.asked.kinds)
    for write in writes:
        validate(write.resource, write.where)
        drop_reference(write.resource)
    links.look_up_the_rest(owners)
    return submissions, changes


def _submission(caller: Caller, write: Write) -> Submission:
    """A new Patient's key is the id of their chart."""
    record = None if write.id is None else caller.incoming(write.id)
    key = "" if record else new_patient_id() if write.type == "Patient" else secrets.token_hex(8)
    after = _version_seen(write) if record else None
    aliases = tuple(filter(None, (write.sent_id, write.sent_url)))
    return Submission(write.resource, key, record=record, after=after, aliases=aliases)


def _version_seen(write: Write) -> int | None:
    given = write.if_match or text(write.resource, "meta.versionId")
    if not given and write.type == "Consent":
        return None  # a patient's latest word stands, whatever came before it
    if not (match := _VERSION.fullmatch(given)):
        raise write.problem(400, "required", 'An update needs the version that you read, as If-Match: W/"1".')
    return int(match[1])


def _owners(submissions: Mapping[Write, Submission]) -> dict[Write, str]:
    """Whose chart each goes to. One that names no patient, such as a Medication, goes with those it is linked to."""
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
    """The gate checks that the record is about this patient and no other."""
    if submission.record or write.type == "Patient":
        return owner_of(submission.record or submission.key)
    for key in (*owner_references(write.resource), *listed_references(write.resource)):
        name, id_, _ = target_of(submission.meaning(key))
        if name == "Patient" and id_:
            return id_
        if write.type == "Provenance" and "-" in id_ and not in_directory(id_):
            return owner_of(id_)
    return ""
