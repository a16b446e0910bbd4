"""Rows as numbers. A missing value becomes the centre of its column, and may raise a flag of its own."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mlops.datasets.schema import Column
from mlops.datasets.table import MISSING, Table, has_value
from mlops.modelling.recipe import Recipe

Rows = NDArray[np.void]
Numbers = NDArray[np.floating[Any]]

FARTHEST = 4  # standard deviations; a value beyond counts as that far
_RARE = 0.05  # added to a share's variance, so that a rare category stays within about that far
_FLAG = 0.5  # a flag's spread, beside an input's
_AT_ONCE = 8192  # rows


class Scale(NamedTuple):
    """The centre and spread of each `scaled` column, where its bounds are -1 and 1. All sites share one."""

    names: tuple[str, ...]
    centre: Numbers
    spread: Numbers
    gaps: Numbers  # the share of each that is missing; empty for a model without flags

    @classmethod
    def plain(cls, recipe: Recipe) -> "Scale":
        count = len(names := tuple(one.name for one in scaled(recipe)))
        return cls(names, np.zeros(count), np.ones(count), np.zeros(count * recipe.settings.flags))

    def standard(self, column: Column, rows: Rows) -> Numbers:
        place = self.names.index(column.name)
        return np.asarray((within_bounds(column, rows) - self.centre[place]) / self.spread[place])

    def natural(self, column: Column, standard: Numbers) -> Numbers:
        place = self.names.index(column.name)
        return from_bounds(column, standard * self.spread[place] + self.centre[place])

    def line(self, column: Column) -> tuple[float, float]:
        """A number's centre and spread in its own unit."""
        place, half = self.names.index(column.name), (column.maximum - column.minimum) / 2
        return column.minimum + half * (float(self.centre[place]) + 1), half * float(self.spread[place])

    def encode(self, columns: Sequence[Column], rows: Rows) -> Numbers:
        return np.column_stack([self._encoded(column, rows) for column in columns]).astype(np.float32)

    def inputs(self, recipe: Recipe, rows: Rows, unknown: frozenset[str] = frozenset()) -> Numbers:
        """The inputs, and then their flags. The `unknown` columns raise none: they may well have been measured."""
        flagged = [one for one in recipe.inputs if recipe.settings.flags and one.name in self.names]
        flags = np.zeros((len(rows), len(flagged)), np.float32)
        for n, column in enumerate(flagged):
            if (gap := self.gaps[self.names.index(column.name)]) > 0 and column.name not in unknown:
                flags[:, n] = _FLAG * centred(~has_value(column, rows), gap)
        return np.hstack([self.encode(recipe.inputs, rows), flags])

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


def from_bounds(column: Column, within: Numbers) -> Numbers:
    return np.asarray(column.minimum + ((within + 1) / 2).clip(0, 1) * (column.maximum - column.minimum))


def centred(yes: NDArray[Any], share: NDArray[Any] | float) -> Numbers:
    """A yes or no that is yes in this share of the rows, with a mean of 0 and a variance below 1."""
    return np.asarray((yes - share) / np.sqrt(share * (1 - share) + _RARE))


def knot_counts(values: Numbers, knots: Numbers) -> Numbers:
    """Shares each value between the two knots around it, so that the counts have the same mean as the values."""
    place = np.interp(values, knots, np.arange(len(knots)))
    below = np.minimum(place.astype(int), len(knots) - 2)
    upper = place - below
    return np.bincount(np.append(below, below + 1), np.append(1 - upper, upper), len(knots)).astype(float)


def in_parts(rows: Rows) -> Iterator[Rows]:
    """Rows become many times larger as a model's inputs, so a long table is taken a part at a time."""
    return (rows[start : start + _AT_ONCE] for start in range(0, max(len(rows), 1), _AT_ONCE))


def usable(recipe: Recipe, table: Table) -> Rows:
    """Each person's last row that has the target, since epsilon is counted for one row."""
    known = np.flatnonzero(has_value(recipe.target, table.rows))[::-1]
    return table.rows[np.sort(known[np.unique(table.person[known], return_index=True)[1]])]


def in_group(recipe: Recipe, rows: Rows) -> NDArray[np.bool_]:
    """Which rows the recipe trains on."""
    if (group := recipe.group) is None:
        return np.ones(len(rows), bool)
    compare = {"=": np.equal, ">=": np.greater_equal, "<": np.less}[group.relation]
    return np.asarray(compare(rows[group.column.name], group.value))
