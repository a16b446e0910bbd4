"""A page of results, and the Bundle that it leaves in."""

from dataclasses import dataclass, field

from ehr.fhir.codec import Resource
from wardkey.api.caller import Caller
from wardkey.api.outcomes import Issue, outcome
from wardkey.api.search.paging import Paging, Place


@dataclass
class Page:
    matches: list[Resource] = field(default_factory=list)
    included: list[Resource] = field(default_factory=list)
    total: int | None = None  # of all pages, where that is known
    following: Place | None = None
    notices: set[Issue] = field(default_factory=set)


def searchset(paging: Paging, page: Page) -> Resource:
    entries = [
        entry(paging.caller, resource) | {"search": {"mode": mode}}
        for mode, resources in (("match", page.matches), ("include", page.included))
        for resource in resources
    ]
    if page.notices:
        entries.append({"fullUrl": _NOTICE, "resource": outcome(*sorted(page.notices)), "search": {"mode": "outcome"}})
    return paged("searchset", paging, page, entries)


_NOTICE = "urn:uuid:5d0f3b6e-7c1a-4e0b-9a55-0c8f6f1d2b47"  # an entry must have a fullUrl, and this one has no address


def paged(sort: str, paging: Paging, page: Page, entries: list[Resource]) -> Resource:
    """Nothing in it varies by itself, and an empty one has no link to itself, so all empty answers are the same."""
    places = {"self": paging.place if page.matches else None, "next": page.following}
    links = [{"relation": relation, "url": paging.link(place)} for relation, place in places.items() if place]
    bundle = {"resourceType": "Bundle", "type": sort, "total": page.total, "link": links, "entry": entries}
    return {name: value for name, value in bundle.items() if value not in (None, [])}


def entry(caller: Caller, resource: Resource) -> Resource:
    outgoing = caller.outgoing(resource)
    return {"fullUrl": caller.url_of(outgoing), "resource": outgoing}


def etag(resource: Resource) -> str:
    return f'W/"{resource["meta"]["versionId"]}"'
