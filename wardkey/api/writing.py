"""Creating and updating. One write and a transaction take the same way: all of it is stored, or none."""

import re
import secrets
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from uuid import uuid4

from ehr import gate
from ehr.fhir.codec import Resource
from ehr.fhir.elements import text
from ehr.fhir.references import attachments_in, references_in, target_of
from ehr.fhir.subjects import listed_references, owner_references
from ehr.fhir.types import CHART_TYPES
from ehr.filing.submissions import Conflict, Filing, Submission, Unfit
from ehr.marking import drop_reference
from wardkey.api.caller import Caller
from wardkey.api.including import fetch, reference_to
from wardkey.api.outcomes import NOT_FOUND, NOT_WRITTEN, Issue, Problem
from wardkey.api.validation import validate

READ_ONLY = "Practitioners, organisations and the rest of the directory come in by import only."
_VERSION = re.compile(r'(?:W/)?"?([1-9]\d{0,8})"?', re.ASCII)


@dataclass(eq=False)
class Write:
    resource: Resource
    where: str  # its FHIRPath in the request
    id: str | None = None  # of the record to update, as the caller knows it
    if_match: str = ""
    url: str = field(default_factory=lambda: f"urn:uuid:{uuid4()}")  # by which the request's other writes cite it

    @property
    def type(self) -> str:
        name: str = self.resource["resourceType"]
        return name

    def problem(self, status: int, code: str, words: str) -> Problem:
        return Problem(status, Issue(code, words, self.where))


class Written(NamedTuple):
    resource: Resource  # as the caller now reads it; only its type and id if they may not
    created: bool


def store(caller: Caller, writes: Sequence[Write]) -> list[Written]:
    """Raises `Problem`."""
    for write in writes:
        _check(caller, write)
        _bring_in(caller, write.resource)
    submissions = _submissions(caller, writes)
    charts: dict[str, list[Write]] = defaultdict(list)
    for write, patient in _owners(submissions).items():
        charts[patient].append(write)
    new = {submissions[write].key for write in writes if write.type == "Patient" and write.id is None}
    filings = [Filing(patient, [submissions[one] for one in some], patient in new) for patient, some in charts.items()]
    try:
        filed = gate.file(caller.actor, filings)
    except gate.Refused:
        raise (Problem(404, NOT_FOUND) if writes[0].id else Problem(403, NOT_WRITTEN)) from None
    except Unfit as unfit:
        where = {submission: write.where for write, submission in submissions.items()}
        status, code = (412, "conflict") if isinstance(unfit, Conflict) else (422, "business-rule")
        issues = (Issue(code, f"Not stored: {one.reason}.", where.get(one.submission, "")) for one in unfit.faults)
        raise Problem(status, *issues) from None
    ids = dict(zip((write for some in charts.values() for write in some), filed.records, strict=True))
    bare = [{"resourceType": write.type, "id": ids[write]} for write in writes]
    shown = {one["id"]: one for one in fetch(caller, set(map(reference_to, bare)))}
    return [
        Written(caller.outgoing(shown.get(one["id"], one)), write.id is None)
        for write, one in zip(writes, bare, strict=True)
    ]


def _check(caller: Caller, write: Write) -> None:
    if write.type not in CHART_TYPES:
        raise write.problem(422, "not-supported", f"Only records of a chart are written here. {READ_ONLY}")
    caller.require(write.type, "c" if write.id is None else "u")
    if write.id is None:
        write.resource.pop("id", None)  # FHIR has the server ignore it
    elif write.resource.get("id") != write.id:
        raise write.problem(400, "invalid", "The resource's id must be the one in its URL.")
    validate(write.resource, write.where)


def _bring_in(caller: Caller, resource: Resource) -> None:
    """In place."""
    drop_reference(resource)
    pending: list[Any] = [resource]
    while pending:
        node = pending.pop()
        if type(node) is dict:
            if type(node.get("reference")) is str:
                node["reference"] = caller.incoming(node["reference"])
            pending += node.values()
        elif type(node) is list:
            pending += node
    for attachment in attachments_in(resource):
        if "Binary/" in text(attachment, "url"):
            attachment["url"] = caller.incoming(attachment["url"])


def _submissions(caller: Caller, writes: Sequence[Write]) -> dict[Write, Submission]:
    """A new Patient's key is the id of their chart."""
    submissions: dict[Write, Submission] = {}
    neighbours: dict[str, str] = {}
    for write in writes:
        record = None if write.id is None else caller.incoming(write.id)
        key = "" if record else gate.new_patient_id() if write.type == "Patient" else secrets.token_hex(8)
        neighbours[caller.incoming(write.url)] = f"{write.type}/{record or key}"
        after = _version_seen(write) if record else None
        submissions[write] = Submission(write.resource, key, neighbours=neighbours, record=record, after=after)
    return submissions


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
        return gate.owner_of(submission.record or submission.key)
    for key in (*owner_references(write.resource), *listed_references(write.resource)):
        name, id_, _ = target_of(submission.meaning(key))
        if name == "Patient" and id_:
            return id_
        if write.type == "Provenance" and "-" in id_ and not gate.in_directory(id_):
            return gate.owner_of(id_)
    return ""
