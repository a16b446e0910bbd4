"""A question as it is asked, and its one canonical form. Every refusal here follows from the schema alone."""

import math
import re
from collections.abc import Iterable
from itertools import pairwise, product
from typing import Literal, get_args

from msgspec import Struct
from msgspec.structs import replace

from ehr.sheets.sheet import folded
from mlops.datasets.schema import Column, DatasetError, Schema, listed
from mlops.releases.answers import decimals
from mlops.releases.conditions import Condition, read_condition, read_outcome, unclear_outcome
from mlops.releases.grids import bin_edges, period_edges, quantile_candidates
from privacy.dp.composition import GAUSSIAN_DELTA, pure_cost
from privacy.dp.cost import Cost, CostError, read_epsilon

Statistic = Literal["count", "histogram", "sum", "mean", "sd", "proportion", "survival", "quantile", "top", "extract"]
STATISTICS = (*get_args(Statistic), "median")
SUMMED = ("count", "sum", "mean", "sd", "proportion", "survival")  # worked out from noisy sums alone

_GROUPED = set(STATISTICS) - {"extract"}
OPTIONS = {  # and the statistics that each applies to
    "column": set(STATISTICS) - {"survival"}, "time": {"survival"}, "event": {"survival"}, "at": {"survival"},
    "k": {"top"}, "q": {"quantile"}, "bins": {"histogram", "quantile", "median", "survival"}, "size": {"extract"},
    "by": _GROUPED, "max_groups": _GROUPED, "max_rows": _GROUPED - {"top", "survival"},
}  # fmt: skip

USUAL_GROUP = 1000  # people; the error of a mean or a quantile depends on a group's size, which is private
MOST_CELLS = 10_000
MOST_DRAWS = 200_000
MOST_EXTRACTED = 10_000
MOST_EACH = 1000  # groups, and rows in a group, for one person
MOST_BINS = 1000
MOST_PERIODS = 200
MOST_SCORES = 2_000_000  # the candidates of a quantile, in all its groups
MOST_FILTERS = 32
_LONGEST_ANSWER = 3 * 2**20  # bytes: it has to fit in a signed statement
_WIDEST_NUMBER = 26


class QueryError(ValueError):
    pass


class Question(Struct, frozen=True, kw_only=True):
    """As a command, a form or the API gives it."""

    statistic: str
    column: str = ""  # for an extract, any number of them, joined by commas; for a proportion, also a condition
    time: str = ""
    event: str = ""  # a column that says yes or no, or a condition
    at: tuple[float, ...] = ()  # the times of a survival curve
    by: tuple[str, ...] = ()  # COLUMN, or COLUMN:BINS for a number
    where: tuple[str, ...] = ()  # COLUMN=VALUE|VALUE, or with != < <= > >=
    k: int | None = None
    q: float | None = None
    bins: int | None = None
    size: int | None = None
    max_groups: int | None = None
    max_rows: int | None = None
    # What it may cost, by one of the first three. `pricing` reads these.
    epsilon: str | float | None = None
    error: float | None = None
    one_of: int | None = None  # so many such questions are to fit in the budget
    noise: str = ""
    group_size: int = USUAL_GROUP


class Axis(Struct, frozen=True, array_like=True):
    """A column that is grouped by. Its groups are public: every one is answered, whether or not anyone is in it."""

    column: str
    edges: tuple[float, ...] = ()  # a number's bins, each from one edge up to the next; the last holds its end

    def labels(self, schema: Schema) -> tuple[str, ...]:
        column = schema.column(self.column)
        if not column.numeric:
            return column.categories
        if column.type == "number":
            places = decimals(self.edges[1] - self.edges[0]) + 2
            return tuple(f"{low:.15g} to {high:.15g}" for low, high in pairwise(round(e, places) for e in self.edges))
        spans = ((int(low), int(end) - 1) for low, end in pairwise(self.edges))
        return tuple(f"{low}" if low == high else f"{low} to {high}" for low, high in spans)


