"""The public tables that the model benchmarks read, cut into sites and a test set."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from mlops.datasets.reader import read_table
from mlops.datasets.schema import read_schema
from mlops.datasets.table import Table
from mlops.modelling.features import Rows

HOSPITALS = ("cleveland", "hungarian", "switzerland", "va")


class Split(NamedTuple):
    sites: dict[str, Table]
    test: Rows

    def pooled(self) -> "Split":
        first, *_ = tables = list(self.sites.values())
        return Split({"pooled": part(first, np.concatenate([one.rows for one in tables]))}, self.test)


def read(schema: Path, rows: Path) -> Table:
    with rows.open("rb") as file:
        return read_table(file, read_schema(schema.read_bytes())).table


def part(table: Table, rows: Rows) -> Table:
    return Table(table.schema, rows, np.arange(len(rows)))


def _cut(table: Table, seed: int) -> list[Rows]:
    """A fifth for the test, and the rest."""
    return np.split(np.random.default_rng(seed).permutation(table.rows), [len(table) // 5])


def split(folder: Path, name: str, seed: int) -> Split:
    """Heart's sites are its four hospitals. The other tables are dealt to three at random."""
    if name == "heart":
        tables = {one: read(folder / "heart/schema.json", folder / f"heart/{one}.csv") for one in HOSPITALS}
        cuts = {one: _cut(table, seed) for one, table in tables.items()}
        sites = {one: part(tables[one], rest) for one, (_, rest) in cuts.items()}
        return Split(sites, np.concatenate([test for test, _ in cuts.values()]))
    table = read(folder / f"{name}.schema.json", folder / f"{name}.csv")
    test, rest = _cut(table, seed)
    return _dealt(table, rest, test)


def fifths(folder: Path, name: str, sites: int = 3) -> list[Split]:
    """Five splits in which each row is tested once, so that a few hard rows can't fall in the test again and again."""
    table = read(folder / f"{name}.schema.json", folder / f"{name}.csv")
    parts = np.array_split(np.random.default_rng(0).permutation(table.rows), 5)
    return [_dealt(table, np.concatenate(parts[:n] + parts[n + 1 :]), test, sites) for n, test in enumerate(parts)]


def _dealt(table: Table, rows: Rows, test: Rows, sites: int = 3) -> Split:
    return Split({f"site {n + 1}": part(table, rows[n::sites]) for n in range(sites)}, test)
