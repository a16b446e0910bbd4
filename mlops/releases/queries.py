"""A question as it is asked, and its one canonical form. Every refusal here follows from the schema alone."""

import math
import re
from collections.abc import Iterable
from itertools import pairwise
from typing import Literal, get_args

from msgspec import Struct

from ehr.sheets.sheet import folded
from mlops.datasets.schema import Column, DatasetError, Schema, listed
from privacy.dp.cost import CostError, read_epsilon

Statistic = Literal["count", "histogram", "sum", "mean", "quantile", "top", "extract"]
STATISTICS = (*get_args(Statistic), "median")

MOST_CELLS = 10_000
MOST_DRAWS = 200_000
MOST_EXTRACTED = 10_000
MOST_EACH = 1000  # groups, and rows in a group, for one person
MOST_BINS = 1000
MOST_FILTERS = 32
_LONGEST_ANSWER = 3 * 2**20  # bytes: it has to fit in a signed statement
_WIDEST_NUMBER = 26

_FILTER = re.compile(r"([^=<>]+?)\s*(!=|<=|>=|=|<|>)\s*(.*)", re.DOTALL)


class QueryError(ValueError):
    pass


class Question(Struct, frozen=True, kw_only=True):
    """As a command, a form or the API gives it."""

    statistic: str
    epsilon: str
    column: str = ""  # for an extract, any number of them, joined by commas
    by: tuple[str, ...] = ()  # COLUMN, or COLUMN:BINS for a number
    where: tuple[str, ...] = ()  # COLUMN=VALUE|VALUE, or with != < <= > >=
    k: int | None = None
    q: float | None = None
    bins: int | None = None
    size: int | None = None
    max_groups: int | None = None
    max_rows: int | None = None


class Filter(Struct, frozen=True, order=True, array_like=True):
    column: str
    operator: str
    values: tuple[str, ...]  # any of these categories, or one number

    def __str__(self) -> str:
        return f"{self.column} {self.operator} {' or '.join(self.values)}"


class Axis(Struct, frozen=True, array_like=True):
    """A column that is grouped by. Its groups are public: every one is answered, whether or not anyone is in it."""

    column: str
    edges: tuple[float, ...] = ()  # a number's bins, each from one edge up to the next; the last holds its end

    def labels(self, schema: Schema) -> tuple[str, ...]:
        column = schema.column(self.column)
        if not column.numeric:
            return column.categories
        if column.type == "number":
            return tuple(f"{low:.12g} to {high:.12g}" for low, high in pairwise(self.edges))
        spans = ((int(low), int(end) - 1) for low, end in pairwise(self.edges))
        return tuple(f"{low}" if low == high else f"{low} to {high}" for low, high in spans)


class Query(Struct, frozen=True, kw_only=True, omit_defaults=True):
    statistic: Statistic
    epsilon: int
    columns: tuple[str, ...] = ()
    by: tuple[Axis, ...] = ()
    where: tuple[Filter, ...] = ()
    k: int = 0
    q: float = 0
    edges: tuple[float, ...] = ()  # of the histogram that a quantile is read from
    size: int = 0
    max_groups: int = 1
    max_rows: int = 1

    def __str__(self) -> str:
        column, by = ", ".join(self.columns), ", ".join(axis.column for axis in self.by)
        subject = {
            "count": "Number of people" if self.max_rows == 1 else "Number of rows",
            "quantile": f"Median of {column}" if self.q == 0.5 else f"{self.q:g} quantile of {column}",
            "top": f"Top {self.k} of {column}",
            "extract": f"Extract of {self.size:,} noisy rows of {column}",
        }.get(self.statistic, f"{self.statistic.capitalize()} of {column}")
        where = f", where {' and '.join(map(str, self.where))}" if self.where else ""
        return subject + (f" by {by}" if by else "") + where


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
    epsilon, where = read_epsilon(asked.epsilon), _filters(asked.where, schema)
    if name == "extract":
        chosen = {schema.column(one).name for one in _names([asked.column])}
        names = tuple(column.name for column in schema.columns if column.name in chosen or not chosen)
        size = _integer("size", asked.size, None, MOST_EXTRACTED)
        return Query(statistic="extract", epsilon=epsilon, columns=names, where=where, size=size)
    axes = [_axis(one, schema) for one in _names(asked.by)]
    if not asked.column and name != "count":
        raise QueryError(f"{name} needs a column")
    column = schema.column(asked.column) if asked.column else None
    if column and name in ("count", "histogram"):  # a histogram is a count, grouped by its column
        axes.append(Axis(column.name, _edges(column, asked.bins)))
    by = tuple(axis for one in schema.columns for axis in dict.fromkeys(axes) if axis.column == one.name)
    groups, rows = _limits(asked, by, schema)
    common = {"epsilon": epsilon, "by": by, "where": where, "max_groups": groups, "max_rows": rows}
    if column is None or name in ("count", "histogram"):
        return Query(statistic="count", **common)  # type: ignore[arg-type]
    if column.numeric == (name == "top"):
        needed, found = ("categories", "numbers") if column.numeric else ("numbers", "categories")
        raise QueryError(f"{name} needs a column of {needed}, and {column.name} holds {found}")
    common["columns"] = (column.name,)
    if name == "top":
        if column.name in (axis.column for axis in by):
            raise QueryError(f"top can't rank {column.name} and group by it too")
        common["k"] = _integer("k", asked.k, min(3, len(column.categories)), len(column.categories))
    elif name in ("quantile", "median"):
        if not 0 < (q := 0.5 if asked.q is None else asked.q) < 1:
            raise QueryError("q must be above 0 and below 1")
        name, common["q"], common["edges"] = "quantile", q, _edges(column, asked.bins, usual=100)
    return Query(statistic=name, **common)  # type: ignore[arg-type]


