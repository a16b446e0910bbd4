"""Running a search through the gate: in one chart, across the charts that the caller reaches, or in the directory."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from django.utils.timezone import get_default_timezone

from audit.tlog.entry import ORGANISATION
from ehr import gate
from ehr.fhir.codec import Resource
from ehr.fhir.elements import text
from ehr.fhir.identifiers import bare, folded
from ehr.fhir.search import BadQuery, Order, Query, Test, parse, system_and_code
from ehr.fhir.types import CHART_TYPES, DIRECTORY_TYPES
from ehr.gate.finding import LARGEST_PAGE as MOST_PATIENTS_A_PAGE
from ehr.gate.finding import MOST_MATCHES, name_order
from ehr.metadata.people import SHORTEST_PREFIX
from wardkey.api.caller import Caller
from wardkey.api.outcomes import RESTRICTED, Issue, Problem
from wardkey.api.search.bundles import Page, searchset
from wardkey.api.search.including import include, reference_to
from wardkey.api.search.paging import Paging, Place

USUAL_PAGE, LARGEST_PAGE = 100, 1000
CHARTS_A_PAGE, MOST_CHARTS_COUNTED = 100, 1000
CHAINS = {"PractitionerRole": ("practitioner.identifier", "practitioner.name")}  # those that US Core names

_CAPPED = Issue("too-costly", f"More than {MOST_MATCHES} patients match. Narrow the search.", severity="warning")


class _Part(NamedTuple):
    """What one chart, or the directory, gives to a page."""

    resources: list[Resource]
    total: int
    more: bool = False
    restricted: bool = False


def search(paging: Paging, name: str) -> Resource:
    caller = paging.caller
    caller.require(name, "s")
    chains = [(key, value) for key, value in paging.pairs if key in CHAINS.get(name, ())]
    query = parse(name, [pair for pair in paging.pairs if pair not in chains], get_default_timezone(), caller.incoming)
    query.tests += [_chained(caller, key, value) for key, value in chains]
    count = USUAL_PAGE if query.count is None else min(query.count, LARGEST_PAGE)
    page = _patients(paging, query, count) if name == "Patient" else _records(paging, query, count)
    include(caller, query, page)
    return searchset(paging, page)


def _chained(caller: Caller, key: str, value: str) -> Test:
    caller.require("Practitioner", "s")
    inner = parse("Practitioner", [(key.partition(".")[2], value)], get_default_timezone(), caller.incoming)
    found: set[str] = set()
    with suppress(gate.Refused):
        found = set(map(reference_to, inner.select(gate.read_directory(caller.actor, "Practitioner"))))
    return lambda role: text(role, "practitioner.reference") in found


def _records(paging: Paging, query: Query, count: int) -> Page:
    """Fills the page from one owner after another. A full page goes on until it knows that there is more."""
    page, total, place = Page(), 0, paging.place
    for number, owner in enumerate(_owners(paging, query)):
        if number == (CHARTS_A_PAGE if count else MOST_CHARTS_COUNTED):
            if not count:
                raise Problem(400, Issue("too-costly", f"A count covers at most {number} patients. Name some."))
            page.following = Place(owner)
            return page
        start = place if owner == place.owner else Place(owner)
        part = _part(paging, query, start, count - len(page.matches))
        page.matches += part.resources
        page.notices |= {RESTRICTED} if part.restricted else set()
        total += part.total
        if count and part.more:
            page.following = Place(owner, query.position(part.resources[-1])) if part.resources else start
            break
    if _has_one_owner(query) or (place == Place() and not page.following):
        page.total = total
    return page


def _named_owners(query: Query) -> set[str] | None:
    if query.type not in CHART_TYPES:
        return {ORGANISATION}
    patients = None if query.patients is None else query.patients - {ORGANISATION}
    if query.ids is None:
        return patients
    owners = set(map(gate.owner_of, query.ids))
    return owners if patients is None else owners & patients


def _has_one_owner(query: Query) -> bool:
    named = _named_owners(query)
    return named is not None and len(named) <= 1


def _owners(paging: Paging, query: Query) -> Iterator[str]:
    if query.order and not _has_one_owner(query):
        raise BadQuery("parameter '_sort': it needs one patient, since a search of several is paged by patient")
    if (named := _named_owners(query)) is not None:
        yield from sorted(owner for owner in named if owner >= paging.place.owner)
        return
    with suppress(gate.Refused):
        yield from gate.patients_reached(paging.caller.actor, [query.type], paging.place.owner)
    if query.type in DIRECTORY_TYPES:
        yield ORGANISATION  # which sorts after every patient's id


def _part(paging: Paging, query: Query, start: Place, count: int) -> _Part:
    actor, owner, after = paging.caller.actor, start.owner, start.bookmark(query)
    try:
        if owner == ORGANISATION:
            matches = query.select(gate.read_directory(actor, query.type, query.ids))
            rest = matches[after.start_in(matches) :] if after else matches
            return _Part(rest[:count], len(matches), len(rest) > count)
        select = None if query.takes_all else query.select
        # A query that names several patients is kept out of each one's log.
        details = {"query": paging.pairs} if _has_one_owner(query) else {"by": [key for key, _ in paging.pairs]}
        found = gate.read_chart(actor, owner, [query.type], select=select, after=after, count=count, details=details)
    except gate.Refused as refusal:
        return _Part([], 0, restricted=refusal.restricted)
    return _Part(list(found.resources), found.total, found.more, found.restricted)


def _patients(paging: Paging, query: Query, count: int) -> Page:
    query.order["ties"] = Order(name_order)
    start, count = paging.place.bookmark(query) or 0, min(count, MOST_PATIENTS_A_PAGE)
    try:
        found = gate.find_patients(paging.caller.actor, _narrowed(query), select=query.select, start=start, count=count)
    except gate.Refused:
        return Page(total=0)
    following = None
    if count and found.more:  # a page is empty only if the caller has just lost all who were on it
        following = Place(after=query.position(found.patients[-1])) if found.patients else paging.place
    if found.capped:
        return Page(list(found.patients), following=following, notices={_CAPPED})
    return Page(list(found.patients), total=found.total, following=following)


def _narrowed(query: Query) -> gate.Criteria:
    """What the blind index can look up. It holds for every match, and the query has the last word."""
    required = query.required
    words = folded(" ".join(required.get(name, "") for name in ("name", "family", "given")))
    born = re.fullmatch(r"(?:eq)?(\d{4}-\d\d-\d\d)", required.get("birthdate", ""))
    _, identifier = system_and_code(required.get("identifier", ""))
    return gate.Criteria(
        name=" ".join(word for word in words if len(word) >= SHORTEST_PREFIX),
        born=born[1] if born else "",
        identifier=identifier if bare(identifier) else "",
        among=None if query.ids is None else tuple(sorted(query.ids)),
    )
