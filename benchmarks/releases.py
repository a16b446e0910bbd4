"""The error of one private statistic on a table of your own, and how often its intervals hold.

    python -m benchmarks.releases CSV SCHEMA STATISTIC COLUMN [--event C] [--by C] [--epsilon E] [--runs N]

Each run answers the question twice. The answer on the table is compared with the exact statistic, and so is the answer
on a resample of its rows, which stands for another draw of patients from the same population.
"""

import argparse
from collections import defaultdict
from pathlib import Path

import numpy as np

from mlops.datasets.reader import read_table
from mlops.datasets.schema import read_schema
from mlops.datasets.table import Table
from mlops.releases.queries import Query, Question, plan
from mlops.releases.statistics import answer
from mlops.releases.statistics.selection import passes


def _exact(query: Query, table: Table, key: dict[str, str]) -> float:
    name, schema = query.columns[0], table.schema
    rows = table.has_value(name) & table.has_value(query.outcome.column if query.outcome else name)
    for axis in query.by:
        rows &= table[axis.column] == schema.column(axis.column).categories.index(key[axis.column])
    values = table[name][rows]
    if query.outcome is None:
        return float({"mean": values.mean(), "sd": values.std(ddof=1)}.get(query.statistic, np.median(values)))
    happened = passes(query.outcome, table)[rows]
    if query.statistic == "proportion":
        return float(happened.mean())
    times, deaths = np.unique(values[happened & (values <= float(key[name]))], return_counts=True)
    return float(np.prod(1 - deaths / (len(values) - np.searchsorted(np.sort(values), times))))


def _measure(query: Query, table: Table, runs: int) -> dict[str, float]:
    """On a survival curve, the error is the worst gap of a group's curve while 50 or more are at risk."""
    exact = [_exact(query, table, cell.key) for cell in answer(query, table).cells]
    found, chance = defaultdict(list), np.random.default_rng(0)
    for _ in range(runs):
        resample = Table(table.schema, table.rows[chance.integers(len(table), size=len(table))], table.person)
        worst: dict[tuple[str, ...], float] = defaultdict(float)
        for truth, cell, other in zip(exact, answer(query, table).cells, answer(query, resample).cells, strict=True):
            if query.statistic != "survival" or (cell.n or 0) >= 50:
                group = tuple(cell.key[axis.column] for axis in query.by)
                worst[group] = max(worst[group], abs(cell.value - truth))
            assert cell.low is not None and cell.high is not None and other.low is not None and other.high is not None
            low, high = (cell.noise_low, cell.noise_high) if cell.noise_high is not None else (cell.low, cell.high)
            found["held the table's"].append(float((low or 0) <= truth <= high))
            found["held the population's"].append(float(other.low <= truth <= other.high))
            found["width"].append(cell.high - cell.low)
        found["error"] += worst.values()
    return {name: float(np.median(own) if name == "width" else np.mean(own)) for name, own in found.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("csv", type=Path, help="with one row for each person")
    parser.add_argument("schema", type=Path)
    parser.add_argument("statistic", choices=("mean", "sd", "median", "proportion", "survival"))
    parser.add_argument("column", help="for survival, the time; for a proportion, one that says yes or no")
    parser.add_argument("--event", default="")
    parser.add_argument("--by", nargs="*", default=[], help="columns of categories")
    parser.add_argument("--epsilon", default="1")
    parser.add_argument("--runs", type=int, default=200)
    asked = parser.parse_args()
    with asked.csv.open("rb") as file:
        table = read_table(file, read_schema(asked.schema.read_bytes())).table
    columns = {"time": asked.column, "event": asked.event} if asked.event else {"column": asked.column}
    query = plan(
        Question(statistic=asked.statistic, epsilon=asked.epsilon, by=tuple(asked.by), **columns), table.schema
    )
    print(f"{query}: " + ", ".join(f"{name} {one:.3g}" for name, one in _measure(query, table, asked.runs).items()))


if __name__ == "__main__":
    main()
