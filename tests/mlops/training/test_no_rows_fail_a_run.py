"""A site that fails leaves the run, which the coordinator hears of. So no rows may make it fail."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from mlops.learning.evaluation import examine
from mlops.learning.learner import Learner
from mlops.modelling.model import LARGEST_WEIGHT, Model
from mlops.training import local
from tests.mlops.cohorts import patients, recipe, table_of


def extreme(count):
    """Patients who are all alike, at the schema's bounds, and mostly have no values."""
    rows = patients(count).rows
    rows[:] = (100, 8, np.nan, np.nan, 2000, -1, -1, 1)
    return table_of(rows)


@pytest.mark.parametrize(
    "settings", [{"protect": ["sex"]}, {"target": "cost", "audit": ["age"]}, {"target": "cost", "network": "additive"}]
)
@pytest.mark.parametrize(
    "table", [patients(0), patients(1), extreme(1), extreme(40)], ids=["none", "one", "odd", "alike"]
)
@pytest.mark.parametrize("weight", [None, LARGEST_WEIGHT])
def test_each_turn_gives_numbers_and_the_audit_findings_whatever_the_rows(settings, table, weight):
    plan = recipe(reserve=0.5, **settings)
    learner, model = Learner(plan, table, b"salt"), Model.untrained(plan)
    if weight:
        model = replace(model, weights=np.full_like(model.weights, weight))
    turns = [learner.survey(), learner.train(model, 1), learner.evaluation(model)]
    turns += [] if plan.classifies else [learner.calibration(model)]
    for work in turns + ([learner.erasure(model)] if plan.settings.protect else []):
        assert np.isfinite([*work.values, work.loss]).all()
    assert examine(model, 0.5, learner.trained, learner.unseen).gaps


def test_an_audit_that_meets_a_bug_tells_the_officer_and_does_not_fail(monkeypatch):
    plan = recipe()
    monkeypatch.setattr(local, "_learner", lambda *_: Learner(plan, patients(5)))
    monkeypatch.setattr(local, "examine", lambda *_: 1 / 0)
    findings = local.audit(None, SimpleNamespace(plan=None, threshold=0.5), Model.untrained(plan), None)
    assert findings.score is None and "could not be examined" in findings.gaps[0]
