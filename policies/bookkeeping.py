"""The tables of the budgets: writing a change into them, and loading the books that one is judged against."""

from django.db.models import Sum

from policies import cohorts
from policies import events as e
from policies.books import STAGE_AFTER, Books
from policies.models import Budget, CohortPart, Share, Spending
from privacy.dp.cost import Cost


def project(change: e.BookChange, event: e.Event) -> None:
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


def books_for(change: e.BookChange) -> Books:
    if isinstance(change, e.BudgetSet | e.ShareSet):
        return Books()
    requests = {one.id: one.standing for one in Spending.objects.filter(id=change.id)}
    asked = change if isinstance(change, e.Requested) else next((one.asked for one in requests.values()), None)
    books = read_books(asked.population) if asked and isinstance(change, e.Requested | e.Charged) else Books()
    books.requests = requests
    return books


def read_books(population: str) -> Books:
    """Without its requests. What is spent is summed from them, so no counter can drift."""
    books = Books(
        {one.population: one.change for one in Budget.objects.filter(population=population)},
        {(population, one.account): one.epsilon for one in Share.objects.filter(population=population)},
    )
    charged = Spending.objects.filter(population=population, stage__in=("charged", "released"))
    for account, epsilon, delta in charged.values_list("by").annotate(Sum("epsilon"), Sum("delta")):
        own = books.spent[population, account] = Cost(int(epsilon), int(delta))
        books.spent[population, None] = books.spent.get((population, None), Cost()).plus(own)
    return books
