"""What a run costs this hospital, and who pays. Each stage is charged just before its rows are read."""

import hashlib
from collections.abc import Callable, Collection

from mlops.datasets.catalogue import Dataset
from mlops.federation import peers
from mlops.federation.peers import FederationError
from mlops.modelling.recipe import Stage
from mlops.models import Study
from mlops.training.protocol.plan import Plan
from policies import budgets, ledger
from policies.actors import Actor
from policies.engine.events import Requested
from policies.engine.policy import OPERATOR
from policies.ledger import Chain, Details
from policies.models import Spending
from privacy.dp.cost import DELTA, Cost, plain

# No person reads the rows. The hospital's own account does, once an officer has approved the plan.
SITE = Actor(OPERATOR, "this hospital's part in a run")


def requester(plan: Plan) -> dict[str, str]:
    """Who asked for the run, for the log. The hospital is named as it was introduced here."""
    hospital = peers.everyone().get(plan.coordinator.key, plan.coordinator)
    return {"researcher": plan.researcher, "hospital": hospital.name}


def remaining(plan: Plan, source: Dataset) -> Cost:
    """What is left for whoever asked for this run."""
    return budgets.quote(SITE, _whole(plan, source)).remaining


def require_affordable(plan: Plan, source: Dataset) -> None:
    if (quote := budgets.quote(SITE, _whole(plan, source))).shortfall:
        cost, left = plan.recipe.cost, quote.remaining
        raise FederationError(
            f"the run costs epsilon {plain(cost.epsilon)} and delta {plain(cost.delta, DELTA)}, and the budget of "
            f"{source.name} has {plain(left.epsilon)} and {plain(left.delta, DELTA)} left for whoever asked"
        )


def charge(plan: Plan, source: Dataset, stage: Stage, spent: Callable[[Collection[Stage]], int], by: str) -> None:
    """Charges what the stage adds to the run's epsilon, once. Raises `Refused` or `FederationError`.

    `spent` gives the epsilon of some stages together, and `by` is the officer who approved the plan.
    """
    ids = _ids(plan)
    paid = dict(Spending.objects.filter(id__in=ids.values()).values_list("id", "epsilon"))
    if ids[stage] in paid:
        return
    if not paid:
        require_affordable(plan, source)  # so that nothing is spent on a run that can't be finished
    more = spent([one for one, id_ in ids.items() if one == stage or id_ in paid]) - sum(paid.values())
    cost = Cost(max(more, 1), 0 if paid else plan.recipe.cost.delta)
    details: Details = {"run": plan.id, "stage": stage, "model": plan.name, "dataset": source.name, "approved by": by}
    with ledger.organisation(SITE) as home:
        if not Spending.objects.filter(id=ids[stage]).exists():
            budgets.request(home, _request(plan, source, ids[stage], cost), {**details, **requester(plan)})


def is_open(plan: Plan) -> bool:
    """Whether the run's first charge stands, under which its rows are read."""
    return Spending.objects.filter(id=plan.id, stage="charged").exists()


def close(home: Chain, plan: Plan, digest: str) -> None:
    for id_ in Spending.objects.filter(id__in=_ids(plan).values(), stage="charged").values_list("id", flat=True):
        budgets.publish(home, id_, digest)


def _ids(plan: Plan) -> dict[Stage, str]:
    """The first charge has the run's own id. All rows are read under it, so a patient sees the run as one use."""
    first, *later = plan.recipe.stages if peers.identity().key in plan.trainers else plan.recipe.stages[-1:]
    return {first: plan.id} | {one: hashlib.sha256(f"{plan.id} {one}".encode()).hexdigest()[:32] for one in later}


def _whole(plan: Plan, source: Dataset) -> Requested:
    return _request(plan, source, plan.id, plan.recipe.cost)


def _request(plan: Plan, source: Dataset, id_: str, cost: Cost) -> Requested:
    """A researcher here pays from their own share. Another hospital has one share for all of its researchers."""
    asker = Study.objects.filter(id=plan.id).values_list("by", flat=True).first()
    payer = "" if asker == OPERATOR else asker or budgets.peer_payer(plan.coordinator.key)
    return Requested(id_, source.population, "training", cost.epsilon, cost.delta, payer=payer)
