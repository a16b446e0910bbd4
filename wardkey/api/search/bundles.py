"""A page of results, and the Bundle that is made of it."""

from dataclasses import dataclass, field

from msgspec import Raw

from ehr.fhir.codec import Resource
from ehr.fhir.dates import instant
from ehr.fhir.search.subsets import Subset
from ehr.gate.rendering import ReleasedRecord
from wardkey.api.caller import Outgoing
from wardkey.api.outcomes import Issue, outcome
from wardkey.api.search.paging import PageStart, Paging


@dataclass
class Page:
    matches: list[Outgoing] = field(default_factory=list)
    included: list[Outgoing] = field(default_factory=list)
    total: int | None = None  # of all pages, where that is known
    following: PageStart | None = None
    notices: set[Issue] = field(default_factory=set)
    made: list[Resource] = field(default_factory=list)  # matches that are stored nowhere. Each has a UUID as its id.


def searchset(paging: Paging, page: Page) -> Resource:
    base = paging.caller.base
    entries: list[Resource] = [
        {"fullUrl": f"urn:uuid:{one['id']}", "resource": one, "search": {"mode": "match"}} for one in page.made
    ]
    entries += [
        {"fullUrl": f"{base}/{one.path}", "resource": one.json, "search": how}
        for how, records in (({"mode": "match"}, page.matches), ({"mode": "include"}, page.included))
        for one in records
    ]
    if notices := page.notices.union(map(_ignored, paging.ignored)):
        entries.append({"fullUrl": _NOTICE, "resource": outcome(*sorted(notices)), "search": {"mode": "outcome"}})
    return paged("searchset", paging, page, entries)


_NOTICE = "urn:uuid:5d0f3b6e-7c1a-4e0b-9a55-0c8f6f1d2b47"  # an entry must have a fullUrl, and this one has no address


def _ignored(key: str) -> Issue:
    return Issue("not-supported", f"The parameter {key[:64]!r} is not supported, and was ignored.", severity="warning")


def cut(record: Outgoing, subset: Subset | None) -> Outgoing:
    if subset is None or record.path.partition("/")[0] not in subset.names:
        return record
    return Outgoing(record.path, Raw(subset.of_json(bytes(record.json))))


def paged(kind: str, paging: Paging, page: Page, entries: list[Resource]) -> Resource:
    """Returns a Bundle with paging links. It has no id or time, and no `self` if empty, so all empty ones are equal."""
    places = {"self": paging.place if page.matches else None, "next": page.following}
    links = [{"relation": relation, "url": paging.link(place)} for relation, place in places.items() if place]
    bundle = {"resourceType": "Bundle", "type": kind, "total": page.total, "link": links, "entry": entries}
    return {name: value for name, value in bundle.items() if value not in (None, [])}


def etag(record: ReleasedRecord) -> str:
    return f'W/"{record.version}"'


def as_written(record: ReleasedRecord, *, created: bool) -> Resource:
    """Returns an entry's `response`, for a history or for the answer to a transaction."""
    return {
        "status": "201 Created" if created else "200 OK",
        "etag": etag(record),
        "lastModified": instant(record.saved),
    }
