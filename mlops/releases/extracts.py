"""A row-level extract: a fixed number of rows, one for each person sampled, with every value randomised.

The size is fixed in advance, so adding or removing a person replaces at most one row: by another person's, or by
padding. Each row's noise covers any replacement at the query's epsilon, and the order is random.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mlops.datasets.schema import Column
from mlops.datasets.table import MISSING, Table
from mlops.releases.answers import Answer, Value
from mlops.releases.forecast import centred, column_epsilon
from mlops.releases.queries import Query
from mlops.releases.selection import select
from privacy.dp import noise
from privacy.dp.accuracy import Laplace
from privacy.dp.bounding import on_grid, shuffled


def extract(query: Query, table: Table) -> Answer:
    rows = select(query, table).rows
    sample = rows[shuffled(len(rows))[: query.size]]
    order = shuffled(query.size)
    columns = []
    for column in map(table.schema.column, query.columns):
        values = _filled(table[column.name][sample], column, query.size)[order]
        columns.append(_randomised(values, column, column_epsilon(query, column)))
    return Answer(rows=[dict(zip(query.columns, row, strict=True)) for row in zip(*columns, strict=True)])


def _filled(values: NDArray[Any], column: Column, size: int) -> NDArray[Any]:
    """Padding and missing values are made up from the schema. The guarantee holds whatever they are."""
    random = np.random.default_rng()
    filled: NDArray[Any]
    if column.numeric:
        filled, known = random.uniform(column.minimum, column.maximum, size), ~np.isnan(values)
    elif column.type == "list":
        filled, known = random.random((size, len(column.categories))) < 0.5, np.ones(len(values), bool)
    else:
        filled, known = random.integers(len(column.categories), size=size), values != MISSING
    filled[: len(values)][known] = values[known]
    return filled


def _randomised(values: NDArray[Any], column: Column, epsilon: float) -> list[Value]:
    if column.numeric:
        grid = centred(column)
        steps = noise.add_laplace(on_grid(values, grid).tolist(), Laplace(grid.span, epsilon))
        noisy = (grid.origin + one * grid.step for one in steps)
        return [round(one) if column.type == "integer" else float(f"{one:.12g}") for one in noisy]
    if column.type == "category":
        codes = noise.randomised_response(values.tolist(), len(column.categories), epsilon)
        return [column.categories[code] for code in codes]
    flags = np.reshape(noise.randomised_response(values.astype(int).ravel().tolist(), 2, epsilon), values.shape)
    return [column.delimiter.join(column.categories[code] for code in np.flatnonzero(row)) for row in flags]
