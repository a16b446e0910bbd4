"""A site's side of a run. Whatever the coordinator asks, the site sends no more than the plan's epsilon covers."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np
from msgspec.structs import replace

from mlops.federation.signing import Identity
from mlops.federation.terms import ProtocolError
from mlops.modelling.features import Numbers
from mlops.modelling.model import Model
from mlops.modelling.recipe import RecipeError
from mlops.training.protocol import layout
from mlops.training.protocol.layout import ShareHead
from mlops.training.protocol.plan import Plan
from mlops.training.protocol.turns import Offer, Sent, Share, SiteState, Turn
from privacy import aggregation
from privacy.aggregation import MOST_PARTIES, NARROW, WIDE


class Work(NamedTuple):
    values: Numbers
    noise: float = 0  # its variance
    loss: float = 0  # summed, less `layout.MIDDLE_LOSS` for each row
    loss_noise: float = 0


class Worker(Protocol):
    """`mlops.learning.learner.Learner`, which is not imported here because it can load PyTorch."""

    def survey(self) -> Work: ...
    def erasure(self, model: Model) -> Work: ...
    def train(self, model: Model, size: float, positives: float, part: float) -> Work: ...
    def calibration(self, model: Model) -> Work: ...
    def evaluation(self, model: Model) -> Work: ...


def join(plan: Plan, identity: Identity) -> SiteState:
    secret = aggregation.new_secret()
    masking = aggregation.public_key(secret)
    return SiteState(secret, Offer(identity.key, masking, identity.sign("offer", plan.id.encode() + masking)))


def answer(plan: Plan, memory: SiteState, turn: Turn, worker: Callable[[], Worker]) -> tuple[Share, SiteState]:
    """Raises `ProtocolError`. The caller must store the new memory durably before the share leaves.

    `worker` is called only if the turn is in order and needs the rows. A statistic that is asked for again gets the
    same noisy numbers under new masks, which costs no epsilon.
    """
    if fault := _fault(plan, memory, turn):
        raise ProtocolError(fault)
    try:
        model = Model.load(plan.recipe, turn.model, plan.recipe.copies)
    except RecipeError as error:
        raise ProtocolError(str(error)) from None
    if memory.sent and memory.sent.stage == turn.stage:
        head, body = ShareHead(*memory.sent.head), np.array(memory.sent.body)
    else:
        head, body = contribution(plan, memory, turn, model, worker())
        if not (np.abs(np.concatenate([head, body])) <= WIDE.reach / MOST_PARTIES).all():
            head, body = ShareHead(faults=1), np.zeros(len(body))
        sent = None if turn.stage == "train" else Sent(turn.stage, tuple(map(float, head)), tuple(body.tolist()))
        answered = memory.answered | {turn.stage: memory.answered.get(turn.stage, 0) + 1}
        memory = replace(memory, answered=answered, size=memory.size or float(head.size), sent=sent)
    keys, context = [offer.masking for offer in turn.roster], turn.digest()
    try:
        masked_head = aggregation.mask(np.array(head, float), WIDE, memory.secret, keys, context + b"head")
        masked_body = aggregation.mask(body, layout.ring(plan.recipe, turn.stage), memory.secret, keys, context)
    except ValueError:
        raise ProtocolError("a masking key in the roster can't be used") from None
    return Share(plan.id, turn.number, masked_head, masked_body), replace(memory, turn=turn.number)


def _fault(plan: Plan, memory: SiteState, turn: Turn) -> str | None:
    trainers = set(plan.trainers)
    trains = memory.offer.site in trainers
    planned = turn.stage in (plan.recipe.stages if trains else ("evaluation",))
    allowed = planned * (plan.recipe.settings.rounds if turn.stage == "train" else 1)
    again = memory.sent is not None and memory.sent.stage == turn.stage
    if turn.run != plan.id or turn.number <= memory.turn:
        return "the turn has been answered already, or belongs to another run"
    if memory.answered.get(turn.stage, 0) >= allowed and not again:
        return f"the plan allows no more turns of the stage '{turn.stage}'"
    if trains and turn.stage != "survey" and not memory.size:
        return "the survey must come first"
    if memory.offer not in turn.roster or not all(offer.holds_for(plan) for offer in turn.roster):
        return "the roster lacks this site, or holds a key that no site of the plan has signed"
    fewest = plan.fewest(turn.stage)
    if len(set(turn.sites)) != len(turn.roster) or len(trainers.intersection(turn.sites)) < fewest:
        return f"the roster has fewer than {fewest} different sites that train"
    if turn.stage != "evaluation" and not trainers.issuperset(turn.sites):
        return "the roster holds a site that only validates"
    return None


def contribution(plan: Plan, memory: SiteState, turn: Turn, model: Model, worker: Worker) -> tuple[ShareHead, Numbers]:
    """What the site adds to the turn's two sums, with its noise and before its masks."""
    match turn.stage:
        case "survey":
            work = worker.survey()
            return ShareHead(size=max(work.values[0], 1), noise=work.noise), work.values
        case "erasure":
            work = worker.erasure(model)
            return ShareHead(size=memory.size, noise=work.noise), work.values
        case "calibration":
            work = worker.calibration(model)
            return ShareHead(size=memory.size, noise=work.noise), work.values
        case "evaluation":
            work = worker.evaluation(model)
            if memory.offer.site in plan.trainers:
                return ShareHead(noise=work.noise), np.pad(work.values, (0, len(work.values)))
            return ShareHead(validation_noise=work.noise), np.pad(work.values, (len(work.values), 0))
    own, sites = plan.recipe.settings, len(turn.roster)
    # Shared noise is whole without any one site's part, since a site, or a coordinator that is one, knows its own.
    # It protects a sum in which all rows count alike, so every site then takes the same size and weight.
    size, part = (turn.size / sites, 1 / (sites - 1)) if own.shared_noise else (memory.size, 1)
    work = worker.train(model, size, turn.positives, part)
    # The weights of all sites add up to 1 at most, which keeps a quantised sum within its ring.
    weight = min(size / turn.size, 1) if own.weighting == "size" else 1 / sites
    change = work.values.astype(float)
    if own.quantise and np.isfinite(change).all():
        change = change.clip(-NARROW.reach, NARROW.reach)
    head = ShareHead(size=memory.size, weight=weight, loss=work.loss, noise=work.noise, loss_noise=work.loss_noise)
    return head, change if plan.recipe.additive else weight * change
