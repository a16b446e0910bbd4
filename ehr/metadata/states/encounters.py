"""The states of an encounter."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from ehr.fhir.stays import UNDER_WAY
from ehr.metadata.records import RecordMetadata
from policies.states import State

Name = Literal["planned", "open", "finished", "cancelled", "duplicate", "retracted"]
DUPLICATE = "duplicate"  # the stage of one that is entered in error for that reason


@dataclass(frozen=True, kw_only=True)
class EncounterState(State):
    queue: Literal["encounters", "unbilled"] | None = None  # if it was opened in Wardkey
    took_place: bool = True  # or else its bills are cancelled, and so are referrals that rest on its stay
    takes_entries: bool = True
    keeps_entries: bool = True  # or else what was recorded in it is retracted


_MISTAKES = {"duplicate": "write", "retracted": "write"}
STATES: Mapping[Name, EncounterState] = {
    "planned": EncounterState(
        label="Planned", moves={"open": "write", "finished": "write", "cancelled": "write", **_MISTAKES}
    ),
    "open": EncounterState(
        label="Open", queue="encounters", moves={"finished": "write", "cancelled": "write", **_MISTAKES}
    ),
    "finished": EncounterState(
        label="Finished", queue="unbilled", moves={"open": "write", "cancelled": "write", **_MISTAKES}
    ),
    "cancelled": EncounterState(label="Cancelled", took_place=False, moves=_MISTAKES),
    # What was found in a visit that was entered twice is still true of the patient.
    "duplicate": EncounterState(label="A duplicate", took_place=False, takes_entries=False),
    # A client of the API can restore it. That restores neither its entries nor its bills.
    "retracted": EncounterState(
        label="Entered in error",
        took_place=False,
        takes_entries=False,
        keeps_entries=False,
        moves={"planned": "write", "open": "write", "finished": "write"},
    ),
}


def state_of(encounter: RecordMetadata) -> Name:
    """An encounter that its source has deleted or moved counts as cancelled, so its entries stay."""
    stage = encounter.stage.strip().lower()
    if stage == DUPLICATE:
        return "duplicate"
    if encounter.summary and encounter.summary.struck:
        return "retracted"
    if encounter.void:
        return "cancelled"
    return "open" if stage in UNDER_WAY else "finished" if stage == "finished" else "planned"
