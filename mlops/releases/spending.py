"""Reports on budgets and spending. An officer sees all spending; a researcher sees their own, and the total."""

from typing import NamedTuple

from mlops.datasets import catalogue
from mlops.datasets.schema import DatasetError
from mlops.releases.stored import releases
from policies import budgets, ledger
from policies.actors import Actor
from policies.engine.budget_rules import RECORDS
from policies.engine.events import BudgetSet, ShareSet
from policies.ledger.budget_tables import read_budget_ledger
from policies.models import Account, Spending
from privacy.dp.cost import Cost

MOST_ENTRIES = 200


class Holder(NamedTuple):
    account: Account
    spent: int
    share: int


class Charge(NamedTuple):
    id: str
    time: int | None  # None for what is not a release, such as training
    by: str
    what: str
    cost: Cost


class Statement(NamedTuple):
    name: str  # "records", or an uploaded table's
    budget: BudgetSet | None
    spent: Cost
    remaining: Cost  # for the reader
    holders: list[Holder]


def statements(by: Actor) -> list[Statement]:
    names = [RECORDS, *(one.name for one in catalogue.datasets(by) if one.definition is None)]
    return [statement(by, name) for name in names]


def statement(by: Actor, name: str) -> Statement:
    """`name` is "records" or any dataset's."""
    name, population = _population(by, name)
    totals, officer = read_budget_ledger(population), budgets.sets_budgets(by)
    named = {account for _, account in (*totals.spent, *totals.shares) if account} if officer else {by.id}
    holders = []
    for account in Account.objects.filter(id__in=named if totals.budgets else ()).order_by("username"):
        share = totals.share(population, account.id, sets_budgets=budgets.sets_budgets(Actor(account.id, by.via)))
        holders.append(Holder(account, totals.spent.get((population, account.id), Cost()).epsilon, share))
    spent = totals.spent.get((population, None), Cost())
    left = totals.remaining(population, by.id, sets_budgets=officer)
    return Statement(name, totals.budgets.get(population), spent, left, holders)


def charges(by: Actor, name: str) -> list[Charge]:
    """Lists the charges, newest first. If there are more than MOST_ENTRIES, only the largest are listed."""
    charged = Spending.objects.filter(population=_population(by, name)[1], stage__in=("charged", "released"))
    if budgets.sets_budgets(by):
        with ledger.organisation(by) as home:
            home.record("read-budget", details={"budget": name})
    else:
        charged = charged.filter(by=by.id)
    spending = list(charged.order_by("-epsilon")[:MOST_ENTRIES])
    asked = {one.id: one for one in releases([one.id for one in spending])}
    people = Account.objects.in_bulk({one.by for one in spending})
    found = []
    for one in spending:
        release = asked.get(one.id)
        what = f"{release.query} ({release.dataset.name})" if release else one.use.capitalize()
        time = release.time if release else None
        found.append(Charge(one.id, time, people[one.by].display_name, what, one.as_logged.cost))
    return sorted(found, key=lambda charge: -(charge.time or 0))


def set_budget(
    *, by: Actor, name: str, epsilon: int | None, delta: int | None, share: int | None, unreviewed: int | None
) -> None:
    """An amount of None is left unchanged. A budget may be set below what is spent, which leaves nothing to spend."""
    population = _population(by, name)[1]
    with ledger.organisation(by) as home:
        old = read_budget_ledger(population).budgets.get(population)
        if (total := old.epsilon if old and epsilon is None else epsilon) is None:
            raise DatasetError("a new budget needs its epsilon")
        budgets.set_budget(home, population, epsilon=total, delta=delta, share=share, unreviewed=unreviewed)


def set_share(*, by: Actor, name: str, account: Account, epsilon: int | None) -> None:
    """An `epsilon` of None gives the account the budget's usual share again."""
    population = _population(by, name)[1]
    with ledger.organisation(by) as home:
        home.record("set-budget", changes=[ShareSet(population, account.id, epsilon)])


def _population(by: Actor, name: str) -> tuple[str, str]:
    if name == RECORDS:
        catalogue.require(by, "release", "budget")
        return RECORDS, RECORDS
    dataset = catalogue.find(by, name)
    return RECORDS if dataset.definition else dataset.name, dataset.population
