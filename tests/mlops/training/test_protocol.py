"""The two state machines, turn by turn, with real learners."""

import os
from dataclasses import replace as with_fields

import numpy as np
import pytest
from msgspec.structs import replace

from mlops.federation.signing import Identity
from mlops.federation.terms import ProtocolError
from mlops.learning.learner import Learner
from mlops.modelling.model import Model
from mlops.modelling.recipe import RecipeError
from mlops.training.protocol import coordinator, layout, site
from mlops.training.protocol.plan import Site, check, new_plan
from privacy import aggregation
from tests.mlops.cohorts import patients, recipe, seeded


class RunStatus(Learner):
    def train(self, *given):
        self.last = super().train(*given)
        return self.last


class Run:
    def __init__(self, sizes=(30, 60, 90), validators=0, **settings):
        identities = [Identity(os.urandom(32)) for _ in sizes]
        sites = [Site(one.key, f"site {n}", n < len(sizes) - validators) for n, one in enumerate(identities)]
        self.plan = new_plan("test", "test", recipe(**{"epsilon": None, "steps": 2} | settings), sites[0], sites)
        self.keys = [one.key for one in sites]
        self.memories = {one.key: site.join(self.plan, one) for one in identities}
        self.learners = {
            key: RunStatus(self.plan.recipe, patients(size, n), trains=key in self.plan.trainers, random=seeded(n))
            for n, (key, size) in enumerate(zip(self.keys, sizes, strict=True))
        }
        self.state = coordinator.begin(self.plan, [one.offer for one in self.memories.values()], 0)

    @property
    def model(self):
        return Model.load(self.plan.recipe, self.state.model)

    def answer(self, key, turn=None):
        share, self.memories[key] = site.answer(
            self.plan, self.memories[key], turn or self.state.turn, lambda: self.learners[key]
        )
        return share

    def turn(self, silent=(), seconds=0):
        shares = {key: self.answer(key) for key in self.state.turn.sites if key not in silent}
        self.state = coordinator.advance(self.plan, self.state, shares, self.state.opened + 1000 * seconds)
        return shares

    def until(self, stage):
        while self.state.turn.stage != stage:
            self.turn()
        return self

    def finish(self):
        while self.state.turn:
            self.turn()
        return self.state


def surveyed(*args, **settings):
    run = Run(*args, **settings)
    run.turn()
    return run


@pytest.mark.parametrize(
    ("settings", "weights", "error"),
    [({}, (1, 2, 3), 1e-6), ({"weighting": "equal"}, (1, 1, 1), 1e-6), ({"quantise": True}, (1, 2, 3), 3e-4)],
)
def test_a_round_applies_the_weighted_mean_of_the_updates(settings, weights, error):
    run = surveyed(**settings)
    before = run.model.weights[0]
    run.turn()
    mean = np.average([one.last.values for one in run.learners.values()], 0, weights)
    assert np.abs(mean).max() > 10 * error
    assert run.model.weights[0] - before == pytest.approx(mean, abs=error)


def test_the_coordinator_never_holds_an_unmasked_update():
    run = Run(protect=["sex"])
    stages = set()
    while turn := run.state.turn:
        stages.add(turn.stage)
        shares = list(run.turn().values())
        for some in (shares[:1], shares[1:2], shares[2:], shares[:2], shares[1:]):
            for part in ("head", "body"):
                held = aggregation.total([getattr(one, part) for one in some], aggregation.WIDE)
                assert np.median(np.abs(held)) > 1e8  # no true value is above 1e5
    assert stages == {"survey", "erasure", "train", "evaluation"}


def test_after_a_dropout_the_others_train_afresh_and_the_late_share_is_refused():
    run = surveyed((40,) * 4)
    given_up, before, (first, *_, late) = run.state.turn, run.state.model, run.keys
    run.turn(silent=[late], seconds=300)
    update = run.learners[first].last.values
    assert (run.state.model, set(run.state.turn.sites)) == (before, set(run.keys) - {late})
    with pytest.raises(ProtocolError, match="not open"):
        coordinator.admit(run.plan, run.state, late, run.answer(late, given_up))
    run.turn()
    assert not np.allclose(run.learners[first].last.values, update)
    assert [point.round for point in run.finish().curve] == [2, 3, 4]


