"""A small table of invented COVID-19 tests, and ways to ask about it."""

import io
import json

from mlops.datasets.reader import read_table
from mlops.datasets.schema import read_schema
from mlops.datasets.table import Table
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


def nobody():
    one = table(["a,male,1,1,"])
    return Table(SCHEMA, one.rows[:0], one.person[:0])


def ask(rows, statistic, epsilon=EXACT, **options):
    return answer(plan(Question(statistic=statistic, epsilon=epsilon, **options), rows.schema), rows)


def values(answered):
    return {"/".join(cell.key.values()): cell.value for cell in answered.cells}
