"""Reports on budgets and spending. An officer sees all spending; a researcher sees their own, and the total."""

from typing import NamedTuple

from django.db.models import Q

from mlops.datasets import catalogue
from mlops.datasets.schema import DatasetError
from mlops.federation import peers
from mlops.joint.participation import PARTICIPATIONS, proposal_of
from mlops.releases.stored import releases
from policies import budgets, ledger
from policies.actors import Actor
from policies.engine.events import BudgetSet, ShareSet
from policies.engine.rules.budget_rules import RECORDS
from policies.ledger.budget_tables import read_budget_ledger
from policies.models import Account, Spending
from privacy.dp.cost import Cost

MOST_ENTRIES = 200


class Holder(NamedTuple):
    user: str  # an account's user name, or another hospital's name
    name: str
    spent: int
    share: int


class Charge(NamedTuple):
    id: str
    time: int | None  # None for what is not a release, such as training
    by: str
    what: str
    cost: Cost


class BudgetReport(NamedTuple):
    name: str  # "records", or an uploaded table's
    budget: BudgetSet | None
    spent: Cost
    remaining: Cost  # for the reader
    holders: list[Holder]


def statements(by: Actor) -> list[BudgetReport]:
    names = [RECORDS, *(one.name for one in catalogue.datasets(by) if one.definition is None)]
    return [statement(by, name) for name in names]


def statement(by: Actor, name: str) -> BudgetReport:
    """`name` is "records" or any dataset's."""
    name, population = _population(by, name)
    totals, officer = read_budget_ledger(population), budgets.sets_budgets(by)
    named = {account for _, account in (*totals.spent, *totals.shares) if account} if officer else {by.id}
    holders = []
    for payer, (user, shown) in sorted(_payers(named if totals.budgets else set()).items(), key=lambda one: one[1]):
        exempt = Account.objects.filter(id=payer).exists() and budgets.sets_budgets(Actor(payer, by.via))
        share = totals.share(population, payer, sets_budgets=exempt)
        holders.append(Holder(user, shown, totals.spent_of_share(population, payer, share), share))
    spent = totals.total(population) if totals.budgets else Cost()
    left = totals.remaining(population, by.id, sets_budgets=officer)
    return BudgetReport(name, totals.budgets.get(population), spent, left, holders)


def charges(by: Actor, name: str) -> list[Charge]:
    """Lists the charges, newest first. If there are more than MOST_ENTRIES, only the largest are listed."""
    charged = Spending.objects.filter(population=_population(by, name)[1], stage__in=("charged", "released"))
    if budgets.sets_budgets(by):
        with ledger.organisation(by) as home:
            home.record("read-budget", details={"budget": name})
    else:
        charged = charged.filter(Q(by=by.id, payer="") | Q(payer=by.id))
    spending = list(charged.order_by("-epsilon")[:MOST_ENTRIES])
    asked = {one.id: one for one in releases([one.id for one in spending])}
    parts = PARTICIPATIONS.all().only("time", "sealed_plan").in_bulk([one.id for one in spending])
    payers = _payers({one.as_logged.payer for one in spending})
    found = []
    for one in spending:
        release = asked.get(one.id)
        what = f"{release.query} ({release.dataset.name})" if release else one.use.capitalize()
        time = release.time if release else None
        if part := parts.get(one.id):
            what, time = f"{proposal_of(part).wording} (across hospitals)", part.time
        found.append(Charge(one.id, time, payers[one.as_logged.payer][1], what, one.as_logged.cost))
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


def _payers(ids: set[str]) -> dict[str, tuple[str, str]]:
    """The user name and the full name of each account. Another hospital has its name for both."""
    known = {budgets.peer_payer(one.key): (one.name, one.name) for one in peers.others()}
    known |= {one.id: (one.username, one.display_name) for one in Account.objects.filter(id__in=ids)}
    return {id_: known.get(id_, (id_, "A hospital that is no longer a peer")) for id_ in ids}


def _population(by: Actor, name: str) -> tuple[str, str]:
    if name == RECORDS:
        catalogue.require(by, "release", "budget")
        return RECORDS, RECORDS
    dataset = catalogue.find(by, name)
    return RECORDS if dataset.definition else dataset.name, dataset.population
