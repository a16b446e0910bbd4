"""Joint statistics as this hospital's researchers and officers see them, for pages, commands and the API."""

from dataclasses import dataclass
from typing import Any

from mlops.datasets import catalogue
from mlops.datasets.catalogue import Dataset
from mlops.federation import listing, participations, peers, studies
from mlops.federation.kinds import JOINT
from mlops.federation.peers import FederationError
from mlops.joint import coordinating, participation
from mlops.joint.messages import Proposal
from mlops.models import Participation, Study
from mlops.releases import reports
from mlops.releases.queries import Query
from mlops.releases.stored import SignedAnswer
from policies import budgets, ledger
from policies.actors import Actor
from privacy.dp.cost import EPSILON

_STRANGER = "a hospital that this one has not been introduced to"


@dataclass(frozen=True)
class Joint:
    id: str
    time: int
    proposal: Proposal
    coordinator: str
    state: str  # of the statistic if it was asked here, and otherwise of this hospital's part
    cause: str
    part: str  # empty until the invitation has arrived
    sites: list[tuple[str, str]]  # each one's name, and its state if the statistic was asked here
    # Only if it was asked here:
    by: str = ""
    query: Query | None = None
    dataset: Dataset | None = None

    @property
    def open(self) -> bool:
        return self.state in (*studies.OPEN, *participations.OPEN)


def recent(by: Actor) -> list[Joint]:
    """A researcher sees what was asked here. An officer also sees what other hospitals have asked."""
    catalogue.require(by, "release", "budget")
    officer = budgets.sets_budgets(by)
    return [one for one in _loaded(listing.recent_ids(JOINT)) if one.by or officer]


def invitations_waiting() -> int:
    return participation.PARTICIPATIONS.waiting()


def find(by: Actor, id_: str) -> Joint:
    catalogue.require(by, "release", "budget")
    for one in _loaded([found] if (found := listing.full_id(JOINT, id_)) else []):
        if one.by or budgets.sets_budgets(by):
            return one
    raise FederationError(f"there is no joint statistic {id_[:40]!r}")


def outcome(by: Actor, joint: Joint) -> SignedAnswer | None:
    """The answer, if there is one and the actor may read releases. That is logged."""
    if joint.state != "released" or "release" not in ledger.permissions(by).powers:
        return None
    with ledger.organisation(by) as home:
        home.record("read-release", details={"joint": joint.id})
    return coordinating.outcome_of(joint.id)


def report(joint: Joint, answered: SignedAnswer | None = None) -> dict[str, Any]:
    proposal, query, dataset = joint.proposal, joint.query, joint.dataset
    return {
        "id": joint.id,
        "dataset": proposal.dataset,
        "question": proposal.wording,
        "epsilon": proposal.epsilon / EPSILON,
        "researcher": proposal.researcher,
        "reason": proposal.reason,
        "coordinator": joint.coordinator,
        "state": joint.state,
        **({"cause": joint.cause} if joint.cause else {}),
        "part": joint.part,
        "sites": [{"name": name, **({"state": state} if state else {})} for name, state in joint.sites],
        **(reports.of_answer(answered.answer, query, dataset.schema) if answered and query and dataset else {}),
    }


def _loaded(ids: list[str]) -> list[Joint]:
    statistics = Study.objects.defer("sealed_progress").in_bulk(ids)
    parts = Participation.objects.only("time", "state", "cause", "sealed_plan").in_bulk(ids)
    names = {key: one.name for key, one in peers.everyone().items()} if statistics or parts else {}
    found = []
    for id_ in ids:
        part = parts.get(id_)
        if own := statistics.get(id_):
            plan, states = coordinating.plan_of(own), own.sites.values_list("key", "state")
            found.append(
                Joint(
                    id_, own.time, plan.proposal, plan.names[plan.proposal.coordinator], own.state, own.cause,
                    part.state if part else "", sorted((plan.names[key], state) for key, state in states), own.by,
                    plan.query, catalogue.by_id(own.dataset),
                )
            )  # fmt: skip
        elif part:
            proposal = participation.proposal_of(part)
            sites = sorted((names.get(key, _STRANGER), "") for key in proposal.sites)
            coordinator = names.get(proposal.coordinator, _STRANGER)
            found.append(Joint(id_, part.time, proposal, coordinator, part.state, part.cause, part.state, sites))
    return found
