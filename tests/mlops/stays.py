"""Invented intensive-care stays. Lactate is measured mostly in the very ill, and a few stays cost a great deal."""

import json

import numpy as np

from mlops.datasets.schema import read_schema
from mlops.datasets.table import Table, row_type
from mlops.modelling.model import sigmoid
from mlops.modelling.recipe import make_recipe
from mlops.training.rehearsal import rehearse
from tests.mlops.cohorts import seeded

_NUMBERS = {"age": (18, 100), "sodium": (110, 170), "lactate": (0, 30), "cost": (0, 1_000_000)}
_FIELDS = [
    *({"name": n, "type": "number", "constraints": {"minimum": a, "maximum": b}} for n, (a, b) in _NUMBERS.items()),
    {"name": "ventilated", "constraints": {"enum": ["no", "yes"]}},
    {"name": "has", "type": "list", "constraints": {"enum": ["cancer", "gout"]}},
    {"name": "died", "constraints": {"enum": ["no", "yes"]}},
]
SCHEMA = read_schema(json.dumps({"fields": _FIELDS}).encode())


def stays(count, seed=0, usual_log_odds=-1.5):
    random, rows = np.random.default_rng(seed), np.zeros(count, row_type(SCHEMA))
    very_ill = random.random(count) < 0.3
    rows["age"], rows["sodium"] = random.uniform(20, 95, count), random.normal(140, 6, count).clip(110, 170)
    rows["lactate"] = np.where(very_ill, random.lognormal(0.7, 0.5, count), np.nan)
    rows["ventilated"], rows["has"] = random.random(count) < 0.4, random.random((count, 2)) < 0.25
    bend = 0.4 * (((rows["sodium"] - 140) / 6) ** 2 - 1)
    log_odds = usual_log_odds + 0.02 * (rows["age"] - 60) + bend + 2 * very_ill + rows["has"][:, 0] - 0.85
    rows["died"] = random.random(count) < sigmoid(log_odds)
    rows["cost"] = random.lognormal(9.2 + 0.7 * very_ill + 0.8 * rows["ventilated"], 0.85).clip(0, 1_000_000)
    return rows


def tables(rows, sites=3):
    return {f"site {n}": Table(SCHEMA, rows[n::sites], np.arange(len(rows[n::sites]))) for n in range(sites)}


def recipe(target="died", **settings):
    other = "cost" if target == "died" else "died"
    return make_recipe(SCHEMA, {"target": target, "without": [other], "reserve": 0, "folds": 0} | settings)


def trained(rows, target="died", sites=3, earlier=None, **settings):
    return rehearse(recipe(target, **settings), tables(rows, sites), random=seeded(), earlier=earlier)
