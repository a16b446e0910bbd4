"""The front desk: registering a patient, their insurance, and their invitation to the portal.

`saving.correct` changes a patient's demographics, and `team` changes their care team.
"""

import secrets
from contextlib import suppress
from datetime import date

from ehr import gate
from ehr.fhir.codec import Resource
from ehr.fhir.elements import text, texts
from ehr.fhir.identifiers import bare, folded
from ehr.fhir.status import is_void
from ehr.gate import ChartChanges
from ehr.metadata.ids import new_patient_id, owner_of
from ehr.workflows import saving
from ehr.workflows.entries.clinical import day_of
from ehr.workflows.entries.demographics import Demographics
from ehr.workflows.entries.lifetime import check_born, is_before, local_date
from ehr.workflows.entries.terms import hl7
from ehr.workflows.saving import CareError, put, reference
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


def register(*, by: Actor, particulars: Demographics) -> str:
    """Opens a chart with a new record number, and returns its id."""
    patient = new_patient_id()
    number = {"type": hl7("v2-0203", "MR"), "system": MRN, "value": _unused_number(by)}
    identity = saving.new(particulars.into({"active": True, "identifier": [number]}))
    gate.write(by, [ChartChanges(patient, [identity], new=True)])
    return patient


def record_coverage(
    *,
    by: Actor,
    patient: str,
    insurer: str,
    member_number: str,
    start: date,
    end: date | None = None,
    second_policy: bool = False,
) -> str:
    """Records a coverage. From `start` to the end of the day `end`, the insurer sees who the patient is.

    Only a `second_policy`, such as a child's under the other parent, may overlap cover from the same insurer.
    """
    chosen = Organisation.objects.filter(id=insurer, kind="insurer").first()
    if chosen is None:
        raise CareError("Choose an insurer from the list.", "insurer")
    coverage = {"resourceType": "Coverage", "status": "active", "beneficiary": reference("Patient", patient)}
    put(coverage, subscriberId=member_number.strip(), period=_period(start, end), payor=[{"display": chosen.name}])

    def check() -> None:
        check_born(by, patient, start, "start", and_alive=True)
        _check_no_overlap(by, patient, coverage, second_policy=second_policy)

    return saving.add(by, patient, [saving.new(coverage)], check=check)[0]


def end_coverage(*, by: Actor, coverage: str, after: int, end: date) -> None:
    """Sets the last day of cover. Visits up to that day can still be claimed."""
    copy = saving.latest(by, "Coverage", coverage, after)
    period, before = _period(day_of(copy, "period.start"), end), local_date(copy, "period.end")
    put(copy, period=put(period, start=text(copy, "period.start")))

    def check() -> None:
        if is_before(before, end.isoformat()):  # shortening is always allowed, since it is how an overlap is fixed
            _check_no_overlap(by, owner_of(coverage), copy, second_policy=True)

    saving.amend(by, copy, check=check)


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


def _check_no_overlap(by: Actor, patient: str, cover: Resource, *, second_policy: bool) -> None:
    def ends_first(one: Resource, other: Resource) -> bool:
        return is_before(local_date(one, "period.end"), local_date(other, "period.start"))

    insurers = _insurers(by, cover)
    for other in gate.read(by, gate.Search(patient, ["Coverage"])).resources:
        if other["id"] == cover.get("id") or is_void(other) or ends_first(other, cover) or ends_first(cover, other):
            continue
        if insurers.isdisjoint(_insurers(by, other)):
            continue
        if bare(text(other, "subscriberId", "identifier.value")) == bare(text(cover, "subscriberId")):
            raise CareError("This cover is recorded already, for some or all of those days.", "start")
        if not second_policy:
            advice = "End that cover first, or say that this is a second policy."
            raise CareError(f"This insurer already covers the patient on some of those days. {advice}", "second_policy")


def _insurers(by: Actor, cover: Resource) -> set[str]:
    """Returns the insurers' names. An imported coverage may only refer to an organisation in the directory."""
    names = texts(cover, "payor.display")
    for name, _, id_ in (target.partition("/") for target in texts(cover, "payor.reference")):
        if name == "Organization":
            with suppress(gate.Refused):  # a reference that dangles
                names += texts(gate.read(by, gate.Record(name, id_)).resources[0], "name")
    return set(map(bare, names))


def _period(start: date | None, end: date | None) -> dict[str, str]:
    if start and end and end < start:
        raise CareError("The last day is before the first.", "end")
    return put({}, start=start and start.isoformat(), end=end and end.isoformat())


def _unused_number(by: Actor) -> str:
    while True:
        number = f"W{secrets.randbelow(10**9):09}"
        if not gate.read(by, gate.Patients(gate.Criteria(identifier=number), count=0)).total:
            return number
