"""This hospital as a site of a joint statistic: an officer's decision, one charge, and one draw of noise.

The site adds all the noise that its own patients need, so their guarantee rests on no other hospital. The draw is
stored with its first share and only then sent. A later round gets the same draw under other masks, which costs nothing.
"""

import hashlib
from collections.abc import Callable
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from ehr.jobs.kinds import JobFailed, Progress, job
from mlops.datasets import catalogue
from mlops.datasets.catalogue import Dataset
from mlops.federation import peers
from mlops.federation.kinds import JOINT
from mlops.federation.participations import Participations, failing_with_cause, require_introduced
from mlops.federation.peers import FederationError
from mlops.federation.terms import FEWEST_SITES, ProtocolError
from mlops.joint import messages
from mlops.joint.messages import (
    CoordinatorMessage,
    Ending,
    JointCall,
    Leaving,
    Offer,
    Proposal,
    Round,
    Share,
    SiteMessage,
)
from mlops.models import Participation, Study
from mlops.releases.queries import SUMMED, Query, QueryError, plan
from policies import budgets, ledger
from policies.actors import Actor
from policies.engine.events import Requested
from policies.engine.policy import OPERATOR
from policies.models import Spending
from privacy.dp.composition import GAUSSIAN_DELTA, largest_rho
from privacy.dp.cost import plain

SITE = Actor(OPERATOR, "this hospital's part in a joint statistic")
PARTICIPATIONS = Participations(JOINT, SITE, SiteMessage, Leaving)


class Approval(Struct, frozen=True):
    format: Literal[1]
    by: str
    dataset: str
    query: Query
    secret: bytes
    offer: Offer
    sums: list[int] | None = None  # with their noise, once they have been drawn


def proposal_of(part: Participation) -> Proposal:
    return JOINT.unseal("invitation", part.sealed_plan, Proposal, part.id)


def approve(*, by: Actor, id_: str, dataset: str = "") -> None:
    """`dataset` is the one to answer from here, if not the one that is named. The first round charges for it."""
    from privacy import aggregation  # NumPy

    catalogue.require(by, "budget")
    proposal = proposal_of(PARTICIPATIONS.get(id_))
    source = catalogue.find(by, dataset or proposal.dataset)
    query = _query(proposal, source)
    _require_introduced(proposal)
    if (quote := budgets.quote(*_request(proposal, source, query))).shortfall:
        cost, left = plain(query.epsilon), plain(quote.remaining.epsilon)
        raise FederationError(f"it costs epsilon {cost}, and the budget of {source.name} has {left} left for them")
    secret, us = aggregation.new_secret(), peers.identity()
    masking = aggregation.public_key(secret)
    offer = Offer(id_, us.key, masking, us.sign("joint offer", id_.encode() + masking))
    PARTICIPATIONS.approve(
        by, id_, Approval(1, by.id, source.id, query, secret, offer), offer, _details(proposal, source)
    )


def decline(*, by: Actor, id_: str) -> None:
    PARTICIPATIONS.decline(by, id_)


def exchange(coordinator: str, send: Callable[[JointCall], CoordinatorMessage | None]) -> bool:
    """Makes one call and handles its reply. Returns True if either side had anything to say."""
    if PARTICIPATIONS.send_outbox(coordinator, lambda message: send(JointCall(message))):
        return True
    reply = send(JointCall(open=PARTICIPATIONS.last_rounds(coordinator)))
    if isinstance(reply, Round):
        PARTICIPATIONS.receive_round(coordinator, reply.statistic, reply.number, reply, answer_round)
    elif isinstance(reply, Ending):
        PARTICIPATIONS.receive_ending(coordinator, reply.statistic, "ended" if reply.cause else "done", reply.cause)
    elif reply:
        try:
            _receive_proposal(coordinator, reply.proposal)
        except ProtocolError:
            send(JointCall(Leaving(reply.proposal.id, "declined")))
    return reply is not None


def _receive_proposal(coordinator: str, proposal: Proposal) -> None:
    if proposal.coordinator != coordinator or peers.identity().key not in proposal.sites or not proposal.storable:
        raise ProtocolError("its proposal is between other hospitals, or holds a number that can't be stored")
    PARTICIPATIONS.receive_invitation(coordinator, proposal.id, proposal, {"question": proposal.wording})


def schedule() -> None:
    PARTICIPATIONS.leave_failed()


