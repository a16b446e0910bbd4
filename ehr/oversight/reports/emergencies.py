"""Each emergency access of a period, with its review."""

from typing import NamedTuple

from ehr.models import Review
from ehr.oversight.reviews import ReviewCase, open_case
from ehr.periods import Period
from policies import ledger
from policies.actors import Actor

PAGE = 200


class Emergencies(NamedTuple):
    cases: list[ReviewCase]  # one page, oldest first
    total: int
    waiting: int  # of the total


def emergencies(*, by: Actor, period: Period, page: int = 1) -> Emergencies:
    """Returns one page. The reading is logged in the chain of each patient on it. Raises `Refused`."""
    with ledger.organisation(by) as home:
        home.record("read-reviews", details={"emergencies": period})
    reviews = Review.objects.filter(kind="emergency", opened__gte=period.start, opened__lt=period.end)
    some = list(reviews.order_by("opened", "id")[(page - 1) * PAGE : page * PAGE])
    cases = []
    if some:
        with ledger.transaction(by, *{one.owner for one in some}) as chains:
            living = {name: chain for name, chain in chains.items() if chain.exists}  # unless erased just now
            for chain in living.values():
                chain.record("review", details={"emergencies": period})
            cases = [open_case(living[one.owner], one) for one in some if one.owner in living]
    return Emergencies(cases, reviews.count(), reviews.filter(closed=None).count())
