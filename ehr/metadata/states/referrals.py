"""The states of a referral's letter. `policies.wards.referrals` keeps the access that it gives."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from ehr.metadata.records import PORTAL, RecordMetadata
from ehr.metadata.summaries import ListSummary
from policies.states import State

Name = Literal["active", "ended", "withdrawn", "retracted"]


@dataclass(frozen=True, kw_only=True)
class ReferralState(State):
    status: str = ""  # that Wardkey gives the letter
    opens_chart: bool = False  # to its recipient, and to those whom they have referred the patient on to


STATES: Mapping[Name, ReferralState] = {
    "active": ReferralState(
        label="Active",
        status="active",
        opens_chart=True,
        moves={"ended": "refer", "withdrawn": "refer", "retracted": "write"},  # its last day ends it too
    ),
    "ended": ReferralState(label="Ended", status="completed", moves={"retracted": "write"}),
    "withdrawn": ReferralState(label="Withdrawn", status="revoked", moves={"retracted": "write"}),
    "retracted": ReferralState(label="Entered in error"),
}


def is_letter(record: RecordMetadata) -> bool:
    own = record.type == "ServiceRequest" and record.source == PORTAL
    return own and record.summary is not None and bool(record.summary.last_day)


def state_of(letter: ListSummary, today: str = "") -> Name:
    if letter.struck:
        return "retracted"
    if letter.state == "active":
        return "ended" if letter.has_run_out(today) else "active"
    return "ended" if letter.state == "completed" else "withdrawn"