class Query(Struct, frozen=True, kw_only=True, omit_defaults=True):
    statistic: Statistic
    epsilon: int
    columns: tuple[str, ...] = ()
    by: tuple[Axis, ...] = ()
    where: tuple[Condition, ...] = ()
    k: int = 0
    q: float = 0
    edges: tuple[float, ...] = ()  # of a survival curve's periods, or the values that a quantile may take
    size: int = 0
    max_groups: int = 1
    max_rows: int = 1
    outcome: Condition | None = None  # what a proportion counts, or the event of a survival curve
    rho: int = 0  # above 0 for Gaussian noise

    def __str__(self) -> str:
        column, by = ", ".join(self.columns), ", ".join(axis.column for axis in self.by)
        subject = {
            "count": "Number of people" if self.max_rows == 1 else "Number of rows",
            "quantile": f"Median of {column}" if self.q == 0.5 else f"{self.q:g} quantile of {column}",
            "sd": f"Standard deviation of {column}",
            "proportion": f"Proportion with {self.outcome}" if self.outcome else f"Proportions of {column}",
            "survival": f"Survival over {column} until {self.outcome}",
            "top": f"Top {self.k} of {column}",
            "extract": f"Extract of {self.size:,} noisy rows of {column}",
        }.get(self.statistic, f"{self.statistic.capitalize()} of {column}")
        where = f", where {' and '.join(map(str, self.where))}" if self.where else ""
        return subject + (f" by {by}" if by else "") + where

    @property
    def cost(self) -> Cost:
        return Cost(self.epsilon, GAUSSIAN_DELTA, self.rho) if self.rho else pure_cost(self.epsilon)

    def keys(self, schema: Schema) -> list[dict[str, str]]:
        """What names each group."""
        names = [axis.column for axis in self.by]
        return [dict(zip(names, one, strict=True)) for one in product(*(axis.labels(schema) for axis in self.by))]

    def width(self, schema: Schema) -> int:
        """How many sums or scores each group has."""
        match self.statistic:
            case "quantile":
                return len(quantile_candidates(schema.column(self.columns[0]), self.edges))
            case "survival":
                return 2 * (len(self.edges) - 1)
            case "proportion" | "top":
                return 2 if self.outcome else len(schema.column(self.columns[0]).categories)
        return {"mean": 3, "sd": 5}.get(self.statistic, 1)


def plan(question: Question, schema: Schema) -> Query:
    """Raises `QueryError`. Questions that differ only in spelling or order give equal queries."""
    try:
        query = _plan(question, schema)
    except (DatasetError, CostError) as error:
        raise QueryError(str(error)) from None
    _check_size(query, schema)
    return query


def _plan(asked: Question, schema: Schema) -> Query:
    name = asked.statistic
    if name not in STATISTICS:
        raise QueryError(f"there is no statistic {name[:40]!r}; choose from {listed(STATISTICS)}")
    _refuse_unused(asked)
    epsilon, where = read_epsilon(1 if asked.epsilon is None else asked.epsilon), _filters(asked.where, schema)
    if name == "extract":
        chosen = {schema.column(one).name for one in _names([asked.column])}
        names = tuple(column.name for column in schema.columns if column.name in chosen or not chosen)
        size = _integer("size", asked.size, None, MOST_EXTRACTED)
        return Query(statistic="extract", epsilon=epsilon, columns=names, where=where, size=size)
    if not asked.column and name not in ("count", "survival"):
        raise QueryError(f"{name} needs a column")
    axes = [_axis(one, schema) for one in _names(asked.by)]
    if asked.column and name in ("count", "histogram"):  # a histogram is a count, grouped by its column
        column = schema.column(asked.column)
        axes.append(Axis(column.name, _edges(column, asked.bins)))
    by = tuple(axis for one in schema.columns for axis in dict.fromkeys(axes) if axis.column == one.name)
    groups, rows = _limits(asked, by, schema)
    count = Query(statistic="count", epsilon=epsilon, by=by, where=where, max_groups=groups, max_rows=rows)
    if name in ("count", "histogram"):
        return count
    query = {"proportion": _proportion, "survival": _survival}.get(name, _of_a_column)(count, asked, schema)
    if name in ("top", "proportion", "survival") and query.columns[0] in (axis.column for axis in by):
        raise QueryError(f"{name} can't be about {query.columns[0]} and group by it too")
    return query


def _of_a_column(count: Query, asked: Question, schema: Schema) -> Query:
    name, column = asked.statistic, schema.column(asked.column)
    if column.numeric == (name == "top"):
        needed, found = ("categories", "numbers") if column.numeric else ("numbers", "categories")
        raise QueryError(f"{name} needs a column of {needed}, and {column.name} holds {found}")
    query = replace(count, statistic="quantile" if name == "median" else name, columns=(column.name,))
    if name == "top":
        return replace(query, k=_integer("k", asked.k, min(3, len(column.categories)), len(column.categories)))
    if query.statistic == "quantile":
        if not 0 < (q := 0.5 if asked.q is None else asked.q) < 1:
            raise QueryError("q must be above 0 and below 1")
        return replace(query, q=q, edges=() if asked.bins is None else _edges(column, asked.bins))
    return query


def _proportion(count: Query, asked: Question, schema: Schema) -> Query:
    outcome = read_outcome(asked.column, schema)
    column = schema.column(outcome.column if outcome else asked.column)
    if outcome is None and column.type != "category":
        raise unclear_outcome(column)
    return replace(count, statistic="proportion", columns=(column.name,), outcome=outcome)


