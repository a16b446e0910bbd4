"""What someone else would see of a chart. The asker gets their own copies of the records, and nothing more."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from ehr.fhir.types import kinds_of
from ehr.gate.queries.audience import Reach, reach_of
from ehr.gate.queries.browsing import LazyChart
from ehr.gate.queries.onlookers import Onlookers
from ehr.gate.reader import ChartReader
from ehr.gate.reading import Asked, ChartQuery

_T = TypeVar("_T")


class OthersView(NamedTuple):
    chart: LazyChart  # as the asker sees it
    shown: frozenset[str]  # the ids of those records that the other would get
    reach: Reach


@dataclass
class Preview(ChartQuery[_T]):
    """It tells of consents, so it is for their readers. `present` is as in `Browse`."""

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
        # A role is nobody's insurer or pharmacy in particular, so it gets what any of them would.
        theirs = chart.access.of(onlooker.permissions, any_addressee=onlooker.supposed)
        lazy = LazyChart(chart, None)
        return self.present(
            OthersView(lazy, chart.shown_to(theirs, lazy.types), reach_of(onlooker, chart.access.tokens))
        )
