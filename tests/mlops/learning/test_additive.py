"""The additive model, and what it shares with networks: flags for missing values, subsampling and shared noise."""

import json
from dataclasses import replace

import numpy as np
import pytest

from mlops.learning.evaluation import score
from mlops.learning.learner import Learner
from mlops.modelling.additive import fitting
from mlops.modelling.additive.basis import knots
from mlops.modelling.model import Model
from mlops.modelling.recipe import LATER_SETTINGS, RecipeError
from mlops.training.saved_models import read_saved_model
from tests.mlops.cohorts import seeded
from tests.mlops.stays import SCHEMA, recipe, stays, tables, trained

ROWS, TEST = stays(6000), stays(4000, 1)
LINEAR = {"network": "linear", "rounds": 8}


@pytest.fixture(scope="module")
def run():
    return trained(ROWS)


def auc(run):
    return score(run.model, TEST, None).main


def effect(shape, value):
    return np.interp(value, *zip(*((one.value, one.effect) for one in shape.points), strict=True))


def test_it_is_the_default_unless_a_setting_is_one_that_only_a_network_has():
    chosen = [recipe(**given).settings.network for given in ({}, {"protect": ["age"]}, {"proximal": 0.1})]
    assert chosen == ["additive", "compact", "compact"]
    with pytest.raises(RecipeError, match="takes no learning rate"):
        recipe(network="additive", learning_rate=0.1)


def test_it_is_calibrated_and_near_the_model_without_noise(run):
    found = score(run.model, TEST, run.state.threshold).metrics
    assert found["auc"] > auc(trained(ROWS, epsilon=None)) - 0.01 > 0.75
    assert found["calibration_error"] < 0.03
    assert found["recall"] == pytest.approx(0.8, abs=0.04)


def test_its_shapes_show_a_bend_a_slope_a_gap_and_an_input_that_does_nothing(run):
    shapes = {one.label: one for one in run.shapes.inputs}
    low, usual, high = effect(shapes["sodium"], [130, 140, 150])
    assert min(low, high) > usual + 0.6  # truly 1.1
    assert effect(shapes["age"], 85) - effect(shapes["age"], 35) == pytest.approx(1, abs=0.35)
    assert effect(shapes["lactate"], 2) - shapes["lactate"].missing.effect == pytest.approx(2, abs=0.4)
    assert shapes["age"].missing is None
    assert shapes["has: gout"].importance < shapes["has: cancer"].importance / 3
    assert run.shapes.inputs[0].column == "lactate"


def test_a_prediction_is_the_sum_of_what_the_shapes_show():
    run = trained(ROWS, "cost", without=["died", "age", "sodium", "lactate"], epsilon=None)
    shapes, row = run.shapes, TEST[:1].copy()
    row["ventilated"], row["has"] = 1, [[True, False]]
    values = {"ventilated": "yes", "has: cancer": "yes", "has: gout": "no"}
    total = shapes.baseline + sum(
        point.effect for one in shapes.inputs for point in one.points if point.value == values[one.label]
    )
    for one in shapes.joint:
        total += one.effects[one.down.index(values[one.labels[0]])][one.across.index(values[one.labels[1]])]
    assert (len(shapes.joint), total) == (3, pytest.approx(run.model.predict(row)[0], rel=1e-4))


def test_it_finds_two_inputs_that_act_only_together():
    rows = ROWS.copy()
    rows["cost"] = 200_000 + 3000 * (rows["age"] - 57) * (2 * rows["ventilated"] - 1) + 20_000 * rows["ventilated"]
    run = trained(rows, "cost")
    assert score(run.model, rows, None).main > 0.85
    assert set(run.shapes.joint[0].labels) == {"age", "ventilated"}


@pytest.mark.parametrize("settings", [{}, LINEAR])
def test_a_flag_learns_from_a_value_that_is_missing(settings):
    assert auc(trained(ROWS, **settings)) > auc(trained(ROWS, flags=False, **settings)) + 0.04


