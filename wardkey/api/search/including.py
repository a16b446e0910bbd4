"""Implements `_include` and `_revinclude`. Each added record is read through the gate, and left out if refused."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any

from audit.tlog.entry import ORGANISATION
from ehr import gate
from ehr.fhir.search import Query, refers_to
from ehr.fhir.types import CHART_TYPES, DIRECTORY_TYPES
from ehr.gate.rendering import ReleasedRecord
from ehr.metadata.ids import in_directory, owner_of
from policies.ledger import Details
from wardkey.api.caller import Caller
from wardkey.api.outcomes import RESTRICTED, Issue
from wardkey.api.search.bundles import Page

MOST_INCLUDED = 5000
_CUT = Issue("too-costly", f"Only {MOST_INCLUDED} records are included. Ask for smaller pages.", severity="warning")
_PATIENT = "patient"  # as in a search, it means the chart that a record is in, whatever the record cites

_Asked = gate.Search | gate.Directory


def include(caller: Caller, query: Query, matches: Sequence[ReleasedRecord], page: Page) -> None:
    if not query.includes and not query.revincludes:
        return
    matched = set(map(reference_to, matches))
    cited = {target for one in matches for target in _targets(caller, query, one)}
    asked = chain(_by_reference(caller, cited - matched), _citing(caller, query, matches))
    found: dict[str, ReleasedRecord] = {}
    for release in _released(caller, asked, page):
        found |= {one.id: one for one in release.records if reference_to(one) not in matched}
        if len(found) > MOST_INCLUDED:
            page.notices.add(_CUT)
            break
    page.included = list(map(caller.outgoing, islice(found.values(), MOST_INCLUDED)))


def fetch(caller: Caller, references: Collection[str]) -> list[ReleasedRecord]:
    """Returns those of the records, each named as `Type/id`, that the caller may read."""
    return [one for release in _released(caller, _by_reference(caller, references), Page()) for one in release.records]


def reference_to(record: ReleasedRecord) -> str:
    return f"{record.type}/{record.id}"


def _released(caller: Caller, queries: Iterable[_Asked], page: Page) -> Iterator[gate.Release]:
    for query in queries:
        try:
            yield (release := gate.read(caller.actor, query))
            restricted = release.restricted
        except gate.Refused as refusal:
            restricted = refusal.restricted
        page.notices |= {RESTRICTED} if restricted else set()


def _by_reference(caller: Caller, references: Collection[str]) -> Iterator[_Asked]:
    wanted: dict[str, dict[str, str]] = defaultdict(dict)
    for name, _, id_ in (one.partition("/") for one in references):
        kept_there = DIRECTORY_TYPES if in_directory(id_) else CHART_TYPES
        if name in kept_there and caller.actor.may(name, "r"):
            wanted[owner_of(id_)][id_] = name
    for owner, names in sorted(wanted.items()):
        yield records_of(owner, {*names.values()}, ids=names)


def _citing(caller: Caller, query: Query, matches: Sequence[ReleasedRecord]) -> Iterator[_Asked]:
    for owner in sorted({owner_of(one.id) for one in matches}):
        for source, parameter, target in dict.fromkeys(query.revincludes):
            kept_there = DIRECTORY_TYPES if owner == ORGANISATION else CHART_TYPES
            if source in kept_there and caller.actor.may(source, "r") and target in ("", query.type):
                # A link leads within its own chart or to the directory.
                references = {reference_to(one) for one in matches if owner_of(one.id) in (owner, ORGANISATION)}
                whole_chart = (parameter, query.type) == (_PATIENT, "Patient")
                where = Query(source, query.zone, conditions=[] if whole_chart else [refers_to(parameter, references)])
                yield records_of(owner, [source], where=where, count=MOST_INCLUDED + len(matches) + 1)


def records_of(owner: str, types: Collection[str], *, logged: Details | None = None, **page: Any) -> _Asked:
    """Returns the gate's query for a search in one chart or in the directory, with the caller's ids."""
    if owner == ORGANISATION:
        return gate.Directory(types, marked=True, **page)
    return gate.Search(owner, types, logged=logged, marked=True, **page)


def _targets(caller: Caller, query: Query, record: ReleasedRecord) -> Iterator[str]:
    """Yields the references to include. Only those into the record's own chart or the directory are followed."""
    resource = record.resource if query.includes else {}
    for how in query.includes:
        if how.parameter == _PATIENT:
            cited = [f"Patient/{owner_of(record.id)}"]
        else:
            cited = list(map(caller.marker.plain, query.cell(how.parameter, resource)))
        for reference in cited:
            name, _, id_ = reference.partition("/")
            if how.target in ("", name) and owner_of(id_) in (ORGANISATION, owner_of(record.id)):
                yield reference
