"""The coordinator's side of a run: survey, erasure if anything is protected, the rounds, and evaluation.

Masks cancel only when a whole roster has answered. So a round that misses its deadline is given up, and the others
train afresh under new masks. A statistic is never asked for twice: two sums would differ by the missing site's part.
"""

import dataclasses
from collections.abc import Mapping, Sequence
from random import SystemRandom

import numpy as np
from msgspec.structs import replace

from mlops.federation.protocol import layout
from mlops.federation.protocol.layout import ShareHead
from mlops.federation.protocol.plan import Plan
from mlops.federation.protocol.turns import Offer, Point, ProtocolError, RunState, Share, Stage, Turn
from mlops.modelling import metrics, moments
from mlops.modelling.features import Numbers
from mlops.modelling.model import Model, sound
from mlops.modelling.recipe import check_continues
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
    if late and turn.stage == "train":
        misses = state.misses | {site: state.misses.get(site, 0) + 1 for site in late}
        without = replace(state, misses=misses, away=state.away.union(late))
        if len(_present(without, plan.trainers)) >= plan.quorum:
            return _next_round(plan, without, now)
    if not left and waited < own.deadline + own.patience:
        return state
    if turn.stage == "evaluation":  # the model is complete, and only its scores are lost
        return replace(state, turn=None)
    names = ", ".join(map(plan.name_of, left or missing))
    return _fail(state, f"{names} {'left' if left else 'did not answer'} in {_called(state, turn)}")


def _present(state: RunState, among: Sequence[str]) -> list[Offer]:
    reliable = (offer for offer in state.offers if state.misses.get(offer.site, 0) < _MOST_MISSES)
    return [offer for offer in reliable if offer.site in among and offer.site not in state.away]


def _open(plan: Plan, state: RunState, stage: Stage, now: int) -> RunState:
    roster = _present(state, plan.trainers)
    if len(roster) < plan.quorum:  # those who are away may yet come back
        roster = [offer for offer in state.offers if offer.site in plan.trainers]
    if len(roster) < plan.quorum:
        cause = f"fewer than {plan.quorum} sites are left to train"
        return replace(state, turn=None) if stage == "evaluation" else _fail(state, cause)
    if stage == "train" and 0 < plan.recipe.settings.sites_per_round < len(roster):
        roster = SystemRandom().sample(roster, plan.recipe.settings.sites_per_round)
    if stage == "evaluation":
        roster += [offer for offer in state.offers if offer.site not in plan.trainers]
    turn = Turn(plan.id, state.turn.number + 1 if state.turn else 1, stage, tuple(roster), state.model, state.size)
    return replace(state, turn=turn, opened=now, rounds=state.rounds + (stage == "train"))


def _next_round(plan: Plan, state: RunState, now: int) -> RunState:
    if state.rounds < plan.recipe.settings.rounds and not state.converged:
        return _open(plan, state, "train", now)
    return _open(plan, state, "evaluation", now) if state.curve else _fail(state, "no round was completed")


def _close(plan: Plan, state: RunState, turn: Turn, shares: Sequence[Share], now: int) -> RunState:
    recipe = plan.recipe
    head = ShareHead(*aggregation.total((share.head for share in shares), aggregation.WIDE).tolist())
    body = aggregation.total((share.body for share in shares), layout.ring(recipe, turn.stage))
    if head.sites != len(shares) or (turn.stage != "evaluation" and head.size < 1 and not head.faults):
        return _fail(state, f"the masks did not cancel in {_called(state, turn)}: a site sent a wrong share")
    model = Model.load(recipe, state.model, recipe.copies)
    if turn.stage == "evaluation":
        return replace(state, turn=None) if head.faults else _evaluated(state, model, head, body)
    with np.errstate(all="ignore"):
        after = _updated(plan, state, turn, model, head, body)
    if head.faults or not all(map(sound, (after.weights, after.eraser, after.scale.centre, after.scale.spread))):
        cause = f"the aggregate of {_called(state, turn)} is not finite or is far too large; lower the learning rate"
        return _fail(state, cause)
    state = replace(state, model=after.dump())
    if turn.stage == "survey":
        state = replace(state, size=head.size)
        if recipe.settings.protect and not plan.parent:
            return _open(plan, state, "erasure", now)
    if turn.stage == "train":
        moved = np.linalg.norm(body[: recipe.size] / head.weight)
        converged = bool(moved < recipe.settings.tolerance * np.linalg.norm(model.weights[0]))
        point = Point(state.rounds, max(head.loss / head.size, 0), len(shares))
        state = replace(state, curve=(*state.curve, point), converged=converged)
    return _next_round(plan, state, now)


def _updated(plan: Plan, state: RunState, turn: Turn, model: Model, head: ShareHead, body: Numbers) -> Model:
    if head.faults or (turn.stage == "survey" and plan.parent):
        return model
    if turn.stage == "survey":
        return dataclasses.replace(model, scale=moments.scale_from(plan.recipe, body, head.noise))
    if turn.stage == "erasure":
        return dataclasses.replace(model, eraser=moments.eraser_from(plan.recipe, body, head.size))
    rounds = plan.recipe.settings.rounds
    pace = min(1, (rounds - state.rounds + 1) / (_COOLING * rounds))
    return dataclasses.replace(model, weights=model.weights + pace * body.reshape(model.weights.shape) / head.weight)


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
