"""The log's counts, drawn: permitted and refused events by role or purpose, and day by day."""

from collections import Counter
from collections.abc import Sequence
from datetime import date, timedelta
from typing import Any

import pygal

from audit.tallies import Counts
from ehr.periods import Period, day_of
from wardkey.portal.present.plots import Plot, drawing

MOST_BARS = 15
_MOST_POINTS = 120
_LEGEND = ("Permitted", "Refused")
_GAP = (None, None)
_BARE: dict[str, Any] = {
    "margin": 6, "margin_right": 24, "js": [], "css": [], "no_prefix": True, "show_legend": False, "truncate_label": -1,
    "min_scale": 2, "max_scale": 5, "order_min": 0,
}  # fmt: skip


def bars(rows: Sequence[tuple[str, int, int]], by: str) -> Plot:
    """Each row is a label with its permitted and refused events, the busiest first. Labels are escaped as text."""
    placed = list(enumerate(reversed(rows[:MOST_BARS]), 1))
    plot = pygal.XY(
        width=440,
        height=34 + 18 * len(placed),
        range=(0.4, len(placed) + 0.6),
        y_labels=[{"value": y, "label": label[:24]} for y, (label, _, _) in placed],
        x_value_formatter=_whole,
        show_dots=False,
        **_BARE,
    )
    permitted = [point for y, (_, yes, _) in placed for point in ((0, y), (yes, y), _GAP)]
    refused = [point for y, (_, yes, no) in placed for point in ((yes, y), (yes + no, y), _GAP)]
    for points in (permitted, refused):
        plot.add("", points, allow_interruptions=True)
    label, yes, no = rows[0]
    return Plot(drawing(plot), f"Events by {by}. The most are for {label}: {yes + no:,}.", _LEGEND)


def over_time(counts: Counts, period: Period) -> Plot:
    """A point for each day, or in a long period for each run of days."""
    days = (period.last - period.first).days + 1
    step = -(-days // _MOST_POINTS)
    events: Counter[tuple[int, str]] = Counter()
    for (quarter, outcome), number in counts.by_quarter.items():
        events[(day_of(quarter) - period.first).days // step * step, outcome] += number
    points = range(0, days, step)
    marks = sorted({0, points[len(points) // 2], points[-1]})
    plot = pygal.XY(
        width=900,
        height=150,
        range=(0, max(events.values())),
        xrange=(0, max(points[-1], 1)),
        x_labels=[{"value": mark, "label": _day(period.first + timedelta(mark))} for mark in marks],
        value_formatter=_whole,
        show_dots=len(points) <= 31,
        dots_size=2.5,
        **_BARE,
    )
    for outcome in ("permit", "deny"):
        plot.add("", [(point, events[point, outcome]) for point in points])
    each = "a day" if step == 1 else f"in each {step} days"
    return Plot(drawing(plot), f"Events {each}, by outcome", _LEGEND)


def _whole(value: float) -> str:
    return f"{value:,.0f}"


def _day(day: date) -> str:
    return f"{day.day} {day:%b %Y}"
