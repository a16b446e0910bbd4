"""Private rows in memory. They exist only inside a job, and only noise-protected values leave it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mlops.datasets.schema import Column, Schema

MISSING = -1


@dataclass(frozen=True, repr=False, eq=False)
class Table:
    """`table[name]` is a column:

    - a number is a float within the schema's bounds, or NaN where it is missing;
    - a category is its position in the schema, or MISSING;
    - a list is a row of booleans, one for each category.
    """

    schema: Schema
    rows: NDArray[np.void]
    person: NDArray[np.int64]  # of each row, from 0; it tells people apart and identifies nobody

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self.rows[name]

    def has_value(self, name: str) -> NDArray[np.bool_]:
        return has_value(self.schema.column(name), self.rows)

    def __len__(self) -> int:
        return len(self.rows)


def has_value(column: Column, rows: NDArray[np.void]) -> NDArray[np.bool_]:
    """Says which rows have a value in this column. An empty list counts as one."""
    if column.type == "list":
        return np.ones(len(rows), bool)
    return np.asarray(~np.isnan(rows[column.name]) if column.numeric else rows[column.name] != MISSING)


def missing_value(column: Column) -> float:
    """What a row stores where a number or a category is missing. A list can only be empty."""
    return np.nan if column.numeric else MISSING


def row_type(schema: Schema) -> np.dtype[np.void]:
    """The layout of one row, which is also how it is stored."""
    return np.dtype([(column.name, *_cell_type(column)) for column in schema.columns])


def _cell_type(column: Column) -> tuple[Any, ...]:
    if column.type == "list":
        return "?", (len(column.categories),)
    return ("<f8",) if column.numeric else ("<i2",)
