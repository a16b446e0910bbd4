"""The survey that comes before a network's training, from which all sites get one scale for their inputs."""

from typing import NamedTuple

import numpy as np

from mlops.modelling.features import Numbers, Rows, Scale, scaled, within_bounds
from mlops.modelling.model import SMALLEST_SPREAD
from mlops.modelling.recipe import Recipe

_USUAL_VARIANCE, _DOUBT = 0.11, 0.05  # of a column between -1 and 1: what is assumed where noise drowns the measure
_RARE_VARIANCE = 0.25  # keeps a rare category within four standard deviations
HEAD_COUNTS = 2


class Sum(NamedTuple):
    values: Numbers
    sensitivity: float  # the most that one row can move the values, as a Euclidean length


def head_counts(recipe: Recipe, rows: Rows) -> Sum:
    """What every survey begins with: the number of rows and, for a classifier, of positive ones."""
    positives = rows[recipe.target.name].sum() if recipe.classifies else 0
    return Sum(np.array([len(rows), positives], float), (1 + recipe.classifies) ** 0.5)


def gap_share(missing: float, rows: float, deviation: float) -> float:
    """0 unless the gaps stand out of the noise. A flag that training never saw raised would get a random weight."""
    return min(missing / rows, 0.98) if missing > max(2.5 * deviation, 0.5) else 0


def spread_of_two(centre: Numbers | float) -> Numbers:
    return np.asarray(np.sqrt(np.maximum(1 - centre**2, _RARE_VARIANCE)))


def survey_length(recipe: Recipe) -> int:
    return HEAD_COUNTS + 3 * len(scaled(recipe))


def survey(recipe: Recipe, rows: Rows) -> Sum:
    """For each scaled column its sum, half its sum of squares and how many are missing."""
    head = head_counts(recipe, rows)
    sums: list[float | np.number] = head.values.tolist()
    for column in (columns := scaled(recipe)):
        values = within_bounds(column, rows)
        squares = np.nansum(values**2) if column.numeric else 0  # two categories' spread follows from their centre
        sums += [np.nansum(values), squares / 2, np.isnan(values).sum()]
    return Sum(np.array(sums, float), (head.sensitivity**2 + sum(1.25 if one.numeric else 1 for one in columns)) ** 0.5)


def scale_from(recipe: Recipe, sums: Numbers, noise: float) -> Scale:
    """`noise` is the variance of the noise on each sum. The more there is, the more the schema's bounds decide."""
    first, second, missing = sums[HEAD_COUNTS:].reshape(-1, 3).T
    present = np.maximum(sums[0] - np.maximum(missing, 0), 1)
    error = noise / present**2
    centre = (first / present / (1 + error / _USUAL_VARIANCE)).clip(-1, 1)
    trust = 1 / (1 + 4 * error * (1 + centre**2) / _DOUBT**2)
    variance = trust * (2 * second / present - centre**2).clip(0, 1) + (1 - trust) * _USUAL_VARIANCE
    columns = scaled(recipe)
    variance = np.where([one.numeric for one in columns], variance, spread_of_two(centre) ** 2)
    spread = np.where(variance > SMALLEST_SPREAD**2, np.sqrt(variance), 1)
    gaps = [gap_share(one, max(sums[0], 1), noise**0.5) for one in missing if recipe.settings.flags]
    return Scale(tuple(column.name for column in columns), centre, spread, np.array(gaps))
