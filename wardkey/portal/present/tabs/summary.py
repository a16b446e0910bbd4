"""The first page of a chart: what is true of the patient now."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice

from ehr.fhir.clinical.flags import Urgency
from ehr.fhir.codec import Resource
from ehr.metadata.summaries import ListSummary
from wardkey.portal.present import layouts, status
from wardkey.portal.present.chart import Chart, RecordLine
from wardkey.portal.present.listing import Query
from wardkey.portal.present.observations.series import LABORATORY, OTHER, VITALS, Series, by_kind, flagged, ranked
from wardkey.portal.present.observations.trends import Result, latest_of
from wardkey.portal.present.regimens import regimens
from wardkey.portal.present.tabs.lists import MEDICINES, is_taken
from wardkey.portal.present.tabs.results import OVERVIEW_POINTS
from wardkey.portal.present.wording import joined

_RECENT_ENCOUNTERS = 5
_LATEST_TESTS = 8
_PROBLEMS = 12
_TRENDS = 2


@dataclass(frozen=True, slots=True)
class Panel:
    """`more` counts what the panel leaves to its section, so that a short list never passes for the whole."""

    shown: bool
    items: tuple[tuple[RecordLine, str], ...] = ()
    results: tuple[Result, ...] = ()
    more: int = 0


@dataclass(frozen=True, slots=True)
class Summary:
    critical: tuple[Result, ...]
    trends: tuple[Result, ...]
    allergies: Panel
    problems: Panel
    medicines: Panel
    vitals: Panel
    results: Panel
    encounters: Panel


def summary(chart: Chart, _: Query) -> Summary:
    def panel(
        types: Sequence[str], keep: Callable[[ListSummary], bool], detail: Callable[[Resource], str], limit: int | None
    ) -> Panel:
        found = [one for one in chart.listed(*types) if keep(one.summary)]
        opened = chart.open(found[:limit])
        items = tuple((chart.entry(item), detail(item)) for item in opened if not chart.is_contradicted(item))
        return Panel(any(name in chart.readable for name in types), items, more=len(found) - len(opened))

    def latest(tests: Sequence[Series]) -> Panel:
        """Returns the panel of latest values, which always includes every abnormal one."""
        shown = latest_of(chart, tests[: max(_LATEST_TESTS, sum(one.urgency < Urgency.NONE for one in tests))])
        return Panel("Observation" in chart.readable, results=shown, more=len(tests) - len(shown))

    def visit(encounter: Resource) -> str:
        return joined(
            layouts.setting(encounter), chart.reasons(encounter), chart.names(encounter, "participant.individual")
        )

    kinds = by_kind(chart.listed("Observation"))
    abnormal = flagged(chart, kinds)
    strays = [series for series in abnormal if series.kind == OTHER]
    vitals, laboratory = ranked(chart, kinds[VITALS]), ranked(chart, kinds[LABORATORY] + strays)
    followed = [series for series in (*vitals[:1], *laboratory[:_LATEST_TESTS]) if len(series.values) > 2]
    plotted = (one for series in followed for one in latest_of(chart, [series], OVERVIEW_POINTS) if one.plot)
    taken = [one for one in chart.listed(*MEDICINES) if is_taken(one.summary)]
    # Allergies and medicines are never cut short.
    return Summary(
        critical=latest_of(chart, [series for series in abnormal if series.urgency == Urgency.CRITICAL]),
        trends=tuple(islice(plotted, _TRENDS)),
        allergies=panel(["AllergyIntolerance"], status.stands, layouts.reactions, None),
        problems=panel(["Condition"], status.stands, lambda _: "", _PROBLEMS),
        medicines=Panel(any(name in chart.readable for name in MEDICINES), tuple(regimens(chart, taken))),
        vitals=latest(vitals),
        results=latest(laboratory),
        encounters=panel(["Encounter"], lambda summary: not summary.struck, visit, _RECENT_ENCOUNTERS),
    )
