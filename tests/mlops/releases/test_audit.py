"""An audit that can fail: a lower bound on epsilon, from telling apart two tables that differ by one person."""

import math
from statistics import NormalDist

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from mlops.releases.forecast import QUANTILE_SHARE, noise_of, row_weight
from mlops.releases.queries import Question, plan
from mlops.releases.statistics import answer
from mlops.releases.statistics.quantiles import draw_interval
from mlops.releases.statistics.sums import noisy_sums
from privacy.dp import bounding, noise
from privacy.dp.accuracy import Laplace
from privacy.dp.cost import EPSILON, RHO
from tests.mlops.tables import SCHEMA, made, names, nobody, table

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


def rates(rare, common, runs):
    """The most that the rarer chance could be, and the least that the commoner could."""
    return clopper_pearson_upper(rare, runs), 1 - clopper_pearson_upper(runs - common, runs)


def least_epsilon(statistic, gives_away, runs=RUNS, **options):
    query = plan(Question(statistic=statistic, epsilon="1", **options), SCHEMA)
    absent, present = (
        sum(gives_away(answer(query, rows)) for _ in range(runs)) for rows in (nobody(), table(ONE_PERSON))
    )
    rare, common = rates(absent, present, runs)
    return math.log(common / rare)


def audit_count(runs=RUNS):
    return least_epsilon("count", lambda answered: answered.cells[0].value >= 1, runs)


def test_the_real_count_passes_and_the_audit_comes_close_to_its_epsilon():
    assert 0.7 < audit_count() <= 1


@pytest.mark.parametrize(
    ("statistic", "options", "gives_away"),
    [
        ("sum", {"column": "charges"}, lambda answered: answered.cells[0].value >= 5000),
        ("top", {"column": "has", "k": 1}, lambda answered: answered.cells[0].key["has"] == "renal"),
    ],
)
def test_the_other_statistics_pass(statistic, options, gives_away):
    assert least_epsilon(statistic, gives_away, 600, **options) <= 1


def test_halved_noise_fails(monkeypatch):
    real = noise.add_noise
    monkeypatch.setattr(noise, "add_noise", lambda exact, one: real(exact, one._replace(epsilon=2 * one.epsilon)))
    assert audit_count(2000) > 1


def test_missing_bounding_fails(monkeypatch):
    real = bounding.bound
    monkeypatch.setattr(bounding, "bound", lambda person, group, *limits: real(person, group, 1000, 1000))
    assert audit_count(3000) > 1


def test_an_exact_zero_for_an_empty_cohort_fails(monkeypatch):
    real = noise.add_noise
    monkeypatch.setattr(noise, "add_noise", lambda exact, one: real(exact, one) if any(exact) else exact)
    assert audit_count(2000) > 1


@pytest.fixture(params=["real", "halved"])
def verdict(request, monkeypatch):
    """Judges a lower bound against the claim: the real mechanism passes, and its twin with half the noise fails."""
    if request.param == "halved":
        add, least, respond = noise.add_noise, noise.least, noise.randomised_response

        def halved(one):
            return one._replace(epsilon=2 * one.epsilon) if isinstance(one, Laplace) else one._replace(rho=4 * one.rho)

        monkeypatch.setattr(noise, "add_noise", lambda exact, one: add(exact, halved(one)))
        monkeypatch.setattr(noise, "least", lambda scores, moved, epsilon: least(scores, moved, 2 * epsilon))
        monkeypatch.setattr(noise, "randomised_response", lambda codes, k, epsilon: respond(codes, k, 2 * epsilon))
    return lambda bound, claimed: (bound <= claimed) == (request.param == "real")


def one_in_each_group(runs):
    """Groups get independent noise, so each is a run. The first half are empty, and the rest have one person each."""
    fields = {"run": names(2 * runs), "x": (0.0, 10.0), "died": ["no", "yes"]}
    person = np.repeat(np.arange(runs), 8)
    return made(fields, person, run=runs + person, x=9.9999999, died=1)


SUMMED = {  # and which of a group's sums the person adds to
    "mean": ({"column": "x"}, 2),
    "sd": ({"column": "x"}, 4),
    "proportion": ({"column": "died"}, 1),
    "survival": ({"time": "x", "event": "died", "bins": 1}, 0),
}


def hits(statistic, runs, part=0.999, **changes):
    """How often the sum reaches that part of what the person adds, without them and with them."""
    (options, place), rows = SUMMED[statistic], one_in_each_group(runs)
    query = replace(plan(Question(statistic=statistic, epsilon="1", by=("run",), **options), rows.schema), **changes)
    sums = np.reshape(noisy_sums(query, rows), (2, runs, -1))[:, :, place]
    return (sums >= part * query.max_rows * row_weight(query, rows.schema)).sum(axis=1).tolist()


@pytest.mark.parametrize("statistic", SUMMED)
def test_the_sums_behind_a_statistic(statistic, verdict):
    rare, common = rates(*hits(statistic, 3500), 3500)
    assert verdict(math.log(common / rare), 1)


