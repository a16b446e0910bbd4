"""JSON Patch. It is applied to the copy that its sender may see, and the result is saved as an update would be.

No operation meets the stored record, so `test`, `copy` and a path that fails tell nothing that a read would not.
"""

import base64
from typing import Any

import jsonpatch
import jsonpointer

from ehr import gate
from ehr.fhir.codec import Resource, decode, encode
from ehr.fhir.elements import text
from ehr.fhir.references import TooDeep, references_in
from wardkey.api.caller import Caller
from wardkey.api.outcomes import NOT_FOUND, STALE, Issue, Problem
from wardkey.api.write.blind_edits import blind_edit
from wardkey.api.write.writes import Write

JSON_PATCH = "application/json-patch+json"
ONLY_JSON_PATCH = Issue("not-supported", f"Send a patch as {JSON_PATCH}. FHIRPath Patch is not supported.")
MOST_OPERATIONS, MOST_BYTES_COPIED = 1000, 16 * 2**10  # each `copy` could double the record

_NEEDS = {"add": "value", "replace": "value", "test": "value", "move": "from", "copy": "from", "remove": "path"}


def patch_in(resource: Any, where: str) -> bytes:
    """Returns the patch of a Bundle's entry, which holds it as a Binary."""
    if text(resource, "resourceType") != "Binary" or text(resource, "contentType") != JSON_PATCH:
        raise Problem(400, Issue("not-supported", f"A PATCH entry holds a Binary of the type {JSON_PATCH}.", where))
    try:
        return base64.b64decode(text(resource, "data"))
    except ValueError:
        raise Problem(400, Issue("structure", "The Binary's data is not in base64.", where)) from None


def operations_in(patch: Any, where: str = "") -> list[Any]:
    if type(patch) is not list:
        raise Problem(400, Issue("structure", "A JSON Patch is a list of operations.", where))
    if len(patch) > MOST_OPERATIONS:
        raise Problem(413, Issue("too-long", f"A patch has at most {MOST_OPERATIONS:,} operations.", where))
    for number, one in enumerate(patch, 1):
        is_whole = type(one) is dict and type(one.get("op")) is str and _NEEDS.get(one["op"]) in one
        if not is_whole or type(one.get("path")) is not str or type(one.get("from", "")) is not str:
            words = f"Operation {number} needs an `op` of RFC 6902, a `path`, and the `value` or `from` that it takes."
            raise Problem(400, Issue("structure", words, where))
    return patch


def apply_patch(caller: Caller, write: Write, version: int | None) -> None:
    """Sets the write's resource to the patched copy. `version` is the one in If-Match. Raises `Problem`."""
    caller.require(write.type, "r")  # or `test` would read for a token that may only update
    if write.id is None:
        raise Problem(404, NOT_FOUND._replace(where=write.where))
    release = gate.read(caller.actor, gate.Record(write.type, caller.incoming(write.id), marked=True))
    record = release.records[0]
    if version not in (None, record.version):
        raise write.problem(412, "conflict", STALE)
    copy = bytes(caller.outgoing(record).json)
    edited = _patched(decode(copy), write)
    # Only a clinician is told of a restriction, so any other role is taken to be under one.
    role = release.permissions.context.role
    restricted = release.restricted or not (role and role.clinical)
    fields = release.permissions.verdicts("read").fields
    # A consent is shown whole, so nothing in it is hidden.
    if write.type != "Consent" and (reason := blind_edit(decode(copy), edited, fields, restricted=restricted)):
        raise write.problem(422, "business-rule", f"Not stored: {reason}. If you mean that, send the record by PUT.")
    write.id, write.resource, write.patched_version = record.alias, edited, record.version


def _patched(resource: Resource, write: Write) -> Resource:
    identity, copied = (resource["resourceType"], resource["id"]), 0
    try:
        for number, operation in enumerate(decode(encode(write.patch)), 1):  # an earlier attempt must leave no trace
            try:
                if operation["op"] == "copy":
                    copied += len(encode(jsonpointer.resolve_pointer(resource, operation["from"])))
                    if copied > MOST_BYTES_COPIED:
                        raise write.problem(413, "too-costly", f"A patch copies at most {MOST_BYTES_COPIED >> 10} KB.")
                resource = jsonpatch.apply_patch(resource, [operation], in_place=True)
            except jsonpatch.JsonPatchTestFailed:
                raise write.problem(422, "conflict", f"Not stored: the test in operation {number} fails.") from None
            except (jsonpatch.JsonPatchException, jsonpointer.JsonPointerException, LookupError, TypeError, ValueError):
                words = f"Not stored: operation {number} names a place that the record, as you see it, does not have."
                raise write.problem(422, "processing", words) from None
        if type(resource) is not dict or (resource.get("resourceType"), resource.get("id")) != identity:
            raise write.problem(422, "business-rule", "Not stored: a patch can't change the record's type or id.")
        list(references_in(resource))  # which limits the depth
    except (RecursionError, TooDeep):
        raise write.problem(422, "too-costly", f"Not stored: {TooDeep.reason}.") from None
    return resource
