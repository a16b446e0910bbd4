"""How much noise keeps all that a site sends in one run within the run's epsilon, by Opacus's Rényi accountant."""

import warnings
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from opacus.accountants.analysis.rdp import compute_rdp, get_privacy_spent

from mlops.modelling.recipe import Recipe, RecipeError
from privacy.dp.cost import DELTA, EPSILON

_ORDERS = [1.1, 1.25, 1.5, 1.75, 2, 2.5, 3, 3.5, *range(4, 24), *range(24, 64, 4), 64, 96, 128, 192, 256, 512]
# What each statistic may spend, where training spends about 1.
_SURVEY, _ERASURE, _LOSSES, _EVALUATION = 0.06, 0.3, 0.04, 0.08
_THRESHOLD = 0.25  # a classifier's evaluation gets more, since its threshold comes from it


class Noise(NamedTuple):
    """Standard deviations, as multiples of each sum's sensitivity."""

    step: float = 0
    survey: float = 0
    erasure: float = 0
    loss: float = 0
    evaluation: float = 0


def history(recipe: Recipe, noise: Noise) -> list[tuple[float, float, int]]:
    """All that a site may send, as Opacus lists it: noise, sample rate and how many times."""
    own = recipe.settings
    every = [
        (noise.step, own.sample_rate, own.rounds * own.steps),
        (noise.survey, 1, 1),
        (noise.erasure, 1, 1),
        (noise.loss, 1, own.rounds),
        (noise.evaluation, 1, 1),
    ]
    return [one for one in every if one[0]]


@lru_cache(maxsize=32)
def calibrate(recipe: Recipe, *, trains: bool = True) -> Noise:
    """Finds the least noise that keeps the run within its epsilon. A site that only validates spends it all on that."""
    if not recipe.private:
        return Noise()
    low, high = 0.01, 10_000.0
    while high / low > 1.002:
        middle = (low * high) ** 0.5
        enough = _epsilon(recipe, _divided(recipe, middle, trains)) <= recipe.cost.epsilon / EPSILON
        low, high = (low, middle) if enough else (middle, high)
    noise = _divided(recipe, high, trains)
    if _epsilon(recipe, noise) > recipe.cost.epsilon / EPSILON:
        raise RecipeError("no amount of noise keeps this run within its epsilon")
    return noise


def _divided(recipe: Recipe, base: float, trains: bool) -> Noise:
    """`base` is the noise of a single release that would cost about what all the steps do."""
    own = recipe.settings
    if not trains:
        return Noise(evaluation=base)
    return Noise(
        step=base * own.sample_rate * (own.rounds * own.steps) ** 0.5,
        survey=base / _SURVEY**0.5,
        erasure=base / _ERASURE**0.5 if own.protect else 0,
        loss=base * (own.rounds / _LOSSES) ** 0.5,
        evaluation=base / (_THRESHOLD if recipe.classifies else _EVALUATION) ** 0.5,
    )


def _epsilon(recipe: Recipe, noise: Noise) -> float:
    steps = history(recipe, noise)
    spent = np.sum([compute_rdp(q=q, noise_multiplier=sigma, steps=n, orders=_ORDERS) for sigma, q, n in steps], 0)
    with warnings.catch_warnings(action="ignore"):  # that more orders might give a lower bound; this one still holds
        return float(get_privacy_spent(orders=_ORDERS, rdp=spent, delta=recipe.cost.delta / DELTA)[0])
