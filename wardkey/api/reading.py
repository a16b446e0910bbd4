"""Read, vread, history and $everything."""

from django.utils.timezone import get_default_timezone

from ehr import gate
from ehr.fhir import search
from ehr.fhir.codec import Resource
from ehr.fhir.dates import instant
from ehr.fhir.types import CHART_TYPES, DIRECTORY_TYPES
from ehr.gate.queries.records import Withdrawn
from ehr.gate.rendering import ReleasedRecord
from ehr.metadata.ids import in_directory
from policies.actors import ANY_TYPE
from wardkey.api.caller import Caller
from wardkey.api.outcomes import NOT_FOUND, RESTRICTED, Problem
from wardkey.api.search.bundles import Page, as_written, paged, searchset
from wardkey.api.search.paging import PageStart, Paging, page_size

VERSIONS_A_PAGE, RECORDS_A_PAGE = 20, 2000


def read(caller: Caller, name: str, id_: str, version: int | None = None) -> ReleasedRecord:
    caller.require(name, "r")
    id_ = caller.incoming(id_)
    if name in CHART_TYPES and not in_directory(id_):
        return gate.read(caller.actor, gate.Record(name, id_, version, marked=True)).records[0]
    # The directory gives out only the latest version.
    for record in gate.read(caller.actor, gate.Directory([name], ids=[id_], marked=True)).records:
        if version in (None, record.version):
            return record
    raise Problem(404, NOT_FOUND)


def history(paging: Paging, name: str, id_: str) -> Resource:
    """Lists a record's versions, newest first. The gate judges each one, and a withheld version is left out."""
    caller, options = paging.caller, paging.options("_count", "_since")
    caller.require(name, "r")
    count, since = page_size(options["_count"], VERSIONS_A_PAGE) or 1, _since(options["_since"])
    page, entries, latest = Page(), list[Resource](), None
    try:
        newest = (latest := read(caller, name, id_)).version
    except Withdrawn as gone:
        newest = len(gone.history)
    first = paging.place.start or newest
    numbers = [newest] if latest and in_directory(latest.id) else range(first, 0, -1)
    for number in numbers[:count]:
        try:
            record = latest if latest and number == newest else read(caller, name, id_, number)
        except Withdrawn as gone:
            when = instant(gone.history[number - 1].time)
            if since.matches({"meta": {"lastUpdated": when}}):
                response = {"status": "204 No Content", "etag": f'W/"{number}"', "lastModified": when}
                entries.append({"request": {"method": "DELETE", "url": f"{name}/{id_}"}, "response": response})
        except gate.Refused:
            continue
        else:
            if since.matches(record.resource):
                page.matches.append(outgoing := caller.outgoing(record))
                request = {"method": "POST", "url": name} if number == 1 else {"method": "PUT", "url": outgoing.path}
                entry = {"fullUrl": f"{caller.base}/{outgoing.path}", "resource": outgoing.json, "request": request}
                entries.append(entry | {"response": as_written(record, created=number == 1)})
    if len(numbers) > count:
        page.following = PageStart(start=numbers[count])
    elif first == newest:
        page.total = len(entries)
    return paged("history", paging, page, entries)


def everything(paging: Paging, patient: str) -> Resource:
    caller, options = paging.caller, paging.options("_count", "_since", "_type")
    caller.require("Patient", "r")
    count, since = page_size(options["_count"], RECORDS_A_PAGE), _since(options["_since"])
    asked = {name for value in options["_type"] for name in value.split(",")}
    if not asked <= CHART_TYPES | DIRECTORY_TYPES:
        raise search.BadQuery("parameter '_type': it must list types that a chart or the directory holds")
    types = None
    if asked or not caller.actor.may(ANY_TYPE, "r"):
        types = {"Patient"} | {
            name for name in CHART_TYPES.intersection(asked or CHART_TYPES) if caller.actor.may(name, "r")
        }
    # Each page brings the directory records that it cites, so that it can be read by itself.
    citing = {name for name in DIRECTORY_TYPES.intersection(asked or DIRECTORY_TYPES) if caller.actor.may(name, "r")}
    chart = gate.Search(
        caller.incoming(patient), types, where=since, after=paging.place.after, count=count, citing=citing, marked=True
    )
    found = gate.read(caller.actor, chart)
    matches, included = (list(map(caller.outgoing, records)) for records in (found.records, found.cited))
    following = PageStart(after=found.last) if found.more and count else None
    return searchset(
        paging, Page(matches, included, found.total, following, {RESTRICTED} if found.restricted else set())
    )


def _since(instants: list[str]) -> search.Query:
    try:
        return search.parse("Basic", [("_lastUpdated", f"ge{one}") for one in instants], get_default_timezone(), str)
    except search.BadQuery:
        raise search.BadQuery("parameter '_since': it must be a date or an instant") from None
