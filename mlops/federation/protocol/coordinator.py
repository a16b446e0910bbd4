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
from mlops.federation.protocol.layout import Head
from mlops.federation.protocol.plan import Plan
from mlops.federation.protocol.turns import Course, Objection, Offer, Point, Share, Stage, Turn
from mlops.modelling import metrics, moments
from mlops.modelling.features import Numbers
from mlops.modelling.model import Model, sound
from mlops.modelling.recipe import check_continues
from privacy import aggregation

_COOLING = 0.5  # the last share of the rounds, in which less and less of the average is applied, so that noise settles
_MOST_MISSES = 2  # after which a site is left out, or a slow one could use up every round


def begin(plan: Plan, offers: Sequence[Offer], now: int, parent: Model | None = None) -> Course:
    """A run that continues from `parent` keeps its scale and its eraser. Raises `RecipeError`."""
    recipe = plan.recipe
    model = Model.untrained(recipe)
    if parent:
        check_continues(recipe, parent.recipe)
        model = dataclasses.replace(parent, recipe=recipe, weights=np.tile(parent.weights[0], (recipe.copies, 1)))
    return _open(plan, Course(offers=tuple(offers), model=model.dump()), "survey", now)


def admit(plan: Plan, course: Course, site: str, share: Share) -> None:
    """Raises `Objection` unless the share fits the turn that is open."""
    turn = course.turn
    if turn is None or (share.run, share.turn) != (turn.run, turn.number) or site not in turn.sites:
        raise Objection("the share is for a turn that is not open to this site")
    expected = layout.length(plan.recipe, turn.stage) * layout.ring(plan.recipe, turn.stage).width
    if (len(share.head), len(share.body)) != (layout.HEAD_BYTES, expected):
        raise Objection("the share does not have this turn's length")


def advance(plan: Plan, course: Course, shares: Mapping[str, Share], now: int, gone: Sequence[str] = ()) -> Course:
    """The course as it stands at `now`, given the admitted shares of the open turn. `gone` have left the run."""
    turn, own = course.turn, plan.recipe.settings
    if turn is None:
        return course
    if gone:
        course = replace(course, offers=tuple(offer for offer in course.offers if offer.site not in gone))
    missing = [site for site in turn.sites if site not in shares]
    if not missing:
        return _close(plan, course, turn, [shares[site] for site in turn.sites], now)
    waited, left = (now - course.opened) / 1000, [site for site in missing if site in gone]
    late = missing if waited >= own.deadline else left
    if late and turn.stage == "train":
        misses = course.misses | {site: course.misses.get(site, 0) + 1 for site in late}
        without = replace(course, misses=misses, away=course.away.union(late))
        if len(_present(without, plan.trainers)) >= plan.quorum:
            return _next_round(plan, without, now)
    if not left and waited < own.deadline + own.patience:
        return course
    if turn.stage == "evaluation":  # the model is whole, and only its figures are lost
        return replace(course, turn=None)
    names = ", ".join(map(plan.name_of, left or missing))
    return _fail(course, f"{names} {'left' if left else 'did not answer'} in {_called(course, turn)}")


def _present(course: Course, among: Sequence[str]) -> list[Offer]:
    reliable = (offer for offer in course.offers if course.misses.get(offer.site, 0) < _MOST_MISSES)
    return [offer for offer in reliable if offer.site in among and offer.site not in course.away]


def _open(plan: Plan, course: Course, stage: Stage, now: int) -> Course:
    roster = _present(course, plan.trainers)
    if len(roster) < plan.quorum:  # those who are away may yet come back
        roster = [offer for offer in course.offers if offer.site in plan.trainers]
    if len(roster) < plan.quorum:
        cause = f"fewer than {plan.quorum} sites are left to train"
        return replace(course, turn=None) if stage == "evaluation" else _fail(course, cause)
    if stage == "train" and 0 < plan.recipe.settings.sites_per_round < len(roster):
        roster = SystemRandom().sample(roster, plan.recipe.settings.sites_per_round)
    if stage == "evaluation":
        roster += [offer for offer in course.offers if offer.site not in plan.trainers]
    turn = Turn(plan.id, course.turn.number + 1 if course.turn else 1, stage, tuple(roster), course.model, course.size)
    return replace(course, turn=turn, opened=now, rounds=course.rounds + (stage == "train"))


