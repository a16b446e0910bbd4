"""`_include` and `_revinclude`. Each added record is asked of the gate, and one that is refused is left out."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress

from audit.tlog.entry import ORGANISATION
from ehr import gate
from ehr.fhir.codec import Resource
from ehr.fhir.search import Include, Query, references_at
from ehr.fhir.types import CHART_TYPES, DIRECTORY_TYPES
from wardkey.api.bundles import Page
from wardkey.api.caller import Caller
from wardkey.api.outcomes import Issue

MOST_INCLUDED = 5000
_CUT = Issue("too-costly", f"Only {MOST_INCLUDED} records are included. Ask for smaller pages.", severity="warning")


def include(caller: Caller, query: Query, page: Page) -> None:
    if not query.includes and not query.revincludes:
        return
    matched = {reference_to(one) for one in page.matches}
    cited = {target for one in page.matches for how in query.includes for target in _targets(how, one)}
    page.included += fetch(caller, cited - matched, MOST_INCLUDED + 1)
    taken = matched | cited

    def cites_a_match(resource: Resource) -> bool:
        hows = (how for how in query.revincludes if how.source == resource["resourceType"])
        return reference_to(resource) not in taken and any(matched.intersection(_targets(h, resource)) for h in hows)

    sources = {how.source for how in query.revincludes}
    for owner in sorted({gate.owner_of(one["id"]) for one in page.matches}):
        page.included += _read(caller, owner, sources, cites_a_match, MOST_INCLUDED + 1 - len(page.included))
    if len(page.included) > MOST_INCLUDED:
        del page.included[MOST_INCLUDED:]
        page.notices.add(_CUT)


def fetch(caller: Caller, references: Collection[str], most: int) -> list[Resource]:
    """Those of the records, each given as `Type/id`, that the caller may read."""
    wanted: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    for name, _, id_ in (one.partition("/") for one in references):
        wanted[gate.owner_of(id_)][name].add(id_)
    found: list[Resource] = []
    for owner, ids in sorted(wanted.items()):
        named = set().union(*ids.values())
        found += _read(caller, owner, ids, lambda one: reference_to(one) in references, most - len(found), named)
    return found


def reference_to(resource: Resource) -> str:
    return f"{resource['resourceType']}/{resource['id']}"


def _targets(how: Include, resource: Resource) -> Iterable[str]:
    """A link leads within its own chart or to the directory. Any other reference dangles, and is not followed."""
    for reference in references_at(how.parameter, resource):
        name, _, id_ = reference.partition("/")
        if how.target in ("", name) and gate.owner_of(id_) in (ORGANISATION, gate.owner_of(resource["id"])):
            yield reference


def _read(
    caller: Caller,
    owner: str,
    names: Iterable[str],
    keep: Callable[[Resource], bool],
    most: int,
    ids: Collection[str] | None = None,
) -> list[Resource]:
    kept_there = DIRECTORY_TYPES if owner == ORGANISATION else CHART_TYPES
    types = sorted(name for name in names if name in kept_there and caller.may(name, "r"))
    if not types or most <= 0:
        return []
    with suppress(gate.Refused):
        if owner == ORGANISATION:
            return [one for name in types for one in gate.read_directory(caller.actor, name, ids) if keep(one)][:most]
        found = gate.read_chart(caller.actor, owner, types, select=lambda some: list(filter(keep, some)), count=most)
        return list(found.resources)
    return []
