"""Training runs in this process, by the real functions, calls and jobs. Needs the `db` fixture."""

import hashlib
import io
import json
from contextlib import suppress
from functools import partial
from random import Random

from ehr.jobs import attempts
from ehr.jobs.kinds import JobFailed
from ehr.jobs.models import QUEUED, Job
from mlops.datasets import catalogue
from mlops.datasets.rows import upload
from mlops.datasets.schema import read_schema
from mlops.federation import client, peers, server
from mlops.modelling.model import Model
from mlops.modelling.recipe import make_recipe
from mlops.modelling.results import Score
from mlops.registry import registered
from mlops.registry.cards import Card, pack
from mlops.training import coordinating, participation
from mlops.training.protocol.plan import Site, new_plan
from policies import ledger
from policies.actors import operator
from privacy.dp.cost import EPSILON

FIELDS = [
    {"name": "marker", "type": "number", "constraints": {"minimum": -4, "maximum": 4}},
    {"name": "ill", "type": "string", "constraints": {"enum": ["no", "yes"]}},
]


def upload_markers(seed=0, count=300):
    """A table in which the marker tells who is ill, at an AUC of 0.92."""
    random = Random(seed)
    lines = [f"{random.gauss(2 * (n % 2) - 1):.2f},{'yes' if n % 2 else 'no'}" for n in range(count)]
    file, schema = (
        io.BytesIO("\n".join(["marker,ill", *lines]).encode()),
        read_schema(json.dumps({"fields": FIELDS}).encode()),
    )
    upload(by=operator(), name="markers", schema=schema, file=file, basis="Synthetic", budget=10 * EPSILON)


def call():
    """This hospital, as a site, calls itself as the coordinator."""
    key = peers.identity().key
    return client.exchange(key, partial(server.answer, key))


def work():
    """Runs the federation's queued jobs. True if there were any."""
    queued = list(Job.objects.filter(state=QUEUED, kind__in=["advance-run", "answer-turn", "audit-model"]))
    for job in queued:
        with suppress(JobFailed):
            attempts.perform(attempts.claim(job.id))
    participation.schedule()
    coordinating.schedule()
    return bool(queued)


def settle(until=lambda: False):
    while not until() and (call() or work()):
        pass


def proposed(dataset="markers", name="screen", by=None, parent="", **settings):
    """The id of a run of this hospital alone, whose plan waits for an officer."""
    own = {"rounds": 2} | ({} if parent else {"target": "ill"}) | settings
    alone = [peers.identity().key]
    plan = coordinating.start(by=by or operator(), name=name, dataset=dataset, sites=alone, parent=parent, settings=own)
    settle()
    return plan.id


def trained(dataset="markers", **options):
    participation.approve(by=operator(), run=(run := proposed(dataset, **options)))
    settle()
    return registered.by_id(run)


def shelved(dataset="covid-blood-tests", target="covid", *, approve=True, margin=0.02, **settings):
    """A signed model that was never trained, for tests of what is done with one."""
    recipe = make_recipe(catalogue.by_id(dataset).schema, {"target": target, "network": "compact", **settings})
    score = margin and Score(1000, {"auc": 0.8} if recipe.classifies else {"median_error": 100}, margin=margin)
    return shelve("screen", dataset, Model.untrained(recipe), score, approve=approve)


def shelve(name, dataset, model, score, curve=(), *, approve=False, findings=None):
    us, weights = Site(peers.identity().key, "Synthetic General Hospital"), model.dump()
    plan = new_plan(name, dataset, model.recipe, us, [us], researcher="Ada Byron")
    card = Card(
        1,
        plan,
        hashlib.sha256(weights).hexdigest(),
        (us.key,),
        curve,
        0.4 if model.recipe.classifies else None,
        score,
        None,
    )
    with ledger.organisation(operator()) as home:
        registered.register(home, plan.id, pack(card, weights, peers.identity()), dataset, "auditing")
        registered.audited(home, plan.id, findings)
    if approve:
        registered.review(by=operator(), model=registered.by_id(plan.id), approve=True)
    return registered.by_id(plan.id)