def _next_round(plan: Plan, course: Course, now: int) -> Course:
    if course.rounds < plan.recipe.settings.rounds and not course.converged:
        return _open(plan, course, "train", now)
    return _open(plan, course, "evaluation", now) if course.curve else _fail(course, "no round was completed")


def _close(plan: Plan, course: Course, turn: Turn, shares: Sequence[Share], now: int) -> Course:
    recipe = plan.recipe
    head = Head(*aggregation.total((share.head for share in shares), aggregation.WIDE).tolist())
    body = aggregation.total((share.body for share in shares), layout.ring(recipe, turn.stage))
    if head.sites != len(shares) or (turn.stage != "evaluation" and head.size < 1 and not head.faults):
        return _fail(course, f"the masks did not cancel in {_called(course, turn)}: a site sent a wrong share")
    model = Model.load(recipe, course.model, recipe.copies)
    if turn.stage == "evaluation":
        return replace(course, turn=None) if head.faults else _evaluated(course, model, head, body)
    with np.errstate(all="ignore"):
        after = _updated(plan, course, turn, model, head, body)
    if head.faults or not all(map(sound, (after.weights, after.eraser, after.scale.centre, after.scale.spread))):
        cause = f"the aggregate of {_called(course, turn)} is not finite or is far too large; lower the learning rate"
        return _fail(course, cause)
    course = replace(course, model=after.dump())
    if turn.stage == "survey":
        course = replace(course, size=head.size)
        if recipe.settings.protect and not plan.parent:
            return _open(plan, course, "erasure", now)
    if turn.stage == "train":
        moved = np.linalg.norm(body[: recipe.size] / head.weight)
        converged = bool(moved < recipe.settings.tolerance * np.linalg.norm(model.weights[0]))
        point = Point(course.rounds, max(head.loss / head.size, 0), len(shares))
        course = replace(course, curve=(*course.curve, point), converged=converged)
    return _next_round(plan, course, now)


def _updated(plan: Plan, course: Course, turn: Turn, model: Model, head: Head, body: Numbers) -> Model:
    if head.faults or (turn.stage == "survey" and plan.parent):
        return model
    if turn.stage == "survey":
        return dataclasses.replace(model, scale=moments.scale_from(plan.recipe, body, head.noise))
    if turn.stage == "erasure":
        return dataclasses.replace(model, eraser=moments.eraser_from(plan.recipe, body, head.size))
    rounds = plan.recipe.settings.rounds
    pace = min(1, (rounds - course.rounds + 1) / (_COOLING * rounds))
    return dataclasses.replace(model, weights=model.weights + pace * body.reshape(model.weights.shape) / head.weight)


def _evaluated(course: Course, model: Model, head: Head, body: Numbers) -> Course:
    own, outside = body.reshape(2, -1)
    recipe, correction = model.recipe, metrics.correction_for(model.recipe, own, head.noise)
    threshold = metrics.threshold_for(own, recipe.settings.recall, correction) if recipe.classifies else None
    score = metrics.score_tally(model, own, head.noise, threshold, correction)
    validation = metrics.score_tally(model, outside, head.validation_noise, threshold, correction)
    corrected = correction.applied(model).dump()
    return replace(course, turn=None, model=corrected, threshold=threshold, score=score, validation=validation)


def _called(course: Course, turn: Turn) -> str:
    return f"round {course.rounds}" if turn.stage == "train" else f"the {turn.stage}"


def _fail(course: Course, cause: str) -> Course:
    return replace(course, turn=None, failure=cause)
