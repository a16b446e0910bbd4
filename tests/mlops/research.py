"""Budgets, consents to research and releases, made by the real verbs. Needs the `db` fixture."""

import io
import secrets

from ehr import gate
from ehr.consent import drafting
from ehr.gate import ChartChanges
from ehr.metadata.submissions import Submission
from mlops.datasets import catalogue
from mlops.datasets.rows import upload
from mlops.releases import requesting, spending
from mlops.releases.queries import Question, plan
from policies.actors import operator
from privacy.dp.cost import read_epsilon
from tests.mlops.tables import CSV, SCHEMA
from tests.ward import SIGNED, concept, record

EXACT = "1000"  # counts come out exact


def uploaded(budget="10", name="tests"):
    file = io.BytesIO(CSV.encode())
    return upload(by=operator(), name=name, schema=SCHEMA, file=file, basis="Law 1", budget=read_epsilon(budget))[0]


def set_budget(name="records", epsilon="1000000", unreviewed="1000000", share=None, by=None):
    amounts = {"epsilon": epsilon, "unreviewed": unreviewed, "share": share}
    units = {name: amount and read_epsilon(amount, zero=True) for name, amount in amounts.items()}
    spending.set_budget(by=by or operator(), name=name, delta=None, **units)


def agree(chart, statistics=True, training=False, withheld=()):
    """Enters a research consent, and returns its id."""
    id_ = getattr(chart, "id", chart)
    draft = drafting.research(statistics=statistics, training=training, signed=SIGNED, withheld=withheld)
    return gate.write(
        operator(), [ChartChanges(id_, [Submission(drafting.build(draft, id_), secrets.token_hex(8))])]
    ).records[0]


def swab(key, positive=True, day="2021-03-04", **more):
    found = concept(
        "http://snomed.info/sct", *(("260373001", "Detected") if positive else ("260415000", "Not detected"))
    )
    own = {
        "status": "final",
        "code": concept("http://loinc.org", "94500-6", "SARS-CoV-2 RNA"),
        "effectiveDateTime": day,
    }
    return record("Observation", key, **own | {"valueCodeableConcept": found} | more)


def ask(actor, name, statistic="count", epsilon="1", queued=False, **options):
    dataset = catalogue.find(actor, name)
    query = plan(Question(statistic=statistic, epsilon=epsilon, **options), dataset.schema)
    return requesting.ask(by=actor, dataset=dataset, query=query, here=None if queued else lambda done, total: None)


def exact(actor, name="medical-costs", statistic="count", **options):
    """The cells that are not zero. Each call is another query, so none is answered from storage."""
    epsilon = f"{int(EXACT) + secrets.randbelow(10**9) / 10**6:.6f}"
    cells = ask(actor, name, statistic, epsilon, **options).release.outcome.answer.cells
    return {"/".join(cell.key.values()): cell.value for cell in cells if cell.value}
