"""Which rows a query takes, and the group of each, with every person held to the query's limits."""

import operator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mlops.datasets.table import MISSING, Table
from mlops.releases.conditions import Condition
from mlops.releases.queries import Query
from privacy.dp import bounding
from privacy.dp.bounding import Integers

_COMPARE = {
    "=": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


class Selection(NamedTuple):
    rows: Integers  # positions in the table; a row with several values of a list comes once for each
    group: Integers


def select(query: Query, table: Table, *, every_row: bool = False) -> Selection:
    """With `every_row`, a person keeps all their rows in the groups that they keep."""
    wanted = np.ones(len(table), bool)
    for one in query.where:
        wanted &= passes(one, table)
    if query.statistic not in ("top", "extract"):
        for name in (*query.columns, *([query.outcome.column] if query.outcome else [])):
            wanted &= table.has_value(name)
    rows = np.flatnonzero(wanted)
    group = np.zeros(len(rows), np.int64)
    for axis in query.by:
        present, codes = values_of(table, axis.column, rows, axis.edges)
        rows, group = rows[present], group[present] * len(axis.labels(table.schema)) + codes
    kept = bounding.bound(table.person[rows], group, query.max_groups, len(rows) if every_row else query.max_rows)
    return Selection(rows[kept], group[kept])


def values_of(table: Table, name: str, rows: Integers, edges: tuple[float, ...] = ()) -> tuple[Integers, Integers]:
    """For each value that these rows have: its row's place in `rows`, and its category or bin."""
    column, values = table.schema.column(name), table[name][rows]
    if column.type == "list":
        places, codes = np.nonzero(values)
        return places, codes
    places = np.flatnonzero(table.has_value(name)[rows])
    return places, np.searchsorted(edges[1:-1], values[places], "right") if column.numeric else values[places]


def passes(one: Condition, table: Table) -> NDArray[np.bool_]:
    """A missing value passes no filter, not even one with !=."""
    column, values = table.schema.column(one.column), table[one.column]
    if column.numeric:
        return np.asarray(_COMPARE[one.operator](values, float(one.values[0])) & ~np.isnan(values))
    codes = [column.categories.index(value) for value in one.values]
    if column.type == "list":
        return np.asarray(values[:, codes].any(axis=1) == (one.operator == "="))
    return np.asarray((np.isin(values, codes) == (one.operator == "=")) & (values != MISSING))
