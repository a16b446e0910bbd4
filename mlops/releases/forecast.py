"""The noise that a query gets, and the error to expect from it. The mechanisms take their noise from here too."""

import math
from typing import NamedTuple

from mlops.datasets.schema import Column, Schema, listed
from mlops.releases.queries import USUAL_GROUP, Query, QueryError
from privacy.dp.accuracy import MISS, Gaussian, Grid, Laplace, Noise, selection_margin, truthful_chance
from privacy.dp.cost import EPSILON

WHOLE_ROW = 10**9  # where a row is divided among several sums, its parts are whole numbers that add up to this
QUANTILE_SHARE = 0.85  # of epsilon, for a quantile's value. The rest pays for its interval.
ABSENCE_SHARE = 0.5  # of a column's epsilon; `statistics.extracts` says why it need not be taken from the number's


class Forecast(NamedTuple):
    error: float  # the half-width of a 95% interval for the noise
    unit: str
    limits: list[str]  # see `limits_of`
    notes: list[str]


def row_weight(query: Query, schema: Schema) -> int:
    """The most that one row adds to the query's sums, all together."""
    if query.statistic == "sum":
        return from_zero(schema.column(query.columns[0])).reach
    return 1 if query.statistic in ("count", "proportion") else WHOLE_ROW


def noise_of(query: Query, schema: Schema) -> Noise:
    in_a_group = query.max_rows * row_weight(query, schema)
    if query.rho:
        return Gaussian(math.sqrt(query.max_groups) * in_a_group, query.rho)
    return Laplace(query.max_groups * in_a_group, query.epsilon)


def from_zero(column: Column) -> Grid:
    return Grid(column.minimum, column.maximum)


def centred(column: Column) -> Grid:
    return Grid(column.minimum, column.maximum, (column.minimum + column.maximum) / 2)


def column_epsilon(query: Query, column: Column) -> float:
    """An extract's epsilon is split evenly between its columns, and a list's between its categories and its absence."""
    return query.epsilon / len(query.columns) / (len(column.categories) + 1 if column.type == "list" else 1)


def kept_chance(query: Query, column: Column) -> float:
    """How often an extract keeps a category, a flag of a list, or whether a number is missing."""
    answers = len(column.categories) + 1 if column.type == "category" else 2
    return truthful_chance(answers, column_epsilon(query, column) * (ABSENCE_SHARE if column.numeric else 1))


def forecast(query: Query, schema: Schema, group: int = USUAL_GROUP, sites: int = 1) -> Forecast:
    """Each of several `sites` adds noise of its own."""
    if not 1 <= group <= 10**9:
        raise QueryError("the size of a group must be from 1 to 1,000,000,000")
    columns = [schema.column(name) for name in query.columns]
    if query.statistic == "extract":
        return _of_extract(query, columns, limits_of(query, schema))
    limits, noise = limits_of(query, schema), noise_of(query, schema)
    if query.statistic == "count":
        return Forecast(noise.half_width(sites), "people" if query.max_rows == 1 else "rows", limits, [])
    column, notes = columns[0], [f"This assumes {group:,} people in a group; smaller groups have larger errors."]
    span, one_sum = column.maximum - column.minimum, noise.spread * sites**0.5 / row_weight(query, schema) / group
    match query.statistic:
        case "sum":
            return Forecast(noise.half_width(sites) * from_zero(column).step, column.name, limits, [])
        case "mean":  # the worst case is a mean at a bound
            return Forecast(span * min(1, 1.12 * one_sum), column.name, limits, notes)
        case "sd":
            notes.append(
                "It also assumes a standard deviation of a tenth of the range; a smaller one has a larger error."
            )
            return Forecast(span * min(0.5, math.sqrt(0.01 + 1.13 * one_sum) - 0.1), column.name, limits, notes)
        case "proportion":
            others = 1 if query.outcome else max(1, len(column.categories) - 1)
            return Forecast(min(1, one_sum * math.sqrt(others)), "as a share of 1", limits, notes)
        case "survival":
            notes.append("The error grows where few people are still at risk.")
            return Forecast(min(1, one_sum * math.sqrt(len(query.edges) - 1)), "as a share of 1", limits, notes)
        case "quantile":
            each = query.max_groups * query.max_rows * max(query.q, 1 - query.q)
            ranks = 2 * each * math.log(1 / MISS) * EPSILON / (QUANTILE_SHARE * query.epsilon)
            return Forecast(min(100, 100 * ranks / group), "percentile points", limits, notes)
    margin = selection_margin(query.k, len(column.categories), query.epsilon / query.max_groups)
    note = "The answer is a ranking without counts. Values that differ by less than the error may swap places."
    return Forecast(margin, "people", limits, [note])


def limits_of(query: Query, schema: Schema) -> list[str]:
    """Says how the answer can be biased in ways that no interval covers. It goes with the answer wherever that goes."""
    if query.statistic == "extract":
        return _withheld_records(query, schema)
    limits = _contribution_limit(query, schema) + _withheld_records(query, schema)
    if query.statistic in ("sum", "mean", "sd"):
        column = schema.column(query.columns[0])
        limits.append(
            f"A value of {column.name} outside {column.minimum:,.15g} to {column.maximum:,.15g} counts as the nearest"
            " bound. The error does not include that."
        )
    return limits


def _contribution_limit(query: Query, schema: Schema) -> list[str]:
    several = schema.unit or any(schema.column(axis.column).type == "list" for axis in query.by)
    if not several or (query.statistic == "top" and not query.by):
        return []
    groups = "one group" if query.max_groups == 1 else f"up to {query.max_groups} groups"
    rows = "one row" if query.max_rows == 1 else f"up to {query.max_rows} rows"
    limit = f"{rows} in each of {groups}" if query.max_groups > 1 else f"{rows} in {groups}" if query.by else rows
    return [f"Each person counts with {limit}, picked at random. The error does not include what that leaves out."]


def _withheld_records(query: Query, schema: Schema) -> list[str]:
    """It follows from the question alone. To say whether anyone did withhold a record would reveal that they had."""
    conditions = [*query.where, *filter(None, [query.outcome])]
    used = {*query.columns, *(one.column for one in query.by), *(one.column for one in conditions)}
    if not (names := [name for name in schema.tallied if name in used]):
        return []
    return [
        "A record that a patient withholds from research can count as absent, so the answer can understate"
        f" {listed(names)}."
    ]


def _of_extract(query: Query, columns: list[Column], limits: list[str]) -> Forecast:
    errors, notes = [], []
    for column in columns:
        kept = kept_chance(query, column)
        if column.numeric:
            grid = centred(column)
            width = Laplace(grid.span, column_epsilon(query, column)).half_width()
            errors.append(100 * width / grid.span)
            rounded = float(f"{width * grid.step:.3g}")
            notes.append(
                f"{column.name}: within ±{rounded:,.12g} of the true value in 95% of rows, and"
                f" rightly shown as missing or not in {kept:.1%}."
            )
        else:
            errors.append(100 * (1 - kept))
            notes.append(f"{column.name}: the true answer in {kept:.1%} of rows.")
    notes.append("Rows that pad a short sample have every value missing, before the noise.")
    return Forecast(max(errors), "% of range, or of answers, in the worst column", limits, notes)
