"""A whole run on one machine, by the same protocol as between hospitals: signed keys, masks, noise and all."""

import os
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from mlops.datasets.table import Table
from mlops.federation.protocol import coordinator, site
from mlops.federation.protocol.plan import Plan, Site, new_plan
from mlops.federation.protocol.signing import Identity
from mlops.federation.protocol.turns import Course
from mlops.learning.chance import Chance
from mlops.learning.learner import Learner
from mlops.modelling.features import Rows
from mlops.modelling.model import Model
from mlops.modelling.recipe import Recipe, RecipeError


class Rehearsal(NamedTuple):
    plan: Plan
    course: Course
    model: Model
    trained: Rows  # of all sites


def rehearse(
    recipe: Recipe,
    tables: Mapping[str, Table],
    progress: Callable[[int, int], None] = lambda done, total: None,
    chance: Chance | None = None,
) -> Rehearsal:
    """`tables` are by the site's name. Raises `RecipeError` if the run fails."""
    identities = {name: Identity(os.urandom(32)) for name in tables}
    sites = [Site(identity.key, name) for name, identity in identities.items()]
    plan = new_plan("rehearsal", "files", recipe, sites[0], sites)
    learners = {one.key: Learner(plan.recipe, tables[one.name], b"rehearsal", chance=chance) for one in sites}
    if empty := [one.name for one in sites if not len(learners[one.key].trained)]:
        raise RecipeError(f"{empty[0]} has no row to train on: none has the target, or none is in the group")
    memories = {identity.key: site.join(plan, identity) for identity in identities.values()}
    course = coordinator.begin(plan, [memory.offer for memory in memories.values()], now=0)
    while turn := course.turn:
        shares = {}
        for key in turn.sites:
            shares[key], memories[key] = site.answer(plan, memories[key], turn, learners[key])
            coordinator.admit(plan, course, key, shares[key])
        course = coordinator.advance(plan, course, shares, now=0)
        progress(len(course.curve), recipe.settings.rounds)
    if course.failure:
        raise RecipeError(course.failure)
    model = Model.load(recipe, course.model, recipe.copies).alone()
    return Rehearsal(plan, course, model, np.concatenate([learner.trained for learner in learners.values()]))
