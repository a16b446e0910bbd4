"""Quantiles by the exponential mechanism. One draw picks the value, and a second how far its interval reaches."""

import math

import numpy as np

from mlops.datasets.table import Table
from mlops.releases.answers import Answer, Cell, Number
from mlops.releases.forecast import QUANTILE_SHARE
from mlops.releases.grids import quantile_candidates
from mlops.releases.queries import Query
from mlops.releases.statistics.selection import select
from privacy.dp import noise
from privacy.dp.accuracy import MISS, NORMAL
from privacy.dp.bounding import Integers
from privacy.dp.cost import EPSILON

_RANK = 10**6  # scores are whole numbers, in millionths of a rank
_REACHES = 30
_LEAST_MARGIN = 3  # ranks; with less, one row could move the margin for sampling by too much
_BEYOND = 2**60


def quantiles(query: Query, table: Table) -> Answer:
    column, chosen, keys = table.schema.column(query.columns[0]), select(query, table), query.keys(table.schema)
    candidates = np.array(quantile_candidates(column, query.edges))
    halfway = (candidates[1:] + candidates[:-1]) / 2
    nearest = chosen.group * len(candidates) + np.searchsorted(halfway, table[column.name][chosen.rows])
    groups = np.bincount(nearest, minlength=len(keys) * len(candidates)).reshape(len(keys), -1)
    ends = [column.minimum, *halfway.tolist(), column.maximum]  # of the values that each candidate stands for

    def tidy(value: float) -> Number:
        return round(value) if value % 1 == 0 else float(f"{value:.13g}")

    cells = []
    for key, counts in zip(keys, groups, strict=True):
        value = draw_value(query, counts)
        first, last = draw_interval(query, counts, value)
        low, high = ends[first], ends[last + 1]
        if column.type == "integer":
            low, high = math.ceil(low), math.floor(high)
        cells.append(Cell(key, tidy(float(candidates[value])), tidy(low), tidy(high)))
    return Answer(cells, covers_sampling=True)


def draw_value(query: Query, counts: Integers) -> int:
    """Picks the candidate that is released as the value. `counts` has the number of rows at each candidate.

    A candidate's score is how many ranks lie between its rows and the quantile, so a value that many people share is
    chosen whenever the quantile falls among them.
    """
    short, past, sensitivity = _ranks(query, counts)
    return noise.least(np.maximum(0, -np.minimum(past, short)).tolist(), sensitivity, query.epsilon * QUANTILE_SHARE)


def _ranks(query: Query, counts: Integers) -> tuple[Integers, Integers, int]:
    """Returns how far each candidate's first row is short of the quantile and its last past it, and the sensitivity."""
    q = min(max(round(query.q * _RANK), 1), _RANK - 1)
    past = counts.cumsum() * _RANK - q * int(counts.sum())
    return counts * _RANK - past, past, query.max_groups * query.max_rows * max(q, _RANK - q)


def draw_interval(query: Query, counts: Integers, value: int) -> tuple[int, int]:
    """Picks the first and the last candidate of the interval around a value, with the rest of epsilon.

    An interval covers the quantile if it has ranks to spare on both sides. The one that is aimed at has so many to
    spare that all which miss are, together, 20 times less likely. Sampling error is added to that margin in squares.
    """
    (short, past, sensitivity), rows, each = _ranks(query, counts), int(counts.sum()), query.max_groups * query.max_rows
    reaches = np.unique([0, *np.geomspace(1, len(counts), _REACHES - 1).round().astype(int)])
    first, last = np.maximum(value - reaches, 0), np.minimum(value + reaches, len(counts) - 1)
    spare = np.minimum(
        np.where(first > 0, short[first], _BEYOND), np.where(last < len(counts) - 1, past[last], _BEYOND)
    )
    epsilon, per_row = (
        query.epsilon - query.epsilon * QUANTILE_SHARE,
        NORMAL**2 * query.q * (1 - query.q) * query.max_rows,
    )
    odds = 2 * EPSILON / epsilon * math.log(len(reaches) / 2 / MISS)
    least = max(odds * sensitivity / _RANK, _LEAST_MARGIN * query.max_rows)
    sensitivity += each * math.ceil(_RANK * per_row / (2 * least) + 1)  # the margin grows with the number of rows
    margin = min(
        round(math.hypot(max(odds * sensitivity, least * _RANK), _RANK * (per_row * rows) ** 0.5)), _BEYOND // 2
    )
    distances = np.maximum(0, np.maximum(margin - spare, np.append(-_BEYOND, spare[:-1]) - margin))
    reach = noise.least(distances.tolist(), sensitivity, epsilon)
    return int(first[reach]), int(last[reach])
