"""The tables of the budgets: writing a change into them, and loading the books that one is judged against."""

from django.db.models import Sum

from policies.engine import cohorts
from policies.engine import events as e
from policies.engine.budget_rules import STAGE_AFTER, BudgetLedger
from policies.models import Budget, CohortPart, Share, Spending
from privacy.dp.cost import Cost


def project(change: e.BudgetChange, event: e.Event) -> None:
    match change:
        case e.BudgetSet():
            Budget(change.population, change.epsilon, change.delta, change.share, change.unreviewed).save()
        case e.ShareSet():
            Share.objects.filter(population=change.population, account=change.account).delete()
            if change.epsilon is not None:
                Share.objects.create(population=change.population, account=change.account, epsilon=change.epsilon)
        case e.Requested():
            Spending(change.id, change.population, change.use, change.epsilon, change.delta, event.actor).save()
        case e.CohortRead():
            if change.members:
                CohortPart.objects.create(seq=event.seq, **dict(zip(("first", "last"), span(change), strict=True)))
        case _:
            Spending.objects.filter(id=change.id).update(stage=STAGE_AFTER[type(change)])


def span(part: e.CohortRead) -> tuple[str, str]:
    """Members are logged in order, so these are the lowest id and the highest."""
    return part.members[:8].hex(), part.members[-cohorts.MEMBER_SIZE :][:8].hex()


def budget_ledger_for(change: e.BudgetChange) -> BudgetLedger:
    if isinstance(change, e.BudgetSet | e.ShareSet):
        return BudgetLedger()
    requests = {one.id: one.standing for one in Spending.objects.filter(id=change.id)}
    asked = change if isinstance(change, e.Requested) else next((one.asked for one in requests.values()), None)
    budget_ledger = (
        read_budget_ledger(asked.population)
        if asked and isinstance(change, e.Requested | e.Charged)
        else BudgetLedger()
    )
    budget_ledger.requests = requests
    return budget_ledger


def read_budget_ledger(population: str) -> BudgetLedger:
    """Without its requests. What is spent is summed from them, so no counter can drift."""
    budget_ledger = BudgetLedger(
        {one.population: one.change for one in Budget.objects.filter(population=population)},
        {(population, one.account): one.epsilon for one in Share.objects.filter(population=population)},
    )
    charged = Spending.objects.filter(population=population, stage__in=("charged", "released"))
    for account, epsilon, delta in charged.values_list("by").annotate(Sum("epsilon"), Sum("delta")):
        own = budget_ledger.spent[population, account] = Cost(int(epsilon), int(delta))
        budget_ledger.spent[population, None] = budget_ledger.spent.get((population, None), Cost()).plus(own)
    return budget_ledger
