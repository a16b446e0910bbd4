"""What is learnt, how it is scored, and what the audit finds."""

import numpy as np
import pytest
import torch
from sklearn import metrics as reference
from torch.nn.utils import vector_to_parameters

from mlops.learning.evaluation import examine, score
from mlops.learning.leakage import infer_membership
from mlops.learning.learner import Learner
from mlops.learning.networks import Batch, Network
from mlops.modelling import metrics
from mlops.modelling.calibration import Correction
from mlops.modelling.model import Model
from mlops.modelling.recipe import RecipeError
from mlops.training.rehearsal import rehearse
from tests.mlops.cohorts import hospitals, patients, recipe, seeded, table_of

TEST = patients(600, 99).rows


def trained(tables=None, validating=(), earlier=None, **settings):
    own = recipe(**{"epsilon": None} | settings)
    return rehearse(own, tables or hospitals(), random=seeded(), validating=validating, earlier=earlier)


@pytest.fixture(scope="module")
def plain():
    return trained(folds=3, rounds=8, without=["sex"], audit=["sex"])


@pytest.mark.parametrize("network", ["linear", "compact", "base", "adv", "adv-per"])
def test_each_network_learns_and_predicts_alike_without_pytorch(network):
    model = trained(hospitals(1), network=network, rounds=6).model
    assert score(model, TEST, None).main > 0.85
    twin = Network(model.recipe, seeded()).eval()
    vector_to_parameters(torch.tensor(model.weights[0]), twin.parameters())
    output = twin.output(twin.encode(torch.from_numpy(model.inputs(TEST))))
    assert output.detach().numpy() == pytest.approx(model.output(TEST), abs=1e-4)


def test_a_discriminator_learns_to_guess_while_the_encoder_is_pushed_the_other_way():
    model = Model.untrained(recipe(network="adv", audit=["sex"]))
    network, rows = Network(model.recipe, seeded()).eval(), TEST[:50]
    inputs, targets, sex = map(torch.from_numpy, (model.inputs(rows), model.targets(rows), rows["sex"].astype(int)))
    parts = network.parts["layer0"].weight, network.parts["verdict0"].weight
    with_, without = (
        torch.autograd.grad(network(Batch(inputs, targets, one[:, None])), parts) for one in (sex, sex * 0 - 1)
    )
    guess = network.parts["verdict0"](network.parts["guess0"](network.encode(inputs)).relu())
    honest = torch.autograd.grad(torch.nn.functional.cross_entropy(guess, sex, reduction="sum"), parts)
    assert torch.allclose(with_[0] - without[0], -2 * honest[0], atol=1e-4)
    assert torch.allclose(with_[1], honest[1], atol=1e-4)


def test_fedprox_keeps_a_site_nearer_the_shared_model():
    def drift(mu):
        own = recipe(epsilon=None, proximal=mu)
        return np.linalg.norm(Learner(own, patients(100), random=seeded()).train(Model.untrained(own), 100).values)

    assert drift(10) < drift(0) / 2


def test_a_regression_learns_under_dp_and_predicts_in_the_targets_unit():
    run = trained(hospitals(3, 500), target="cost", epsilon=3, rounds=8)
    found = score(run.model, TEST, None)
    assert found.main > 0.8
    assert run.state.score.metrics["median_error"] == pytest.approx(found.metrics["median_error"], rel=0.3)


def test_a_private_classifier_is_calibrated_and_meets_its_recall():
    run = trained(hospitals(3, 1000), epsilon=3, rounds=15, recall=0.9)
    found = score(run.model, patients(4000, 98).rows, run.state.threshold)
    assert found.metrics["recall"] == pytest.approx(0.9, abs=0.04)
    assert found.metrics["calibration_error"] < 0.04
    assert run.state.score.main == pytest.approx(found.main, abs=0.03)


def test_a_correction_is_a_line_through_the_log_odds(plain):
    assert Correction(0.5, 1).applied(plain.model).output(TEST) == pytest.approx(
        plain.model.output(TEST) / 2 + 1, abs=1e-5
    )


def test_the_threshold_from_cross_validation_meets_the_recall(plain):
    assert 0.8 <= plain.state.score.metrics["recall"] < 0.84
    assert score(plain.model, TEST, plain.state.threshold).metrics["recall"] == pytest.approx(0.8, abs=0.07)


def test_cross_validation_is_not_fooled_by_a_model_that_learns_its_rows_by_heart():
    rows = patients(80).rows
    rows["ill"] = np.random.default_rng(1).integers(2, size=len(rows))
    run = trained({"one": table_of(rows)}, folds=2, steps=60, sample_rate=0.5, learning_rate=0.8)
    assert run.state.score.main < 0.7 < 0.9 < score(run.model, rows, None).main
    others = TEST.copy()
    others["ill"] = np.random.default_rng(2).integers(2, size=len(others))
    membership = infer_membership(run.model, rows, others)
    assert membership.auc > 0.5 + membership.margin


