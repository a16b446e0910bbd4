"""All that leaves a site is within the run's epsilon: each sum's sensitivity, the noise on it, and their total."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from opacus.accountants import PRVAccountant

from mlops.learning.accounting import calibrate
from mlops.learning.descent import descend
from mlops.learning.learner import Learner
from mlops.learning.networks import Batch
from mlops.learning.randomness import Randomness
from mlops.modelling import erasure, errors, metrics, moments
from mlops.modelling.additive import fitting, survey
from mlops.modelling.model import LARGEST_WEIGHT, Model
from mlops.modelling.recipe import RecipeError
from tests.mlops.cohorts import SCHEMA, patients, recipe, seeded, table_of

NOBODY = patients(0)


def extremes():
    """Rows at the corners of the schema, some with nothing known but the targets."""
    rows, random = patients(40).rows, np.random.default_rng(0)
    for column in SCHEMA.columns:
        if column.numeric:
            rows[column.name] = random.choice([column.minimum, column.maximum], len(rows))
            rows[column.name][0] = column.maximum
    for name in ("age", "marker", "height", "pulse"):
        rows[name][-3:] = np.nan
    rows["sex"][-3:] = rows["ward"][-3:] = -1
    return rows


def hostile(own):
    """What a coordinator could send to make rows stand out."""
    model = Model.untrained(own)
    scale = model.scale._replace(spread=model.scale.spread * 1e-4, centre=model.scale.centre + LARGEST_WEIGHT)
    weights = np.full_like(model.weights, LARGEST_WEIGHT)
    return replace(model, scale=scale, eraser=-np.full_like(model.eraser, LARGEST_WEIGHT), weights=weights)


batch = Batch.of


@pytest.mark.parametrize("target", ["ill", "cost"])
@pytest.mark.parametrize("make", [Model.untrained, hostile])
def test_no_row_moves_a_statistic_by_more_than_its_stated_sensitivity(target, make):
    model = make(recipe(target=target, protect=["age", "sex"]))
    for row in extremes().reshape(-1, 1):
        sums = (
            moments.survey(model.recipe, row),
            erasure.products(model, row),
            metrics.tally(model, row, model.output(row)),
        )
        assert all(np.linalg.norm(one.values) <= one.sensitivity * (1 + 1e-6) for one in sums)


@pytest.mark.parametrize("target", ["ill", "cost"])
@pytest.mark.parametrize("make", [Model.untrained, hostile])
def test_no_row_moves_an_additive_models_sums_by_more_than_their_stated_sensitivity(target, make):
    model = make(recipe(target=target, network="additive", without=["age"], audit=["age"]))
    huge = {name: getattr(model.basis, name) + LARGEST_WEIGHT for name in ("curves", "emphasis")}
    model = replace(
        model, basis=replace(model.basis, shares=model.basis.shares + 1, pairs=model.basis.pairs + 1, **huge)
    )
    for row in extremes().reshape(-1, 1):
        sums = [survey.survey(model.recipe, row), fitting.gradient(model, row)]
        sums += [errors.signed_tally(model, row, model.output(row))] if target == "cost" else []
        assert all(np.linalg.norm(one.values) <= one.sensitivity * (1 + 1e-6) for one in sums)


@pytest.mark.parametrize("network", ["linear", "compact", "base", "adv"])
def test_no_row_moves_a_step_by_more_than_the_clip(network):
    own = recipe(network=network, target="cost", steps=1, sample_rate=1, learning_rate=1, clip=0.01)
    model, row = Model.untrained(own), extremes()[:1]
    after = descend(own, model.weights[0], batch(model, row), 1, 0, seeded())
    assert np.linalg.norm(after - model.weights[0]) == pytest.approx(0.01, rel=0.01)


def test_a_gradient_that_overflows_does_not_give_its_row_away():
    own = recipe(target="cost", protect=["sex"], steps=1, sample_rate=1)
    model = hostile(own)
    model = replace(model, scale=model.scale._replace(centre=-model.scale.centre), eraser=-model.eraser)
    rows = batch(model, extremes()[:1])
    rows = rows._replace(inputs=rows.inputs * 100)  # as 500 inputs would make them
    assert np.isfinite(descend(own, model.weights[0], rows, 1, 1, seeded())).all()


def test_a_sample_taken_in_parts_gives_the_same_step(monkeypatch):
    model = Model.untrained(own := recipe(steps=2))
    rows = batch(model, patients(60).rows)
    whole = descend(own, model.weights[0], rows, 60, 1, seeded())
    monkeypatch.setattr("mlops.learning.descent._GRADIENTS_AT_ONCE", 4 * own.size)
    assert descend(own, model.weights[0], rows, 60, 1, seeded()) == pytest.approx(whole, abs=1e-5)


@pytest.mark.filterwarnings("ignore:Optimal order", "ignore::RuntimeWarning")
def test_the_noise_that_a_site_really_adds_keeps_the_whole_run_within_epsilon():
    """The noise is measured on an empty site, and added up by another accountant than the one that chose it."""
    own = recipe(epsilon=3, protect=["sex"], rounds=25, steps=1)
    learner, model, settings = Learner(own, NOBODY, random=seeded()), Model.untrained(own), own.settings

    def multiplier(release, exact):
        return np.std([release().values for _ in range(300)]) / exact.sensitivity

    rows, rounds = NOBODY.rows, [learner.train(model, 100) for _ in range(200)]
    step = settings.learning_rate * settings.clip / (100 * settings.sample_rate)
    accountant = PRVAccountant()
    accountant.history = [
        (np.std([one.values for one in rounds]) / step, settings.sample_rate, 25),
        (np.std([one.loss for one in rounds]), 1, 25),
        (multiplier(learner.survey, moments.survey(own, rows)), 1, 1),
        (multiplier(lambda: learner.erasure(model), erasure.products(model, rows)), 1, 1),
        (multiplier(lambda: learner.evaluation(model), metrics.tally(model, rows, np.zeros(0))), 1, 1),
    ]
    assert 2.4 < accountant.get_epsilon(1e-5, eps_error=0.05) <= 3


def test_one_row_moves_the_loss_by_one_at_most():
    own = recipe(target="cost", steps=1)
    without, with_ = (
        Learner(own, table, random=seeded()).train(hostile(own), 1).loss for table in (NOBODY, table_of(extremes()[:1]))
    )
    assert abs(with_ - without) == pytest.approx(1)


def test_rows_are_sampled_one_by_one_at_the_stated_rate():
    own = recipe(network="linear", target="cost", steps=1, learning_rate=1, clip=0.001)
    model, chance = Model.untrained(own), seeded()
    rows = batch(model, extremes()[:1].repeat(80))
    taken = [
        np.linalg.norm(descend(own, model.weights[0], rows, 4, 0, chance) - model.weights[0]) * 1000 for _ in range(100)
    ]
    assert (np.mean(taken), np.var(taken)) == (pytest.approx(20, rel=0.07), pytest.approx(15, rel=0.4))


def test_noise_follows_no_seed():
    draws = []
    for _ in range(2):
        torch.manual_seed(0)
        np.random.seed(0)
        draws.append(Learner(own := recipe(steps=1), NOBODY).train(Model.untrained(own), 1).values)
    assert not np.allclose(*draws)
    assert Randomness().normal(20_000).std() == pytest.approx(1, abs=0.04)


def test_more_rounds_get_more_noise():
    assert calibrate(recipe(rounds=100)).step > 1.7 * calibrate(recipe(rounds=25)).step


def test_a_site_that_only_validates_can_send_nothing_else():
    learner = Learner(recipe(), patients(20), trains=False)
    assert learner.evaluation(Model.untrained(recipe())).noise > 0
    with pytest.raises(ValueError, match="no epsilon"):
        learner.survey()


def test_a_person_with_many_rows_trains_on_one():
    table = replace(patients(50), person=np.array([0] * 49 + [1]))
    assert Learner(recipe(), table).trained.tobytes() == table.rows[48:].tobytes()


def test_equal_rows_are_kept_back_one_by_one():
    rows, own = patients(1).rows, recipe(reserve=0.3)
    fewer, more = (len(Learner(own, table_of(rows.repeat(n)), b"salt").unseen) for n in (1000, 1001))
    assert 250 < fewer < 350
    assert more - fewer in (0, 1)


def test_one_person_has_no_say_in_which_others_are_kept_back():
    rows, own = patients(100).rows, recipe(reserve=0.3)
    fewer, more = (set(Learner(own, table_of(some), b"salt").trained["age"]) for some in (rows[1:], rows))
    assert 50 < len(fewer) < 90
    assert fewer == more - {rows["age"][0]}


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"network": "adv-per"}, "clipping does not cover"),
        ({"folds": 5}, "epsilon does not cover"),
        ({"delta": 1e-3}, "delta"),
        ({"epsilon": 0}, "epsilon"),
        ({"epsilon": float("nan")}, "epsilon"),
        ({"epsilon": None, "sample_rate": 1}, "repeat a masked update"),
        ({"protect": ["ill"]}, "can't also be protected"),
        ({"protect": ["ward"], "without": ["age", "sex", "cost", "pulse"]}, "nothing of the inputs"),
        ({"target": "ward"}, "two categories"),
        ({"train_on": "sex=other"}, "sex=female, sex=male"),
        ({"shared_noise": True, "steps": 2}, "one step"),
        ({"shared_noise": True, "quantise": True}, "not quantised"),
        ({"shared_noise": True, "epsilon": None}, "no noise to share"),
        ({"loss": "absolute"}, "target that is a number"),
        ({"target": "cost", "prevalence": 0.5}, "two categories"),
        ({"code": "import os"}, "unknown field"),
    ],
)
def test_what_cannot_be_stood_behind_is_refused(settings, cause):
    with pytest.raises(RecipeError, match=cause):
        recipe(**settings)
