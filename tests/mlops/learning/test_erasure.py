"""The eraser removes what the inputs reveal, keeps what they don't, and the audit says what it cost."""

from dataclasses import replace

import numpy as np
import pytest

from mlops.learning import cautions
from mlops.learning.learner import Learner
from mlops.modelling import erasure, moments
from mlops.modelling.model import Model
from mlops.modelling.recipe import make_recipe
from tests.mlops.cohorts import seeded
from tests.mlops.tables import made

FIELDS = {"sex": ["female", "male"], "smoker": ["no", "yes"], "rare": ["no", "yes"], "lab": (0.0, 50.0)}


def people(count=4000, *, smoking_gap=0.06, rare_in_men=0.02, lab_gap=0.0):
    """Smoking decides the cost. The laboratory value fills a hundredth of its bounds."""
    random = np.random.default_rng(0)
    sex = random.integers(2, size=count)
    smoker = random.random(count) < 0.2 + smoking_gap * sex
    return made(
        FIELDS | {"cost": (0.0, 100.0)}, sex=sex, smoker=smoker, lab=random.normal(2 + lab_gap * sex, 0.5),
        rare=random.random(count) < np.where(sex, rare_in_men, 0.02), cost=random.normal(20 + 30 * smoker, 4),
    )  # fmt: skip


def with_eraser(table, epsilon):
    recipe = make_recipe(table.schema, {"target": "cost", "protect": ["sex"], "epsilon": epsilon, "reserve": 0})
    site = Learner(recipe, table, b"salt", random=seeded())
    survey = site.survey()
    model = replace(Model.untrained(recipe), scale=moments.scale_from(recipe, survey.values, survey.noise))
    sums = site.erasure(model)
    assert len(sums.values) == erasure.length(recipe)
    return replace(model, eraser=erasure.eraser_from(model, sums.values, survey.values[0], sums.noise))


def erased(model):
    return model.recipe.width - np.linalg.matrix_rank(model.eraser, 1e-4)


@pytest.mark.parametrize("epsilon", [None, 3])
def test_a_weak_correlation_is_kept_and_the_audit_says_so(epsilon):
    model = with_eraser(table := people(), epsilon)
    assert erased(model) == 0
    assert "Nothing was erased" in next(cautions.of_eraser(model, table.rows))


@pytest.mark.parametrize("epsilon", [None, 3])
@pytest.mark.parametrize("telling", [{"smoking_gap": 0.3}, {"lab_gap": 0.5}, {"rare_in_men": 0}])
def test_a_strong_correlation_or_a_diagnosis_that_only_women_get_is_erased(telling, epsilon):
    assert erased(with_eraser(people(8000, **telling), epsilon)) == 1


def test_what_noise_leaves_open_is_erased():
    assert erased(with_eraser(people(200), 0.5)) == 1


def test_the_audit_says_what_erasing_cost_and_which_groups_are_misjudged():
    model = with_eraser(table := people(smoking_gap=0.3), None)
    assert "costs accuracy: a linear model's R² falls from 0.9" in next(cautions.of_eraser(model, table.rows))
    *_, women, men = cautions.of_bias(model, table.rows)
    assert ("sex is female" in women, women[-5:], "sex is male" in men, men[-4:]) == (True, "high.", True, "low.")
