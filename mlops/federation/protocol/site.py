"""A site's side of a run. Whatever the coordinator asks, the site sends no more than the plan's epsilon covers."""

from typing import NamedTuple, Protocol

import numpy as np
from msgspec.structs import replace

from mlops.federation.protocol import layout
from mlops.federation.protocol.layout import ShareHead
from mlops.federation.protocol.plan import Plan
from mlops.federation.protocol.signing import Identity
from mlops.federation.protocol.turns import Offer, ProtocolError, Share, SiteState, Turn
from mlops.modelling.features import Numbers
from mlops.modelling.model import Model
from mlops.modelling.recipe import RecipeError
from privacy import aggregation
from privacy.aggregation import MOST_PARTIES, NARROW, WIDE


class Work(NamedTuple):
    values: Numbers
    noise: float = 0  # its variance
    loss: float = 0


class Worker(Protocol):
    """`mlops.learning.learner.Learner`, which is not imported here because it needs PyTorch."""

    def survey(self) -> Work: ...
    def erasure(self, model: Model) -> Work: ...
    def train(self, model: Model, size: float) -> Work: ...
    def evaluation(self, model: Model) -> Work: ...


def join(plan: Plan, identity: Identity) -> SiteState:
    secret = aggregation.new_secret()
    masking = aggregation.public_key(secret)
    return SiteState(secret, Offer(identity.key, masking, identity.sign("offer", plan.id.encode() + masking)))


def answer(plan: Plan, memory: SiteState, turn: Turn, worker: Worker) -> tuple[Share, SiteState]:
    """Raises `ProtocolError`. The caller must store the new memory durably before the share leaves."""
    if fault := _fault(plan, memory, turn):
        raise ProtocolError(fault)
    try:
        model = Model.load(plan.recipe, turn.model, plan.recipe.copies)
    except RecipeError as error:
        raise ProtocolError(str(error)) from None
    head, body = _contribution(plan, memory, turn, model, worker)
    if not (np.abs(np.concatenate([head, body])) <= WIDE.reach / MOST_PARTIES).all():
        head, body = ShareHead(faults=1), np.zeros(len(body))
    keys, context = [offer.masking for offer in turn.roster], turn.digest()
    try:
        masked_head = aggregation.mask(np.array(head, float), WIDE, memory.secret, keys, context + b"head")
        masked_body = aggregation.mask(body, layout.ring(plan.recipe, turn.stage), memory.secret, keys, context)
    except ValueError:
        raise ProtocolError("a masking key in the roster can't be used") from None
    answered = memory.answered | {turn.stage: memory.answered.get(turn.stage, 0) + 1}
    memory = replace(memory, turn=turn.number, answered=answered, size=memory.size or float(head.size))
    return Share(plan.id, turn.number, masked_head, masked_body), memory


def _fault(plan: Plan, memory: SiteState, turn: Turn) -> str | None:
    own, trainers = plan.recipe.settings, set(plan.trainers)
    trains = memory.offer.site in trainers
    allowed = {"survey": trains, "erasure": trains and bool(own.protect), "train": trains * own.rounds, "evaluation": 1}
    if turn.run != plan.id or turn.number <= memory.turn:
        return "the turn has been answered already, or belongs to another run"
    if memory.answered.get(turn.stage, 0) >= allowed[turn.stage]:
        return f"the plan allows no more turns of the stage '{turn.stage}'"
    if trains and turn.stage != "survey" and not memory.size:
        return "the survey must come first"
    if memory.offer not in turn.roster or not all(offer.holds_for(plan) for offer in turn.roster):
        return "the roster lacks this site, or holds a key that no site of the plan has signed"
    if len(set(turn.sites)) != len(turn.roster) or len(trainers.intersection(turn.sites)) < plan.quorum:
        return f"the roster has fewer than {plan.quorum} different sites that train"
    return None


def _contribution(plan: Plan, memory: SiteState, turn: Turn, model: Model, worker: Worker) -> tuple[ShareHead, Numbers]:
    match turn.stage:
        case "survey":
            work = worker.survey()
            return ShareHead(size=max(work.values[0], 1), noise=work.noise), work.values
        case "erasure":
            return ShareHead(size=memory.size), worker.erasure(model).values
        case "evaluation":
            work = worker.evaluation(model)
            if memory.offer.site in plan.trainers:
                return ShareHead(noise=work.noise), np.pad(work.values, (0, len(work.values)))
            return ShareHead(validation_noise=work.noise), np.pad(work.values, (len(work.values), 0))
    work, own = worker.train(model, memory.size), plan.recipe.settings
    # The weights of all sites add up to 1 at most, which keeps a quantised sum within its ring.
    weight = min(memory.size / turn.size, 1) if own.weighting == "size" else 1 / len(turn.roster)
    change = work.values.astype(float)
    if own.quantise and np.isfinite(change).all():
        change = change.clip(-NARROW.reach, NARROW.reach)
    return ShareHead(size=memory.size, weight=weight, loss=work.loss), weight * change
