"""One test as a page shows it: its latest value, the one before, and its trend in the latest value's unit."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from math import isclose

from ehr.fhir.clinical.analytes import BLOOD_PRESSURE, Analyte, convert
from ehr.fhir.codec import Resource
from wardkey.portal.present import modifiers
from wardkey.portal.present.chart import Chart, RecordLine, dated
from wardkey.portal.present.dates import When
from wardkey.portal.present.observations.readings import Measure, Reading, measures, reading
from wardkey.portal.present.observations.series import Series
from wardkey.portal.present.plots import Plot, trend
from wardkey.portal.present.wording import joined

# LOINC's long names state the kind of quantity, which the unit beside the value already tells.
_PROPERTY = re.compile(r" \[(?:[\w#. ]+/\W?(?:volume|area|time)|Ratio|Score|Presence|Entitic \w+|\w+ Fraction)\]")
_LARGEST_PLOTTED = 1e12


@dataclass(frozen=True, slots=True)
class Result:
    """`test` is the latest record's id, which `?test=` takes to list every value."""

    entry: RecordLine
    name: str
    latest: Reading
    test: str
    count: int
    previous: str
    previous_day: str
    plot: Plot | None
    caveat: str


def latest_of(chart: Chart, tests: Sequence[Series], points: int = 1, *, small: bool = False) -> tuple[Result, ...]:
    """Opens up to `points` values of each test, or two at most if its latest is no number, which can't be plotted."""
    newest = chart.open(series.latest for series in tests)
    drawn = [one.values[: points if measures(top) else min(points, 2)] for one, top in zip(tests, newest, strict=True)]
    chart.open(one for values in drawn for one in values)  # in one statement
    return tuple(_result(chart, series, chart.open(some), small) for series, some in zip(tests, drawn, strict=True))


def converted(observation: Resource, like: Resource, analyte: Analyte | None) -> str:
    """The value in the unit of `like`, to three digits. Empty if that is the same number, or can't be worked out."""
    match measures(observation), measures(like):
        case [own], [other] if (value := _in_unit_of(own, other, analyte)) is not None and _differs(value, own):
            return f"{_rounded(value)} {other.unit_shown}"
    return ""


def _result(chart: Chart, series: Series, values: Sequence[Resource], small: bool) -> Result:
    entry, analyte = chart.entry(values[0]), series.analyte
    name = analyte.name if analyte and analyte.code == BLOOD_PRESSURE else _PROPERTY.sub("", entry.title)
    plot, caveat = _plot(name, values, series, small) if len(values) > 1 else (None, "")
    previous = (
        (_previous(values[1], values[0], analyte), dated(values[1]).full or "Undated") if values[1:] else ("", "")
    )
    return Result(entry, name, reading(values[0]), series.latest.id, len(series.values), *previous, plot, caveat)


def _previous(observation: Resource, latest: Resource, analyte: Analyte | None) -> str:
    read, equal = reading(observation), converted(observation, latest, analyte)
    shown = joined(f"{read.shown} ({equal})" if equal else read.shown, read.warning.lower(), by=", ")
    return modifiers.with_cautions(shown, observation)


def _in_unit_of(measure: Measure, other: Measure, analyte: Analyte | None) -> float | None:
    value = convert(float(measure.value), measure.unit, other.unit, analyte)
    return value if value is not None and abs(value) < _LARGEST_PLOTTED else None


def _differs(value: float, recorded: Measure) -> bool:
    return not isclose(value, float(recorded.value))


def _rounded(value: float) -> str:
    return f"{float(f'{value:.3g}'):g}"


def _plot(name: str, values: Sequence[Resource], series: Series, small: bool) -> tuple[Plot | None, str]:
    """Returns the plot, and a note on how many values it converted or left out."""
    latest = {measure.line: measure for measure in measures(values[0])}
    lines: dict[str, list[tuple[When, float]]] = {}
    changed = set[int]()
    for place, observation in enumerate(reversed(values)):
        moment = dated(observation)
        for one in measures(observation):
            like = latest.get(one.line)
            if moment and like and (value := _in_unit_of(one, like, series.analyte)) is not None:
                same = not _differs(value, one)
                lines.setdefault(one.line, []).append((moment, value if same else float(_rounded(value))))
                changed |= set() if same else {place}
    if len({moment.seconds for points in lines.values() for moment, _ in points}) < 2:
        return None, ""
    limits = [x for one in latest.values() for x in (one.low, one.high) if x is not None and abs(x) < _LARGEST_PLOTTED]
    ranges = (
        f"{line or 'Values'} from {points[0][1]:g} on {points[0][0]} to {points[-1][1]:g} on {points[-1][0]}, "
        f"lowest {min(value for _, value in points):g}, highest {max(value for _, value in points):g}."
        for line, points in lines.items()
    )
    unit = next(iter(latest.values())).unit_shown
    description = f"Trend of {name}{f' in {unit}' if unit else ''}. {' '.join(ranges)}"
    left_out = len(values if small else series.values) - max(map(len, lines.values()))
    reasons = "" if small else ": older, undated, inexact, with a modifier or in a unit that can't be converted"
    caveats = (
        f"{left_out} not plotted{reasons}." * bool(left_out),
        f"{len(changed)} converted to {unit}." * bool(changed),
    )
    return trend(lines, limits, description, small=small), joined(*caveats, by=" ")
