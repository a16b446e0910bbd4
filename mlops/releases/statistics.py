"""From private rows to noisy cells. Nothing here branches on the data, and an empty cohort gets ordinary noise."""

import math
from collections.abc import Iterator
from itertools import product

import numpy as np

from mlops.datasets.table import Table
from mlops.releases.answers import Answer, Cell
from mlops.releases.extracts import extract
from mlops.releases.forecast import centred, count_noise, from_zero, sum_noise
from mlops.releases.queries import Query
from mlops.releases.selection import Selection, select, values_of
from privacy.dp import noise
from privacy.dp.accuracy import MISS, Grid, Laplace
from privacy.dp.bounding import on_grid

Estimate = tuple[float, float, float]  # the value, and its interval


def answer(query: Query, table: Table) -> Answer:
    """One draw, which costs `query.epsilon`. The caller has charged for it, and lets nobody see a second."""
    if query.statistic == "extract":
        return extract(query, table)
    names = [axis.column for axis in query.by]
    keys = [dict(zip(names, one, strict=True)) for one in product(*(axis.labels(table.schema) for axis in query.by))]
    if query.statistic == "top":
        return Answer(list(_top(query, table, keys)))
    estimate = {"count": _counts, "sum": _sums, "mean": _means, "quantile": _quantiles}[query.statistic]
    estimates = estimate(query, table, select(query, table), len(keys))
    return Answer([Cell(key, *map(_tidy, one)) for key, one in zip(keys, estimates, strict=True)])


def _tidy(value: float) -> float:
    return value if isinstance(value, int) else float(f"{value:.15g}")


def _noisy_counts(chosen: Selection, groups: int, laplace: Laplace) -> list[int]:
    return noise.add_laplace(np.bincount(chosen.group, minlength=groups).tolist(), laplace)


def _noisy_sums(
    query: Query, table: Table, chosen: Selection, groups: int, grid: Grid, laplace: Laplace
) -> list[float]:
    exact = np.zeros(groups, np.int64)
    np.add.at(exact, chosen.group, on_grid(table[query.columns[0]][chosen.rows], grid))
    return [steps * grid.step for steps in noise.add_laplace(exact.tolist(), laplace)]


def _counts(query: Query, table: Table, chosen: Selection, groups: int) -> Iterator[Estimate]:
    laplace = count_noise(query)
    width = laplace.half_width()
    return ((count, count - width, count + width) for count in _noisy_counts(chosen, groups, laplace))


def _sums(query: Query, table: Table, chosen: Selection, groups: int) -> Iterator[Estimate]:
    grid = from_zero(table.schema.column(query.columns[0]))
    laplace = sum_noise(query, grid)
    width = laplace.half_width() * grid.step
    return ((total, total - width, total + width) for total in _noisy_sums(query, table, chosen, groups, grid, laplace))


def _means(query: Query, table: Table, chosen: Selection, groups: int) -> Iterator[Estimate]:
    """A noisy sum over a noisy count, each with half of epsilon and half of the chance to miss."""
    grid = centred(table.schema.column(query.columns[0]))
    of_sum, of_count = sum_noise(query, grid, 0.5), count_noise(query, 0.5)
    sum_width, count_width = of_sum.half_width(MISS / 2) * grid.step, of_count.half_width(MISS / 2)

    def mean(total: float, count: float) -> float:
        return min(max(grid.origin + total / max(count, 1), grid.minimum), grid.maximum)

    totals = _noisy_sums(query, table, chosen, groups, grid, of_sum)
    for total, count in zip(totals, _noisy_counts(chosen, groups, of_count), strict=True):
        corners = [mean(total + a, count + b) for a in (-sum_width, sum_width) for b in (-count_width, count_width)]
        yield mean(total, count), min(corners), max(corners)


def _quantiles(query: Query, table: Table, chosen: Selection, groups: int) -> Iterator[Estimate]:
    """Read from a noisy histogram. The interval spans every bin that the noise does not rule out."""
    column, edges, q, laplace = table.schema.column(query.columns[0]), query.edges, query.q, count_noise(query)
    bins = len(edges) - 1
    cells = chosen.group * bins + values_of(table, column.name, chosen.rows, edges)[1]
    histograms = np.array(_noisy_counts(Selection(chosen.rows, cells), groups * bins, laplace), float)
    widths = np.array([laplace.weighted_half_width((1 - q) ** 2 * j + q**2 * (bins - j)) for j in range(1, bins)])
    for histogram in histograms.reshape(groups, bins):
        # At each edge, the rows below it less those that the quantile needs. Its bin is where this reaches zero.
        surplus = np.concatenate([[0], histogram.cumsum()]) - q * histogram.sum()
        first = int(np.argmax([*(surplus[1:-1] + widths >= 0), True]))
        last = max(first, bins - 1 - int(np.argmax([*(surplus[1:-1] - widths <= 0)[::-1], True])))
        middle = min(max(int(np.count_nonzero(surplus[1:-1] < 0)), first), last)
        part = min(max(float(-surplus[middle] / max(histogram[middle], 1)), 0), 1)
        value = edges[middle] + part * (edges[middle + 1] - edges[middle])
        if column.type == "integer":
            yield min(math.floor(value), int(edges[middle + 1]) - 1), int(edges[first]), int(edges[last + 1]) - 1
        else:
            yield value, edges[first], edges[last + 1]


def _top(query: Query, table: Table, keys: list[dict[str, str]]) -> Iterator[Cell]:
    """Scores count people, so each moves by at most 1 however many values or rows a person has."""
    column, chosen = table.schema.column(query.columns[0]), select(query, table, every_row=True)
    places, codes = values_of(table, column.name, chosen.rows)
    candidates = len(column.categories)
    cells = len(keys) * candidates
    held = np.sort(table.person[chosen.rows[places]] * cells + chosen.group[places] * candidates + codes)
    scores = np.bincount(held[np.diff(held, prepend=-1) != 0] % cells, minlength=cells).reshape(-1, candidates)
    for key, counts in zip(keys, scores.tolist(), strict=True):
        for rank, code in enumerate(noise.top_k(counts, query.k, query.epsilon / query.max_groups), 1):
            yield Cell(key | {column.name: column.categories[code]}, rank, None, None)
