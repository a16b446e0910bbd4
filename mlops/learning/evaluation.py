"""Examines a finished model on rows at hand: metrics, subgroups, leakage and baselines."""

import numpy as np
from threadpoolctl import threadpool_limits

from mlops.learning import cautions
from mlops.learning.baselines import leaderboard
from mlops.learning.leakage import FEWEST, infer_attribute, infer_membership
from mlops.modelling import metrics
from mlops.modelling.features import Rows, in_group
from mlops.modelling.model import Model
from mlops.modelling.results import Findings, Score, Subgroup

MOST_ROWS = 5000  # that an attacker or a baseline learns from
_FEWEST_ATTACKED = 200  # at which an attacker's AUC is good to about 0.08


def score(model: Model, rows: Rows, threshold: float | None) -> Score:
    return metrics.score(model.recipe, rows[model.recipe.target.name].astype(float), model.predict(rows), threshold)


def examine(
    model: Model, threshold: float | None, trained: Rows, unseen: Rows, *, baselines: bool = True, fewest: int = FEWEST
) -> Findings:
    """`fewest` is the least number of rows that is scored. A model of one group is scored on everyone else."""
    recipe, gaps, leaks = model.recipe, [], []
    alike = in_group(recipe, unseen)
    tested = unseen[~alike] if recipe.group else unseen
    subgroups = [
        Subgroup(column.name, name, score(model, rows, threshold))
        for column in recipe.attributes
        for code, name in enumerate(model.scale.group_names(column))
        if len(rows := unseen[model.scale.groups(column, unseen) == code]) >= FEWEST
    ]
    if len(tested) < fewest:
        gaps.append("Too few rows are outside training to score the model.")
    sample = _some(trained, MOST_ROWS)
    classes = np.bincount(sample[recipe.target.name], minlength=2) if recipe.classifies else [len(sample)]
    with threadpool_limits(1):
        known, attacked = _sides(trained, unseen, mixed=recipe.group is not None)
        for column in recipe.attributes:
            if leak := infer_attribute(model, column, known, attacked):
                leaks.append(leak)
            else:
                gaps.append(f"Too few rows in a group of {column.name} to audit it.")
        compare = baselines and min(classes) >= FEWEST and len(tested) >= fewest
        board = leaderboard(model, sample, _some(tested, MOST_ROWS)) if compare else []
        found = list(cautions.of_bias(model, np.concatenate([trained, unseen[alike]])))
        if recipe.settings.protect and min(classes) >= FEWEST:
            found += cautions.of_eraser(model, sample)
    if (membership := infer_membership(model, trained, unseen[alike])) is None:
        gaps.append("Membership inference needs rows that were trained on and rows that were not.")
    overall = score(model, tested, threshold) if len(tested) >= fewest else None
    if overall and overall.main is None:
        gaps.append(f"The rows that were scored all have the same {recipe.target.name}, so there is no AUC or R2.")
    return Findings(overall, tuple(subgroups), tuple(leaks), membership, tuple(board), tuple(gaps), tuple(found))


def _sides(trained: Rows, unseen: Rows, *, mixed: bool) -> tuple[Rows, Rows]:
    """The rows that attackers learn from, and those that they are tested on: unseen ones, as far as they go.

    The eraser leaves the trained rows uncorrelated as a whole, so what holds in one part of them is reversed in the
    other, and an attacker tested there looks weaker than it is. A model of one group needs both sides `mixed`.
    """
    everyone = np.concatenate([_some(unseen, MOST_ROWS), _some(trained, MOST_ROWS)])
    tested = min(max(len(unseen), _FEWEST_ATTACKED), len(everyone) // 3)
    attacked, known = np.split(_some(everyone, len(everyone)) if mixed else everyone, [tested])
    return _some(known, MOST_ROWS), attacked


def _some(rows: Rows, most: int) -> Rows:
    return rows[np.random.default_rng(0).permutation(len(rows))[:most]]
