"""Rows as numbers. A missing value becomes the centre of its column, so that it pulls a prediction neither way."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mlops.datasets.schema import Column
from mlops.datasets.table import MISSING, Table
from mlops.modelling.recipe import Recipe

Rows = NDArray[np.void]
Numbers = NDArray[np.floating[Any]]

FARTHEST = 4  # standard deviations; a value beyond counts as that far


class Scale(NamedTuple):
    """The centre and spread of each `scaled` column, where its bounds are -1 and 1. All sites share one."""

    names: tuple[str, ...]
    centre: Numbers
    spread: Numbers

    def standard(self, column: Column, rows: Rows) -> Numbers:
        place = self.names.index(column.name)
        return np.asarray((within_bounds(column, rows) - self.centre[place]) / self.spread[place])

    def natural(self, column: Column, standard: Numbers) -> Numbers:
        place = self.names.index(column.name)
        share = (standard * self.spread[place] + self.centre[place] + 1) / 2
        return np.asarray(column.minimum + share.clip(0, 1) * (column.maximum - column.minimum))

    def encode(self, columns: Sequence[Column], rows: Rows) -> Numbers:
        return np.column_stack([self._encoded(column, rows) for column in columns]).astype(np.float32)

    def _encoded(self, column: Column, rows: Rows) -> NDArray[Any]:
        values = rows[column.name]
        if column.name in self.names:
            return np.nan_to_num(self.standard(column, rows)).clip(-FARTHEST, FARTHEST)
        if column.type == "list":
            return values
        if column.binary:
            return np.nan_to_num(within_bounds(column, rows))
        return np.asarray(values[:, None] == np.arange(len(column.categories)))

    def cut(self, column: Column) -> float:
        """Where a number is split into two groups: at its mean, as in Rohanian et al."""
        mean = float(self.natural(column, np.zeros(1))[0])
        return round(mean) if column.type == "integer" else float(f"{mean:.3g}")

    def groups(self, column: Column, rows: Rows) -> NDArray[np.int64]:
        """Each row's position among `group_names`, or MISSING."""
        values = rows[column.name]
        codes = np.where(np.isnan(values), MISSING, values >= self.cut(column)) if column.numeric else values
        return codes.astype(np.int64)

    def group_names(self, column: Column) -> tuple[str, ...]:
        if column.numeric:
            return f"under {self.cut(column):g}", f"{self.cut(column):g} or more"
        return column.categories


def scaled(recipe: Recipe) -> list[Column]:
    """The columns to standardise: numbers, and binary inputs, whose mean is far from the middle if yes is rare."""
    return [one for one in recipe.schema.columns if one.numeric] + [one for one in recipe.inputs if one.binary]


def within_bounds(column: Column, rows: Rows) -> Numbers:
    if not column.numeric:
        return np.where(rows[column.name] == MISSING, np.nan, 2.0 * rows[column.name] - 1)
    share = (rows[column.name].astype(float) - column.minimum) / (column.maximum - column.minimum)
    return np.asarray(2 * share.clip(0, 1) - 1)


def present(column: Column, rows: Rows) -> NDArray[np.bool_]:
    return np.asarray(~np.isnan(rows[column.name]) if column.numeric else rows[column.name] != MISSING)


def usable(recipe: Recipe, table: Table) -> Rows:
    """Each person's last row that has the target, since epsilon is counted for one row."""
    known = np.flatnonzero(present(recipe.target, table.rows))[::-1]
    return table.rows[np.sort(known[np.unique(table.person[known], return_index=True)[1]])]


def in_group(recipe: Recipe, rows: Rows) -> NDArray[np.bool_]:
    """Which rows the recipe trains on."""
    if (group := recipe.group) is None:
        return np.ones(len(rows), bool)
    compare = {"=": np.equal, ">=": np.greater_equal, "<": np.less}[group.relation]
    return np.asarray(compare(rows[group.column.name], group.value))
