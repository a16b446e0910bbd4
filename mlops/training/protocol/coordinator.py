"""The coordinator's side of a run, through the stages of its recipe.

Masks cancel only when a whole roster has answered. So a round that misses its deadline is given up, and the others
train afresh under new masks. A statistic that misses it is asked for again, from those who answered. No run ends with a
model unless that model has been calibrated and scored.
"""

import dataclasses
from collections.abc import Mapping, Sequence
from random import SystemRandom

import numpy as np
from msgspec.structs import replace

from mlops.federation.terms import ProtocolError
from mlops.modelling import erasure, errors, metrics, moments
from mlops.modelling.additive import fitting, survey
from mlops.modelling.calibration import Correction
from mlops.modelling.features import Numbers
from mlops.modelling.model import Model
from mlops.modelling.recipe import Stage, check_continues
from mlops.training.protocol import layout
from mlops.training.protocol.layout import ShareHead
from mlops.training.protocol.plan import Plan
from mlops.training.protocol.turns import Offer, Point, RunState, Share, Turn
from privacy import aggregation

_COOLING = 0.5  # the last share of the rounds, in which less and less of the average is applied, so that noise settles
_MOST_MISSES = 2  # after which a site is left out, or a slow one could use up every round


def begin(plan: Plan, offers: Sequence[Offer], now: int, parent: Model | None = None) -> RunState:
    """A run that continues from `parent` keeps its scale and its eraser. Raises `RecipeError`."""
    recipe = plan.recipe
    model = Model.untrained(recipe)
    if parent:
        check_continues(recipe, parent.recipe)
        model = dataclasses.replace(parent, recipe=recipe, weights=np.tile(parent.weights[0], (recipe.copies, 1)))
    return _open(plan, RunState(offers=tuple(offers), model=model.dump()), "survey", now)


def admit(plan: Plan, state: RunState, site: str, share: Share) -> None:
    """Raises `ProtocolError` unless the share fits the turn that is open."""
    turn = state.turn
    if turn is None or (share.run, share.turn) != (turn.run, turn.number) or site not in turn.sites:
        raise ProtocolError("the share is for a turn that is not open to this site")
    expected = layout.length(plan.recipe, turn.stage) * layout.ring(plan.recipe, turn.stage).width
    if (len(share.head), len(share.body)) != (layout.HEAD_BYTES, expected):
        raise ProtocolError("the share does not have this turn's length")


def advance(plan: Plan, state: RunState, shares: Mapping[str, Share], now: int, gone: Sequence[str] = ()) -> RunState:
    """Returns the run's state at `now`, given the admitted shares of the open turn. `gone` have left the run."""
    turn, own = state.turn, plan.recipe.settings
    if turn is None:
        return state
    if gone:
        state = replace(state, offers=tuple(offer for offer in state.offers if offer.site not in gone))
    missing = [site for site in turn.sites if site not in shares]
    if not missing:
        return _close(plan, state, turn, [shares[site] for site in turn.sites], now)
    waited, left = (now - state.opened) / 1000, [site for site in missing if site in gone]
    late = missing if waited >= own.deadline else left
    patient = not left and waited < own.deadline + own.patience
    if late and turn.stage == "train":
        misses = state.misses | {site: state.misses.get(site, 0) + 1 for site in late}
        without = replace(state, misses=misses, away=state.away.union(late))
        if len(_present(without, plan.trainers)) >= plan.quorum:
            return _next_round(plan, without, now)
    elif late:
        roster = [offer for offer in turn.roster if offer.site not in (*late, *gone)]
        if _trainers(plan, roster) >= (plan.quorum if patient else plan.fewest(turn.stage)):
            # A site that missed the survey has told nobody its size, so it can't train.
            offers = tuple(offer for offer in state.offers if turn.stage != "survey" or offer.site not in late)
            return _ask(plan, replace(state, offers=offers, away=state.away.union(late)), turn.stage, roster, now)
    if patient:
        return state
    names = ", ".join(map(plan.name_of, left or missing))
    return _fail(state, f"{names} {'left' if left else 'did not answer'} in {_called(state, turn)}")


def _trainers(plan: Plan, roster: Sequence[Offer]) -> int:
    return sum(offer.site in plan.trainers for offer in roster)


def _present(state: RunState, among: Sequence[str]) -> list[Offer]:
    reliable = (offer for offer in state.offers if state.misses.get(offer.site, 0) < _MOST_MISSES)
    return [offer for offer in reliable if offer.site in among and offer.site not in state.away]


def _open(plan: Plan, state: RunState, stage: Stage, now: int) -> RunState:
    roster = _present(state, plan.trainers)
    if len(roster) < plan.quorum:  # those who are away may yet come back
        roster = [offer for offer in state.offers if offer.site in plan.trainers]
    if len(roster) < plan.fewest(stage):
        return _fail(state, f"fewer than {plan.fewest(stage)} of the sites that train are left")
    if stage == "train" and 0 < plan.recipe.settings.sites_per_round < len(roster):
        roster = SystemRandom().sample(roster, plan.recipe.settings.sites_per_round)
    if stage == "evaluation":
        roster += [offer for offer in state.offers if offer.site not in plan.trainers]
    return _ask(plan, state, stage, roster, now)


def _ask(plan: Plan, state: RunState, stage: Stage, roster: Sequence[Offer], now: int) -> RunState:
    number = state.turn.number + 1 if state.turn else 1
    turn = Turn(plan.id, number, stage, tuple(roster), state.model, state.size, state.positives)
    return replace(state, turn=turn, opened=now, rounds=state.rounds + (stage == "train"))


