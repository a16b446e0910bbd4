"""A target with a heavy tail: the mean prediction is right, and what the sites report of the errors is true."""

import numpy as np
import pytest

from mlops.learning.evaluation import examine, score
from mlops.learning.learner import Learner
from mlops.modelling import errors
from mlops.registry.cards import why_unfit
from tests.mlops.cohorts import seeded
from tests.mlops.stays import stays, tables, trained

ROWS = stays(9000)


@pytest.fixture(scope="module")
def run():
    return trained(ROWS, "cost")


@pytest.mark.parametrize("settings", [{}, {"network": "compact", "rounds": 8}])
def test_the_mean_prediction_is_within_a_twentieth_of_the_mean_cost(settings):
    model = trained(ROWS, "cost", **settings).model
    assert model.predict(ROWS).mean() == pytest.approx(ROWS["cost"].mean(), rel=0.05)
    dear = ROWS[ROWS["ventilated"] == 1]
    assert model.predict(dear).mean() == pytest.approx(dear["cost"].mean(), rel=0.1)


def test_a_bias_that_one_huge_cost_causes_is_reported_and_keeps_the_model_off_charts(run):
    assert examine(run.model, None, ROWS[:2000], ROWS[2000:], baselines=False).cautions == ()
    rows = ROWS[:1200].copy()
    rows["cost"] /= 10
    rows["cost"][0] = 1_000_000  # a quarter of all costs, which no private model can know of
    model = (biased := trained(rows[:1000], "cost")).model
    assert why_unfit(run.plan.recipe, run.state.score) is None
    assert "could hide a bias" in why_unfit(biased.plan.recipe, biased.state.score)
    (caution,) = examine(model, None, rows[:1000], rows[1000:], baselines=False).cautions
    assert f"is {1 - model.predict(rows).mean() / rows['cost'].mean():.0%} too low" in caution


def test_the_sites_report_no_r2_and_no_other_figure_that_needs_a_cap(run):
    assert set(run.state.score.metrics) == set(run.state.score.ranges) == {"median_error", "p90_error", "bias"}
    exact = score(run.model, ROWS, None).metrics
    for name in ("median_error", "p90_error"):
        assert run.state.score.metrics[name] == pytest.approx(exact[name], rel=0.1)


def test_each_reported_range_holds_the_truth_nineteen_times_in_twenty_even_with_a_few_huge_errors(run):
    rows = ROWS[:900].copy()
    rows["cost"][:30] = 1_000_000
    exact = score(run.model, rows, None).metrics
    site = Learner(run.plan.recipe, tables(rows, 1)["site 0"], random=seeded())
    reports = [errors.score_tally(run.model, *site.evaluation(run.model)[:2]) for _ in range(300)]
    for name in ("median_error", "p90_error", "bias"):
        assert np.mean([low <= exact[name] <= high for low, high in (one.ranges[name] for one in reports)]) > 0.92
    assert np.mean([one.metrics["bias"] for one in reports]) == pytest.approx(exact["bias"], rel=0.1)


def test_without_noise_the_sites_figures_are_exact():
    run = trained(ROWS[:1500], "cost", epsilon=None)
    exact = score(run.model, ROWS[:1500], None).metrics
    assert run.state.score.metrics == pytest.approx({name: exact[name] for name in run.state.score.metrics}, abs=0.01)
    assert abs(exact["bias"]) < 0.005 * ROWS["cost"].mean()


@pytest.mark.parametrize("settings", [{}, {"network": "linear", "rounds": 8}])
def test_the_absolute_loss_predicts_the_median_and_says_so(run, settings):
    median = trained(ROWS, "cost", loss="absolute", **settings)
    assert (median.model.predict(ROWS) > ROWS["cost"]).mean() == pytest.approx(0.5, abs=0.04)
    assert score(median.model, ROWS, None).metrics["mae"] < 0.95 * score(run.model, ROWS, None).metrics["mae"]
    assert "predicts the median" in " ".join(median.plan.cautions)
