"""What someone else would see of a chart. The asker gets their own copies of the records, and nothing more."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from heapq import nlargest
from itertools import compress
from typing import Literal, NamedTuple, TypeVar

from ehr.fhir.types import kinds_of
from ehr.gate.queries.browsing import LazyChart
from ehr.gate.reader import ChartReader
from ehr.gate.reading import Asked, ChartQuery
from ehr.gate.store.shards import Shard
from ehr.metadata.columns import KIND, TIME
from ehr.oversight.explanations.audience import Reach, reach_of
from ehr.oversight.explanations.onlookers import Onlookers

_T = TypeVar("_T")

Side = Literal["shown", "hidden", "beyond"]  # a record is beyond one whose role and ties reach none of its kind


@dataclass
class Listed:
    """Unopened records, as three lists of one length, since a tuple for each would double the time of a long chart."""

    types: list[str] = field(default_factory=list)
    ids: list[str] = field(default_factory=list)
    times: list[float] = field(default_factory=list)

    def newest(self, start: int, stop: int) -> list[tuple[str, str]]:
        """The type and id of the records at these places, counting from the newest."""
        places = nlargest(stop, range(len(self.ids)), key=self.times.__getitem__)[start:]
        return [(self.types[place], self.ids[place]) for place in places]


class OthersView(NamedTuple):
    chart: LazyChart  # as the asker sees it
    withheld: set[str]  # the ids of those records that the other would not get
    sides: Mapping[Side, Listed]
    reach: Reach


@dataclass
class Preview(ChartQuery[_T]):
    """It reveals what consents do, so the asker must be able to read them. `present` is as in `Browse`."""

    patient: str
    handle: str  # a `Reach`'s, or any user:ID or role:NAME
    present: Callable[[OthersView], _T]

    @property
    def asked(self) -> Asked:
        return Asked(self.patient, "preview", kinds_of(None), {"of": self.handle[:100]})

    def answer(self, chart: ChartReader) -> _T:
        onlooker = Onlookers(chart).find(self.handle) if "consent" in chart.access.verdicts.kinds else None
        if onlooker is None:
            self.refuse(chart.permissions, "the rules do not permit it, or there is no such person")
        # A role stands for no particular insurer or pharmacy, so it gets the records addressed to any of them.
        theirs = chart.access.of(onlooker.permissions, any_addressee=onlooker.supposed)
        lazy, reach = LazyChart(chart, None), reach_of(onlooker, chart.access.tokens)
        chart.view.prepare(lazy.types, [TIME, KIND])
        withheld = chart.withheld_from(theirs, lazy.types)
        # A Provenance is bookkeeping, with no name that a patient would know.
        shards = [shard for name in sorted(lazy.types - {"Provenance"}) for shard in chart.view.shards(name)]
        return self.present(OthersView(lazy, withheld, _sides(shards, withheld, reach), reach))


def _sides(shards: list[Shard], withheld: set[str], reach: Reach) -> dict[Side, Listed]:
    sides: dict[Side, Listed] = {"shown": Listed(), "hidden": Listed(), "beyond": Listed()}

    def add(side: Side, name: str, ids: list[str], times: Iterable[float]) -> None:
        sides[side].types += [name] * len(ids)
        sides[side].ids += ids
        sides[side].times += times

    for shard in shards:
        times = shard.cells(TIME)
        if withheld.isdisjoint(shard.ids):
            add("shown", shard.type, shard.ids, times)
            continue
        rows = zip(shard.ids, shard.cells(KIND), strict=True)
        where = [("hidden" if kind in reach.kinds else "beyond") if id_ in withheld else "shown" for id_, kind in rows]
        for side in filter(set(where).__contains__, sides):
            here = [one == side for one in where]
            add(side, shard.type, list(compress(shard.ids, here)), compress(times, here))
    return sides