@job("answer-joint-round")
def answer_round(actor: Actor, progress: Progress, id_: str) -> None:
    """Two attempts can race. The loser's draw is never stored or seen, and it starts again from the winner's."""
    while (part := PARTICIPATIONS.get(id_)).state == "joined" and part.asked > part.answered:
        try:
            with failing_with_cause():
                _answer(part, progress)
        except JobFailed:
            if PARTICIPATIONS.get(id_).answered == part.answered:  # or else the winner has closed the charge
                raise


def _answer(part: Participation, progress: Progress) -> None:
    # Every process imports this module to name the job. Only the one that runs it needs NumPy and OpenDP.
    from mlops.joint.masking import masked

    proposal, approval = proposal_of(part), JOINT.unseal("approval", part.sealed_approval, Approval, part.id)
    asked, source = JOINT.unseal("round", part.sealed_inbox, Round, part.id), catalogue.by_id(approval.dataset)
    _check_roster(asked, proposal, approval.offer)
    sums = _draw(proposal, approval, source, progress) if approval.sums is None else approval.sums
    share = Share(part.id, asked.number, masked(sums, approval.secret, asked))
    reader, _ = _request(proposal, source, approval.query)
    with ledger.organisation(reader) as home:
        if PARTICIPATIONS.store_share(part, asked.number, replace(approval, sums=sums), share):
            sent = hashlib.sha256(share.masked).hexdigest()
            home.record("answer-round", details={"joint": part.id, "round": asked.number, "share": sent})
            if approval.sums is None:
                budgets.publish(home, part.id, sent)


def _draw(proposal: Proposal, approval: Approval, source: Dataset, progress: Progress) -> list[int]:
    """Consent is decided now. A request that the ledger holds for an officer has had its approval already."""
    from mlops.datasets.rows import load
    from mlops.releases.statistics.sums import noisy_sums

    (reader, request), charge = _request(proposal, source, approval.query), Spending.objects.filter(id=proposal.id)
    details = _details(proposal, source) | {"approved by": approval.by}
    with ledger.organisation(reader) as home:
        if not charge.exists():
            budgets.request(home, request, details)
    if charge.filter(stage="waiting").exists():
        with ledger.organisation(Actor(approval.by, "their approval of a joint statistic")) as home:
            if charge.filter(stage="waiting").exists():
                budgets.review(home, proposal.id, approve=True, details=details)
    # None if this hospital coordinates, in which case the log names the researcher as the reader.
    coordinator = peers.by_key(proposal.coordinator)
    asker = {"researcher": proposal.researcher, "hospital": coordinator.name} if coordinator else {}
    return noisy_sums(approval.query, load(reader, source, proposal.id, progress, asker))


def _query(proposal: Proposal, source: Dataset) -> Query:
    try:
        query = replace(plan(proposal.question, source.schema), epsilon=proposal.epsilon, rho=proposal.rho)
    except QueryError as error:
        raise FederationError(f"{source.name} can't answer it: {error}") from None
    if query.statistic not in SUMMED or query.rho > largest_rho(query.epsilon, GAUSSIAN_DELTA):
        raise FederationError("hospitals can't add up this statistic, or it would cost more than it says")
    if (messages.wording_of(query), messages.meaning_of(query, source.schema)) != (proposal.wording, proposal.meaning):
        raise FederationError(
            f"{source.name} does not fit: the question's columns have other names, types, bounds or categories here"
        )
    return query


def _request(proposal: Proposal, source: Dataset, query: Query) -> tuple[Actor, Requested]:
    """Where it was asked, the researcher pays and consent is decided for them. Elsewhere their hospital has a share."""
    request = Requested(proposal.id, source.population, "statistic", *query.cost)
    for researcher in Study.objects.filter(id=proposal.id).values_list("by", flat=True):
        return Actor(researcher, SITE.via), request
    return SITE, replace(request, payer=budgets.peer_payer(proposal.coordinator))


def _check_roster(asked: Round, proposal: Proposal, own: Offer) -> None:
    """A coordinator that could put in keys of its own, or leave out the others, could unmask this site's sums."""
    _require_introduced(proposal)
    offers = [one for one in asked.roster if one.statistic == proposal.id and one.site in proposal.sites and one.signed]
    different = min(len({one.site for one in offers}), len({one.masking for one in offers}))
    if own not in offers or not FEWEST_SITES <= different == len(asked.roster):
        raise FederationError("the coordinator's roster has too few hospitals, or a key that none of them signed")


def _require_introduced(proposal: Proposal) -> None:
    require_introduced({key: key for key in (*proposal.sites, proposal.coordinator)})


def _details(proposal: Proposal, source: Dataset) -> dict[str, str]:
    return {
        "joint": proposal.id,
        "dataset": source.name,
        "question": proposal.wording,
        "researcher": proposal.researcher,
    }
