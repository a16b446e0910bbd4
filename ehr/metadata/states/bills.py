"""The states of a bill, to an insurer or to the patient."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Literal

from ehr.metadata.records import RecordMetadata
from policies.states import FOLLOWS, State

Name = Literal[
    "submitted", "paid", "part-paid", "settled", "denied", "self-paid", "remainder", "noted", "cancelled", "retracted"
]
ANSWERS = ("ClaimResponse", "ExplanationOfBenefit")
TYPES = ("Claim", *ANSWERS)  # those that decide the state
DENIED, PART_PAID, REMAINDER = "denied", "part-paid", "remainder"  # stages: two of an answer, and one of a bill


@dataclass(frozen=True, kw_only=True)
class BillState(State):
    queue: Literal["claims", "remainders"] | None = None
    charges_visit: bool = True  # or else its encounter waits for billing again
    with_insurer: bool = False  # the insurer has paid it or may yet, and is told if it is cancelled


_ENDINGS = {"cancelled": "bill", "retracted": "write"}
STATES: Mapping[Name, BillState] = {
    "submitted": BillState(
        label="Submitted",
        queue="claims",
        with_insurer=True,
        moves={"paid": "adjudicate", "part-paid": "adjudicate", "denied": "adjudicate", **_ENDINGS},
    ),
    "paid": BillState(label="Answered", with_insurer=True, moves=_ENDINGS),
    "part-paid": BillState(
        label="Approved in part", queue="remainders", with_insurer=True, moves={"settled": "bill", **_ENDINGS}
    ),
    "settled": BillState(label="Settled", with_insurer=True, moves={"part-paid": FOLLOWS, **_ENDINGS}),
    "denied": BillState(label="Denied", charges_visit=False, moves=_ENDINGS),
    "self-paid": BillState(label="Self-paid", moves=_ENDINGS),
    "remainder": BillState(label="Remainder", charges_visit=False, moves=_ENDINGS),  # of a claim that is part-paid
    "noted": BillState(label="An estimate", moves=_ENDINGS),
    "cancelled": BillState(label="Cancelled", charges_visit=False, moves={"retracted": "write"}),
    "retracted": BillState(label="Entered in error", charges_visit=False),
}


def state_of(bill: RecordMetadata, answers: Collection[str]) -> Name:
    """`answers` holds the stages of the insurer's answers to the bill, and of any bill for its remainder."""
    if bill.void:
        return "retracted" if bill.withdrawn or (bill.summary and bill.summary.struck) else "cancelled"
    if bill.stage != "active":
        return "remainder" if bill.stage == REMAINDER else "noted"
    if not answers:
        return "submitted" if bill.addressees else "self-paid"
    if PART_PAID in answers:
        return "settled" if REMAINDER in answers else "part-paid"
    return "denied" if {*answers} == {DENIED} else "paid"
