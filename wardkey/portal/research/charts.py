"""An answer's bars with their intervals, and the error that each epsilon would give."""

import math
from collections.abc import Sequence
from typing import Any

import pygal
from msgspec.structs import replace

from mlops.datasets.schema import Schema
from mlops.releases.answers import Cell
from mlops.releases.forecast import forecast
from mlops.releases.queries import Query
from privacy.dp.cost import EPSILON, plain
from wardkey.portal.present.plots import Plot, drawing
from wardkey.portal.templatetags.amounts import figure

MOST_BARS = 40
_LONGEST_LABEL = 30
_GAP = (None, None)
_BARE: dict[str, Any] = {
    "width": 400, "margin": 6, "margin_right": 18, "js": [], "css": [], "no_prefix": True, "show_legend": False,
    "truncate_label": -1, "dots_size": 3.5,
}  # fmt: skip


def error_by_epsilon(query: Query, schema: Schema, group: int) -> Plot:
    """From a tenth of the query's epsilon to ten times it, on a logarithmic axis."""

    def point(epsilon: int) -> tuple[float, float]:
        return math.log10(epsilon), forecast(replace(query, epsilon=epsilon), schema, group).error

    epsilons = [max(1, round(query.epsilon * 10 ** (step / 10))) for step in range(-10, 11)]
    curve = [point(epsilon) for epsilon in epsilons]
    marks = [{"value": math.log10(one), "label": f"{one / EPSILON:.3g}"} for one in epsilons[::5]]
    top = max(curve[0][1], 1e-9)
    plot = pygal.XY(height=170, range=(0, top), x_labels=marks, max_scale=5, value_formatter=figure, **_BARE)
    plot.add("", curve, show_dots=False)
    plot.add("", [point(query.epsilon)])
    ends = (
        f"±{figure(error)} at epsilon {plain(one)}" for one, (_, error) in zip(epsilons[::20], curve[::20], strict=True)
    )
    return Plot(drawing(plot), f"The expected error falls from {' to '.join(ends)}.", ())


def bars(cells: Sequence[Cell]) -> Plot:
    """Of more than MOST_BARS cells, the largest. Labels go into the SVG as text nodes, which are escaped."""
    shown = cells if len(cells) <= MOST_BARS else sorted(cells, key=lambda cell: -cell.value)[:MOST_BARS]
    rows = [(len(shown) - place, cell) for place, cell in enumerate(shown)]
    ends = [0, *(end for cell in shown for end in (cell.low or 0, cell.high or 0))]
    plot = pygal.XY(
        height=34 + 20 * len(rows),
        range=(0.4, len(rows) + 0.6),
        xrange=(min(ends), max(ends) or 1),
        y_labels=[{"value": height, "label": _label(cell)} for height, cell in rows],
        max_scale=5,
        min_scale=2,
        x_value_formatter=figure,
        show_dots=False,
        allow_interruptions=True,
        **_BARE,
    )
    plot.add("", [point for y, cell in rows for point in ((0, y), (cell.value, y), _GAP)], allow_interruptions=True)
    plot.add(
        "", [point for y, cell in rows for point in ((cell.low, y), (cell.high, y), _GAP)], allow_interruptions=True
    )
    which = "" if len(shown) == len(cells) else f" The {len(shown)} largest of {len(cells):,} are drawn."
    return Plot(drawing(plot), f"Bars are the noisy values, and lines their 95% intervals.{which}", ())


def _label(cell: Cell) -> str:
    text = ", ".join(cell.key.values()) or "All"
    return text if len(text) <= _LONGEST_LABEL else f"{text[: _LONGEST_LABEL - 1]}…"
