"""What a model gives away. Attackers are trained afresh on it: one that learnt on another model shows nothing."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score, roc_curve
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from mlops.datasets.schema import Column
from mlops.datasets.table import MISSING
from mlops.modelling.features import Numbers, Rows
from mlops.modelling.model import Model
from mlops.modelling.results import Attack, Leak, Membership

FEWEST = 10  # rows on each side of any question; with fewer, an answer is mostly chance, and points at people


def attackers() -> dict[str, Any]:
    network = MLPClassifier((64,), alpha=0.1, learning_rate_init=0.005, max_iter=30, random_state=0)
    return {
        "linear": make_pipeline(StandardScaler(), LogisticRegression(max_iter=200)),
        "MLP": make_pipeline(StandardScaler(), network),
        "boosted trees": HistGradientBoostingClassifier(max_iter=40, max_depth=4, max_bins=32, random_state=0),
    }


def infer_attribute(model: Model, column: Column, known: Rows, attacked: Rows) -> Leak | None:
    """Attackers learn on `known` to tell the column's largest group from the rest. None if the rows are too few."""
    known, attacked = (rows[model.scale.groups(column, rows) != MISSING] for rows in (known, attacked))
    largest = int(np.bincount(model.scale.groups(column, known), minlength=1).argmax())
    labels, truth = (model.scale.groups(column, rows) == largest for rows in (known, attacked))
    if min(labels.sum(), (~labels).sum(), truth.sum(), (~truth).sum()) < FEWEST:
        return None
    views = ([model.scale.encode(model.recipe.inputs, rows), *model.layers(rows)] for rows in (known, attacked))
    inputs, *layers, prediction = (
        max(_attacks(seen, labels, fresh, truth), key=lambda attack: attack.auc)
        for seen, fresh in zip(*views, strict=True)
    )
    majority = float(max(truth.mean(), 1 - truth.mean()))
    return Leak(column.name, model.scale.group_names(column)[largest], majority, inputs, tuple(layers), prediction)


def _attacks(seen: Numbers, labels: NDArray[np.bool_], fresh: Numbers, truth: NDArray[np.bool_]) -> Iterator[Attack]:
    for name, attacker in attackers().items():
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            guessed = attacker.fit(seen, labels).predict_proba(fresh)[:, 1]
        yield Attack(float(roc_auc_score(truth, guessed)), float(((guessed > 0.5) == truth).mean()), name)


def infer_membership(model: Model, members: Rows, others: Rows) -> Membership | None:
    """The loss attack: a model tends to fit the rows that it has seen better. Stronger attacks exist."""
    if min(len(members), len(others)) < FEWEST:
        return None
    truth = np.arange(len(members) + len(others)) < len(members)
    fit = -np.concatenate([model.losses(members), model.losses(others)])
    wrongly, caught, _ = roc_curve(truth, fit, drop_intermediate=False)
    margin = 1.96 * ((len(truth) + 1) / (12 * len(members) * len(others))) ** 0.5
    return Membership(float(roc_auc_score(truth, fit)), margin, float(caught[wrongly <= 0.01].max()))
