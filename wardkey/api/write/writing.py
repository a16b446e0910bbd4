"""Creates, updates, patches and deletes records. A single write and a transaction are stored whole or not at all."""

import logging
import re
import secrets
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from ehr import gate
from ehr.fhir.codec import decode, encode
from ehr.fhir.elements import text
from ehr.fhir.search.subsets import is_subsetted
from ehr.fhir.subjects import owner_references
from ehr.fhir.types import CHART_TYPES
from ehr.gate import ChartChanges, MoveRecords
from ehr.gate.changes.consequences import NOT_THEIRS
from ehr.gate.changes.records import Change
from ehr.gate.rendering import ReleasedRecord
from ehr.gate.writing import Then
from ehr.marks import drop_reference
from ehr.metadata.ids import new_patient_id, owner_of
from ehr.metadata.submissions import Conflict, InvalidRecord, OverQuota, Submission
from policies import ledger
from wardkey.api.caller import Caller, Permission
from wardkey.api.outcomes import NOT_FOUND, NOT_WRITTEN, STALE, Issue, Problem
from wardkey.api.search.including import fetch
from wardkey.api.write.conditions import resolve_conditions
from wardkey.api.write.contained import check_contained_ids
from wardkey.api.write.links import Links
from wardkey.api.write.merges import follow_links
from wardkey.api.write.owners import owners_of
from wardkey.api.write.patching import apply_patch
from wardkey.api.write.validation import validate
from wardkey.api.write.writes import NEVER_DELETED, Write, require_within_filters, stored_copy

_READ_ONLY = "Practitioners, organisations and the rest of the directory can only be imported."
_SCOPES: dict[str, Permission] = {"POST": "c", "PUT": "u", "PATCH": "u", "DELETE": "d"}
_HINTS = {NOT_THEIRS: " To move a record, PUT it to Type?_id=ID&patient=ITS-PRESENT-PATIENT."}
_ONLY_A_PART = "Not stored: it is tagged SUBSETTED, so saving it would erase the rest. Read it whole, or patch it."
_ATTEMPTS = 10
_VERSION = re.compile(r'(?:W/)?"?([1-9]\d{0,8})"?', re.ASCII)
_REFUSALS: dict[type[InvalidRecord], tuple[int, str]] = {Conflict: (412, "conflict"), OverQuota: (413, "too-costly")}
_log = logging.getLogger(__name__)


class Written(NamedTuple):
    location: str  # below the base; empty for a deletion
    record: ReleasedRecord | None  # as the caller now reads it, if they may
    created: bool


def store(caller: Caller, writes: Sequence[Write]) -> list[Written]:
    """Stores the writes, or raises `Problem`. Validation costs the most, so it follows the check of permissions."""
    for write in writes:
        _check_type(caller, write)
    if not any(write.condition or write.method == "PATCH" for write in writes):
        return _store(caller, writes, None)
    _check_distinct(writes)
    for _ in range(_ATTEMPTS):
        # Another write may have made what a condition did not find, or changed what a patch was applied to.
        with suppress(gate.WriteContention):
            fresh = [replace(write, resource=decode(encode(write.resource))) for write in writes]
            searched = resolve_conditions(caller, fresh)
            for write in (one for one in fresh if one.method == "PATCH"):
                apply_patch(caller, write, _version_given(write, write.if_match) if write.if_match else None)
            return _store(caller, fresh, searched.check)
    raise gate.WriteContention


def check_write(caller: Caller, write: Write) -> None:
    """Makes the checks that come before the gate's write, and stores nothing. Raises `Problem` or `Refused`."""
    _check_type(caller, write)
    _check(caller, write)
    submissions, changes = _changes(caller, [write])
    if write.method != "DELETE":
        require_within_filters(caller, changes[0].asked.chain, write.resource, _SCOPES[write.method])
    if write.id is not None:
        latest = text(stored_copy(caller, write), "meta.versionId")
        if str(submissions[write].after or latest) != latest:
            raise write.problem(412, "conflict", STALE)


def _store(caller: Caller, writes: Sequence[Write], then: Then | None) -> list[Written]:
    for write in writes:
        _check(caller, write)
    try:
        submissions, changes = _changes(caller, writes)
        result = gate.write(caller.actor, changes, then=then)
    except gate.Refused:
        raise refusal(updating=writes[0].id is not None) from None
    except InvalidRecord as invalid:
        patched = {one for write, one in submissions.items() if write.method == "PATCH" and not write.if_match}
        if isinstance(invalid, Conflict) and all(one.submission in patched for one in invalid.faults):
            raise gate.WriteContention from None
        where = {submission: write.where for write, submission in submissions.items()}
        status, code = _REFUSALS.get(type(invalid), (422, "business-rule"))
        issues = (
            Issue(code, f"Not stored: {one.reason}.{_HINTS.get(one.reason, '')}", where.get(one.submission, ""))
            for one in invalid.faults
        )
        raise Problem(status, *issues) from None
    in_place = (one for change in changes if isinstance(change, ChartChanges) for one in change.submissions)
    ids = dict(zip(in_place, result.records, strict=True))
    moved = {one: id_ for change in changes if isinstance(change, MoveRecords) for one, id_ in change.moved_as.items()}
    kept = ((write, one) for write, one in submissions.items() if write.method != "DELETE")
    stored = {write: moved.get(one) or ids.get(one) or one.record or "" for write, one in kept}
    for write in (one for one in stored if one.type == "Patient" and not one.has_nothing_to_do):
        follow_links(caller.actor, stored[write], write.resource)
    shown = _read_back(caller, {f"{write.type}/{id_}" for write, id_ in stored.items()})

    def written(write: Write) -> Written:
        if (id_ := stored.get(write)) is None:
            return Written("", None, False)
        version = f"/_history/{shown[id_].version}" if id_ in shown else ""
        is_new = write.id is None or submissions[write] in moved
        return Written(f"{write.type}/{caller.marker.id_of(id_)}{version}", shown.get(id_), is_new)

    return list(map(written, writes))


