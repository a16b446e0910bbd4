"""Scores, losses and effects in words, the same on pages and from commands. No figure has more digits than it earns."""

import math
from collections.abc import Sequence
from itertools import accumulate
from statistics import fmean

from mlops.modelling.recipe import Recipe
from mlops.modelling.results import Effect, JointEffect, Score, Shape, Shapes
from mlops.training.protocol.turns import Point
from wardkey.portal.templatetags.amounts import with_decimals

_METRICS = {name: name.upper() for name in ("auc", "ppv", "npv", "f1", "rmse", "mae")} | {
    "r2": "R²",
    "p90_error": "90th percentile error",
}
_IN_THE_TARGETS_UNIT = ("bias", "rmse", "mae", "median_error", "p90_error")
_MOST_CATEGORIES, _MOST_JOINT = 8, 3


def amount(value: float, digits: int = 3) -> str:
    places = digits - 1 - math.floor(math.log10(abs(value))) if value else 0
    text = f"{round(value, places) + 0.0:,.{min(max(places, 0), 12)}f}"
    return text.rstrip("0").rstrip(".") if "." in text else text


def metric_name(name: str) -> str:
    return _METRICS.get(name, name.replace("_", " ").capitalize())


def metric(name: str, value: float | None, places: int = 2) -> str:
    return "None" if value is None else amount(value) if name in _IN_THE_TARGETS_UNIT else with_decimals(value, places)


def with_noise(score: Score, name: str, places: int = 2) -> str:
    """A metric with the range that its noise leaves open."""
    value = score.metrics.get(name)
    if value is not None and name in score.ranges:
        low, high = score.ranges[name]
        ends = f"{amount(low, 2)} to {amount(high, 2)}"
        return ends if low < 0 < high else f"{amount(value, 2)} ({ends})"  # a sign that is unknown is not shown
    return metric(name, value, places) + (f" ±{max(score.margin, 0.01):.2f}" if name == "auc" and score.margin else "")


def headline(score: Score | None) -> str:
    if score is None or score.main is None:
        return "Not scored"
    if not score.informative:
        return "Too noisy to score"
    return f"{metric_name(score.main_name)} {with_noise(score, score.main_name)}"


def loss_trend(curve: Sequence[Point]) -> str:
    """Compares the first third of the rounds with the last, and claims a change only where it exceeds the noise."""
    if any(one.margin is None for one in curve):
        return "Mean loss in each round. Its noise was not recorded, so it shows no trend."
    about = f"Mean loss in each round, with noise of about ±{amount(fmean(one.margin or 0 for one in curve), 2)}."
    if not (third := len(curve) // 3):
        return about
    first, last = curve[:third], curve[-third:]
    before, after = (fmean(one.loss for one in some) for some in (first, last))
    if abs(after - before) <= math.hypot(*(one.margin or 0 for one in (*first, *last))) / third:
        return f"{about} The noise hides whether it fell."
    change = f"{'fell' if after < before else 'rose'} from {amount(before, 2)} to {amount(after, 2)}"
    return f"{about} Between the first third of the rounds and the last it {change}, which is more than the noise."


def effect(recipe: Recipe, size: float) -> str:
    """A factor on the odds, or an amount in the target's unit."""
    if recipe.classifies:
        return f"\N{MULTIPLICATION SIGN}{amount(math.exp(min(size, 20)), 2)}"
    return ("+" if size > 0 else "") + amount(size, 2)


def value(given: float | str) -> str:
    """Whole numbers keep every digit up to those of a year."""
    if isinstance(given, str):
        return given
    return with_decimals(given, 0) if 20 <= abs(given) < 10_000 else amount(given, 2 if abs(given) < 1 else 3)


def at_shares(shape: Shape, *shares: float) -> list[int]:
    """The places of the points at or below which these shares of the known values lie."""
    running = list(accumulate(one.share for one in shape.points))
    return [next(n for n, total in enumerate(running) if total >= share * running[-1]) for share in shares]


def typical_points(shape: Shape) -> list[Effect]:
    """A low, a usual and a high number, or the commonest categories; and then a missing value."""
    if isinstance(shape.points[0].value, str):
        places = sorted(range(len(shape.points)), key=lambda n: -shape.points[n].share)[:_MOST_CATEGORIES]
    else:
        places = at_shares(shape, 0.1, 0.5, 0.9)
    return [*(shape.points[n] for n in sorted(set(places))), *([shape.missing] if shape.missing else [])]


def shape_in_brief(recipe: Recipe, shape: Shape) -> str:
    def where(point: Effect) -> str:
        if point is shape.missing:
            return "if missing"
        return f"for {point.value}" if isinstance(point.value, str) else f"at {value(point.value)}"

    return "; ".join(f"{effect(recipe, one.effect)} {where(one)}" for one in typical_points(shape))


def notable_joint(shapes: Shapes) -> list[JointEffect]:
    return [one for one in shapes.joint if one.importance >= shapes.inputs[0].importance / 10][:_MOST_JOINT]


def how_to_read(recipe: Recipe, shapes: Shapes) -> str:
    target = recipe.target
    if recipe.classifies:
        chance = (1 + math.tanh(shapes.baseline / 2)) / 2
        start = f"The chance that “{target.label}” is {target.categories[1]} starts at {chance:.1%}"
        return f"{start}, and each input multiplies the odds by the factor shown."
    return f"“{target.label}” starts at {amount(shapes.baseline)}, and each input adds the amount shown."