def test_a_run_below_its_quorum_waits_and_then_ends_with_the_cause():
    run = surveyed()
    shares = run.turn(silent=run.keys[2:], seconds=300)
    assert run.state.turn.number == 2
    assert coordinator.advance(run.plan, run.state, shares, 10**7).failure == "site 2 did not answer in round 1"


PRIVATE = {"epsilon": 3, "network": "additive", "steps": 0}


def test_a_site_that_misses_the_survey_is_left_out_and_the_others_go_on():
    run = Run((100,) * 4, **PRIVATE)
    run.turn(silent=run.keys[3:], seconds=300)
    assert (run.state.turn.stage, run.state.turn.sites) == ("survey", run.keys[:3])
    state = run.finish()
    assert (state.failure, {point.sites for point in state.curve}) == ("", {3})
    assert (state.size, run.memories[run.keys[3]].answered) == (pytest.approx(300, abs=60), {})


@pytest.mark.parametrize(("sites", "seconds"), [(4, 300), (3, 3900)])
def test_a_model_is_calibrated_and_scored_among_those_who_answer_the_last_turn(sites, seconds):
    run = Run((600,) * sites, **PRIVATE).until("evaluation")
    uncalibrated = run.state.model
    run.turn(silent=run.keys[-1:], seconds=seconds)
    state, test = run.finish(), patients(2000, 9).rows
    assert (state.failure, state.score.rows) == ("", pytest.approx(600 * (sites - 1), abs=60))
    assert state.model != uncalibrated and state.threshold
    assert run.model.predict(test).mean() == pytest.approx(test["ill"].mean(), abs=0.04)


def test_a_regression_is_corrected_among_those_who_answer_and_a_silent_validator_stops_nothing():
    run = Run((400,) * 5, validators=1, target="cost", **PRIVATE).until("calibration")
    run.turn(silent=run.keys[3:], seconds=300)
    run.until("evaluation").turn(silent=run.keys[3:], seconds=300)
    state = run.finish()
    assert (state.failure, state.score.informative, state.validation) == ("", True, None)


@pytest.mark.parametrize(("silent", "settings"), [(2, {}), (1, {"quorum": 3})])
def test_a_run_whose_model_cannot_be_scored_fails(silent, settings):
    run = Run(**PRIVATE | settings).until("evaluation")
    run.turn(silent=run.keys[-silent:], seconds=3900)
    assert run.state.turn is None and "did not answer in the evaluation" in run.state.failure


def test_a_statistic_that_is_asked_for_again_has_the_same_noise_under_other_masks_and_reads_no_row():
    run = Run(**PRIVATE)
    first, learners = run.state.turn, run.learners
    before = [run.answer(key) for key in run.keys]
    run.learners = {}
    again = [run.answer(key, replace(first, number=2)) for key in run.keys]
    assert all(one.body != other.body for one, other in zip(before, again, strict=True))
    sums = [aggregation.total([one.body for one in shares], aggregation.WIDE) for shares in (before, again)]
    assert sums[0] == pytest.approx(sums[1], abs=1e-5)
    run.learners = learners
    run.answer(run.keys[0], replace(first, number=3, stage="train"))
    with pytest.raises(ProtocolError, match="allows no more"):
        run.answer(run.keys[0], replace(first, number=4))


def test_shared_noise_counts_only_on_three_or_more_sites_that_train():
    with pytest.raises(RecipeError, match="three or more"):
        Run(validators=1, shared_noise=True, **PRIVATE)
    run = Run((9,) * 4, validators=1, shared_noise=True, **PRIVATE).until("train")
    with pytest.raises(ProtocolError, match="only validates"):
        run.answer(run.keys[0], replace(run.state.turn, roster=run.state.offers))


def test_a_plan_says_what_its_coordinator_can_learn():
    three, five = Run(validators=1, sizes=(9,) * 4).plan, Run((9,) * 5, quorum=4).plan
    assert three.coordinator_learns.startswith(
        "Noisy sums over 2 or more other hospitals. If one drops out at the end, the scores are sums over what may be"
        " one other hospital alone. The scores of those that only validate are summed apart"
    )
    assert five.coordinator_learns.startswith("Noisy sums over 3 or more other hospitals. By comparing sums")


