"""Observations grouped by test, each with its latest value and its trend."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal

from django.core.paginator import Page

from ehr.fhir.codec import Resource
from wardkey.portal.present import layouts, status
from wardkey.portal.present.chart import Chart, Entry, dated
from wardkey.portal.present.dates import When
from wardkey.portal.present.fields import codes, concept, each, first, text
from wardkey.portal.present.listing import Choice, Group, Listing, Query, choose, listing, paged
from wardkey.portal.present.plots import Plot, trend
from wardkey.portal.present.readings import Reading, reading

TESTS_PER_PAGE = 30
MAX_POINTS = 200
LABORATORY, VITALS, SURVEYS, OTHER = "Laboratory", "Vital signs", "Surveys", "Other observations"
_KINDS = {"vital-signs": VITALS, "laboratory": LABORATORY, "survey": SURVEYS, "social-history": SURVEYS}
_BLOOD_PRESSURE = {"85354-9", "55284-4"}
# Pressure, pulse, breathing, temperature, oxygen, weight and body mass index: the order of a ward's chart.
_VITAL_ORDER = ("85354-9", "8867-4", "9279-1", "8310-5", "2708-6", "59408-5", "29463-7", "39156-5")
# LOINC's long names state the kind of quantity, which the unit beside the value already tells.
_PROPERTY = re.compile(r" \[(?:[\w#. ]+/(?:volume|area|time)|Ratio|Score|Presence|Entitic \w+|\w+ Fraction)\]")
_MAX_PLOTTED_DIGITS = 12

Series = Sequence[Resource]  # the observations of one test, newest first


@dataclass(frozen=True, slots=True)
class Result:
    """The latest value of one test. `test` is that record's id, which `?test=` takes to list every value."""

    entry: Entry
    name: str
    latest: Reading
    test: str
    count: int
    previous: str
    plot: Plot | None
    caveat: str


@dataclass(frozen=True)
class Results:
    title: str
    choices: tuple[Choice, ...]
    trends: tuple[Result, ...] = ()
    others: tuple[Result, ...] = ()
    page: "Page[Series] | None" = None
    listing: Listing | None = None


def by_test(chart: Chart) -> dict[str, list[Series]]:
    """The tests of each kind, most recently done first but for vital signs. Withdrawn observations are in none."""
    tests: dict[tuple[str, str], list[Resource]] = {}
    for observation in chart.of("Observation"):
        if not _withdrawn(observation):
            tests.setdefault(_identity(observation), []).append(observation)
    kinds: dict[str, list[Series]] = {LABORATORY: [], VITALS: [], SURVEYS: [], OTHER: []}
    for series in tests.values():
        kinds[next((_KINDS[code] for code in codes(series[0], "category") if code in _KINDS), OTHER)].append(series)
    rank = {code: index for index, code in enumerate(_VITAL_ORDER)}
    kinds[VITALS].sort(key=lambda series: rank.get(_identity(series[0])[1], len(rank)))
    return kinds


def results(chart: Chart, query: Query) -> Results:
    kinds = by_test(chart)
    # A report that is only a document is listed with the notes.
    reports = [r for r in chart.of("DiagnosticReport") if first(r, "result") or not first(r, "presentedForm")]
    tables = {
        "Reports": Group("Reports", layouts.REPORT, reports),
        "Withdrawn": Group(
            "Cancelled or entered in error", layouts.RESULT, list(filter(_withdrawn, chart.of("Observation")))
        ),
    }
    counts = {label: len(tests) for label, tests in kinds.items()}
    chosen, choices = choose(counts | {label: len(group.resources) for label, group in tables.items()}, query)
    for series in (series for tests in kinds.values() for series in tests):
        if query.test and any(text(observation, "id") == query.test for observation in series):
            one = result(chart, series, plotted=True)
            values = listing(chart, query, [Group("Every value", layouts.RESULT, series)], "")
            return Results(one.name, choices, trends=(one,), listing=values)
    if chosen in tables:
        return Results(chosen, choices, listing=listing(chart, query, [tables[chosen]], ""))
    page = paged(kinds[chosen], query, TESTS_PER_PAGE)
    shown = [result(chart, series, plotted=True) for series in page.object_list]
    trends, others = tuple(item for item in shown if item.plot), tuple(item for item in shown if not item.plot)
    return Results(chosen, choices, trends, others, page)


def result(chart: Chart, series: Series, *, plotted: bool) -> Result:
    entry = chart.entry(series[0])
    name = (
        "Blood pressure" if _identity(series[0]) == ("http://loinc.org", "85354-9") else _PROPERTY.sub("", entry.title)
    )
    plot, caveat = _plot(name, series) if plotted else (None, "")
    previous = f"{reading(series[1]).shown}, {dated(series[1]).day or 'undated'}" if len(series) > 1 else ""
    return Result(entry, name, reading(series[0]), text(series[0], "id"), len(series), previous, plot, caveat)


def _withdrawn(observation: Resource) -> bool:
    return bool(status.void(observation)) or status.state(observation) == "cancelled"


def _identity(observation: Resource) -> tuple[str, str]:
    if _BLOOD_PRESSURE.intersection(codes(observation, "code")):
        return "http://loinc.org", "85354-9"
    coded = [(text(item, "system"), text(item, "code")) for item in each(observation, "code.coding")]
    loinc_first = sorted((pair for pair in coded if pair[1]), key=lambda pair: pair[0] != "http://loinc.org")
    return loinc_first[0] if loinc_first else ("", concept(observation, "code") or text(observation, "id"))


def _plottable(value: Decimal) -> bool:
    return value.adjusted() < _MAX_PLOTTED_DIGITS


def _plot(name: str, series: Series) -> tuple[Plot | None, str]:
    """Plots the values in the latest one's unit, and says how many that leaves out."""
    latest = reading(series[0]).measures
    if not latest:
        return None, ""
    lines: dict[str, list[tuple[When, float]]] = {}
    wanted = {(measure.line, measure.unit) for measure in latest}
    for observation in reversed(series[:MAX_POINTS]):
        moment = dated(observation)
        for measure in reading(observation).measures:
            if moment and (measure.line, measure.unit) in wanted and _plottable(measure.value):
                lines.setdefault(measure.line, []).append((moment, float(measure.value)))
    if len({moment.seconds for points in lines.values() for moment, _ in points}) < 2:
        return None, ""
    limits = [float(x) for measure in latest for x in (measure.low, measure.high) if x is not None and _plottable(x)]
    ranges = (
        f"{line or 'Values'} from {points[0][1]:g} on {points[0][0]} to {points[-1][1]:g} on {points[-1][0]}, "
        f"lowest {min(value for _, value in points):g}, highest {max(value for _, value in points):g}."
        for line, points in lines.items()
    )
    description = f"Trend of {name}{f' in {latest[0].unit}' if latest[0].unit else ''}. {' '.join(ranges)}"
    drawn = max(map(len, lines.values()))
    caveat = f"{len(series) - drawn} not plotted: older, undated, inexact or in another unit."
    return trend(lines, limits, description), caveat if drawn < len(series) else ""
