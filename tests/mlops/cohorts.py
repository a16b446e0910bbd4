"""Invented patients for training. `marker` tells of illness and of sex, and `height` of sex alone."""

import json

import numpy as np

from mlops.datasets.schema import read_schema
from mlops.datasets.table import Table, row_type
from mlops.learning.randomness import Randomness
from mlops.modelling.recipe import make_recipe

_NUMBERS = {"age": (0, 100), "marker": (-8, 8), "height": (-8, 8), "pulse": (-8, 8), "cost": (0, 2000)}
_CATEGORIES = {"sex": ["female", "male"], "ward": ["north", "south", "west"], "ill": ["no", "yes"]}
DOCUMENT = json.dumps(
    {
        "fields": [
            *(
                {"name": n, "type": "number", "constraints": {"minimum": a, "maximum": b}}
                for n, (a, b) in _NUMBERS.items()
            ),
            *({"name": name, "constraints": {"enum": values}} for name, values in _CATEGORIES.items()),
        ]
    }
)
SCHEMA = read_schema(DOCUMENT.encode())


def patients(count, seed=0):
    random, rows = np.random.default_rng(seed), np.zeros(count, row_type(SCHEMA))
    rows["sex"], rows["ward"], rows["ill"] = (random.integers(n, size=count) for n in (2, 3, 2))
    rows["age"] = random.uniform(20, 90, count)
    rows["marker"] = 2 * rows["ill"] + rows["sex"] + random.normal(-1.5, 1, count)
    rows["height"] = 2 * rows["sex"] + random.normal(-1, 1, count)
    rows["pulse"] = np.where(random.random(count) < 0.2, np.nan, random.normal(size=count))
    rows["cost"] = 10 * rows["age"] + random.normal(300, 40, count)
    return table_of(rows)


def table_of(rows):
    return Table(SCHEMA, rows, np.arange(len(rows)))


def hospitals(count=3, rows=200):
    return {f"site {n}": patients(rows, n) for n in range(count)}


def recipe(**settings):
    return make_recipe(
        SCHEMA, {"target": "ill", "network": "compact", "rounds": 4, "reserve": 0, "folds": 0} | settings
    )


def seeded(seed=0):
    return Randomness(np.random.default_rng(seed).bytes)


def as_csv(table):
    def cell(name, value):
        return _CATEGORIES[name][value] if name in _CATEGORIES else "" if np.isnan(value) else f"{value:.2f}"

    names = table.rows.dtype.names
    return "\n".join([",".join(names), *(",".join(map(cell, names, row.tolist())) for row in table.rows)]) + "\n"
