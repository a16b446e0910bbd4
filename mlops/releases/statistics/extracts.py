"""A row-level extract: a fixed number of rows, one for each person sampled, with every value randomised.

The size is fixed in advance, so adding or removing a person replaces at most one row: by another person's, or by
padding, in which every value is missing. Each row's noise covers any replacement at the query's epsilon, and the order
is random. Randomised values are biased towards the middle, so each column comes with estimates that undo that.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mlops.datasets.schema import Column
from mlops.datasets.table import MISSING, Table
from mlops.releases.answers import Answer, Cell, ExtractedColumn, Value, decimals, rounded_cell
from mlops.releases.forecast import ABSENCE_SHARE, centred, column_epsilon, kept_chance
from mlops.releases.queries import Query
from mlops.releases.statistics.intervals import around, clipped, student
from mlops.releases.statistics.selection import select
from privacy.dp import noise
from privacy.dp.accuracy import Laplace
from privacy.dp.bounding import on_grid, shuffled

_Floats = NDArray[np.float64]
_Extracted = tuple[list[Value], ExtractedColumn]


def extract(query: Query, table: Table) -> Answer:
    rows = select(query, table).rows
    sample = rows[shuffled(len(rows))[: query.size]]
    places = shuffled(query.size)[: len(sample)]
    columns, reports = [], []
    for column in map(table.schema.column, query.columns):
        own = table[column.name]
        values, present = np.zeros((query.size, *own.shape[1:]), own.dtype), np.zeros(query.size, bool)
        values[places], present[places] = own[sample], table.has_value(column.name)[sample]
        randomise = _numbers if column.numeric else _lists if column.type == "list" else _categories
        noisy, report = randomise(query, column, values, present)
        columns.append(noisy)
        reports.append(report)
    extracted = [dict(zip(query.columns, row, strict=True)) for row in zip(*columns, strict=True)]
    return Answer(rows=extracted, columns=reports, covers_sampling=True)


def _numbers(query: Query, column: Column, values: NDArray[Any], present: NDArray[np.bool_]) -> _Extracted:
    """A missing number stands at the middle of the bounds.

    Any number is within half the range of that, so the noise tells it from a missing one with half of epsilon at most.
    The other half is free to randomise whether it is shown.
    """
    grid, epsilon, kept = centred(column), column_epsilon(query, column), kept_chance(query, column)
    laplace = Laplace(2 * grid.reach, epsilon)
    steps = noise.add_noise(on_grid(np.where(present, values, grid.origin), grid).tolist(), laplace)
    shown, scale = _flipped(present, epsilon * ABSENCE_SHARE), laplace.scale * grid.step
    places = 0 if column.type == "integer" else decimals(scale)
    noisy = grid.origin + np.array(steps, float) * grid.step
    span, weights = column.maximum - column.minimum, _undone(shown, kept, 1 - kept)
    mean, low, high = _ratio(shown * (noisy - grid.origin) / span / kept + weights / 2, weights)
    ends = (column.minimum + span * one for one in (mean, low, high))
    estimate = rounded_cell({}, span * (high - low) / 20, *ends)
    written: list[Value] = [round(one, places) if places > 0 else round(round(one, places)) for one in noisy.tolist()]
    report = ExtractedColumn(column.name, _figure(kept), _missing(weights), grid.origin, _figure(scale), [estimate])
    return [one if is_shown else None for one, is_shown in zip(written, shown, strict=True)], report


def _categories(query: Query, column: Column, values: NDArray[Any], present: NDArray[np.bool_]) -> _Extracted:
    """To be missing is one more category."""
    answers, kept = [None, *column.categories], kept_chance(query, column)
    true = np.where(present, values, MISSING).astype(int) - MISSING
    codes = np.array(noise.randomised_response(true.tolist(), len(answers), column_epsilon(query, column)))
    stray = (1 - kept) / (len(answers) - 1)
    weights = 1 - _undone(codes == 0, kept, stray)
    shares = [
        _share(column, one, _undone(codes == code, kept, stray), weights) for code, one in enumerate(answers) if one
    ]
    report = ExtractedColumn(column.name, _figure(kept), _missing(weights), estimates=shares)
    return [answers[code] for code in codes], report


def _lists(query: Query, column: Column, values: NDArray[Any], present: NDArray[np.bool_]) -> _Extracted:
    epsilon, kept = column_epsilon(query, column), kept_chance(query, column)
    flags, shown = _flipped(values, epsilon), _flipped(present, epsilon)
    weights, held = _undone(shown, kept, 1 - kept), _undone(flags, kept, 1 - kept)
    shares = [_share(column, one, held[:, code], weights) for code, one in enumerate(column.categories)]
    joined = (column.delimiter.join(column.categories[code] for code in np.flatnonzero(row)) for row in flags)
    report = ExtractedColumn(column.name, _figure(kept), _missing(weights), estimates=shares)
    return [one if is_shown else None for one, is_shown in zip(joined, shown, strict=True)], report


def _flipped(flags: NDArray[np.bool_], epsilon: float) -> NDArray[np.bool_]:
    return np.array(noise.randomised_response(flags.astype(int).ravel().tolist(), 2, epsilon), bool).reshape(
        flags.shape
    )


def _undone(shown: NDArray[np.bool_], kept: float, stray: float) -> _Floats:
    """For each row, a number that is on average 1 if its flag was truly set, and 0 if not."""
    return (shown - stray) / max(kept - stray, 1e-12)


def _ratio(amounts: _Floats, weights: _Floats) -> tuple[float, float, float]:
    """A ratio of two sums that is known to lie from 0 to 1, with its 95% interval for noise and sampling."""
    total, factor = float(weights.sum()), student(len(weights))
    ratio = clipped(float(amounts.sum()) / max(total, 1))
    if total <= factor * math.sqrt(len(weights)) * float(weights.std()) + 1:
        return ratio, 0, 1
    return ratio, *around(ratio, factor * float(np.linalg.norm(amounts - ratio * weights)) / total)


def _share(column: Column, category: str, held: _Floats, weights: _Floats) -> Cell:
    share, low, high = _ratio(held, weights)
    return rounded_cell({column.name: category}, (high - low) / 2, share, low, high)


def _missing(weights: _Floats) -> float:
    return round(clipped(1 - float(weights.mean())), 3)


def _figure(value: float) -> float:
    return float(f"{value:.6g}")
