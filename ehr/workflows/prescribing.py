"""A doctor's prescriptions."""

from collections.abc import Iterable, Sequence
from decimal import Decimal

from ehr import gate
from ehr.fhir.codec import Resource
from ehr.fhir.elements import text, texts
from ehr.fhir.identifiers import folded
from ehr.fhir.status import is_in_error
from ehr.fhir.systems import UCUM
from ehr.gate.readers import readers
from ehr.notifications import Link, notify, with_power
from ehr.workflows import saving
from ehr.workflows.charting import blank_order
from ehr.workflows.saving import CareError, put
from ehr.workflows.terms import ALLERGENS, MEDICINES
from policies.actors import Actor
from policies.ledger import Chain
from policies.models import Organisation

LONGEST_SUPPLY = 366  # days
# A few families in which an allergy to one member warns of the others. It is no interaction check.
_FAMILIES = (
    {"penicillin", "penicillins", "amoxicillin", "ampicillin", "piperacillin", "dicloxacillin", "flucloxacillin"},
    {"aspirin", "ibuprofen", "naproxen", "diclofenac", "ketorolac", "nsaid", "nsaids"},
    {"sulfonamide", "sulfonamides", "sulfa", "sulfamethoxazole", "sulfasalazine"},
    {"codeine", "morphine", "hydrocodone", "oxycodone"},
)
_NO_SUBSTANCE = frozenset({"allergy", "known", "oral", "tablet", "capsule", "solution", "product", "sodium", "acid"})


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
    encounter: str = "",
    despite_allergy: bool = False,
    key: str = "",
) -> str:
    """Prescribes a single supply. The pharmacy can then see the patient's allergies and current medicines."""
    order = blank_order(by, patient, "MedicationRequest", encounter)
    chosen = Organisation.objects.filter(id=pharmacy, kind="pharmacy").first()
    if chosen is None:
        raise CareError("Choose a pharmacy from the list.", "pharmacy")
    if not (medicine.strip() and directions.strip() and quantity > 0 and 0 < days <= LONGEST_SUPPLY):
        raise CareError(f"A prescription needs a medicine, directions, a quantity and 1 to {LONGEST_SUPPLY} days.")
    concept = MEDICINES.concept(medicine)
    found = clashes(concept["text"], gate.read(by, gate.Search(patient, ["AllergyIntolerance"])).resources)
    if found and not despite_allergy:
        raise Allergic(f"The patient has a recorded allergy: {', '.join(found)}.", "medicine")
    supply = {"value": days, "unit": "days", "system": UCUM, "code": "d"}
    dosage: Resource = {"text": directions.strip()}
    if found:
        dosage |= {"additionalInstruction": [{"text": "The prescriber has seen the allergy warning"}]}
    request = {"quantity": {"value": quantity}, "expectedSupplyDuration": supply, "performer": {"display": chosen.name}}
    put(order, medicationCodeableConcept=concept, dosageInstruction=[dosage], dispenseRequest=request)

    def tell(chain: Chain, saved: Sequence[str]) -> None:
        [id_] = saved
        staff = readers(chain, id_, with_power(chain, "dispense"), organisation=chosen.id)
        notify(chain, staff, "A prescription has come in.", Link("dispense", (patient, id_)))

    return saving.add(by, patient, [saving.new(order, key)], tell)[0]


def stop(*, by: Actor, prescription: str, after: int) -> None:
    """Stops the prescription, which removes it from the current medicines and from the pharmacy's queue."""
    copy = saving.latest(by, "MedicationRequest", prescription, after)
    if copy.get("status") not in ("active", "on-hold"):
        raise CareError("This prescription is not current.")
    saving.amend(by, put(copy, status="stopped"))


def clashes(medicine: str, allergies: Iterable[Resource]) -> list[str]:
    """The current allergies that share a word, or one of a few families, with the medicine's name."""
    words = {word for word in folded(medicine) if word.isalpha() and len(word) > 3} - _NO_SUBSTANCE
    words = words.union(*(family for family in _FAMILIES if family & words))
    current = (
        one
        for one in allergies
        if not is_in_error(one)
        and "refuted" not in texts(one, "verificationStatus.coding.code")
        and text(one, "clinicalStatus.coding.code") != "resolved"
    )
    return sorted({name for one in current if words.intersection(folded(name := ALLERGENS.name(one, "code")))})
