"""An empirical audit of what sites send: an attacker tells a site with one patient from a site with none.

Each release is drawn many times for both. From the attacker's hits and false alarms, Clopper-Pearson intervals bound
from below how many standard deviations the patient moves it. That must not exceed what the accountant was told, and it
must once the noise is halved. The noise is seeded, so the verdicts never change between runs.
"""

import os
from dataclasses import replace
from functools import cache, partial

import msgspec
import numpy as np
import pytest
from opacus.accountants import PRVAccountant
from scipy.special import ndtri
from scipy.stats import beta

from mlops.federation.signing import Identity
from mlops.learning import accounting
from mlops.learning.learner import Learner
from mlops.learning.randomness import Randomness
from mlops.modelling.model import Model
from mlops.training.protocol import site
from mlops.training.protocol.plan import Site, new_plan
from mlops.training.protocol.turns import Turn
from privacy.dp.cost import EPSILON
from tests.mlops.stays import recipe, stays, tables, trained

TRIALS = 4000
LOUD = {"epsilon": 10, "rounds": 1}  # at a small epsilon an audit sees almost nothing
PATIENT = stays(1)
PATIENT[0] = 18, 110, 30, 1_000_000, 1, [True, True], 1


class Recording(Randomness):
    """Lets one release stand for many. It gives the noise as zeros, or as ones to show by how much it is multiplied."""

    def __init__(self, noise):
        super().__init__(lambda count: bytes(count))  # every row is sampled
        self.noise = noise

    def normal(self, count):
        return np.full(count, self.noise)


def shown(without, with_):
    """The lower bound, at a confidence of 0.999, for the best threshold halfway between the two."""
    middle = (without.mean() + with_.mean()) / 2
    hits, alarms = (with_ > middle).sum(), (without > middle).sum()
    return ndtri(beta.ppf(5e-4, hits, TRIALS - hits + 1)) - ndtri(beta.isf(5e-4, alarms + 1, TRIALS - alarms))


def audit(release, loudness):
    """`release(rows, random)` is what is sent. Its noise is drawn by the product's sampler, times `loudness`."""
    nobody, somebody = (release(rows, Recording(0)) for rows in (PATIENT[:0], PATIENT))
    direction = (somebody - nobody) / np.linalg.norm(somebody - nobody)
    deviations, random = release(PATIENT[:0], Recording(1)) - nobody, Randomness(np.random.default_rng(0).bytes)
    draws = (loudness * random.normal(TRIALS * len(nobody)).reshape(TRIALS, -1) * deviations for _ in range(2))
    return shown(*((exact + noise) @ direction for exact, noise in zip((nobody, somebody), draws, strict=True)))


@cache
def model_for(target):
    model = trained(stays(600), target, epsilon=None).model
    return replace(model, basis=replace(model.basis, emphasis=model.basis.emphasis * 1000))  # a coordinator's choice


def sent(own, stage, rows, random):
    learner = Learner(own, tables(rows, 1)["site 0"], random=random)
    model = replace(model_for(own.settings.target), recipe=own) if own.additive else Model.untrained(own)
    if stage in ("step", "loss"):
        work = learner.train(model, 1, 0.1)
        return work.values if stage == "step" else np.array([work.loss])
    return (learner.survey() if stage == "survey" else getattr(learner, stage)(model)).values


@pytest.mark.parametrize(
    ("stage", "settings"),
    [
        ("survey", {"target": "cost"}),
        ("survey", {}),
        ("survey", {"network": "linear"}),
        ("step", {"target": "cost"}),
        ("step", {"target": "cost", "loss": "absolute"}),
        ("step", {"prevalence": 0.5}),
        ("loss", {"target": "cost", "epsilon": 40}),
        ("erasure", {"protect": ["age"]}),
        ("calibration", {"target": "cost"}),
        ("evaluation", {"target": "cost"}),
    ],
)
def test_a_release_gives_away_no_more_than_was_accounted_for_and_its_twin_with_half_the_noise_does(stage, settings):
    own = recipe(**LOUD | settings)
    allowed, release = 1 / getattr(accounting.calibrate(own), stage), partial(sent, own, stage)
    assert audit(release, 1) <= allowed < audit(release, 0.5)


@pytest.mark.parametrize("settings", [{}, {"network": "linear", "sample_rate": 1, "learning_rate": 0.1, "clip": 0.01}])
@pytest.mark.parametrize("size", [1, 1000])
def test_shared_noise_is_whole_for_a_coordinator_that_knows_its_own_part_and_lies_about_the_size(settings, size):
    identities = [Identity(os.urandom(32)) for _ in range(4)]
    sites = [Site(one.key, f"site {n}") for n, one in enumerate(identities)]
    plan = new_plan("m", "d", recipe("cost", shared_noise=True, **LOUD | settings), sites[0], sites)
    own, memories = plan.recipe, [site.join(plan, one) for one in identities]
    model = replace(model_for("cost"), recipe=own) if own.additive else Model.untrained(own)
    turn = Turn(plan.id, 2, "train", tuple(one.offer for one in memories), b"", size)

    def part(n, rows, random):
        memory = msgspec.structs.replace(memories[n], size=10**n)
        return site.contribution(plan, memory, turn, model, Learner(own, tables(rows, 1)["site 0"], random=random))[1]

    def others(rows, random):
        """The three other sites' parts, of which only the sum is seen."""
        exact = part(1, rows, Recording(0))
        return exact + np.linalg.norm([part(n, rows[:0], random) for n in (1, 2, 3)], axis=0)

    assert audit(others, 1) <= 1 / accounting.calibrate(own).step < audit(others, 0.5)


@pytest.mark.filterwarnings("ignore:Optimal order", "ignore::RuntimeWarning")
@pytest.mark.parametrize("settings", [{}, {"target": "cost"}, {"target": "cost", "network": "compact"}])
def test_another_accountant_agrees_with_what_each_stage_is_charged(settings):
    own = recipe(epsilon=1, **settings)
    for count in (1, 2, len(own.stages)):
        other = PRVAccountant()
        other.history = accounting.history(own, accounting.calibrate(own), own.stages[:count])
        charged = accounting.spent(own, own.stages[:count]) / EPSILON
        bound = other.get_epsilon(1e-5, eps_error=0.01)  # which is up to twice that error too high
        assert bound - 0.02 <= charged < (1.02 if own.additive else 1.2) * bound