def test_a_sample_of_sites_trains_in_each_round():
    assert {point.sites for point in Run((20,) * 5, sites_per_round=3).finish().curve} == {3}


def test_a_run_stops_once_it_has_converged():
    state = Run(tolerance=0.5, rounds=20).finish()
    assert (state.converged, state.rounds, state.score.rows) == (True, 1, 180)


def test_malformed_oversized_and_replayed_shares_are_refused():
    run = Run()
    key, old = next(iter(run.turn().items()))
    share = run.answer(key)
    coordinator.admit(run.plan, run.state, key, share)
    wrong = [old, replace(share, run="0" * 32), replace(share, head=b"")]
    for one in (*wrong, replace(share, body=share.body[:-1]), replace(share, body=share.body + bytes(8))):
        with pytest.raises(ProtocolError):
            coordinator.admit(run.plan, run.state, key, one)
    with pytest.raises(ProtocolError):
        coordinator.admit(run.plan, run.state, "f" * 64, share)


def test_an_old_share_under_a_new_number_ends_the_run_and_leaves_the_model_alone():
    run = surveyed()
    old = run.turn()[run.keys[0]]
    shares = {key: run.answer(key) for key in run.keys} | {run.keys[0]: replace(old, turn=run.state.turn.number)}
    after = coordinator.advance(run.plan, run.state, shares, 0)
    assert (after.turn, after.model) == (None, run.state.model)
    assert "masks did not cancel in round 2" in after.failure


@pytest.mark.parametrize("quantise", [False, True])
def test_a_non_finite_aggregate_ends_the_run_with_its_cause(quantise):
    run = surveyed(quantise=quantise)
    length = layout.length(run.plan.recipe, "train")
    run.learners[run.keys[1]].train = lambda *_: site.Work(np.full(length, np.nan))
    assert "the aggregate of round 1 is not finite" in run.finish().failure


def test_training_that_diverges_ends_the_run_with_its_cause():
    assert "lower the learning rate" in Run(target="cost", learning_rate=1000, clip=100).finish().failure


def test_a_site_answers_no_turn_twice_and_none_beyond_the_plan():
    run = Run(rounds=1)
    key, turns = run.keys[0], []
    while turn := run.state.turn:
        turns.append(turn)
        run.turn()
    for turn in turns:
        with pytest.raises(ProtocolError, match="answered already"):
            run.answer(key, turn)
    for stage in ("survey", "erasure", "train", "calibration"):
        with pytest.raises(ProtocolError, match="allows no more"):
            run.answer(key, replace(turns[0], number=99, stage=stage))


def test_a_site_refuses_a_roster_or_a_model_that_could_expose_it():
    run = surveyed()
    turn, key = run.state.turn, run.keys[0]
    own, second, third = (run.memories[one].offer for one in run.keys)
    swapped = replace(third, masking=aggregation.public_key(aggregation.new_secret()))
    stranger = site.join(run.plan, Identity(os.urandom(32))).offer
    broken = with_fields(run.model, weights=run.model.weights * np.nan).dump()
    for change, cause in [
        ({"roster": (own, second)}, "fewer than 3"),
        ({"roster": (own, second, second)}, "fewer than 3"),
        ({"roster": (own, second, swapped)}, "no site of the plan has signed"),
        ({"roster": (own, second, stranger)}, "no site of the plan has signed"),
        ({"model": b"\x80\x04pickle"}, "not in the safetensors format"),
        ({"model": Model.untrained(recipe(network="linear")).dump()}, "shapes"),
        ({"model": broken}, "32-bit numbers"),
    ]:
        with pytest.raises(ProtocolError, match=cause):
            run.answer(key, replace(turn, **change))


def test_a_plan_cannot_lower_the_quorum_or_slip_in_a_refused_recipe():
    plan = Run(epsilon=3).plan
    for change, cause in [({"quorum": 2}, "quorum"), ({"folds": 3}, "folds"), ({"clip": 0}, "leaves settings open")]:
        with pytest.raises(RecipeError, match=cause):
            check(replace(plan, recipe=replace(plan.recipe, settings=replace(plan.recipe.settings, **change))))


def test_fewer_than_three_sites_are_told_that_aggregation_hides_nothing():
    assert ["hides nothing" in " ".join(Run((9,) * n).plan.cautions) for n in (1, 2, 3)] == [True, True, False]
