"""Transaction Bundles, read into writes and answered."""

import re
from collections.abc import Sequence
from typing import Any

from ehr.fhir.codec import Resource
from ehr.fhir.elements import text
from ehr.fhir.references import implied_id
from ehr.metadata.labels.handling import as_held_by
from wardkey.api.caller import Caller
from wardkey.api.outcomes import Issue, Problem
from wardkey.api.search.bundles import as_written
from wardkey.api.write.links import Write
from wardkey.api.write.writing import Written

MOST_ENTRIES, MOST_VALUES_IN_ALL = 10_000, 1_000_000
NOT_CONDITIONAL = "Conditional writes are not supported. Search, then create or update."


def writes_of(bundle: Resource) -> list[Write]:
    entries = bundle.get("entry", [])
    if bundle.get("type") != "transaction" or type(entries) is not list:
        raise Problem(400, Issue("not-supported", "Send a Bundle of type transaction, with a list of entries."))
    if len(entries) > MOST_ENTRIES:
        raise Problem(413, Issue("too-long", f"A transaction has at most {MOST_ENTRIES:,} entries."))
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
    if method not in ("POST", "PUT") or type(resource) is not dict or type(resource.get("resourceType")) is not str:
        raise Problem(400, Issue("not-supported", "An entry must POST or PUT a resource.", where))
    if "?" in url or text(entry, "request.ifNoneExist"):
        raise Problem(400, Issue("not-supported", NOT_CONDITIONAL, f"{where}.request"))
    target = re.fullmatch(r"/?([A-Za-z]+)(?:/([^/]+))?", url)
    if not target or target[1] != resource["resourceType"] or (method == "PUT") != bool(target[2]):
        words = "The URL must be the resource's type for a POST, and its type and id for a PUT."
        raise Problem(400, Issue("invalid", words, f"{where}.request.url"))
    write = Write(as_held_by(bundle, resource), f"{where}.resource", target[2], text(entry, "request.ifMatch"))
    write.sent_url = text(entry, "fullUrl")
    write.url = write.sent_url or write.url
    write.sent_id = text(resource, "id") or implied_id(write.type, write.sent_url)
    return write


def response_to(caller: Caller, results: Sequence[Written], *, with_resources: bool) -> Resource:
    bundle = {"resourceType": "Bundle", "type": "transaction-response"}
    entries = [_entry(caller, written, with_resources) for written in results]
    return {**bundle, "entry": entries} if entries else bundle


def _entry(caller: Caller, written: Written, with_resource: bool) -> Resource:
    if written.record is None:
        return {"response": {"status": "201 Created" if written.created else "200 OK", "location": written.location}}
    entry = {"response": as_written(written.record, created=written.created) | {"location": written.location}}
    if not with_resource:
        return entry
    outgoing = caller.outgoing(written.record)
    return {"fullUrl": f"{caller.base}/{outgoing.path}", "resource": outgoing.json, **entry}
