"""An officer decides which patient owns the records that a source sent for two patients under the same ids."""

from collections.abc import Mapping
from typing import NamedTuple

from ehr import gate
from ehr.gate.merges.merging import Refile
from ehr.models import Review
from ehr.oversight import reviews
from ehr.workflows.duplicates import as_care_errors
from ehr.workflows.saving import CareError
from policies.actors import Actor
from policies.ledger import Chain


class Ruling(NamedTuple):
    label: str
    first: bool  # whether the chart that had the ids first holds the records
    second: bool


RULINGS = {
    "second": Ruling("They are this patient's alone", first=False, second=True),
    "first": Ruling("They are the other patient's alone", first=True, second=False),
    "both": Ruling("They are different records, and each chart keeps its own", first=True, second=True),
}


def decide(*, by: Actor, review: str, ruling: str, note: str = "") -> None:
    """Withdraws the records from one chart or puts them back, and closes the review."""
    case, chosen = reviews.read_review(by=by, review=review), RULINGS[ruling]
    if case.review.kind != "move":
        raise CareError("This review is not about a record that was sent for two patients.")
    names = [(one["type"], one["key"]) for one in case.about["records"]]
    holds = {case.review.owner: chosen.second, case.about["other"]: chosen.first}
    conclusion = reviews.Conclusion(chosen.label, reviews.checked_note(note))

    def close(chains: Mapping[str, Chain], _: object) -> None:
        chain = chains[case.review.owner]
        chain.record("review", details={"review": review, "finding": ruling})
        if not Review.objects.filter(id=review, closed=None).exists():
            raise CareError("This review is closed already.")
        reviews.conclude(chain, case.review, conclusion)

    charts = (chart for chart in holds if gate.permissions(by, chart).exists)  # the other may have been erased
    holder = next(chart for chart in holds if holds[chart])
    with as_care_errors():
        gate.write(by, [Refile(one, case.about["source"], names, holds[one], holder) for one in charts], then=close)
