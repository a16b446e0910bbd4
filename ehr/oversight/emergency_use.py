"""What a clinician did under one grant of emergency access, from the patient's log."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from audit import models as audit
from ehr.oversight.reviews import ReviewCase
from policies import ledger
from policies.actors import Actor
from policies.engine.events import Event
from policies.engine.terms import BREAK_GLASS
from policies.ledger import history

MOST_STEPS = 500


class Step(NamedTuple):
    time: int
    act: str
    permitted: bool
    details: Mapping[str, Any]  # what was asked for, which holds no clinical content


class EmergencyUse(NamedTuple):
    steps: list[Step]
    more: bool  # whether there were more than `MOST_STEPS`
    end: int  # when the grant ended, or will


def use_of(*, by: Actor, case: ReviewCase) -> EmergencyUse:
    review, steps, end = case.review, [], case.about["end"]
    with ledger.transaction(by, review.owner) as chains:
        chains[review.owner].record("review", details={"review": review.id})
    keys = chains[review.owner].keys
    later = audit.Event.objects.filter(chain=review.owner, seq__gt=case.about["seq"]).order_by("seq")
    # A minute of slack covers a second press of the button, which moves the end.
    relevant = later.filter(actor=review.subject) | later.filter(act="revoke-emergency")
    for data in relevant.filter(time__lt=end + 60_000).values_list("data", flat=True).iterator(100):
        event = history.decode(data)
        details, permitted = ledger.open_details(event, keys), event.outcome == "permit"
        if permitted and _ends_it(event, details, case):
            end = min(end, event.time)
            break
        if event.purpose == BREAK_GLASS:
            steps.append(Step(event.time, event.act, permitted, details))
    return EmergencyUse(steps[:MOST_STEPS], len(steps) > MOST_STEPS, end)


def _ends_it(event: Event, details: Mapping[str, Any], case: ReviewCase) -> bool:
    """Whether the event ends the grant. A new grant ends the one before it, and has a review of its own."""
    if event.act == "break-glass":
        return bool(details["review"] != case.review.id)
    ended = {getattr(change, "holder", None) for change in event.changes}
    return event.act in ("end-emergency", "revoke-emergency") and f"user:{case.review.subject}" in ended
