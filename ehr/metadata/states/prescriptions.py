"""The states of a prescription."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Literal

from ehr.metadata.records import PORTAL, RecordMetadata
from ehr.metadata.summaries import ListSummary
from policies.states import FOLLOWS, State

Name = Literal["waiting", "dispensed", "declined", "held", "noted", "finished", "stopped", "retracted"]
TYPES = ("MedicationRequest", "MedicationDispense")  # those that decide the state


@dataclass(frozen=True, kw_only=True)
class PrescriptionState(State):
    queue: Literal["prescriptions", "declined"] | None = None  # the first is the hospital's own if it names no pharmacy
    status: str = ""  # that Wardkey gives one of its own prescriptions in this state
    with_pharmacy: bool = False  # its pharmacy has the patient's name, allergies and medicines
    in_use: bool = False  # its pharmacy is told if it is stopped, and of a new allergy that matches it


# The end of its course also finishes a prescription, or stops one that was never dispensed.
_ENDINGS = {"finished": "prescribe", "stopped": "prescribe", "retracted": "prescribe"}
STATES: Mapping[Name, PrescriptionState] = {
    "waiting": PrescriptionState(
        label="Waiting for the pharmacy",
        queue="prescriptions",
        with_pharmacy=True,
        in_use=True,
        moves={"dispensed": "dispense", "declined": "dispense", "held": "prescribe", **_ENDINGS},
    ),
    "dispensed": PrescriptionState(
        label="Dispensed", with_pharmacy=True, in_use=True, moves={"waiting": FOLLOWS, "held": "prescribe", **_ENDINGS}
    ),
    "declined": PrescriptionState(label="Declined by the pharmacy", queue="declined", status="on-hold", moves=_ENDINGS),
    "held": PrescriptionState(
        label="On hold", with_pharmacy=True, moves={"waiting": "prescribe", "dispensed": "prescribe", **_ENDINGS}
    ),
    # Another system's, or no order at all. Nobody here is to dispense it.
    "noted": PrescriptionState(label="Noted", with_pharmacy=True, moves=_ENDINGS),
    "finished": PrescriptionState(label="Finished", status="completed", moves={"retracted": "prescribe"}),
    "stopped": PrescriptionState(label="Stopped", status="stopped", moves={"retracted": "prescribe"}),
    "retracted": PrescriptionState(label="Entered in error"),
}


def state_of(prescription: RecordMetadata, answers: Collection[str], today: str = "") -> Name:
    """`answers` are the statuses of its dispensing records. With no `today`, no course has run out."""
    summary, own = prescription.summary or ListSummary(), prescription.source == PORTAL
    if prescription.withdrawn:
        return "retracted"
    if ended := _ended(summary):
        return ended
    if summary.has_run_out(today):
        never_dispensed = own and prescription.parties and {*answers} <= {"declined"}
        return "stopped" if never_dispensed else "finished"
    if not own or prescription.stage not in ("active", "on-hold"):
        return "noted"
    if summary.declined or {*answers} == {"declined"}:
        return "declined"
    return "held" if prescription.stage == "on-hold" else "dispensed" if answers else "waiting"


def is_open(summary: ListSummary, today: str) -> bool:
    """Whether the prescription can be stopped. That does not depend on its dispensing records."""
    return STATES[_ended(summary) or ("finished" if summary.has_run_out(today) else "noted")].allows("stopped")


def _ended(summary: ListSummary) -> Name | None:
    status = summary.state.lower()
    if summary.struck:
        return "retracted"
    return "stopped" if status in ("stopped", "cancelled") else "finished" if status == "completed" else None
