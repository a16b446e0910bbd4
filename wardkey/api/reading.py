"""Read, vread, history and $everything."""

from contextlib import suppress

from django.utils.timezone import get_default_timezone

from ehr import gate
from ehr.fhir import search
from ehr.fhir.codec import Resource
from ehr.fhir.types import CHART_TYPES, DIRECTORY_TYPES
from wardkey.api.caller import ANY_TYPE, Caller
from wardkey.api.outcomes import NOT_FOUND, RESTRICTED, Problem
from wardkey.api.search.bundles import Page, entry, etag, paged, searchset
from wardkey.api.search.paging import Paging, Place, page_size

VERSIONS_A_PAGE, RECORDS_A_PAGE = 20, 2000


def read(caller: Caller, name: str, id_: str, version: int | None = None) -> Resource:
    caller.require(name, "r")
    return caller.outgoing(_record(caller, name, caller.incoming(id_), version))


def _record(caller: Caller, name: str, id_: str, version: int | None = None) -> Resource:
    if name in CHART_TYPES and not gate.in_directory(id_):
        return gate.read_record(caller.actor, name, id_, version).resources[0]
    # The directory gives out only the latest version.
    for resource in gate.read_directory(caller.actor, name, [id_]):
        if version in (None, int(resource["meta"]["versionId"])):
            return resource
    raise Problem(404, NOT_FOUND)


def history(paging: Paging, name: str, id_: str) -> Resource:
    """Newest first. Each version is judged by itself, and one that is withheld is left out."""
    caller, options = paging.caller, paging.options("_count", "_since")
    caller.require(name, "r")
    count, since = page_size(options["_count"], VERSIONS_A_PAGE) or 1, _since(options["_since"])
    latest, page = _record(caller, name, id_ := caller.incoming(id_)), Page()
    newest = int(latest["meta"]["versionId"])
    first = paging.place.start or newest
    numbers = [newest] if gate.in_directory(id_) else range(first, 0, -1)
    for number in numbers[:count]:
        with suppress(gate.Refused):
            page.matches += since.select([latest if number == newest else _record(caller, name, id_, number)])
    if len(numbers) > count:
        page.following = Place(start=numbers[count])
    elif first == newest:
        page.total = len(page.matches)
    return paged("history", paging, page, [_as_written(entry(caller, one)) for one in page.matches])


def _as_written(entry: Resource) -> Resource:
    resource = entry["resource"]
    name, meta = resource["resourceType"], resource["meta"]
    created = meta["versionId"] == "1"
    return entry | {
        "request": {"method": "POST", "url": name} if created else {"method": "PUT", "url": f"{name}/{resource['id']}"},
        "response": {
            "status": "201 Created" if created else "200 OK",
            "etag": etag(resource),
            "lastModified": meta["lastUpdated"],
        },
    }


def everything(paging: Paging, patient: str) -> Resource:
    caller, options = paging.caller, paging.options("_count", "_since", "_type")
    caller.require("Patient", "r")
    count, since = page_size(options["_count"], RECORDS_A_PAGE), _since(options["_since"])
    asked = {name for value in options["_type"] for name in value.split(",")}
    if not asked <= CHART_TYPES | DIRECTORY_TYPES:
        raise search.BadQuery("parameter '_type': it must list types that a chart or the directory holds")
    types = None
    if asked or not caller.may(ANY_TYPE, "r"):
        types = {"Patient"} | {name for name in CHART_TYPES.intersection(asked or CHART_TYPES) if caller.may(name, "r")}
    select, after = None if since.takes_all else since.select, paging.place.bookmark(since)
    # Each page brings the directory records that it cites, so that it can be read by itself.
    citing = {name for name in DIRECTORY_TYPES.intersection(asked or DIRECTORY_TYPES) if caller.may(name, "r")}
    found = gate.read_chart(
        caller.actor, caller.incoming(patient), types, select=select, after=after, count=count, citing=citing
    )
    following = Place(after=since.position(found.resources[-1])) if found.more and count else None
    notices = {RESTRICTED} if found.restricted else set()
    return searchset(paging, Page(list(found.resources), list(found.cited), found.total, following, notices))


def _since(instants: list[str]) -> search.Query:
    try:
        return search.parse("Basic", [("_lastUpdated", f"ge{one}") for one in instants], get_default_timezone(), str)
    except search.BadQuery:
        raise search.BadQuery("parameter '_since': it must be a date or an instant") from None
