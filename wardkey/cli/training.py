"""What `wardkey train` prints of a finished run."""

from collections.abc import Iterator, Sequence
from typing import Any

from msgspec import to_builtins

from mlops.federation.protocol.plan import Plan
from mlops.federation.protocol.turns import RunState
from mlops.modelling.results import Findings, Metrics, Score

_NAMES = {
    "auc": "AUC",
    "f1": "F1",
    "ppv": "PPV",
    "npv": "NPV",
    "r2": "R2",
    "rmse": "RMSE",
    "mae": "MAE",
    "brier": "Brier",
}
_IN_BRIEF = ("auc", "recall", "specificity", "brier", "r2", "rmse", "mae")


def as_json(plan: Plan, course: RunState, findings: Findings) -> dict[str, Any]:
    own, score = plan.recipe.settings, findings.score
    found = {
        "metrics": score.metrics if score else {"auc" if plan.recipe.classifies else "r2": None},
        "epsilon": own.epsilon,
        "leakage": {leak.column: leak.worst for leak in findings.leaks},
        "delta": own.delta if plan.recipe.private else None,
        "total_epsilon": plan.as_parent.epsilon,
        "threshold": course.threshold,
        "cautions": [*plan.cautions, *findings.gaps],
        "calibration": score.calibration if score else (),
        "subgroups": findings.subgroups,
        "attacks": findings.leaks,
        "membership": findings.membership,
        "leaderboard": findings.baselines,
        "at_sites": course.score,
        "validation": course.validation,
        "curve": course.curve,
        "settings": own,
    }
    return dict(to_builtins(found))


def as_text(plan: Plan, course: RunState, findings: Findings) -> Iterator[str]:
    yield from _run(plan, course)
    if score := findings.score:
        group = plan.recipe.settings.train_on
        yield from _table(
            [f"Test, {score.rows:,} rows" + (f" outside {group}" if group else ""), ""],
            [[_name(name), _number(value)] for name, value in score.metrics.items()],
        )
    yield from _scores("Test by group", {f"{one.column}: {one.group}": one.score for one in findings.subgroups})
    own = "Cross-validated" if plan.recipe.settings.folds else "Rows trained on"
    reported = {own: course.score, "Sites that only validate": course.validation}
    yield from _scores("As the sites report it", {name: one for name, one in reported.items() if one})
    yield from _leakage(plan, findings)
    if findings.baselines and score:
        shown = list(findings.baselines[0].metrics)
        board = {one.name: one.metrics for one in findings.baselines} | {"This model": score.metrics}
        ranked = sorted(board.items(), key=lambda one: -(one[1][shown[0]] or 0))
        rows = [[name, *_numbers(metrics, shown)] for name, metrics in ranked]
        yield from _table(["Beside pooled rows, no noise", *map(_name, shown)], rows)


def _run(plan: Plan, course: RunState) -> Iterator[str]:
    own, sites, total = plan.recipe.settings, len(plan.trainers), plan.as_parent.epsilon
    where = f"{sites} sites" if sites > 1 else "one site"
    yield f"A {own.network} network for {own.target}, after round {course.rounds} at {where}."
    if plan.recipe.private:
        yield f"Epsilon {own.epsilon:g}, delta {own.delta:g}. The test and the audit are exact, and outside it."
    if plan.parent and plan.recipe.private:
        yield "The earlier model had no noise." if total is None else f"With the earlier model: epsilon {total:g}."
    if course.threshold is not None:
        positive = f"{own.target}={plan.recipe.target.categories[1]}"
        yield f"It flags {positive} from a chance of {course.threshold:.3g}, aiming for a recall of {own.recall:g}."


def _leakage(plan: Plan, findings: Findings) -> Iterator[str]:
    layers = [f"layer {n}" for n in range(1, len(plan.recipe.hidden) + 1)]
    rows = [
        [
            f"{one.column}: {one.group}",
            *(_number(view.auc) for view in (one.inputs, *one.layers, one.prediction)),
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
    rows = [[name, f"{one.rows:,}", *_numbers(one.metrics, shown)] for name, one in scores.items()]
    for row, one in zip(rows, scores.values(), strict=True):
        row[2] += f" ± {one.margin:.2f}" if one.margin else ""
    return _table([title, "rows", *map(_name, shown)], rows)


def _table(header: list[str], rows: list[list[str]]) -> Iterator[str]:
    first, *widths = (max(map(len, column)) for column in zip(header, *rows, strict=True))
    if rows:
        yield ""
        for name, *cells in (header, *rows):
            yield "  ".join([name.ljust(first), *map(str.rjust, cells, widths)]).rstrip()


def _name(metric: str) -> str:
    return _NAMES.get(metric, metric.replace("_", " "))


def _numbers(metrics: Metrics, names: Sequence[str]) -> list[str]:
    return [_number(metrics[name]) for name in names]


def _number(value: float | None) -> str:
    return "-" if value is None else f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3f}"