@pytest.mark.parametrize("settings", [{}, LINEAR])
def test_a_value_that_is_merely_unknown_or_was_never_missing_in_training_raises_no_flag(settings):
    model, rows = trained(ROWS, **settings).model, TEST.copy()
    usual = model.output(rows).mean()
    rows["age"] = np.nan
    assert model.output(rows).mean() == pytest.approx(usual, abs=0.1)
    rows["lactate"] = np.nan
    assert model.output(rows, 0, frozenset({"lactate"})).mean() == pytest.approx(usual, abs=0.15)
    assert model.output(rows).mean() < usual - 0.2


@pytest.mark.parametrize("settings", [{}, LINEAR])
def test_a_model_trained_on_thinned_rows_still_gives_true_chances(settings):
    rows = stays(6000, usual_log_odds=-3)
    model = trained(rows, prevalence=0.5, epsilon=None, **settings).model  # and so without Platt's scaling
    assert model.predict(rows).mean() == pytest.approx(rows["died"].mean(), rel=0.15)


def test_subsampling_leaves_out_rows_of_the_larger_class_alone(monkeypatch):
    rows, seen = stays(6000, usual_log_odds=-3), []
    monkeypatch.setattr(fitting, "gradient", lambda model, some, copy: seen.append(some) or fitting.Sum(np.zeros(1), 1))
    own = recipe(prevalence=0.5)
    Learner(own, tables(rows, 1)["site 0"], random=seeded()).train(Model.untrained(own), 6000, rows["died"].mean())
    assert (seen[0]["died"].sum(), seen[0]["died"].mean()) == (rows["died"].sum(), pytest.approx(0.5, abs=0.04))


def test_with_many_sites_shared_noise_gives_a_better_model():
    apart, shared = (trained(ROWS[:1500], sites=12, epsilon=1, shared_noise=one) for one in (False, True))
    assert auc(shared) > auc(apart) + 0.01
    assert "each adds its part" in " ".join(shared.plan.cautions)


def test_fine_tuning_keeps_what_was_learnt_and_follows_the_site(run):
    local = stays(1500, 2, usual_log_odds=0)
    tuned = trained(local, sites=1, earlier=read_saved_model(run.saved.dump()), rounds=5)
    assert auc(tuned) > auc(run) - 0.02
    assert tuned.model.predict(local).mean() == pytest.approx(local["died"].mean(), abs=0.03)


def test_a_model_file_of_an_earlier_version_still_loads():
    run = trained(ROWS[:300], flags=False, network="linear", rounds=1)
    file = json.loads(run.saved.dump())
    for name in LATER_SETTINGS:
        del file["recipe"]["settings"][name]
    assert (read_saved_model(json.dumps(file).encode()).model.predict(TEST) == run.model.predict(TEST)).all()


def test_stored_weights_keep_their_meaning():
    """If this changes, so do the predictions of every additive model that a hospital holds."""
    model, row = Model.untrained(recipe()), TEST[:1].copy()
    row[0] = 61, 133, np.nan, 0, 1, [True, False], 0

    def waves(like, low, high):
        return np.interp(np.sin(np.arange(like.size)), (-1, 1), (low, high)).reshape(like.shape)

    basis = model.basis
    basis = replace(basis, shares=waves(basis.shares, 0.1, 0.5), curves=waves(basis.curves, -1, 1))
    basis = replace(basis, pairs=waves(basis.pairs, 0, basis.first_product - 1).round())
    assert knots(SCHEMA.column("lactate"))[[1, 16]] == pytest.approx([-0.99732, -0.54031], abs=1e-4)
    assert replace(model, basis=basis, weights=waves(model.weights, -1, 1)).output(row) == pytest.approx(
        [0.9694], abs=1e-3
    )


@pytest.mark.parametrize("change", [{"pairs": 9999}, {"pairs": -2}, {"shares": -1}, {"emphasis": np.inf}])
def test_weights_that_no_run_could_make_are_refused(run, change):
    basis = replace(run.model.basis, **{name: getattr(run.model.basis, name) * 0 + to for name, to in change.items()})
    with pytest.raises(RecipeError, match="the weights"):
        Model.load(run.plan.recipe, replace(run.model, basis=basis).dump())
