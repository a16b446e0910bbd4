"""A doctor's prescriptions."""

from collections.abc import Sequence
from decimal import Decimal

from django.utils.timezone import localdate

from ehr import gate
from ehr.fhir.codec import Resource
from ehr.fhir.orders.allergies import clashes, medicine_named
from ehr.fhir.orders.courses import course, duration
from ehr.fhir.systems import HL7
from ehr.gate.readers import readers, ward_pharmacists
from ehr.metadata.states.prescriptions import STATES, is_open
from ehr.metadata.summaries import summary_of
from ehr.notifications import Link, notify, with_power
from ehr.periods import today
from ehr.workflows import saving
from ehr.workflows.charting import blank_order
from ehr.workflows.entries.terms import MEDICINES
from ehr.workflows.saving import CareError, put
from policies.actors import Actor
from policies.engine.events import HOME, WARD
from policies.engine.rules.ending_rules import LONGEST_SUPPLY
from policies.ledger import Chain, Permissions
from policies.models import Organisation

_CONTINUOUS = {"coding": [{"system": f"{HL7}medicationrequest-course-of-therapy", "code": "continuous"}]}


class Allergic(CareError):
    """The prescriber must confirm, with `despite_allergy`."""


def prescribe(
    *,
    by: Actor,
    patient: str,
    medicine: str,
    directions: str,
    quantity: Decimal,
    days: int,
    pharmacy: str,
    goes_on: bool = False,
    encounter: str = "",
    despite_allergy: bool = False,
) -> str:
    """Prescribes a single supply. The pharmacy can then see the patient's allergies and current medicines.

    With `HOME` for the pharmacy it is a ward's order, for the hospital's own pharmacist, and its course begins today.
    A medicine that `goes_on` after this supply has no course, and is current until someone stops it.
    """
    order = blank_order(by, patient, "MedicationRequest", encounter)
    chosen = Organisation.objects.filter(id=pharmacy, kind="pharmacy").first()
    if chosen is None and not (pharmacy == HOME and is_on_a_ward(gate.permissions(by, patient))):
        raise CareError("Choose a pharmacy from the list.", "pharmacy")
    if not (medicine.strip() and directions.strip() and quantity > 0 and 0 < days <= LONGEST_SUPPLY):
        raise CareError(f"A prescription needs a medicine, directions, a quantity and 1 to {LONGEST_SUPPLY} days.")
    concept = MEDICINES.concept(medicine)
    dosage: Resource = {"text": directions.strip()}
    request: Resource = {"quantity": {"value": quantity}, "expectedSupplyDuration": duration(days)}
    if chosen:
        request["performer"] = {"display": chosen.name}
    if goes_on:
        put(order, courseOfTherapyType=_CONTINUOUS)
    else:
        bounds = {"boundsDuration": duration(days)} if chosen else {"boundsPeriod": course(localdate(), days)}
        dosage["timing"] = {"repeat": bounds}
    put(order, medicationCodeableConcept=concept, dosageInstruction=[dosage], dispenseRequest=request)

    def check_allergies() -> None:
        found = clashes(concept["text"], gate.read(by, gate.Search(patient, ["AllergyIntolerance"])).resources)
        if found and not despite_allergy:
            raise Allergic(f"The patient has a recorded allergy: {', '.join(found)}.", "medicine")
        put(dosage, additionalInstruction=[{"text": "The prescriber has seen the allergy warning"}] if found else None)

    def tell(chain: Chain, saved: Sequence[str]) -> None:
        [id_] = saved
        outside = with_power(chain, "dispense")
        staff = readers(chain, id_, outside, organisation=chosen.id) if chosen else ward_pharmacists(chain, id_)
        notify(chain, staff, "A prescription has come in.", Link("dispense", (patient, id_)))

    return saving.add(by, patient, [saving.new(order)], tell, check=check_allergies)[0]


def stop(*, by: Actor, prescription: str, after: int) -> None:
    """Stops a prescription. Its pharmacy is notified, and loses access if it has no other for this patient."""
    copy = saving.latest(by, "MedicationRequest", prescription, after)
    if not can_be_stopped(copy):
        raise CareError("This prescription is not current.")
    saving.amend(by, put(copy, status=STATES["stopped"].status, statusReason=None))


def can_be_stopped(prescription: Resource) -> bool:
    return prescription["resourceType"] == "MedicationRequest" and is_open(summary_of(prescription), today())


def medicines_matching(by: Actor, patient: str, allergy: Resource) -> list[str]:
    """Returns the names of the current prescriptions that match the allergy and that the actor may see."""
    if not gate.permissions(by, patient).can("search", "medicine"):
        return []
    current = filter(can_be_stopped, gate.read(by, gate.Search(patient, ["MedicationRequest"])).resources)
    return sorted({name for one in current if clashes(name := medicine_named(one), [allergy])})


def is_on_a_ward(permissions: Permissions) -> bool:
    """Whether the hospital's own pharmacy can be sent a prescription for the patient."""
    context = permissions.context
    stays = (one for one in context.assignments if one.holder.startswith(WARD))
    return bool(context.policy.roles_for_inpatients) and any(one.end is None or one.end > context.time for one in stays)
