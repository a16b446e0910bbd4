"""Says where a finished model is biased, and what its eraser cost. The figures are exact, from the rows at hand."""

from collections.abc import Iterator

import numpy as np
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import r2_score, roc_auc_score

from mlops.learning.leakage import FEWEST
from mlops.modelling.features import Numbers, Rows
from mlops.modelling.model import Model

LARGEST_BIAS = 0.05  # as a share of the mean target
_LARGEST_COST = 0.03  # in AUC or R2


def of_bias(model: Model, rows: Rows) -> Iterator[str]:
    """`rows` should include the trained ones: a rare, huge target is seldom among the few that are held out."""
    recipe, target = model.recipe, model.recipe.target
    if recipe.settings.loss == "absolute" or len(rows) < FEWEST:
        return
    truth = rows[target.name].astype(float)
    errors = model.predict(rows) - truth
    if not recipe.classifies and (off := _off(errors, truth)):
        cause = " This can happen when a few people have very large values, which privacy noise hides." * recipe.private
        yield (
            f"The model is biased: over all {len(rows):,} rows here, its mean prediction is {off}. Do not use it for"
            f" totals or averages.{cause if errors.mean() < 0 else ''}"
        )
    for column in map(recipe.schema.column, recipe.settings.protect):
        groups = model.scale.groups(column, rows)
        for code, name in enumerate(model.scale.group_names(column)):
            own = errors[among := groups == code]
            beyond_chance = len(own) >= FEWEST and abs(own.mean()) > 2 * own.std() / len(own) ** 0.5
            if beyond_chance and (off := _off(own, truth[among])):
                yield f"Where {column.name} is {name}, the model's mean prediction is {off}."


def _off(errors: Numbers, truth: Numbers) -> str:
    bias, size = float(errors.mean()), float(np.abs(truth).mean())
    if not size or abs(bias) <= LARGEST_BIAS * size:
        return ""
    return f"{abs(bias) / size:.0%} too {'low' if bias < 0 else 'high'}"


def of_eraser(model: Model, rows: Rows) -> Iterator[str]:
    """Fits a linear model without noise before and after erasure, so that the difference is the eraser's alone."""
    recipe, protected = model.recipe, ", ".join(model.recipe.settings.protect)
    if np.allclose(model.eraser, np.eye(recipe.width)):
        yield f"Nothing was erased, since the other inputs are hardly correlated with {protected}."
        return
    views = model.scale.inputs(recipe, rows), model.inputs(rows)
    before, after = (_linear_fit(view.astype(float), model.targets(rows), recipe.classifies) for view in views)
    if before - after > _LARGEST_COST:
        yield (
            f"Protecting {protected} costs accuracy: a linear model's {'AUC' if recipe.classifies else 'R²'} falls from"
            f" {before:.2f} to {after:.2f} on the erased inputs. Compare a model that only leaves out {protected}."
        )


def _linear_fit(inputs: Numbers, targets: Numbers, classifies: bool) -> float:
    if classifies:
        fitted = LogisticRegression(max_iter=200).fit(inputs, targets)
        return float(roc_auc_score(targets, fitted.decision_function(inputs)))
    return float(r2_score(targets, Ridge().fit(inputs, targets).predict(inputs)))
