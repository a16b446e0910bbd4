"""Metrics, from exact predictions or from a tally that sites can add up and add noise to."""

from functools import cache

import numpy as np
from msgspec.structs import replace

from mlops.modelling import calibration
from mlops.modelling.calibration import Correction
from mlops.modelling.features import Numbers, Rows
from mlops.modelling.model import Model
from mlops.modelling.moments import Sum
from mlops.modelling.recipe import Recipe
from mlops.modelling.results import Band, Metrics, Score

_LOG_ODDS = 6  # a tally's bins are even between minus this and this
_FINE = 480  # bins, once a tally is spread out
_FARTHEST_TARGET, _FARTHEST_ERROR = 3, 2  # standard deviations, in a tally with noise
_EMPHASIS = np.array([0.25, 0.4, 1, 0.4, 1])  # of a regression's moments: the squares suffer most from noise


def score(recipe: Recipe, truth: Numbers, predicted: Numbers, threshold: float | None) -> Score:
    if recipe.classifies:
        probabilities, place = np.unique(predicted, return_inverse=True)
        negatives, positives = (np.bincount(place, one).astype(float) for one in (1 - truth, truth))
        return _classified(probabilities, negatives, positives, threshold or 0.5)
    errors = np.abs(predicted - truth)
    return _regressed(len(truth), float(np.var(truth)), float(errors.mean()), float((errors**2).mean()))


def tally_length(recipe: Recipe) -> int:
    return 5 if not recipe.classifies else 2 * (24 if recipe.private else _FINE)


def tally(model: Model, rows: Rows, output: Numbers) -> Sum:
    """A histogram of log-odds for each class, or the moments of the target and of the errors."""
    recipe, targets = model.recipe, model.targets(rows).astype(float)
    if recipe.classifies:
        bins = tally_length(recipe) // 2
        place = ((output / _LOG_ODDS + 1) / 2 * bins).clip(0, bins - 1).astype(int) + bins * targets.astype(int)
        counts, root = np.bincount(place, minlength=2 * bins).reshape(2, bins), _root(bins)
        return Sum((counts @ root.T).ravel(), float(np.linalg.norm(root[:, 0])))
    targets, errors = targets / _FARTHEST_TARGET, np.abs(output - targets) / _FARTHEST_ERROR
    if recipe.private:
        targets, errors = targets.clip(-1, 1), errors.clip(0, 1)
    sums = [len(rows), targets.sum(), (targets**2).sum(), errors.sum(), (errors**2).sum()]
    return Sum(_EMPHASIS * sums, float(np.linalg.norm(_EMPHASIS)))


@cache
def _root(bins: int) -> Numbers:
    """Applied twice, it turns counts into running totals.

    A site applies it once, before the noise, and the coordinator once after. The noise on a total then grows with the
    logarithm of the number of bins, where noise on plain counts would grow with its square root.
    """
    later = np.arange(1, bins)
    column = np.cumprod([1, *(1 - 0.5 / later)])
    return np.tril(column[np.subtract.outer(np.arange(bins), np.arange(bins))])


