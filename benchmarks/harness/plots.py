"""A bar chart for the docs."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import pygal
from pygal.style import Style

_STYLE = Style(
    background="white", plot_background="white", font_family="sans-serif", colors=("#0b6e75", "#7fb8bc", "#b9b9b9"),
    label_font_size=14, major_label_font_size=14, legend_font_size=14, value_font_size=13, opacity=1,
)  # fmt: skip


def draw_bars(path: Path, title: str, groups: Sequence[str], series: Mapping[str, Sequence[float]]) -> None:
    chart = pygal.Bar(
        title=title, x_labels=groups, style=_STYLE, width=800, height=380, legend_at_bottom=True, js=[], min_scale=3,
        legend_at_bottom_columns=len(series), print_values=True, print_values_position="top", max_scale=6,
        value_formatter="{:.2f}".format,
    )  # fmt: skip
    for name, values in series.items():
        chart.add(name, values)
    chart.render_to_file(str(path))
