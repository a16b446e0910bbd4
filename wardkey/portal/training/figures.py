"""A plan's terms, tables of scores, and plots of the loss and of an additive model's shapes."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import pygal

from mlops.modelling.recipe import Recipe
from mlops.modelling.results import JointEffect, Score, Shape, Shapes
from mlops.training.protocol.plan import Plan
from mlops.training.protocol.turns import Point
from wardkey.portal.present.plots import Plot, drawing
from wardkey.portal.training import wording

_TOLD_ELSEWHERE = {"target", "without", "protect", "epsilon", "delta", "network", "rounds", "shared_noise", "flags"}
_MOST_DRAWN = 12
_PLAIN: dict[str, Any] = {
    "margin": 6, "margin_right": 18, "js": [], "css": [], "no_prefix": True, "show_legend": False, "max_scale": 5,
    "truncate_label": -1,
}  # fmt: skip


def terms(plan: Plan, asked_by: str) -> list[tuple[str, str]]:
    """All that an officer agrees to."""
    recipe, own = plan.recipe, plan.recipe.settings
    unused = {"loss"} if recipe.classifies else {"recall"}
    rest = {name: getattr(own, name) for name in own.__struct_fields__ if name not in _TOLD_ELSEWHERE | unused}
    settings = (
        f"{name.replace('_', ' ')} {', '.join(value) if isinstance(value, tuple) else value}"
        for name, value in rest.items()
        if value
    )
    return [
        ("Asked for by", asked_by),
        ("Predicts", recipe.target.label),
        ("From", ", ".join(one.label for one in recipe.inputs) + own.flags * ", and which of them are missing"),
        ("Protects", ", ".join(recipe.schema.column(name).label for name in own.protect) or "No column"),
        ("Cost at each hospital", f"Epsilon {own.epsilon:g}, delta {own.delta:g}"),
        ("Noise", "The hospitals share it" if own.shared_noise else "Each hospital adds all of its own"),
        ("The coordinator learns", plan.coordinator_learns),
        ("Model", f"{own.network.capitalize()}, up to {own.rounds} rounds"),
        ("Other settings", "; ".join(settings)),
    ]


def side_by_side(scores: Mapping[str, Score]) -> list[tuple[str, list[tuple[str, str]]]]:
    """A row for each metric, with its value in each score."""
    table = [("Rows", [(source, f"{score.rows:,}") for source, score in scores.items()])]
    for name in dict.fromkeys(name for score in scores.values() for name in score.metrics):
        cells = [(source, wording.with_noise(one, name) * (name in one.metrics)) for source, one in scores.items()]
        table.append((wording.metric_name(name), cells))
    return table


def losses(curve: Sequence[Point], rounds: int) -> Plot | None:
    if not curve:
        return None
    plot = pygal.XY(
        width=400, height=190, dots_size=2.6, value_formatter=wording.amount, xrange=(0, rounds),
        range=(0, 1.1 * max(one.loss for one in curve) or 1), x_labels=list(range(0, rounds + 1, max(rounds // 5, 1))),
        **_PLAIN,
    )  # fmt: skip
    plot.add("", [(one.round, one.loss) for one in curve])
    return Plot(drawing(plot), wording.loss_trend(curve), ())


class Drawn(NamedTuple):
    label: str
    plot: Plot | None  # of a number
    effects: list[tuple[str, str]]


class Grid(NamedTuple):
    title: str
    across: list[str]
    rows: list[tuple[str, list[tuple[str, str]]]]


class Explanation(NamedTuple):
    reading: str
    strongest: list[Drawn]
    others: list[tuple[str, str]]
    joint: list[Grid]


def explanation(recipe: Recipe, shapes: Shapes) -> Explanation:
    """All curves have one vertical scale, so that a flat one looks flat."""
    strongest, others = shapes.inputs[:_MOST_DRAWN], shapes.inputs[_MOST_DRAWN:]
    curves = {one: _usual_range(one) for one in strongest if not isinstance(one.points[0].value, str)}
    reach = max((abs(effect) for points in curves.values() for _, effect in points), default=0) or 1
    drawn = [
        Drawn(
            one.label,
            _curve(recipe, one, curves[one], reach) if one in curves else None,
            [(wording.value(at.value), wording.effect(recipe, at.effect)) for at in wording.typical_points(one)],
        )
        for one in strongest
    ]
    rest = [(one.label, wording.shape_in_brief(recipe, one)) for one in others]
    joint = [_grid(recipe, one) for one in wording.notable_joint(shapes)]
    return Explanation(wording.how_to_read(recipe, shapes), drawn, rest, joint)


def _usual_range(shape: Shape) -> list[tuple[float, float]]:
    first, last = wording.at_shares(shape, 0.03, 0.97)
    return [(float(one.value), one.effect) for one in shape.points[max(min(first, last - 1), 0) : max(last, 1) + 1]]


def _curve(recipe: Recipe, shape: Shape, points: list[tuple[float, float]], reach: float) -> Plot:
    ends = points[0][0], points[-1][0]
    plot = pygal.XY(
        width=340, height=150, show_dots=False, range=(-reach, reach), y_labels=[-reach, 0, reach], xrange=ends,
        x_labels=[ends[0], sum(ends) / 2, ends[1]], value_formatter=partial(wording.effect, recipe),
        x_value_formatter=wording.value, **_PLAIN,
    )  # fmt: skip
    plot.add("", points)
    return Plot(drawing(plot), wording.shape_in_brief(recipe, shape), ())


def _grid(recipe: Recipe, joint: JointEffect) -> Grid:
    down, across = joint.labels
    heads = [f"{across}: {wording.value(one)}" for one in joint.across]
    rows = [
        (f"{down}: {wording.value(at)}", list(zip(heads, (wording.effect(recipe, one) for one in line), strict=True)))
        for at, line in zip(joint.down, joint.effects, strict=True)
    ]
    return Grid(f"{down} and {across} together", heads, rows)
