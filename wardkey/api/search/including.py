"""`_include` and `_revinclude`. Each added record is asked of the gate, and one that is refused is left out."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from itertools import islice

from audit.tlog.entry import ORGANISATION
from ehr import gate
from ehr.fhir.codec import Resource
from ehr.fhir.search import Include, Query, Test, references_at
from ehr.fhir.types import CHART_TYPES, DIRECTORY_TYPES
from wardkey.api.caller import Caller
from wardkey.api.outcomes import RESTRICTED, Issue
from wardkey.api.search.bundles import Page

MOST_INCLUDED = 5000
_CUT = Issue("too-costly", f"Only {MOST_INCLUDED} records are included. Ask for smaller pages.", severity="warning")


@dataclass
class _Gathering:
    caller: Caller
    most: int
    found: list[Resource] = field(default_factory=list)
    restricted: bool = False

    def by_reference(self, references: Collection[str]) -> None:
        wanted: dict[str, set[str]] = defaultdict(set)
        for name, _, id_ in (one.partition("/") for one in references):
            wanted[gate.owner_of(id_)].add(name)
        ids = [one.partition("/")[2] for one in references]
        for owner, names in sorted(wanted.items()):
            self.take(owner, names, lambda one: reference_to(one) in references, ids)

    def take(self, owner: str, names: Iterable[str], keep: Test, ids: Collection[str] | None = None) -> None:
        actor, room = self.caller.actor, self.most - len(self.found)
        kept_there = DIRECTORY_TYPES if owner == ORGANISATION else CHART_TYPES
        types = sorted(name for name in names if name in kept_there and self.caller.may(name, "r"))
        if not types or not room:
            return
        try:
            if owner == ORGANISATION:
                listed = (one for name in types for one in gate.read_directory(actor, name, ids))
                self.found += islice(filter(keep, listed), room)
            else:
                release = gate.read_chart(actor, owner, types, select=lambda some: [*filter(keep, some)], count=room)
                self.found += release.resources
                self.restricted |= release.restricted
        except gate.Refused as refusal:
            self.restricted |= refusal.restricted


def include(caller: Caller, query: Query, page: Page) -> None:
    if not query.includes and not query.revincludes:
        return
    matched = {reference_to(one) for one in page.matches}
    cited = {target for one in page.matches for how in query.includes for target in _targets(how, one)}
    taken, gathering = matched | cited, _Gathering(caller, MOST_INCLUDED + 1)

    def cites_a_match(resource: Resource) -> bool:
        hows = (how for how in query.revincludes if how.source == resource["resourceType"])
        return reference_to(resource) not in taken and any(matched.intersection(_targets(h, resource)) for h in hows)

    gathering.by_reference(cited - matched)
    for owner in sorted({gate.owner_of(one["id"]) for one in page.matches}):
        gathering.take(owner, {how.source for how in query.revincludes}, cites_a_match)
    page.included = gathering.found[:MOST_INCLUDED]
    if len(gathering.found) > MOST_INCLUDED:
        page.notices.add(_CUT)
    if gathering.restricted:
        page.notices.add(RESTRICTED)


def fetch(caller: Caller, references: Collection[str]) -> list[Resource]:
    """Those of the records, each given as `Type/id`, that the caller may read."""
    gathering = _Gathering(caller, len(references))
    gathering.by_reference(references)
    return gathering.found


def reference_to(resource: Resource) -> str:
    return f"{resource['resourceType']}/{resource['id']}"


def _targets(how: Include, resource: Resource) -> Iterable[str]:
    """A link leads within its own chart or to the directory. Any other reference dangles, and is not followed."""
    for reference in references_at(how.parameter, resource):
        name, _, id_ = reference.partition("/")
        if how.target in ("", name) and gate.owner_of(id_) in (ORGANISATION, gate.owner_of(resource["id"])):
            yield reference
