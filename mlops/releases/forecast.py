"""The noise that a query gets, and the error to expect from it. The mechanisms take their noise from here too."""

import math
from bisect import bisect_left
from typing import NamedTuple

from msgspec.structs import replace

from mlops.datasets.schema import Column, Schema
from mlops.releases.queries import Query, QueryError
from privacy.dp.accuracy import MISS, Grid, Laplace, selection_margin, truthful_chance
from privacy.dp.cost import LARGEST_EPSILON

USUAL_GROUP = 1000  # people; the error of a mean or a quantile depends on a group's size, which is private


class Forecast(NamedTuple):
    error: float  # the half-width of a 95% interval
    unit: str
    limits: list[str]  # what bounding leaves out, which holds for the answer too
    notes: list[str]


def count_noise(query: Query, share: float = 1) -> Laplace:
    return Laplace(query.max_groups * query.max_rows, query.epsilon * share)


def sum_noise(query: Query, grid: Grid, share: float = 1) -> Laplace:
    return Laplace(query.max_groups * query.max_rows * grid.reach, query.epsilon * share)


def from_zero(column: Column) -> Grid:
    return Grid(column.minimum, column.maximum)


def centred(column: Column) -> Grid:
    """Measured from the middle, a row moves a sum by half the range at most."""
    return Grid(column.minimum, column.maximum, (column.minimum + column.maximum) / 2)


def column_epsilon(query: Query, column: Column) -> float:
    """An extract's epsilon is split evenly between its columns, and a list's part between its categories."""
    return query.epsilon / len(query.columns) / (len(column.categories) if column.type == "list" else 1)


def forecast(query: Query, schema: Schema, group: int = USUAL_GROUP) -> Forecast:
    if not 1 <= group <= 10**9:
        raise QueryError("the size of a group must be from 1 to 1,000,000,000")
    columns = [schema.column(name) for name in query.columns]
    limits = _limits(query, schema)
    if query.statistic == "count":
        return Forecast(count_noise(query).half_width(), "people" if query.max_rows == 1 else "rows", limits, [])
    column, assuming = columns[0], f"This assumes {group:,} people in a group; smaller groups have larger errors."
    match query.statistic:
        case "sum":
            grid = from_zero(column)
            return Forecast(sum_noise(query, grid).half_width() * grid.step, column.name, limits, [])
        case "mean":
            grid, reach = centred(column), (column.maximum - column.minimum) / 2
            of_sum = sum_noise(query, grid, 0.5).half_width(MISS / 2) * grid.step
            of_count = count_noise(query, 0.5).half_width(MISS / 2)
            error = (of_sum + reach * of_count) / max(group - of_count, 1)  # the worst case: a mean at a bound
            return Forecast(min(error, 2 * reach), column.name, limits, [assuming])
        case "quantile":
            ranks = count_noise(query).weighted_half_width(query.q * (1 - query.q) * (len(query.edges) - 1))
            resolution = f"The interval is widened to whole bins of {query.edges[1] - query.edges[0]:.6g}."
            return Forecast(min(100, 100 * ranks / group), "percentile points", limits, [assuming, resolution])
        case "top":
            margin = selection_margin(query.k, len(column.categories), query.epsilon / query.max_groups)
            note = "The answer is a ranking without counts. Values that differ by less than the error may swap places."
            return Forecast(margin, "people", limits, [note])
    return _of_extract(query, columns)


def epsilon_for(error: float, query: Query, schema: Schema, group: int = USUAL_GROUP) -> int:
    """The least epsilon at which the forecast error is no more than `error`."""
    if not 0 < error < math.inf:
        raise QueryError("the wanted error must be a number above 0")

    def enough(epsilon: int) -> bool:
        return forecast(replace(query, epsilon=epsilon), schema, group).error <= error

    epsilon = bisect_left(range(LARGEST_EPSILON + 1), True, lo=1, key=enough)
    if epsilon > LARGEST_EPSILON:
        raise QueryError("no epsilon gives so small an error")
    return epsilon


def _limits(query: Query, schema: Schema) -> list[str]:
    several = schema.unit or any(schema.column(axis.column).type == "list" for axis in query.by)
    if not several or query.statistic == "extract" or (query.statistic == "top" and not query.by):
        return []
    groups = "one group" if query.max_groups == 1 else f"up to {query.max_groups} groups"
    rows = "one row" if query.max_rows == 1 else f"up to {query.max_rows} rows"
    limit = f"{rows} in each of {groups}" if query.max_groups > 1 else f"{rows} in {groups}" if query.by else rows
    return [f"Each person counts with {limit}, picked at random. The error does not include what that leaves out."]


def _of_extract(query: Query, columns: list[Column]) -> Forecast:
    errors, notes = [], []
    for column in columns:
        if column.numeric:
            grid = centred(column)
            width = Laplace(grid.span, column_epsilon(query, column)).half_width()
            errors.append(100 * width / grid.span)
            notes.append(f"{column.name}: within ±{width * grid.step:,.6g} of the true value in 95% of rows.")
        else:
            answers = 2 if column.type == "list" else len(column.categories)
            truthful = truthful_chance(answers, column_epsilon(query, column))
            errors.append(100 * (1 - truthful))
            notes.append(f"{column.name}: the true answer in {truthful:.1%} of rows.")
    notes.append("Missing values, and rows that pad a short sample, are made up at random from the schema.")
    return Forecast(max(errors), "% of range, or of answers, in the worst column", [], notes)
