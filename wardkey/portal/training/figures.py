"""A plan, a score and a loss curve as people read them."""

from collections.abc import Mapping, Sequence

import pygal

from mlops.federation.protocol.plan import Plan
from mlops.federation.protocol.turns import Point
from mlops.modelling.results import Score
from wardkey.portal.present.plots import Plot, drawing
from wardkey.portal.templatetags.amounts import figure

TELLING_MARGIN = 0.5  # a score that noise may have moved by more would only mislead

_ACRONYMS = {"auc", "ppv", "npv", "f1", "r2", "rmse", "mae", "ece"}
_TOLD_ELSEWHERE = {"target", "without", "protect", "epsilon", "delta", "network", "rounds"}


def terms(plan: Plan) -> list[tuple[str, str]]:
    """All that an officer agrees to."""
    recipe, own = plan.recipe, plan.recipe.settings
    rest = {name: getattr(own, name) for name in own.__struct_fields__ if name not in _TOLD_ELSEWHERE}
    settings = (
        f"{name.replace('_', ' ')} {', '.join(value) if isinstance(value, tuple) else value}"
        for name, value in rest.items()
        if value
    )
    return [
        ("Predicts", recipe.target.label),
        ("From", ", ".join(one.label for one in recipe.inputs)),
        ("Protects", ", ".join(recipe.schema.column(name).label for name in own.protect) or "No column"),
        ("Cost at each hospital", f"Epsilon {own.epsilon:g}, delta {own.delta:g}"),
        ("Network", f"{own.network.capitalize()}, up to {own.rounds} rounds"),
        ("Other settings", "; ".join(settings)),
    ]


def headline(score: Score | None) -> str:
    if score is None or score.main is None:
        return "Not scored"
    if score.margin > TELLING_MARGIN:
        return "Too noisy to score"
    return f"{'AUC' if 'auc' in score.metrics else 'R²'} {score.main:.2f}" + (
        f" ±{score.margin:.2f}" if score.margin else ""
    )


def side_by_side(scores: Mapping[str, Score]) -> list[tuple[str, list[tuple[str, str]]]]:
    """A row for each metric, with its value in each score."""

    def shown(value: float | None) -> str:
        return "None" if value is None else figure(value) if abs(value) >= 10 else f"{value:.2f}"

    table = [("Rows", [(source, f"{score.rows:,}") for source, score in scores.items()])]
    for name in dict.fromkeys(name for score in scores.values() for name in score.metrics):
        cells = [(source, shown(score.metrics.get(name))) for source, score in scores.items()]
        table.append((name.upper() if name in _ACRONYMS else name.replace("_", " ").capitalize(), cells))
    return table


def losses(curve: Sequence[Point], rounds: int) -> Plot | None:
    if not curve:
        return None
    plot = pygal.XY(
        width=400, height=190, margin=6, margin_right=18, js=[], css=[], no_prefix=True, show_legend=False,
        dots_size=2.6, max_scale=5, value_formatter=figure, range=(0, 1.1 * max(one.loss for one in curve) or 1),
        xrange=(0, rounds), x_labels=list(range(0, rounds + 1, max(rounds // 5, 1))), truncate_label=-1,
    )  # fmt: skip
    plot.add("", [(one.round, one.loss) for one in curve])
    ends = (f"{one.loss:.2f} in round {one.round}" for one in (curve[0], curve[-1]))
    return Plot(drawing(plot), f"Mean loss, with noise: from {' to '.join(ends)}.", ())