def test_gaussian_noise(verdict):
    """With rho 1/2, the two tables' answers are at most one standard deviation apart."""
    rare, common = rates(*hits("mean", 1500, 0.5, rho=RHO // 2, max_rows=8), 1500)
    assert verdict(NormalDist().inv_cdf(common) - NormalDist().inv_cdf(rare), 1)


@given(st.lists(st.tuples(st.integers(0, 3), st.floats(0, 10), st.integers(0, 1)), min_size=1, max_size=12), st.data())
def test_no_person_moves_the_sums_by_more_than_the_noise_is_made_for(person, data):
    group, x, died = zip(*person, strict=True)
    rows = made({"g": names(4), "x": (0.0, 10.0), "died": ["no", "yes"]}, [0] * len(x), g=group, x=x, died=died)
    statistic = data.draw(st.sampled_from(list(SUMMED)))
    options = SUMMED[statistic][0] | ({"bins": 4} if statistic == "survival" else {"max_rows": 2})
    query = plan(Question(statistic=statistic, epsilon="1", by=("g",), max_groups=3, **options), rows.schema)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(noise, "add_noise", lambda exact, one: exact)
        moved = np.array(noisy_sums(query, rows), float)
    assert np.abs(moved).sum() <= noise_of(query, rows.schema).sensitivity
    assert np.linalg.norm(moved) <= noise_of(replace(query, rho=1), rows.schema).sensitivity * (1 + 1e-12)


def test_a_quantile(verdict):
    """A second person at the top makes the low values worse and the high ones better, which is the worst case."""
    runs, low = 6500, []
    for people in ([0, 8, 40, 40], [0, 8, 40]):
        rows = made({"run": names(runs), "x": (0, 40)}, run=np.repeat(range(runs), len(people)), x=people * runs)
        cells = answer(
            plan(Question(statistic="median", column="x", by=("run",), epsilon="2"), rows.schema), rows
        ).cells
        low.append(sum(cell.value < 8 for cell in cells))
    rare, common = rates(*low, runs)
    assert verdict(math.log(common / rare), 2 * QUANTILE_SHARE)


def test_a_quantiles_interval(verdict):
    """One more person at the bottom makes the short intervals worse and the long ones better."""
    runs, value, long_ones = 5000, 2000, []
    query = plan(Question(statistic="quantile", column="charges", q=0.1, epsilon="10"), SCHEMA)
    for at_the_bottom in (0, 1):
        counts = np.zeros(2 * value + 1, np.int64)  # the rows at each candidate
        counts[[0, value - 900, value]] = at_the_bottom, 1, 99
        long_ones.append(sum(draw_interval(query, counts, value)[0] < value - 1000 for _ in range(runs)))
    rare, common = rates(*long_ones, runs)
    assert verdict(math.log(common / rare), 10 * (1 - QUANTILE_SHARE))


@given(
    st.lists(st.integers(0, 30), min_size=1, max_size=200), st.integers(0, 30), st.integers(0, 30),
    st.sampled_from([0.5, 0.9, 0.01]), st.sampled_from(["0.1", "3", "1000"]),
)  # fmt: skip
def test_no_person_moves_a_quantiles_scores_by_more_than_is_declared(others, own, chosen, q, epsilon):
    draws = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(noise, "least", lambda *given: draws.append(given) or chosen % len(given[0]))
        for values in (others, [*others, own]):
            rows = made({"x": (0, 30)}, x=values)
            answer(query := plan(Question(statistic="quantile", column="x", q=q, epsilon=epsilon), rows.schema), rows)
    assert sum(one[2] for one in draws[:2]) == pytest.approx(query.epsilon)
    for (before, sensitivity, _), (after, *_) in zip(draws[:2], draws[2:], strict=True):
        assert np.abs(np.subtract(before, after)).max() <= sensitivity


@pytest.mark.parametrize(
    ("field", "value", "gives_away"),
    [
        ((0.0, 10.0), 10, lambda one: one is not None and one >= 10),
        (["no", "yes"], 1, lambda one: one == "yes"),
        ({"type": "list", "categories": ["a", "b"]}, [True, True], lambda one: one == "a,b"),
    ],
    ids=["number", "category", "list"],
)
def test_an_extract(field, value, gives_away, verdict):
    """A person's row replaces padding, and each row is a run."""
    runs, rows = 4000, made({"x": field}, x=[value] * 4000)
    query = plan(Question(statistic="extract", size=runs, epsilon="1.5"), rows.schema)
    absent, present = (
        sum(gives_away(row["x"]) for row in answer(query, one).rows)
        for one in (type(rows)(rows.schema, rows.rows[:0], rows.person[:0]), rows)
    )
    rare, common = rates(absent, present, runs)
    assert verdict(math.log(common / rare), query.epsilon / EPSILON)
