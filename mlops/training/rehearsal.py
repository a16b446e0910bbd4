"""A whole run on one machine, by the same protocol as between hospitals: signed keys, masks, noise and all."""

import os
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from mlops.datasets.table import Table
from mlops.federation.signing import Identity
from mlops.learning.learner import Learner
from mlops.learning.randomness import Randomness
from mlops.modelling.additive.shapes import shapes_of
from mlops.modelling.features import Rows
from mlops.modelling.model import Model
from mlops.modelling.recipe import Recipe, RecipeError, check_continues
from mlops.modelling.results import Shapes
from mlops.training.protocol import coordinator, site
from mlops.training.protocol.plan import Plan, Site, new_plan
from mlops.training.protocol.turns import RunState
from mlops.training.saved_models import SavedModel


class Rehearsal(NamedTuple):
    plan: Plan
    state: RunState
    model: Model
    trained: Rows  # of all sites

    @property
    def shapes(self) -> Shapes | None:
        return shapes_of(self.model)

    @property
    def saved(self) -> SavedModel:
        return SavedModel(self.model, self.plan.as_parent, self.state.threshold)


def plan_for(
    recipe: Recipe, names: Iterable[str], validating: Collection[str], earlier: SavedModel | None
) -> tuple[Plan, list[Identity]]:
    """Raises `RecipeError` for all that can be known without a row."""
    identities = {name: Identity(os.urandom(32)) for name in names}
    sites = [Site(identity.key, name, name not in validating) for name, identity in identities.items()]
    if earlier:
        check_continues(recipe, earlier.model.recipe)
    plan = new_plan("rehearsal", "files", recipe, sites[0], sites, earlier.lineage if earlier else None)
    return plan, list(identities.values())


def rehearse(
    recipe: Recipe,
    tables: Mapping[str, Table],
    progress: Callable[[int, int], None] = lambda done, total: None,
    random: Randomness | None = None,
    *,
    validating: Collection[str] = (),
    earlier: SavedModel | None = None,
) -> Rehearsal:
    """`tables` are by the site's name, and those `validating` do not train. Raises `RecipeError` if the run fails.

    A run that continues from an `earlier` model at one site alone is that site's fine-tuning.
    """
    plan, identities = plan_for(recipe, tables, validating, earlier)
    sites = plan.sites
    learners = {
        one.key: Learner(plan.recipe, tables[one.name], b"rehearsal", trains=one.trains, random=random) for one in sites
    }
    if empty := [one.name for one in sites if one.trains and not len(learners[one.key].trained)]:
        raise RecipeError(f"{empty[0]} has no row to train on: none has the target, or none is in the group")
    trained = np.concatenate([learner.trained for learner in learners.values()])
    if len(np.unique(trained[recipe.target.name])) == 1:
        raise RecipeError(f"every row to train on has the same {recipe.target.name}, so there is nothing to learn")
    memories = {identity.key: site.join(plan, identity) for identity in identities}
    offers = [memory.offer for memory in memories.values()]
    state = coordinator.begin(plan, offers, now=0, parent=earlier.model if earlier else None)
    while turn := state.turn:
        shares = {}
        for key in turn.sites:
            shares[key], memories[key] = site.answer(plan, memories[key], turn, partial(learners.__getitem__, key))
            coordinator.admit(plan, state, key, shares[key])
        state = coordinator.advance(plan, state, shares, now=0)
        progress(len(state.curve), recipe.settings.rounds)
    if state.failure:
        raise RecipeError(state.failure)
    model = Model.load(recipe, state.model, recipe.copies).alone()
    return Rehearsal(plan, state, model, trained)
