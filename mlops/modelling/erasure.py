"""The eraser, which removes from a model's inputs what they say about the protected columns.

It removes one whole direction of the inputs for each protected value, and the target may depend on that direction. So
it keeps a direction that is shown to say almost nothing, since removing it would cost accuracy and hide nothing.
"""

import numpy as np
from numpy.typing import NDArray

from mlops.datasets.schema import Column
from mlops.modelling.features import FARTHEST, Numbers, Rows
from mlops.modelling.model import Model
from mlops.modelling.moments import Sum
from mlops.modelling.recipe import Recipe, width_of

_SHORTENED = 0.7  # under DP, a row's inputs are cut to this share of their usual length
_SQUARES = 0.5  # the weight of the inputs' squares, beside their products
_LEAST_VARIANCE = 0.02  # of an input that a network can make use of
_WEAK = 0.17  # a correlation at which the best linear attacker's AUC is just under 0.6
_REVEALING = 0.5  # standard deviations of a protected column, between the rows with and without one input's value
_FEWEST = 20  # rows; fewer can be alike in a protected column by chance


def length(recipe: Recipe) -> int:
    width, concealed = recipe.width, recipe.concealed
    return (1 + width) * (1 + concealed) + width if recipe.private else (1 + width) * (1 + concealed + width)


def products(model: Model, rows: Rows) -> Sum:
    """Sums the inputs' products with the protected columns and with each other; under DP, only with themselves."""
    recipe, ones = model.recipe, np.ones((len(rows), 1))
    inputs, protected = model.scale.inputs(recipe, rows), model.scale.encode(_protected(recipe), rows)
    if not recipe.private:
        return Sum((np.hstack([ones, inputs]).T @ np.hstack([ones, protected, inputs])).ravel(), np.inf)
    longest, longest_protected = _longest(recipe), len(recipe.settings.protect) ** 0.5
    inputs, protected = _shortened(inputs, longest), _shortened(protected, longest_protected)
    crossed = np.hstack([ones, inputs]).T @ np.hstack([ones, protected])
    sensitivity = ((1 + longest**2) * (1 + longest_protected**2) + (_SQUARES * longest) ** 2) ** 0.5
    return Sum(np.append(crossed, _SQUARES / longest * (inputs**2).sum(0)), sensitivity)


def eraser_from(model: Model, sums: Numbers, size: float, noise: float) -> Numbers:
    """LEACE: the least change to the inputs that leaves them uncorrelated with the protected columns.

    `noise` is the variance on each sum. Under DP the eraser is an orthogonal projection, as if the inputs were
    uncorrelated with each other.
    """
    recipe, width, concealed = model.recipe, model.recipe.width, model.recipe.concealed
    crossed, squares = np.split(sums / size, [len(sums) - width * recipe.private])
    means, identity = crossed.reshape(1 + width, -1), np.eye(width)
    covariance = means[1:, 1:] - np.outer(means[1:, 0], means[0, 1:])
    cross, own = covariance[:, :concealed], identity if recipe.private else covariance[:, concealed:]
    whitened = np.linalg.solve(own + 1e-3 * identity, cross)
    spreads = _spreads(recipe, means[0, 1 : 1 + concealed])
    standard, deviations = cross / spreads, noise**0.5 / size / spreads
    masses = np.maximum(_masses(model, means[1:, 0]), _FEWEST / size)
    if recipe.private:  # the survey is too noisy to say how widely an input varies within loose bounds
        variances = np.maximum(squares * _longest(recipe) / _SQUARES - means[1:, 0] ** 2, _LEAST_VARIANCE)
        correlated = _may_be_correlated(standard, deviations, variances)
        masses *= min(_SHORTENED, _longest(recipe) / FARTHEST)  # a row with a rare value is shortened most
    else:
        correlated = (standard * whitened / spreads).sum(0) >= _WEAK**2
    erased = correlated | (np.abs(standard) - 3 * deviations >= _REVEALING * masses[:, None]).any(0)
    cross, whitened = cross * erased, whitened * erased
    return np.asarray(identity - cross @ np.linalg.pinv(cross.T @ whitened, rcond=1e-6) @ whitened.T)


def _may_be_correlated(covariances: Numbers, deviations: Numbers, variances: Numbers) -> NDArray[np.bool_]:
    """Estimates each protected value's R2 on all inputs. Where noise leaves the answer open, it is yes."""
    estimate = (1 / variances) @ (covariances**2 - deviations**2)
    doubt = 2**0.5 * np.linalg.norm(1 / variances) * deviations**2
    return np.asarray(np.maximum(estimate, doubt) >= _WEAK**2)


def _masses(model: Model, means: Numbers) -> Numbers:
    """For each input, what turns a difference between its high and its low rows into a covariance.

    A rare input has little. So a diagnosis that only women get is found, though its correlation with sex is weak.
    """
    scale, found = model.scale, []
    for column in model.recipe.inputs:
        if column.numeric:
            found.append(0.4)  # the mean of a standard normal variable's positive part
        elif column.binary:
            place = scale.names.index(column.name)
            found.append((1 - scale.centre[place] ** 2) / (2 * scale.spread[place]))
        else:
            found += [np.nan] * width_of(column)
    masses = np.pad(found, (0, len(means) - len(found)), constant_values=np.nan)  # the flags come last
    return np.where(np.isnan(masses), means * (1 - means), masses)


def _spreads(recipe: Recipe, means: Numbers) -> Numbers:
    """The standard deviation of each protected value. A number is standardised, and two categories are -1 and 1."""
    columns = [column for column in _protected(recipe) for _ in range(width_of(column))]
    variances = [
        1 if column.numeric else 1 - mean**2 if column.binary else mean * (1 - mean)
        for column, mean in zip(columns, means, strict=True)
    ]
    return np.asarray(np.sqrt(np.maximum(variances, 1e-4)))


def _protected(recipe: Recipe) -> list[Column]:
    return [recipe.schema.column(name) for name in recipe.settings.protect]


def _longest(recipe: Recipe) -> float:
    return float(_SHORTENED * len(recipe.inputs) ** 0.5)


def _shortened(vectors: Numbers, longest: float) -> Numbers:
    lengths = np.linalg.norm(vectors.astype(float), axis=1, keepdims=True)
    return np.asarray(vectors * (longest / np.maximum(lengths, longest)))