def _refuse_unused(asked: Question) -> None:
    """Refuses options that would be ignored: the asker expects another answer than the one they would pay for."""
    grouped = set(STATISTICS) - {"extract"}
    uses = {
        "k": {"top"}, "q": {"quantile"}, "bins": {"histogram", "quantile", "median"}, "size": {"extract"},
        "by": grouped, "max_groups": grouped, "max_rows": grouped - {"top"},
    }  # fmt: skip
    for option, statistics in uses.items():
        if getattr(asked, option) not in (None, ()) and asked.statistic not in statistics:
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


def _edges(column: Column, bins: int | None, usual: int = 10) -> tuple[float, ...]:
    if not column.numeric:
        if bins is not None:
            raise QueryError(f"bins are for numbers, and {column.name} holds categories")
        return ()
    low, high, count = column.minimum, column.maximum, _integer("bins", bins, usual, MOST_BINS)
    if column.type == "number":
        return (*dict.fromkeys(low + (high - low) * index / count for index in range(count)), high)
    if high - low < (max(20, usual + 1) if bins is None else bins):
        return tuple(map(float, range(int(low), int(high) + 2)))
    return (*map(float, range(int(low), int(high), math.ceil((high - low) / count))), high + 1)


def _filters(written: tuple[str, ...], schema: Schema) -> tuple[Filter, ...]:
    if len(written) > MOST_FILTERS:
        raise QueryError(f"a query has at most {MOST_FILTERS} filters")
    return tuple(sorted({_filter(one, schema) for one in written}))


def _filter(written: str, schema: Schema) -> Filter:
    if len(written) > 10_000 or not (parts := _FILTER.fullmatch(" ".join(written.split()))):
        raise QueryError(f"the filter {written[:80]!r} is not like sex=female, region=north|south or age>=65")
    column, operator, value = schema.column(parts[1]), parts[2], parts[3]
    if column.numeric:
        if not re.fullmatch(r"[+-]?(\d{1,20}\.?\d{0,20}|\.\d{1,20})(e[+-]?\d\d?)?", value, re.ASCII):
            raise QueryError(f"{column.name} is compared with a number, such as 12.5, and not with {value[:80]!r}")
        return Filter(column.name, operator, (repr(float(value)).removesuffix(".0"),))
    if operator not in ("=", "!="):
        raise QueryError(f"{column.name} holds categories, which are compared with = or !=")
    known = {folded(spelling): one for spelling, one in column.synonyms} | {folded(c): c for c in column.categories}
    wanted = [folded(value)] if folded(value) in known else list(map(folded, value.split("|")))
    if unknown := [one for one in wanted if one not in known]:
        raise QueryError(f"{column.name} has no category {unknown[0][:80]!r}; it has {listed(column.categories)}")
    return Filter(column.name, operator, tuple(sorted({known[one] for one in wanted})))


def _check_size(query: Query, schema: Schema) -> None:
    labels = [axis.labels(schema) for axis in query.by]
    groups, columns = math.prod(map(len, labels)), [schema.column(name) for name in query.columns]
    lines = query.size or groups * (query.k or 1)
    if lines > MOST_CELLS:
        raise QueryError(f"the answer would have {lines:,} cells, and may have {MOST_CELLS:,}; group by less")
    if query.size:
        draws = query.size * sum(len(column.categories) if column.type == "list" else 1 for column in columns)
    else:
        draws = groups * (len(query.edges) or (len(columns[0].categories) if query.k else 1))
    if draws > MOST_DRAWS:
        raise QueryError(f"the answer needs {draws:,} draws of noise, and may take {MOST_DRAWS:,}; ask for less")
    width = sum(max(map(_width, one)) for one in labels) + sum(map(_widest, columns)) + 3 * _WIDEST_NUMBER
    if lines * width > _LONGEST_ANSWER:
        raise QueryError(f"the answer could pass {_LONGEST_ANSWER >> 20} MiB; ask for fewer cells, rows or columns")


def _widest(column: Column) -> int:
    widths = [_width(category) for category in column.categories] or [_WIDEST_NUMBER]
    return sum(widths) if column.type == "list" else max(widths)


def _width(text: str) -> int:
    return len(text.encode()) + text.count('"') + 4