def _survival(count: Query, asked: Question, schema: Schema) -> Query:
    if not (asked.time and asked.event):
        raise QueryError("survival needs a time and an event")
    if not (time := schema.column(asked.time)).numeric:
        raise QueryError(f"the time must be a column of numbers, and {time.name} holds categories")
    if (event := read_outcome(asked.event, schema)) is None:
        raise unclear_outcome(schema.column(asked.event))
    if asked.at and (asked.bins is not None or len(asked.at) > MOST_PERIODS):
        raise QueryError(f"give either bins or up to {MOST_PERIODS} times")
    periods = None if asked.bins is None else _integer("bins", asked.bins, None, MOST_PERIODS)
    edges = period_edges(time, periods, asked.at)
    return replace(count, statistic="survival", columns=(time.name,), outcome=event, edges=edges)


def _refuse_unused(asked: Question) -> None:
    """Refuses options that would be ignored: the asker expects another answer than the one they would pay for."""
    for option, statistics in OPTIONS.items():
        if getattr(asked, option) not in (None, (), "") and asked.statistic not in statistics:
            raise QueryError(f"{option} does not apply to {asked.statistic}")


def _limits(asked: Question, by: tuple[Axis, ...], schema: Schema) -> tuple[int, int]:
    """A limit that nobody can reach would only add noise, so it is lowered to what the schema allows."""
    if len({axis.column for axis in by}) < len(by):
        raise QueryError("a column is grouped by twice, with different bins")
    lists = [column for axis in by if (column := schema.column(axis.column)).type == "list"]
    if len(lists) > 1:
        raise QueryError("group by at most one column that holds several values")
    groups = _integer("max_groups", asked.max_groups, 3 if lists else 1, MOST_EACH)
    rows = _integer("max_rows", asked.max_rows, 1, MOST_EACH)
    if schema.unit:
        return min(groups, math.prod(len(axis.labels(schema)) for axis in by)), rows
    return min(groups, len(lists[0].categories) if lists else 1), 1


def _names(given: Iterable[str]) -> list[str]:
    return [name.strip() for part in given for name in part.split(",") if name.strip()]


def _integer(name: str, value: int | None, usual: int | None, most: int) -> int:
    value = usual if value is None else value
    if value is None or not 1 <= value <= most:
        raise QueryError(f"{name} must be a whole number from 1 to {most:,}")
    return value


def _axis(written: str, schema: Schema) -> Axis:
    binned = re.fullmatch(r"(.+):([0-9]{1,9})", written)
    if binned and folded(written) not in (folded(column.name) for column in schema.columns):
        column = schema.column(binned[1])
        return Axis(column.name, _edges(column, int(binned[2])))
    column = schema.column(written)
    return Axis(column.name, _edges(column, None))


def _edges(column: Column, bins: int | None) -> tuple[float, ...]:
    if not column.numeric:
        if bins is not None:
            raise QueryError(f"bins are for numbers, and {column.name} holds categories")
        return ()
    return bin_edges(column, None if bins is None else _integer("bins", bins, None, MOST_BINS))


def _filters(written: tuple[str, ...], schema: Schema) -> tuple[Condition, ...]:
    if len(written) > MOST_FILTERS:
        raise QueryError(f"a query has at most {MOST_FILTERS} filters")
    return tuple(sorted({read_condition(one, schema) for one in written}))


def _check_size(query: Query, schema: Schema) -> None:
    labels = [axis.labels(schema) for axis in query.by]
    groups, columns = math.prod(map(len, labels)), [schema.column(name) for name in query.columns]
    each = query.width(schema)
    in_a_group = {"top": query.k, "survival": each // 2, "proportion": 1 if query.outcome else each}
    lines = query.size or groups * in_a_group.get(query.statistic, 1)
    if lines > MOST_CELLS:
        raise QueryError(f"the answer would have {lines:,} cells, and may have {MOST_CELLS:,}; group by less")
    if query.size:
        draws = query.size * sum(len(column.categories) if column.type == "list" else 1 for column in columns)
    else:
        draws = groups * each
    if draws > (most := MOST_SCORES if query.statistic == "quantile" else MOST_DRAWS):
        raise QueryError(f"the answer needs {draws:,} draws of noise, and may take {most:,}; ask for less")
    width = sum(max(map(_width, one)) for one in labels) + sum(map(_widest, columns)) + 6 * _WIDEST_NUMBER
    width += _width(query.outcome.label) if query.outcome else 0
    named = (_width(one.name) + _width(each) for one in columns if query.size for each in one.categories or [""])
    if lines * width + sum(names + 7 * _WIDEST_NUMBER for names in named) > _LONGEST_ANSWER:
        raise QueryError(f"the answer could pass {_LONGEST_ANSWER >> 20} MiB; ask for fewer cells, rows or columns")


def _widest(column: Column) -> int:
    widths = [_width(category) for category in column.categories] or [_WIDEST_NUMBER]
    return sum(widths) if column.type == "list" else max(widths)


def _width(text: str) -> int:
    return len(text.encode()) + text.count('"') + 4
