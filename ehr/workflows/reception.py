"""The front desk: registering a patient, their insurance, and their invitation to the portal.

Particulars are changed with `saving.correct`, and the care team in `team`.
"""

import secrets
from datetime import date

from ehr import gate
from ehr.fhir.codec import Resource
from ehr.fhir.elements import text
from ehr.fhir.identifiers import folded
from ehr.gate import ChartChanges
from ehr.metadata.ids import new_patient_id
from ehr.workflows import saving
from ehr.workflows.demographics import Demographics
from ehr.workflows.entries import day_of
from ehr.workflows.saving import CareError, SavedAlready, put, reference
from ehr.workflows.terms import hl7
from policies.accounts import invitations
from policies.accounts.users import AccountError
from policies.actors import Actor
from policies.models import Organisation

MRN = "urn:wardkey:mrn"
MOST_LIKELY = 8


def likely_duplicates(*, by: Actor, particulars: Demographics) -> list[Resource]:
    """Finds patients with the same birth date and start of a name, and then those with both names the same.

    National ids are not compared: a match would tell reception a number that it may not see.
    """
    born = particulars.born.isoformat() if particulars.born else ""
    given, family = folded(particulars.given)[:1], folded(particulars.family)[:3]
    searches = [gate.Criteria(name=word[:3], born=born) for word in dict.fromkeys((*family, *given)) if born]
    searches += [gate.Criteria(name=f"{first} {last}") for first in given for last in family]
    found: dict[str, Resource] = {}
    for criteria in searches:
        if room := MOST_LIKELY - len(found):
            listed = gate.read(by, gate.Patients(criteria, leaving_out=found, count=room))
            found |= {one["id"]: one for one in listed.patients}
    return list(found.values())


def register(*, by: Actor, particulars: Demographics, key: str = "") -> str:
    """Opens a chart with a new record number, and returns its id."""
    patient = new_patient_id()
    number = {"type": hl7("v2-0203", "MR"), "system": MRN, "value": _unused_number(by)}
    identity = saving.new(particulars.into({"active": True, "identifier": [number]}), key)
    try:
        gate.write(by, [ChartChanges(patient, [identity], new=True)])
    except gate.WriteContention:  # a chart has been opened under this key
        raise SavedAlready from None
    return patient


def record_coverage(
    *, by: Actor, patient: str, insurer: str, member_number: str, start: date, end: date | None = None, key: str = ""
) -> str:
    """From `start` to the end of the day `end`, the insurer sees who the patient is."""
    chosen = Organisation.objects.filter(id=insurer, kind="insurer").first()
    if chosen is None:
        raise CareError("Choose an insurer from the list.", "insurer")
    coverage = {"resourceType": "Coverage", "status": "active", "beneficiary": reference("Patient", patient)}
    put(coverage, subscriberId=member_number.strip(), period=_period(start, end), payor=[{"display": chosen.name}])
    return saving.add(by, patient, [saving.new(coverage, key)])[0]


def end_coverage(*, by: Actor, coverage: str, after: int, end: date) -> None:
    """Sets the last day of cover. Visits up to that day can still be claimed."""
    copy = saving.latest(by, "Coverage", coverage, after)
    period = _period(day_of(copy, "period.start"), end)
    saving.amend(by, put(copy, period=put(period, start=text(copy, "period.start"))))


def cancel_coverage(*, by: Actor, coverage: str, after: int) -> None:
    """Cancels cover that was never valid, so that no visit can be claimed under it."""
    saving.amend(by, put(saving.latest(by, "Coverage", coverage, after), status="entered-in-error"))


def invite(*, by: Actor, patient: str, email: str = "") -> str | None:
    """Returns the invitation code to hand over, or None if it was sent to `email`."""
    known = Demographics.of(gate.read(by, gate.Record("Patient", patient)).resources[0])
    if known.born is None:
        raise CareError("Record the whole birth date first: the patient enters it with their code.")
    name = f"{known.given} {known.family}".strip()
    try:
        return invitations.invite_patient(by=by, patient=patient, born=known.born, name=name, email=email).code
    except AccountError as error:
        raise CareError(f"No invitation was made: {error}.") from None


def _period(start: date | None, end: date | None) -> dict[str, str]:
    if start and end and end < start:
        raise CareError("The last day is before the first.", "end")
    return put({}, start=start and start.isoformat(), end=end and end.isoformat())


def _unused_number(by: Actor) -> str:
    while True:
        number = f"W{secrets.randbelow(10**9):09}"
        if not gate.read(by, gate.Patients(gate.Criteria(identifier=number), count=0)).total:
            return number
