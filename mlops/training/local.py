"""A site's work on its own rows. They are read through the gate for each turn, so a withdrawal counts from the next."""

import logging
from functools import partial

import numpy as np

from mlops.datasets import rows
from mlops.datasets.catalogue import Dataset
from mlops.datasets.table import Table, row_type
from mlops.federation import peers
from mlops.learning import accounting
from mlops.learning.evaluation import examine
from mlops.learning.learner import Learner
from mlops.modelling.model import Model
from mlops.modelling.recipe import shared_columns
from mlops.modelling.results import Findings
from mlops.registry.cards import Card, Package
from mlops.training import charges
from mlops.training.protocol import site
from mlops.training.protocol.plan import Plan
from mlops.training.protocol.turns import Share, SiteState, Turn
from policies.actors import Actor
from privacy.models import organisation_keys

_log = logging.getLogger("wardkey.research")

_UNEXAMINED = "The model could not be examined on this hospital's rows. The server's log says where that failed."


def answer(
    by: Actor, plan: Plan, source: Dataset, memory: SiteState, turn: Turn, approver: str
) -> tuple[Share, SiteState]:
    def paid_for() -> Learner:
        charges.charge(plan, source, turn.stage, partial(accounting.spent, plan.recipe, trains=_trains(plan)), approver)
        return _learner(by, plan, source)

    return site.answer(plan, memory, turn, paid_for)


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


def kept_back_salt() -> bytes:
    """It is the same for every run, so a row that is held out from one model is held out from the next."""
    return organisation_keys().pseudonym("federation", "rows kept back")


def _trains(plan: Plan) -> bool:
    return peers.identity().key in plan.trainers


def _learner(by: Actor, plan: Plan, source: Dataset) -> Learner:
    table, schema = rows.load(by, source, plan.id, details=charges.requester(plan)), plan.recipe.schema
    planned = np.zeros(len(table), row_type(schema))  # the dataset may have more columns, or another order
    for name in shared_columns(plan.recipe, source.schema):
        planned[name] = table[name]
    return Learner(plan.recipe, Table(schema, planned, table.person), kept_back_salt(), trains=_trains(plan))
