"""This hospital as a site of a training run: checking each plan, and a job for each turn."""

import hashlib
from collections.abc import Callable
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from ehr.jobs.kinds import Progress, job
from ehr.jobs.queue import enqueue
from mlops.datasets import catalogue
from mlops.datasets.schema import DatasetError
from mlops.federation import peers
from mlops.federation.kinds import RUN
from mlops.federation.messages import Message, Reply
from mlops.federation.participations import Participations, failing_with_cause, require_introduced
from mlops.federation.peers import FederationError
from mlops.federation.terms import ProtocolError
from mlops.modelling.recipe import mismatch
from mlops.models import Participation
from mlops.registry import registered
from mlops.registry.cards import Package, card_of
from mlops.training import charges
from mlops.training.charges import SITE
from mlops.training.messages import Ending, Joining, Leaving, Poll, SiteMessage
from mlops.training.protocol.plan import OUTDATED, Plan, check
from mlops.training.protocol.turns import SiteState, Turn
from policies import ledger
from policies.actors import Actor

# A model that this site can no longer audit goes to the officers without an audit.
PARTICIPATIONS = Participations(RUN, SITE, SiteMessage, Leaving, lambda home, run: registered.audited(home, run, None))


class Approval(Struct, frozen=True):
    format: Literal[1]
    by: str
    dataset: str
    memory: SiteState


def plan_of(part: Participation) -> Plan:
    return RUN.unseal("invitation", part.sealed_plan, Plan, part.id)


def plans_waiting() -> int:
    return PARTICIPATIONS.waiting()


def approve(*, by: Actor, run: str, dataset: str = "") -> None:
    """`dataset` is the one to train on here, if not the one that the plan names. Nothing is charged yet."""
    from mlops.training.protocol.site import join  # NumPy

    catalogue.require(by, "budget")
    plan = plan_of(PARTICIPATIONS.get(run))
    source = catalogue.find(by, dataset or plan.dataset)
    if fault := mismatch(plan.recipe, source.schema):
        raise FederationError(f"{source.name} does not fit the plan: {fault}")
    _require_runnable(plan)
    charges.require_affordable(plan, source)
    approval = Approval(1, by.id, source.id, join(plan, peers.identity()))
    details = {"model": plan.name, "dataset": source.name, **charges.requester(plan)}
    PARTICIPATIONS.approve(by, run, approval, Joining(run, approval.memory.offer), details)


def decline(*, by: Actor, run: str) -> None:
    PARTICIPATIONS.decline(by, run)


def exchange(coordinator: str, send: Callable[[Message], Reply]) -> bool:
    """Makes one call and handles its reply. Returns True if either side had anything to say."""

    def deliver(says: SiteMessage) -> None:
        # A share that is refused came too late or had arrived before, and the site stays in the run.
        if (refused := send(says).refused) and isinstance(says, Joining):
            PARTICIPATIONS.receive_ending(coordinator, says.run, "ended", refused)

    if PARTICIPATIONS.send_outbox(coordinator, deliver):
        return True
    reply = send(Poll(PARTICIPATIONS.last_rounds(coordinator)))
    if turn := reply.turn:
        PARTICIPATIONS.receive_round(coordinator, turn.run, turn.number, turn, answer_turn)
    elif reply.ending:
        _receive_ending(coordinator, reply.ending)
    elif reply.plan:
        try:
            receive_plan(coordinator, reply.plan)
        except ProtocolError:
            send(Leaving(reply.plan.id, "declined"))
            raise
    return bool(reply.turn or reply.ending or reply.plan)


def receive_plan(coordinator: str, plan: Plan) -> None:
    """Raises `ProtocolError`."""
    try:
        check(plan)
    except DatasetError as error:
        raise ProtocolError(f"its plan can't be used: {error}") from None
    if plan.coordinator.key != coordinator or peers.identity().key not in {site.key for site in plan.sites}:
        raise ProtocolError("its plan is between other hospitals")
    if not plan.recipe.private:
        raise ProtocolError("its plan adds no noise")
    PARTICIPATIONS.receive_invitation(coordinator, plan.id, plan, {"model": plan.name})


def _receive_ending(coordinator: str, ending: Ending) -> None:
    run = ending.run
    if ending.package:
        with ledger.organisation(SITE):
            if (joined := PARTICIPATIONS.all().filter(id=run, coordinator=coordinator, state="joined")).exists():
                sealed = RUN.seal("model", ending.package, run)
                joined.update(state="auditing", sealed_inbox=sealed, job=enqueue(audit_model, SITE, run))
                return
    PARTICIPATIONS.receive_ending(coordinator, run, "ended", ending.cause)


def schedule() -> None:
    PARTICIPATIONS.leave_failed()


@job("answer-turn", queue="training")
def answer_turn(actor: Actor, progress: Progress, run: str) -> None:
    # Every process imports this module to name the job. Only the one that runs it needs PyTorch.
    from mlops.training import local

    part = PARTICIPATIONS.get(run)
    if part.state != "joined" or part.asked <= part.answered:
        return
    plan, approval = plan_of(part), _approval(part)
    turn, source = RUN.unseal("round", part.sealed_inbox, Turn, run), catalogue.by_id(approval.dataset)
    with failing_with_cause():
        _require_runnable(plan)
        share, memory = local.answer(actor, plan, source, approval.memory, turn, approval.by)
    with ledger.organisation(actor) as home:
        if PARTICIPATIONS.store_share(part, turn.number, replace(approval, memory=memory), share):
            sent = hashlib.sha256(share.head + share.body).hexdigest()
            home.record("answer-round", details={"run": run, "turn": turn.number, "stage": turn.stage, "share": sent})
        elif (behind := PARTICIPATIONS.all().filter(id=run, state="joined", answered__lt=turn.number)).exists():
            behind.update(job=enqueue(answer_turn, SITE, run))  # another job answered an earlier turn meanwhile


@job("audit-model", queue="training")
def audit_model(actor: Actor, progress: Progress, run: str) -> None:
    """Registers the run's model, examines it on this hospital's rows, and closes the charges."""
    from mlops.training import local

    part = PARTICIPATIONS.get(run)
    if part.state != "auditing":
        return
    package, source = RUN.unseal("model", part.sealed_inbox, Package, run), _approval(part).dataset
    with failing_with_cause():
        card = card_of(package, run)
        model = local.load(card, package)
        with ledger.organisation(actor) as home:
            registered.register(home, run, package, source, "auditing")
        findings = local.audit(actor, card, model, catalogue.by_id(source)) if charges.is_open(card.plan) else None
    with ledger.organisation(actor) as home:
        charges.close(home, card.plan, hashlib.sha256(package.card).hexdigest())
        registered.audited(home, run, findings)
        PARTICIPATIONS.close(home, run, "done")


def _require_runnable(plan: Plan) -> None:
    if plan.outdated:
        raise FederationError(OUTDATED)
    require_introduced({site.key: site.name for site in (*plan.sites, plan.coordinator)})


def _approval(part: Participation) -> Approval:
    return RUN.unseal("approval", part.sealed_approval, Approval, part.id)
