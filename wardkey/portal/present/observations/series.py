"""Observations joined into one series for each test, in the order in which a clinician needs them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from math import inf

from ehr.fhir.clinical.analytes import ANALYTES, BY_CODE, Analyte
from ehr.fhir.clinical.flags import Urgency
from ehr.periods import midnight
from wardkey.portal.present.chart import Chart, ListItem
from wardkey.portal.present.observations.readings import measures, reading

LABORATORY, VITALS, SURVEYS, OTHER = "Laboratory", "Vital signs", "Surveys", "Other observations"
RECENT = timedelta(days=30)  # counted back from the newest result, so that an old chart is ordered like a live one
_KINDS = {"vital-signs": VITALS, "laboratory": LABORATORY, "survey": SURVEYS, "social-history": SURVEYS}
_PLACES = {analyte.code: place for place, analyte in enumerate(ANALYTES)}
_MOST_AT_ONE_TIME = 12


@dataclass(slots=True)
class Series:
    values: list[ListItem]  # newest first
    analyte: Analyte | None
    urgency: Urgency = Urgency.NONE  # of the latest value, once `ranked` has found it to be recent

    @property
    def latest(self) -> ListItem:
        return self.values[0]

    @property
    def kind(self) -> str:
        """A listed analyte keeps its usual place, whatever category its sender gave."""
        if self.analyte:
            return VITALS if self.analyte.vital else LABORATORY
        return next((_KINDS[one.summary.group] for one in self.values if one.summary.group), OTHER)

    @property
    def place(self) -> int:
        return _PLACES[self.analyte.code] if self.analyte else len(_PLACES)


def is_withdrawn(observation: ListItem) -> bool:
    return observation.summary.struck or observation.summary.state == "cancelled"


def by_kind(observations: Iterable[ListItem]) -> dict[str, list[Series]]:
    """Groups the observations, which come newest first, into series. Withdrawn observations are left out."""
    tests: dict[str, Series] = {}
    for one in observations:
        if not is_withdrawn(one):
            analyte = BY_CODE.get(one.summary.test)
            name = analyte.code if analyte else one.summary.test or one.id
            if name in tests:
                tests[name].values.append(one)
            else:
                tests[name] = Series([one], analyte)
    kinds: dict[str, list[Series]] = {LABORATORY: [], VITALS: [], SURVEYS: [], OTHER: []}
    for series in tests.values():
        kinds[series.kind].append(series)
    return kinds


def ranked(chart: Chart, tests: Sequence[Series]) -> list[Series]:
    """Sorts recent critical values first, then recent abnormal ones, then the rest by date or in a ward's order."""
    _weigh(chart, _recent(chart, tests))
    on_a_ward = all(series.kind == VITALS for series in tests)
    return sorted(tests, key=lambda one: (one.urgency, 0 if on_a_ward else -one.latest.seconds, one.place))


def flagged(chart: Chart, kinds: dict[str, list[Series]]) -> list[Series]:
    """The recent abnormal values of the whole chart, of whatever kind but surveys."""
    tests = [series for kind, some in kinds.items() if kind != SURVEYS for series in some]
    return [series for series in ranked(chart, _recent(chart, tests)) if series.urgency < Urgency.NONE]


def _recent(chart: Chart, tests: Sequence[Series]) -> list[Series]:
    """Returns the tests with a recent or undated value. A date in the future must not make today's look old."""
    tomorrow = _tomorrow(chart)
    newest = max((min(series.latest.seconds, tomorrow) for series in tests), default=-inf)
    return [one for one in tests if one.latest.seconds >= newest - RECENT.total_seconds() or one.latest.seconds == -inf]


def _weigh(chart: Chart, tests: Sequence[Series]) -> None:
    """Sets each series' urgency. Of the values that share its latest time, the most urgent goes first."""
    tomorrow = _tomorrow(chart)
    rivals = [_at_latest_time(series, tomorrow) for series in tests]
    chart.open(one for some in rivals for one in some)  # in one statement
    for series, some in zip(tests, rivals, strict=True):
        ranks = [(reading(one).urgency, -len(measures(one)), place) for place, one in enumerate(chart.open(some))]
        series.urgency, _, place = min(ranks)
        series.values.insert(0, series.values.pop(place))


def _at_latest_time(series: Series, tomorrow: float) -> list[ListItem]:
    """A value that is dated in the future competes with the true latest, and does not replace it."""
    newest = series.values[:_MOST_AT_ONE_TIME]
    time = next((one.seconds for one in newest if one.seconds < tomorrow), series.latest.seconds)
    return [one for one in newest if one.seconds >= time]


def _tomorrow(chart: Chart) -> float:
    return midnight(chart.today + timedelta(1)) / 1000
