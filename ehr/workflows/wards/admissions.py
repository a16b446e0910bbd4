"""Reception admits, transfers and discharges. The ward's access follows from the Encounter that this writes."""

from typing import NamedTuple

from ehr import gate
from ehr.fhir.elements import Element
from ehr.gate.changes.records import Change
from ehr.gate.stays.admitting import Admission, Cancellation, Discharge, StayChanged, Transfer, present_stays
from ehr.metadata.submissions import InvalidRecord
from ehr.provisions.codes import RECIPIENT
from ehr.workflows import saving, team
from ehr.workflows.entries.terms import SERVICES, hl7
from ehr.workflows.saving import CareError, put, reference
from policies import ledger
from policies.actors import Actor
from policies.engine.events import WARD
from policies.models import Account, Ward
from policies.wards.wards import ward_names

UNKNOWN_PLACE = "A place that is not among the wards"


class Stay(NamedTuple):
    record: str
    ward: str  # its id, or empty if it has not been added
    name: str
    since: int


def stays_of(*, by: Actor, patient: str) -> list[Stay]:
    """Where the patient is now. That is one ward, unless two systems each have an Encounter open."""
    with ledger.transaction(by, patient) as chains:
        chains[patient].record("read-care-team", kinds=["identity"])
    present, names = present_stays(chains[patient]), ward_names()
    known = [
        Stay(one.record, id_, names[id_], one.since) for one in present if (id_ := one.holder[len(WARD) :]) in names
    ]
    elsewhere = {one.record: Stay(one.record, "", UNKNOWN_PLACE, one.since) for one in present}
    return known + [stay for record, stay in elsewhere.items() if all(one.record != record for one in known)]


def admit(*, by: Actor, patient: str, ward: str, attending: str = "") -> None:
    encounter = {"resourceType": "Encounter", "subject": reference("Patient", patient)}
    put(encounter, type=[SERVICES.concept("Hospital admission")])
    if attending:
        if not (doctor := team.carers(by).filter(id=attending).first()):
            raise CareError("Choose a doctor or a nurse from the list.", "attending")
        put(encounter, participant=[{"type": [hl7("v3-ParticipationType", "ATND")], "individual": _named(doctor)}])
    _write(by, Admission(patient, saving.new(encounter), _ward(ward)), "The patient is on a ward already.")


def transfer(*, by: Actor, patient: str, stay: str, ward: str) -> None:
    _write(by, Transfer(patient, stay, _ward(ward)))


def discharge(*, by: Actor, patient: str, stay: str, mistake: bool = False) -> None:
    _write(by, (Cancellation if mistake else Discharge)(patient, stay))


def confirm_stay(*, by: Actor, patient: str) -> None:
    """Logs that the patient is still here, so that their stay does not end for lack of news."""
    with ledger.transaction(by, patient) as chains:
        chains[patient].record("admit", details={"movement": "none: the patient is still here"})


def _named(account: Account) -> Element:
    handle = {"identifier": {"system": RECIPIENT, "value": f"user:{account.id}"}, "display": account.display_name}
    return handle | (reference("Practitioner", account.practitioner) if account.practitioner else {})


def _ward(id_: str) -> Ward:
    if not (found := Ward.objects.filter(id=id_).first()) or found.is_removed:
        raise CareError("Choose a ward from the list.", "ward")
    return found


def _write(by: Actor, change: Change, changed: str = "This stay has just been ended by someone else.") -> None:
    try:
        gate.write(by, [change])
    except StayChanged:
        raise CareError(f"Nothing was saved. {changed}") from None
    except InvalidRecord as invalid:
        raise CareError(f"Nothing was saved: {invalid}.") from None
