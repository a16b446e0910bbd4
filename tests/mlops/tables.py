"""A small table of invented COVID-19 tests, and ways to ask about it."""

import io
import json

import numpy as np

from mlops.datasets.reader import read_table
from mlops.datasets.schema import read_schema
from mlops.datasets.table import Table, row_type
from mlops.releases.queries import Question, plan
from mlops.releases.statistics import answer

FIELDS = [
    {"name": "patient", "type": "string"},
    {"name": "sex", "type": "string", "constraints": {"enum": ["female", "male"]}},
    {"name": "age", "type": "integer", "constraints": {"minimum": 0, "maximum": 100}},
    {"name": "charges", "type": "number", "constraints": {"minimum": 0, "maximum": 5000}},
    {"name": "has", "type": "list", "delimiter": "+", "constraints": {"enum": ["asthma", "diabetes", "renal"]}},
]
DOCUMENT = json.dumps({"fields": FIELDS}).encode()
SCHEMA = read_schema(DOCUMENT, "patient")
HEADER = "patient,sex,age,charges,has\n"
CSV = HEADER + "a,female,34,1200.50,asthma+renal\nb,male,71,310.25,\nc,female,58,,renal\na,female,34,80,asthma\n"
EXACT = "1000000"  # an epsilon at which counts come out exact


def table(lines, schema=SCHEMA):
    return read_table(io.BytesIO((HEADER + "\n".join(lines)).encode()), schema).table


def made(fields, unit=None, **columns):
    """A table straight from arrays. A field is a pair of bounds, whole for an integer, its categories, or JSON."""
    described = [
        {"name": name, **one}
        if isinstance(one, dict)
        else {"name": name, "categories": one}
        if isinstance(one, list)
        else {"name": name, "type": "integer" if isinstance(one[0], int) else "number"}
        | {"constraints": {"minimum": one[0], "maximum": one[1]}}
        for name, one in fields.items()
    ]
    schema = read_schema(json.dumps({"fields": described}).encode(), "" if unit is None else "person")
    rows = np.zeros(max(len(np.atleast_1d(one)) for one in columns.values()), row_type(schema))
    for name, column in columns.items():
        rows[name] = column
    return Table(schema, rows, np.arange(len(rows)) if unit is None else np.asarray(unit))


def names(count):
    return [f"g{number}" for number in range(count)]


def nobody():
    one = table(["a,male,1,1,"])
    return Table(SCHEMA, one.rows[:0], one.person[:0])


def ask(rows, statistic, epsilon=EXACT, **options):
    return answer(plan(Question(statistic=statistic, epsilon=epsilon, **options), rows.schema), rows)


def values(answered):
    return {"/".join(cell.key.values()): cell.value for cell in answered.cells}
