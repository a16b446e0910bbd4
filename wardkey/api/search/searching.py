"""Runs a search through the gate: in one chart, across the charts that the caller reaches, or in the directory."""

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress

from django.utils.timezone import get_default_timezone

from audit.tlog.entry import ORGANISATION
from ehr import gate
from ehr.fhir.codec import Resource
from ehr.fhir.identifiers import bare, folded
from ehr.fhir.search import BadQuery, Query, is_known, parse, refers_to, system_and_code
from ehr.fhir.types import CHART_TYPES, DIRECTORY_TYPES
from ehr.gate.queries.patients import MOST_MATCHES
from ehr.gate.rendering import ReleasedRecord
from ehr.metadata.ids import owner_of
from ehr.metadata.people import SHORTEST_PREFIX
from wardkey.api.caller import Caller
from wardkey.api.outcomes import RESTRICTED, Issue, Problem
from wardkey.api.search.bundles import Page, cut, searchset
from wardkey.api.search.including import include, records_of, reference_to
from wardkey.api.search.paging import PageStart, Paging

USUAL_PAGE, LARGEST_PAGE = 100, 1000
CHARTS_A_PAGE, MOST_CHARTS_COUNTED = 100, 1000
CHAINS = {"PractitionerRole": ("practitioner.identifier", "practitioner.name")}  # those that US Core names

_CAPPED = Issue("too-costly", f"More than {MOST_MATCHES} patients match. Narrow the search.", severity="warning")


def search(paging: Paging, name: str) -> Resource:
    chains = CHAINS.get(name, ())
    query = query_of(paging, name, apart_from=chains)
    for key, value in paging.pairs:
        if key in chains:
            query.conditions.append(refers_to("practitioner", _practitioners(paging.caller, key, value)))
    return searchset(paging, page_of(paging, query))


def query_of(paging: Paging, name: str, apart_from: Collection[str] = ()) -> Query:
    """Parses the request's search, leaving out the parameters in `apart_from`, which the view reads itself."""
    paging.caller.require(name, "s")
    paging.ignore_unknown(lambda key: key in apart_from or is_known(name, key))
    pairs = [pair for pair in paging.pairs if pair[0] not in apart_from]
    return parse(name, pairs, get_default_timezone(), paging.caller.incoming, lenient=paging.lenient)


def page_of(paging: Paging, query: Query) -> Page:
    caller, page = paging.caller, Page()
    count = USUAL_PAGE if query.count is None else min(query.count, LARGEST_PAGE)
    matches = (_patients if query.type == "Patient" else _records)(paging, query, count, page)
    page.matches = list(map(caller.outgoing, matches))
    include(caller, query, matches, page)
    if query.subset:
        page.matches = [cut(one, query.subset) for one in page.matches]
        page.included = [cut(one, query.subset) for one in page.included]
    return page


def _practitioners(caller: Caller, key: str, value: str) -> set[str]:
    """Returns references to the practitioners that match a chained parameter."""
    caller.require("Practitioner", "s")
    inner = parse("Practitioner", [(key.partition(".")[2], value)], get_default_timezone(), caller.incoming)
    with suppress(gate.Refused):
        return set(map(reference_to, gate.read(caller.actor, gate.Directory(["Practitioner"], where=inner)).records))
    return set()


def _records(paging: Paging, query: Query, count: int, page: Page) -> list[ReleasedRecord]:
    """Fills the page from one chart after another, and goes on until it knows whether there is a next page."""
    matches, total, place = list[ReleasedRecord](), 0, paging.place
    # A query that names several patients is kept out of each one's log.
    logged = {"query": paging.pairs} if _has_one_owner(query) else {"by": [key for key, _ in paging.pairs]}
    for number, owner in enumerate(_owners(paging, query)):
        if number == (CHARTS_A_PAGE if count else MOST_CHARTS_COUNTED):
            if not count:
                raise Problem(400, Issue("too-costly", f"A count covers at most {number} patients. Name some."))
            page.following = PageStart(owner)
            return matches
        after = place.after if owner == place.owner else None
        asked = records_of(owner, [query.type], where=query, after=after, count=count - len(matches), logged=logged)
        try:
            found = gate.read(paging.caller.actor, asked)
        except gate.Refused as refusal:
            page.notices |= {RESTRICTED} if refusal.restricted else set()
            continue
        matches += found.records
        page.notices |= {RESTRICTED} if found.restricted else set()
        total += found.total
        if count and found.more:
            page.following = PageStart(owner, found.last or after)
            break
    if _has_one_owner(query) or (place == PageStart() and not page.following):
        page.total = total
    return matches


def _named_owners(query: Query) -> set[str] | None:
    if query.type not in CHART_TYPES:
        return {ORGANISATION}
    patients = None if query.patients is None else query.patients - {ORGANISATION}
    if query.ids is None:
        return patients
    owners = set(map(owner_of, query.ids))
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
        yield from gate.read(paging.caller.actor, gate.ChartsReached([query.type], paging.place.owner))
    if query.type in DIRECTORY_TYPES:
        yield ORGANISATION  # which sorts after every patient's id


def _patients(paging: Paging, query: Query, count: int, page: Page) -> Sequence[ReleasedRecord]:
    asked = gate.Patients(narrowed(query), where=query, start=paging.place.after or 0, count=count, marked=True)
    try:
        found = gate.read(paging.caller.actor, asked)
    except gate.Refused:
        page.total = 0
        return []
    page.following = PageStart(after=found.last) if count and found.more else None
    page.total, page.notices = (None, {_CAPPED}) if found.capped else (found.total, set())
    return found.records


def narrowed(query: Query) -> gate.Criteria:
    """Returns the part of a Patient search that the blind index can look up. The whole query is applied afterwards."""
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