def refusal(*, updating: bool) -> Problem:
    return Problem(404, NOT_FOUND) if updating else Problem(403, NOT_WRITTEN)


def _read_back(caller: Caller, references: set[str]) -> dict[str, ReleasedRecord]:
    """Reads the committed records. It returns none if that fails, since an error would make the client retry."""
    try:
        return {one.id: one for one in fetch(caller, references)}
    except Exception:
        _log.exception("a write was stored, and could not be read back")
        return {}


def _check_type(caller: Caller, write: Write) -> None:
    if write.type not in CHART_TYPES:
        raise write.problem(422, "not-supported", f"Only records of a chart are written here. {_READ_ONLY}")
    if write.method == "DELETE" and write.type in NEVER_DELETED:
        raise write.problem(405, "not-supported", NEVER_DELETED[write.type])
    caller.require(write.type, _SCOPES[write.method])


def _check_distinct(writes: Sequence[Write]) -> None:
    conditions = set()
    for write in writes:
        if write.condition:
            if (asked := (write.type, *write.condition.pairs, *owner_references(write.resource))) in conditions:
                raise write.problem(400, "duplicate", "An earlier entry has the same condition.")
            conditions.add(asked)


def _check(caller: Caller, write: Write) -> None:
    if write.method == "DELETE" or write.has_nothing_to_do:
        return
    if write.id is None:
        caller.require(write.type, "c")
        write.resource.pop("id", None)  # FHIR has the server ignore it
    elif write.resource.get("id") != write.id:
        raise write.problem(400, "invalid", "The resource's id must be the one in its URL.")


def _changes(caller: Caller, writes: Sequence[Write]) -> tuple[dict[Write, Submission], list[Change]]:
    """Validates the writes and resolves their references. Returns their submissions, and the changes by chart."""
    submissions = {write: _submission(caller, write) for write in writes if write.id or not write.has_nothing_to_do}
    links = Links(caller, {write: one.record or one.key for write, one in submissions.items()})
    submissions = {write: replace(one, neighbours=links.found[write]) for write, one in submissions.items()}
    links.look_up_patients()
    owners, charts = owners_of(submissions), defaultdict(list)
    moves: dict[str, MoveRecords] = {}
    for write, patient in owners.items():
        one = submissions[write]
        if one.record and (first := owner_of(one.record)) != patient:
            moves.setdefault(first, MoveRecords(first, patient, [])).submissions.append(one)
        elif not write.has_nothing_to_do:
            charts[patient].append(one)
    for write, patient in owners.items():
        move = moves.get(owner_of(submissions[write].record or patient))
        if move and move.to != patient and not write.has_nothing_to_do:
            raise write.problem(422, "business-rule", "A request that moves records out of a chart does no more in it.")
    new = {submissions[write].key for write in submissions if write.type == "Patient" and write.id is None}
    changes: list[Change] = [ChartChanges(patient, some, patient in new) for patient, some in charts.items()]
    for change in (*changes, *moves.values()):
        permissions = gate.permissions(caller.actor, change.asked.chain)
        permissions.exists |= change.new
        ledger.require(permissions, "write", change.asked.kinds)
    for write in (one for one in writes if one.method != "DELETE" and not one.has_nothing_to_do):
        validate(write.resource, write.where, partial(stored_copy, caller, write) if write.id else None)
        if write.id and is_subsetted(write.resource) and not is_subsetted(stored_copy(caller, write)):
            raise write.problem(422, "business-rule", _ONLY_A_PART)
        check_contained_ids(caller, write)
        drop_reference(write.resource)
    links.look_up_the_rest(owners)
    return submissions, [*changes, *moves.values()]


def _submission(caller: Caller, write: Write) -> Submission:
    """Returns the write as the gate takes it. A new Patient's key is the id of their chart."""
    record = None if write.id is None else caller.incoming(write.id)
    key = "" if record else new_patient_id() if write.type == "Patient" else secrets.token_hex(8)
    after = _version_seen(write) if record and not write.has_nothing_to_do else None
    aliases = tuple(filter(None, (write.sent_id, write.sent_url)))
    withdrawn = write.method == "DELETE"
    return Submission(write.resource, key, record=record, after=after, aliases=aliases, withdrawn=withdrawn)


def _version_seen(write: Write) -> int | None:
    if write.patched_version:
        return write.patched_version
    given = write.if_match or text(write.resource, "meta.versionId")
    if not given and write.type == "Consent":
        return None  # a patient's latest word stands, whatever came before it
    if not write.if_match and (write.condition or write.method == "DELETE"):
        return None  # its sender has read no version
    return _version_given(write, given)


def _version_given(write: Write, given: str) -> int:
    if not (match := _VERSION.fullmatch(given)):
        raise write.problem(400, "required", 'An update needs the version that you read, as If-Match: W/"1".')
    return int(match[1])
