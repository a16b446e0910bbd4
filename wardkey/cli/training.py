"""What `wardkey train` prints of a finished run."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from msgspec import to_builtins

from mlops.modelling.results import Findings, Metrics, Score, Shapes
from mlops.registry.cards import why_unfit
from mlops.training.protocol.plan import Plan
from mlops.training.protocol.turns import RunState
from wardkey.portal.training import wording

if TYPE_CHECKING:
    from mlops.training.rehearsal import Rehearsal

_IN_BRIEF = ("auc", "recall", "specificity", "brier", "r2", "bias", "mae", "median_error", "p90_error")
_MOST_SHAPES = 12


def cautions(run: "Rehearsal", findings: Findings) -> list[str]:
    reason = why_unfit(run.plan.recipe, run.state.score)
    unfit = [f"This model could not be used on charts: {reason}."] if reason else []
    return [*run.plan.cautions, *unfit, *findings.gaps, *findings.cautions]


def as_json(run: "Rehearsal", findings: Findings) -> dict[str, Any]:
    plan, state = run.plan, run.state
    own, score = plan.recipe.settings, findings.score
    found = {
        "metrics": score.metrics if score else dict.fromkeys(["auc"] if plan.recipe.classifies else ["r2", "bias"]),
        "epsilon": own.epsilon,
        "leakage": {leak.column: leak.worst for leak in findings.leaks},
        "delta": own.delta if plan.recipe.private else None,
        "total_epsilon": plan.as_parent.epsilon,
        "threshold": state.threshold,
        "cautions": cautions(run, findings),
        "calibration": score.calibration if score else (),
        "subgroups": findings.subgroups,
        "attacks": findings.leaks,
        "membership": findings.membership,
        "leaderboard": findings.baselines,
        "at_sites": state.score,
        "validation": state.validation,
        "curve": state.curve,
        "shapes": run.shapes,
        "settings": own,
    }
    return dict(to_builtins(found))


def as_text(run: "Rehearsal", findings: Findings) -> Iterator[str]:
    plan, state = run.plan, run.state
    yield from _run(plan, state)
    if score := findings.score:
        group = plan.recipe.settings.train_on
        yield from _table(
            [f"Test, {score.rows:,} rows" + (f" outside {group}" if group else ""), ""],
            [[wording.metric_name(name), wording.metric(name, value, 3)] for name, value in score.metrics.items()],
        )
    yield from _scores("Test by group", {f"{one.column}: {one.group}": one.score for one in findings.subgroups})
    own = "Cross-validated" if plan.recipe.settings.folds else "Rows trained on"
    reported = {own: state.score, "Sites that only validate": state.validation}
    yield from _scores("As the sites report it", {name: one for name, one in reported.items() if one})
    if shapes := run.shapes:
        yield from _shapes(plan, shapes)
    yield from _leakage(plan, findings)
    if findings.baselines and score:
        shown = list(findings.baselines[0].metrics)
        board = {one.name: one.metrics for one in findings.baselines} | {"This model": score.metrics}
        ranked = sorted(board.items(), key=lambda one: -(one[1][shown[0]] or 0))
        rows = [[name, *_numbers(metrics, shown)] for name, metrics in ranked]
        yield from _table(["Beside pooled rows, no noise", *map(wording.metric_name, shown)], rows)


def _run(plan: Plan, state: RunState) -> Iterator[str]:
    own, sites, total = plan.recipe.settings, len(plan.trainers), plan.as_parent.epsilon
    where = f"{sites} sites" if sites > 1 else "one site"
    yield f"The {own.network} model for {own.target}, after round {state.rounds} at {where}."
    if plan.recipe.private:
        yield f"Epsilon {own.epsilon:g}, delta {own.delta:g}. The test and the audit are exact, and outside it."
    if plan.parent and plan.recipe.private:
        yield "The earlier model had no noise." if total is None else f"With the earlier model: epsilon {total:g}."
    if state.threshold is not None:
        positive = f"{own.target}={plan.recipe.target.categories[1]}"
        yield f"It flags {positive} from a chance of {state.threshold:.3g}, aiming for a recall of {own.recall:g}."


def _shapes(plan: Plan, shapes: Shapes) -> Iterator[str]:
    yield from ("", wording.how_to_read(plan.recipe, shapes))
    for one in shapes.inputs[:_MOST_SHAPES]:
        yield f"  {one.label}: {wording.shape_in_brief(plan.recipe, one)}"
    for joint in wording.notable_joint(shapes):
        sizes = [size for line in joint.effects for size in line]
        ends = (wording.effect(plan.recipe, end) for end in (min(sizes), max(sizes)))
        yield f"  {' and '.join(joint.labels)} together: from {' to '.join(ends)} more"
    yield "--json gives every input's whole curve."


def _leakage(plan: Plan, findings: Findings) -> Iterator[str]:
    layers = [f"layer {n}" for n in range(1, len(plan.recipe.hidden) + 1)]
    rows = [
        [
            f"{one.column}: {one.group}",
            *(f"{view.auc:.3f}" for view in (one.inputs, *one.layers, one.prediction)),
            f"0.5 ± {one.margin:.2f}",
        ]
        for one in findings.leaks
    ]
    yield from _table(["Attacker's AUC", "raw inputs", *layers, "prediction", "by chance"], rows)
    if membership := findings.membership:
        yield ""
        yield f"Telling who was trained on: AUC {membership.auc:.3f}, where chance gives 0.5 ± {membership.margin:.3f}."


def _scores(title: str, scores: dict[str, Score]) -> Iterator[str]:
    shown = [name for name in _IN_BRIEF if any(name in one.metrics for one in scores.values())]
    rows = [
        [name, f"{one.rows:,}", *(wording.with_noise(one, metric, 3) for metric in shown)]
        for name, one in scores.items()
    ]
    return _table([title, "rows", *map(wording.metric_name, shown)], rows)


def _table(header: list[str], rows: list[list[str]]) -> Iterator[str]:
    first, *widths = (max(map(len, column)) for column in zip(header, *rows, strict=True))
    if rows:
        yield ""
        for name, *cells in (header, *rows):
            yield "  ".join([name.ljust(first), *map(str.rjust, cells, widths)]).rstrip()


def _numbers(metrics: Metrics, names: Sequence[str]) -> list[str]:
    return [wording.metric(name, metrics[name], 3) for name in names]