def correction_for(recipe: Recipe, tallied: Numbers, noise: float) -> Correction:
    if not (recipe.classifies and recipe.private):
        return Correction()
    root = _root(bins := len(tallied) // 2)
    negatives, positives = np.linalg.solve(root, tallied.reshape(2, bins).T).T
    middles = ((np.arange(bins) + 0.5) / bins * 2 - 1) * _LOG_ODDS
    return calibration.fit(middles, negatives, positives, root, max(noise, 0))


def threshold_for(tallied: Numbers, recall: float, correction: Correction) -> float | None:
    """Returns the highest threshold that reaches this recall."""
    edges, _, positives = _spread_out(tallied, correction)
    if positives.sum() < 0.5:
        return None
    found = np.cumsum(positives[::-1])[::-1] / positives.sum()
    return float(edges[np.flatnonzero(found >= recall - 1e-9)[-1]])


def score_tally(
    model: Model, tallied: Numbers, noise: float, threshold: float | None, correction: Correction
) -> Score | None:
    """`noise` is the variance on each number. Its effect is gauged by adding as much again, many times over."""
    found = _score_tally(model, tallied, threshold, correction)
    if found is None or noise <= 0:
        return found
    again = tallied + np.random.default_rng(0).normal(0, noise**0.5, (100, len(tallied)))
    scores = (_score_tally(model, one, threshold, correction) for one in again)
    moves = [1 if one is None or one.main is None else abs(one.main - (found.main or 0)) for one in scores]
    return replace(found, margin=float(np.quantile(moves, 0.95)))


def _score_tally(model: Model, tallied: Numbers, threshold: float | None, correction: Correction) -> Score | None:
    recipe = model.recipe
    if recipe.classifies:
        edges, negatives, positives = _spread_out(tallied, correction)
        middles = (edges[1:] + edges[:-1]) / 2
        has_rows = (negatives + positives).sum() >= 1
        return _classified(middles, negatives, positives, threshold or 0.5) if has_rows else None
    count, *sums = tallied / _EMPHASIS
    if count < 1:
        return None
    target = recipe.target
    unit = float(model.scale.spread[model.scale.names.index(target.name)]) * (target.maximum - target.minimum) / 2
    mean, square, error, squared_error = np.array(sums) / count
    variance = (square - mean**2) * (_FARTHEST_TARGET * unit) ** 2
    error = max(error, 0) * _FARTHEST_ERROR * unit
    return _regressed(round(count), variance, error, max(squared_error * (_FARTHEST_ERROR * unit) ** 2, error**2))


def _spread_out(tallied: Numbers, correction: Correction) -> tuple[Numbers, Numbers, Numbers]:
    """Raising noisy counts to zero would invent rows, so their running totals are made to rise instead."""
    from scipy.optimize import isotonic_regression

    counts = []
    for noisy in tallied.reshape(2, -1):
        rising = isotonic_regression((_root(len(noisy)) @ noisy).round(3)).x.clip(0)
        counts.append(np.repeat(np.diff(rising, prepend=0), _FINE // len(noisy)) * len(noisy) / _FINE)
    edges = correction.probabilities(np.linspace(-_LOG_ODDS, _LOG_ODDS, _FINE + 1))
    return np.concatenate([[1e-12], edges[1:]]), counts[0], counts[1]


def _ratio(part: float | Numbers, total: float) -> float | None:
    return float(part / total) if total > 0 else None


def _classified(probabilities: Numbers, negatives: Numbers, positives: Numbers, threshold: float) -> Score:
    """`probabilities` rise, and each has its number of rows of either class."""
    flagged, every = probabilities >= threshold, negatives + positives
    hit, false_alarm = positives[flagged].sum(), negatives[flagged].sum()
    missed, cleared = positives[~flagged].sum(), negatives[~flagged].sum()
    band = np.minimum(probabilities * 10, 9).astype(int)
    rows, expected, observed = (np.bincount(band, one, 10) for one in (every, every * probabilities, positives))
    metrics: Metrics = {
        "auc": _ratio(positives @ (np.cumsum(negatives) - negatives / 2), positives.sum() * negatives.sum()),
        "recall": _ratio(hit, hit + missed),
        "precision": _ratio(hit, hit + false_alarm),
        "f1": _ratio(2 * hit, 2 * hit + false_alarm + missed),
        "accuracy": _ratio(hit + cleared, every.sum()),
        "specificity": _ratio(cleared, cleared + false_alarm),
        "ppv": _ratio(hit, hit + false_alarm),
        "npv": _ratio(cleared, cleared + missed),
        "brier": _ratio(positives @ (1 - probabilities) ** 2 + negatives @ probabilities**2, every.sum()),
        "calibration_error": _ratio(np.abs(expected - observed).sum(), every.sum()),
    }
    totals = zip(rows, expected, observed, strict=True)
    bands = (Band(float(e / n), float(o / n), round(n)) for n, e, o in totals if n >= 1)
    return Score(round(every.sum()), metrics, tuple(bands))


def _regressed(rows: int, variance: float, error: float, squared_error: float) -> Score:
    r2 = _ratio(variance - squared_error, variance)
    return Score(rows, {"r2": r2, "rmse": float(squared_error**0.5), "mae": float(error)})
