"""A rehearsal on one of this hospital's datasets. Its rows are patients', so it is charged and logged like any run."""

import hashlib
import secrets
from collections.abc import Callable

from mlops.datasets import catalogue, rows
from mlops.datasets.catalogue import Dataset
from mlops.datasets.table import Table
from mlops.federation.peers import FederationError
from mlops.modelling.recipe import Recipe
from mlops.training.rehearsal import Rehearsal
from policies import budgets, ledger
from policies.actors import Actor
from policies.engine.events import Requested


def rehearse_on(by: Actor, source: Dataset, recipe: Recipe, rehearse: Callable[[Table], Rehearsal]) -> Rehearsal:
    """Raises `Refused` or `DatasetError`. An exact audit follows, so the actor must be one who may read those."""
    catalogue.require(by, "budget")
    if not recipe.private:
        raise FederationError("training on a dataset always adds noise, since no budget covers a run without")
    id_, cost = secrets.token_hex(16), recipe.cost
    details = {"model": "rehearsal", "dataset": source.name, "target": recipe.target.name}
    with ledger.organisation(by) as home:
        budgets.request(home, Requested(id_, source.population, "training", cost.epsilon, cost.delta), details)
    run = rehearse(rows.load(by, source, id_))
    with ledger.organisation(by) as home:
        budgets.publish(home, id_, hashlib.sha256(run.model.dump()).hexdigest())
        home.record("read-model-audit", details=details)
    return run
