"""An audit that can fail: a lower bound on epsilon, from telling an empty cohort from one person with eight rows."""

import math

import pytest

from mlops.releases.queries import Question, plan
from mlops.releases.statistics import answer
from privacy.dp import bounding, noise
from tests.mlops.tables import SCHEMA, nobody, table

RUNS = 5000
FALSE_ALARM = 1e-6  # for each bound; the noise has no seed, so correct code must all but never fail
ONE_PERSON = ["a,female,100,5000,renal"] * 8


def clopper_pearson_upper(hits, runs):
    """The chance at which `hits` or fewer would be as rare as FALSE_ALARM."""
    ways = [math.lgamma(runs + 1) - math.lgamma(k + 1) - math.lgamma(runs - k + 1) for k in range(hits + 1)]
    low, high = hits / runs, 1.0
    while high - low > 1e-5:
        p = (low + high) / 2
        tail = sum(math.exp(way + k * math.log(p) + (runs - k) * math.log1p(-p)) for k, way in enumerate(ways))
        low, high = (p, high) if tail > FALSE_ALARM else (low, p)
    return high


def least_epsilon(statistic, gives_away, runs=RUNS, **options):
    query = plan(Question(statistic=statistic, epsilon="1", **options), SCHEMA)
    absent, present = (
        sum(gives_away(answer(query, rows)) for _ in range(runs)) for rows in (nobody(), table(ONE_PERSON))
    )
    return math.log((1 - clopper_pearson_upper(runs - present, runs)) / clopper_pearson_upper(absent, runs))


def audit_count(runs=RUNS):
    return least_epsilon("count", lambda answered: answered.cells[0].value >= 1, runs)


def test_the_real_count_passes_and_the_audit_comes_close_to_its_epsilon():
    assert 0.7 < audit_count() <= 1


@pytest.mark.parametrize(
    ("statistic", "options", "gives_away"),
    [
        ("sum", {"column": "charges"}, lambda answered: answered.cells[0].value >= 5000),
        ("mean", {"column": "charges"}, lambda answered: answered.cells[0].value > 2500),
        ("top", {"column": "has", "k": 1}, lambda answered: answered.cells[0].key["has"] == "renal"),
        ("median", {"column": "charges", "bins": 2}, lambda answered: answered.cells[0].value > 2500),
        ("extract", {"column": "sex", "size": 1}, lambda answered: answered.rows[0]["sex"] == "female"),
    ],
)
def test_the_other_statistics_pass(statistic, options, gives_away):
    assert least_epsilon(statistic, gives_away, 600, **options) <= 1


def test_halved_noise_fails(monkeypatch):
    real = noise.add_laplace
    monkeypatch.setattr(noise, "add_laplace", lambda exact, one: real(exact, one._replace(epsilon=2 * one.epsilon)))
    assert audit_count(2000) > 1


def test_missing_bounding_fails(monkeypatch):
    real = bounding.bound
    monkeypatch.setattr(bounding, "bound", lambda person, group, *limits: real(person, group, 1000, 1000))
    assert audit_count(3000) > 1


def test_an_exact_zero_for_an_empty_cohort_fails(monkeypatch):
    real = noise.add_laplace
    monkeypatch.setattr(noise, "add_laplace", lambda exact, one: real(exact, one) if any(exact) else exact)
    assert audit_count(2000) > 1
