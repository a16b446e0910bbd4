"""The first page of a chart: what is true of the patient now."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice

from ehr.fhir.codec import Resource
from wardkey.portal.present import layouts, status
from wardkey.portal.present.chart import Chart, Entry, dated
from wardkey.portal.present.fields import joined
from wardkey.portal.present.listing import Query
from wardkey.portal.present.lists import MEDICINES, taking
from wardkey.portal.present.readings import reading, urgency
from wardkey.portal.present.results import LABORATORY, VITALS, Result, Series, by_test, result

_RECENT_ENCOUNTERS = 5
_LATEST_TESTS = 8
_PROBLEMS = 12
_TRENDS = 2


@dataclass(frozen=True, slots=True)
class Panel:
    """`more` counts what the panel leaves to its section, so that a short list never passes for the whole."""

    shown: bool
    items: tuple[tuple[Entry, str], ...] = ()
    results: tuple[Result, ...] = ()
    more: int = 0


@dataclass(frozen=True, slots=True)
class Summary:
    trends: tuple[Result, ...]
    allergies: Panel
    problems: Panel
    medicines: Panel
    vitals: Panel
    results: Panel
    encounters: Panel


def _newest_then_flagged(series: Series) -> tuple[float, int]:
    """A large panel's abnormal values must not be the ones that are cut off."""
    return -dated(series[0]).seconds, urgency(reading(series[0]).flag)


def summary(chart: Chart, _: Query) -> Summary:
    def panel(
        types: Sequence[str], keep: Callable[[Resource], bool], detail: Callable[[Resource], str], limit: int | None
    ) -> Panel:
        found = list(filter(keep, chart.of(*types)))
        items = tuple((chart.entry(item), detail(item)) for item in found[:limit])
        return Panel(any(name in chart.readable for name in types), items, more=len(found) - len(items))

    def latest(tests: Sequence[Series]) -> Panel:
        shown = tuple(result(chart, series, plotted=False) for series in tests[:_LATEST_TESTS])
        return Panel("Observation" in chart.readable, results=shown, more=len(tests) - len(shown))

    def visit(encounter: Resource) -> str:
        return joined(
            layouts.setting(encounter), chart.reasons(encounter), chart.names(encounter, "participant.individual")
        )

    tests = by_test(chart)
    laboratory = sorted(tests[LABORATORY], key=_newest_then_flagged)
    followed = [series for series in (*tests[VITALS][:1], *laboratory[:_LATEST_TESTS]) if len(series) > 2]
    plotted = (one for series in followed if (one := result(chart, series, plotted=True)).plot)
    # Allergies and medicines are never cut short.
    return Summary(
        trends=tuple(islice(plotted, _TRENDS)),
        allergies=panel(["AllergyIntolerance"], status.current, layouts.reactions, None),
        problems=panel(["Condition"], status.current, lambda _: "", _PROBLEMS),
        medicines=panel(MEDICINES, taking, layouts.doses, None),
        vitals=latest(tests[VITALS]),
        results=latest(laboratory),
        encounters=panel(["Encounter"], lambda item: not status.void(item), visit, _RECENT_ENCOUNTERS),
    )
