"""Reads a transaction Bundle into writes, and builds its response."""

import re
from collections.abc import Sequence
from typing import Any

from ehr.fhir.codec import Resource
from ehr.fhir.conditions import condition_of
from ehr.fhir.elements import text
from ehr.fhir.references import implied_id
from ehr.metadata.labels.handling import as_held_by
from wardkey.api.caller import Caller
from wardkey.api.endpoint import decoded
from wardkey.api.outcomes import Issue, Problem
from wardkey.api.search.bundles import as_written
from wardkey.api.write.patching import operations_in, patch_in
from wardkey.api.write.validation import MOST_VALUES
from wardkey.api.write.writes import Write
from wardkey.api.write.writing import Written

MOST_ENTRIES, MOST_VALUES_IN_ALL = 10_000, 1_000_000
MOST_PATCHES, MOST_BYTES_OF_PATCHES = 500, 2**20  # their values are in base64, and so escape that count
_METHODS = ("POST", "PUT", "PATCH", "DELETE")


def writes_of(bundle: Resource) -> list[Write]:
    entries = bundle.get("entry", [])
    if bundle.get("type") != "transaction" or type(entries) is not list:
        raise Problem(
            400, Issue("not-supported", "Send a Bundle of type transaction or batch, with a list of entries.")
        )
    if len(entries) > MOST_ENTRIES:
        raise Problem(413, Issue("too-long", f"A transaction has at most {MOST_ENTRIES:,} entries."))
    patches = [text(entry, "resource.data") for entry in entries if text(entry, "request.method") == "PATCH"]
    if len(patches) > MOST_PATCHES or sum(map(len, patches)) > MOST_BYTES_OF_PATCHES:
        words = f"A transaction has at most {MOST_PATCHES} patches, of {MOST_BYTES_OF_PATCHES >> 20} MB in all."
        raise Problem(413, Issue("too-long", words))
    writes = [_write(bundle, entry, f"Bundle.entry[{number}]") for number, entry in enumerate(entries)]
    urls: set[str] = set()
    for write in writes:
        if write.url in urls:
            raise write.problem(400, "duplicate", "An earlier entry has the same fullUrl.")
        urls.add(write.url)
    return writes


def _write(bundle: Resource, entry: Any, where: str) -> Write:
    resource = entry.get("resource") if type(entry) is dict else None
    method, url = text(entry, "request.method"), text(entry, "request.url")
    path, _, query = url.partition("?")
    target, if_match = re.fullmatch(r"/?([A-Za-z]+)(?:/([^/]+))?", path), text(entry, "request.ifMatch")
    patch = operations_in(decoded(patch_in(resource, where), MOST_VALUES), where) if method == "PATCH" else []
    if method in ("DELETE", "PATCH") and target:
        resource = {"resourceType": target[1]}
    if method not in _METHODS or type(resource) is not dict or type(resource.get("resourceType")) is not str:
        words = "An entry of a transaction must POST or PUT a resource, or PATCH or DELETE one. Read in a batch."
        raise Problem(400, Issue("not-supported", words, where))
    names_one = bool(target and target[2]) + bool(query)
    if not target or target[1] != resource["resourceType"] or names_one != (method != "POST"):
        words = "The URL must be the resource's type for a POST, and otherwise its type with an id or a condition."
        raise Problem(400, Issue("invalid", words, f"{where}.request.url"))
    query = text(entry, "request.ifNoneExist") if method == "POST" else query
    write = Write(as_held_by(bundle, resource), f"{where}.resource", target[2], if_match, method=method, patch=patch)
    write.condition = condition_of(write.type, query) if query else None
    write.sent_url = text(entry, "fullUrl")
    write.url = write.sent_url or write.url
    write.sent_id = text(resource, "id") or implied_id(write.type, write.sent_url)
    return write


def response_to(caller: Caller, results: Sequence[Written], *, with_resources: bool) -> Resource:
    bundle = {"resourceType": "Bundle", "type": "transaction-response"}
    entries = [_entry(caller, written, with_resources) for written in results]
    return {**bundle, "entry": entries} if entries else bundle


def _entry(caller: Caller, written: Written, with_resource: bool) -> Resource:
    if written.record is None and not written.location:
        return {"response": {"status": "204 No Content"}}
    if written.record is None:
        return {"response": {"status": "201 Created" if written.created else "200 OK", "location": written.location}}
    entry = {"response": as_written(written.record, created=written.created) | {"location": written.location}}
    if not with_resource:
        return entry
    outgoing = caller.outgoing(written.record)
    return {"fullUrl": f"{caller.base}/{outgoing.path}", "resource": outgoing.json, **entry}