def test_metrics_agree_with_scikit_learn():
    random = np.random.default_rng(0)
    predicted = random.random(300).round(1)
    truth = (random.random(300) < predicted**2).astype(float)
    flagged = predicted >= 0.4
    found = metrics.score(recipe(), truth, predicted, 0.4)
    assert sum(band.rows for band in found.calibration) == 300
    assert found.metrics.pop("calibration_error") == pytest.approx((predicted - truth).mean(), abs=0.02)
    assert found.metrics == pytest.approx(
        {
            "auc": reference.roc_auc_score(truth, predicted),
            "recall": reference.recall_score(truth, flagged),
            "precision": reference.precision_score(truth, flagged),
            "ppv": reference.precision_score(truth, flagged),
            "f1": reference.f1_score(truth, flagged),
            "accuracy": reference.accuracy_score(truth, flagged),
            "specificity": reference.recall_score(truth, flagged, pos_label=0),
            "npv": reference.precision_score(truth, flagged, pos_label=0),
            "brier": reference.brier_score_loss(truth, predicted),
        }
    )
    assert metrics.score(recipe(target="cost"), truth, predicted, None).metrics == pytest.approx(
        {
            "r2": reference.r2_score(truth, predicted),
            "rmse": reference.root_mean_squared_error(truth, predicted),
            "mae": reference.mean_absolute_error(truth, predicted),
            "median_error": reference.median_absolute_error(truth, predicted),
            "p90_error": np.percentile(abs(truth - predicted), 90),
            "bias": predicted.mean() - truth.mean(),
        }
    )


def test_a_row_with_nothing_known_still_gets_a_prediction(plain):
    row = TEST[:1].copy()
    for column in plain.model.recipe.inputs:
        row[column.name] = np.nan if column.numeric else -1
    assert 0.2 < plain.model.predict(row)[0] < 0.8


def test_a_missing_yes_or_no_counts_as_the_average_and_not_as_half_a_yes():
    rows = patients(600).rows
    rows["ill"] = np.arange(len(rows)) % 5 == 0
    rows["cost"] = 200 + 1000 * rows["ill"]
    model = trained({"one": table_of(rows)}, target="cost", network="linear").model
    rows["ill"] = -1
    assert model.predict(rows).mean() == pytest.approx(400, abs=30)


def test_a_small_hospitals_audit_tests_every_row_and_says_how_far_chance_reaches(plain):
    few = examine(plain.model, None, plain.trained[:40], TEST[:8], baselines=False)
    assert few.leaks[0].worst > 0.5 + few.leaks[0].margin > 0.65
    fewer = examine(plain.model, None, plain.trained[:12], TEST[:4], baselines=False)
    assert "Too few rows in a group of sex to audit it." in fewer.gaps


def test_the_audit_finds_what_leaving_a_column_out_does_not_hide(plain):
    findings = examine(plain.model, plain.state.threshold, plain.trained, TEST)
    assert findings.leaks[0].worst > 0.85
    assert {one.group: one.score.rows for one in findings.subgroups} == {
        "female": (TEST["sex"] == 0).sum(),
        "male": (TEST["sex"] == 1).sum(),
    }
    assert abs(findings.membership.auc - 0.5) < findings.membership.margin
    assert (findings.baselines[0].metrics["auc"] > 0.85, findings.baselines[-1].name) == (True, "Constant")


@pytest.mark.parametrize("epsilon", [None, 3])
def test_protection_hides_most_of_it_from_every_layer(epsilon):
    run = trained(hospitals(3, 500), protect=["sex"], epsilon=epsilon, rounds=15)
    findings = examine(run.model, run.state.threshold, run.trained, TEST, baselines=False)
    (leak,) = findings.leaks
    assert leak.layers[-1].auc < 0.6
    assert leak.worst < 0.7 < 0.9 < leak.inputs.auc
    assert findings.score.main > 0.83


def test_a_model_of_one_group_is_tested_on_the_other():
    run = trained(hospitals(1), train_on="sex=female")
    assert set(run.trained["sex"]) == {0}
    as_women = TEST.copy()
    as_women["sex"] = 0
    assert (run.model.predict(TEST) == run.model.predict(as_women)).all()
    assert examine(run.model, None, run.trained, TEST[:40], baselines=False).score.rows == TEST["sex"][:40].sum()


def test_a_site_that_took_no_part_validates():
    run = trained(hospitals() | {"outside": table_of(TEST)}, validating=["outside"])
    assert (len(run.trained), run.state.score.rows, run.state.validation.rows) == (600, 600, len(TEST))
    assert run.state.validation.main == pytest.approx(score(run.model, TEST, None).main, abs=0.005)


def test_fine_tuning_starts_from_the_shared_model_and_fits_the_site(plain):
    def local(rows):
        rows = rows.copy()
        rows["marker"] += 2  # its laboratory reads higher
        return rows

    site, settings = {"one": table_of(local(patients(200, 7).rows))}, {"without": ["sex"], "earlier": plain.saved}
    still = trained(site, rounds=1, learning_rate=1e-9, **settings).model
    assert still.predict(TEST) == pytest.approx(plain.model.predict(TEST), abs=1e-4)
    before, after = (score(one, local(TEST), None).metrics["brier"] for one in (still, trained(site, **settings).model))
    assert after < 0.9 * before


@pytest.mark.parametrize("change", [{"without": ["age"]}, {"network": "linear"}, {"target": "cost"}])
def test_a_run_cannot_continue_from_weights_that_mean_something_else(plain, change):
    with pytest.raises(RecipeError, match="must keep its"):
        trained(earlier=plain.saved, **{"without": ["sex"]} | change)


def test_a_model_that_began_without_noise_never_gains_an_epsilon(plain):
    assert trained(earlier=plain.saved, without=["sex"], epsilon=3, rounds=1).saved.lineage.epsilon is None