def _next_round(plan: Plan, state: RunState, now: int) -> RunState:
    recipe = plan.recipe
    if state.rounds < recipe.settings.rounds and not state.converged:
        return _open(plan, state, "train", now)
    if not state.curve:
        return _fail(state, "no round was completed")
    if recipe.additive:
        last, average = Model.load(recipe, state.model, recipe.copies), fitting.Fit.load(state.fit).average
        state = replace(state, model=dataclasses.replace(last, weights=average).dump(), fit=b"")
    return _open(plan, state, recipe.stages[recipe.stages.index("train") + 1], now)


def _close(plan: Plan, state: RunState, turn: Turn, shares: Sequence[Share], now: int) -> RunState:
    recipe = plan.recipe
    head = ShareHead(*aggregation.total((share.head for share in shares), aggregation.WIDE).tolist())
    body = aggregation.total((share.body for share in shares), layout.ring(recipe, turn.stage))
    counted = turn.stage == "evaluation" or head.size >= 1 or head.faults
    if head.sites != len(shares) or not counted or min(head.noise, head.validation_noise, head.loss_noise) < 0:
        return _fail(state, f"the masks did not cancel in {_called(state, turn)}: a site sent a wrong share")
    model = after = Model.load(recipe, state.model, recipe.copies)
    if not head.faults:
        if turn.stage == "evaluation":
            return _evaluated(state, model, head, body)
        with np.errstate(all="ignore"):
            after, state = _STEPS[turn.stage](plan, state, model, head, body)
    if head.faults or not after.sound:
        advice = "" if recipe.additive else "; lower the learning rate"
        return _fail(state, f"the aggregate of {_called(state, turn)} is not finite or is far too large{advice}")
    state = replace(state, model=after.dump())
    if turn.stage == "calibration":
        return _open(plan, state, "evaluation", now)
    if turn.stage == "survey" and "erasure" in recipe.stages and not plan.parent:
        return _open(plan, state, "erasure", now)
    return _next_round(plan, state, now)


def _surveyed(plan: Plan, state: RunState, model: Model, head: ShareHead, body: Numbers) -> tuple[Model, RunState]:
    recipe, doubt = plan.recipe, head.noise**0.5 + 1  # rows of each class are assumed, so that neither has a share of 0
    positives = float((np.clip(body[1], 0, head.size) + doubt / 4) / (head.size + doubt / 2))
    state = replace(state, size=head.size, positives=positives)
    if not plan.parent:
        if recipe.additive:
            scale, basis = survey.learn(recipe, body, head.noise)
        else:
            scale, basis = moments.scale_from(recipe, body, head.noise), None
        model = dataclasses.replace(model, scale=scale, basis=basis)
        if recipe.classifies:
            model = Correction(1, np.log(positives / (1 - positives))).applied(model)
    if not recipe.additive:
        return model, state
    model, fit = fitting.begin(model, head.size, positives)
    return model, replace(state, fit=fit.dump())


def _erased(plan: Plan, state: RunState, model: Model, head: ShareHead, body: Numbers) -> tuple[Model, RunState]:
    return dataclasses.replace(model, eraser=erasure.eraser_from(model, body, head.size, head.noise)), state


def _trained(plan: Plan, state: RunState, model: Model, head: ShareHead, body: Numbers) -> tuple[Model, RunState]:
    recipe, own = plan.recipe, plan.recipe.settings
    change: Numbers
    if recipe.additive:
        known = fitting.Conditions.of(recipe, head.size, state.positives, head.noise)
        after, fit = fitting.advance(model, fitting.Fit.load(state.fit), body, known, len(state.curve))
        state, change = replace(state, fit=fit.dump()), after.weights - model.weights
    else:
        change = body.reshape(model.weights.shape) / head.weight
        pace = min(1, (own.rounds - state.rounds + 1) / (_COOLING * own.rounds))
        after = dataclasses.replace(model, weights=model.weights + pace * change)
    converged = bool(np.linalg.norm(change[0]) < own.tolerance * np.linalg.norm(model.weights[0]))
    loss, margin = max(layout.MIDDLE_LOSS + head.loss / head.size, 0), 2 * head.loss_noise**0.5 / head.size
    point = Point(state.rounds, loss, round(head.sites), margin)
    return after, replace(state, curve=(*state.curve, point), converged=converged)


def _calibrated(plan: Plan, state: RunState, model: Model, head: ShareHead, body: Numbers) -> tuple[Model, RunState]:
    return errors.correction(model, body, head.noise, head.size).applied(model), state


_STEPS = {"survey": _surveyed, "erasure": _erased, "train": _trained, "calibration": _calibrated}


def _evaluated(state: RunState, model: Model, head: ShareHead, body: Numbers) -> RunState:
    own, outside = body.reshape(2, -1)
    recipe, correction = model.recipe, metrics.correction_for(model.recipe, own, head.noise)
    threshold = metrics.threshold_for(own, recipe.settings.recall, correction) if recipe.classifies else None
    score = metrics.score_tally(model, own, head.noise, threshold, correction)
    validation = metrics.score_tally(model, outside, head.validation_noise, threshold, correction)
    corrected = correction.applied(model).dump()
    return replace(state, turn=None, model=corrected, threshold=threshold, score=score, validation=validation)


def _called(state: RunState, turn: Turn) -> str:
    return f"round {state.rounds}" if turn.stage == "train" else f"the {turn.stage}"


def _fail(state: RunState, cause: str) -> RunState:
    return replace(state, turn=None, failure=cause)
