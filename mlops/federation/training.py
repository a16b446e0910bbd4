"""A site's work on its own rows. They are read through the gate for each turn, so a withdrawal counts from the next."""

import logging

import numpy as np

from mlops.datasets import rows
from mlops.datasets.catalogue import Dataset
from mlops.datasets.table import Table, row_type
from mlops.federation import peers
from mlops.federation.protocol import site
from mlops.federation.protocol.plan import Plan
from mlops.federation.protocol.turns import Share, SiteState, Turn
from mlops.learning.evaluation import examine
from mlops.learning.learner import Learner
from mlops.modelling.model import Model
from mlops.modelling.results import Findings
from mlops.registry.cards import Card, Package
from policies.actors import Actor
from privacy.models import organisation_keys

_log = logging.getLogger("wardkey.research")

_UNEXAMINED = "The model could not be examined on this hospital's rows. The server's log says where that failed."


def answer(by: Actor, plan: Plan, source: Dataset, memory: SiteState, turn: Turn) -> tuple[Share, SiteState]:
    return site.answer(plan, memory, turn, _learner(by, plan, source))


def load(card: Card, package: Package) -> Model:
    return Model.load(card.plan.recipe, package.weights)


def audit(by: Actor, card: Card, model: Model, source: Dataset) -> Findings:
    """Reports an error as a finding for this hospital's officers, since the coordinator would learn of a failed job."""
    learner = _learner(by, card.plan, source)
    try:
        return examine(model, card.threshold, learner.trained, learner.unseen)
    except Exception:
        _log.exception("a model could not be examined")
        return Findings(None, (), (), None, (), (_UNEXAMINED,))


def _learner(by: Actor, plan: Plan, source: Dataset) -> Learner:
    table, schema = rows.load(by, source, plan.id), plan.recipe.schema
    planned = np.empty(len(table), row_type(schema))  # the dataset may have more columns, or another order
    for column in schema.columns:
        planned[column.name] = table[column.name]
    # The salt is the same for every run, so a row that is held out from one model is held out from the next.
    salt = organisation_keys().pseudonym("federation", "rows kept back")
    trains = peers.identity().key in plan.trainers
    return Learner(plan.recipe, Table(schema, planned, table.person), salt, trains=trains)
