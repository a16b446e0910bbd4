"""Dispensing or declining a prescription. The gate then updates the prescription's status."""

from ehr import gate
from ehr.fhir.codec import Resource
from ehr.fhir.elements import elements
from ehr.fhir.modifiers import unknown_modifiers
from ehr.gate.readers import patient_if_reader
from ehr.metadata.ids import owner_of
from ehr.metadata.queues import Queue
from ehr.notifications import Link, notify
from ehr.workflows.queues.answering import Answer
from ehr.workflows.queues.listing import Task, queues_of
from ehr.workflows.saving import CareError, now, put, reference, signature
from policies.actors import Actor
from policies.ledger import Chain

REASONS = (
    "Allergy or interaction",
    "The dose or directions need checking",
    "Out of stock",
    "The patient did not want it",
)
UNCHECKED = "This is not a plain order. Check with the prescriber that it is to be dispensed, or decline it."
_CHECKED = "urn:wardkey:dispense/modifiers-checked-with-prescriber"
NEW_ALLERGY = "A matching allergy has been recorded since this was written. Check with the prescriber, or decline it."
_ALLERGY_CHECKED = "urn:wardkey:dispense/allergy-checked-with-prescriber"


def queue_of(by: Actor) -> Queue:
    """The hospital's pharmacist works on the wards' orders, and an outside one on what is sent to their pharmacy."""
    role = gate.permissions(by).context.role
    return "ward-orders" if role and "ward-orders" in queues_of(role) else "prescriptions"


def dispense(
    *, by: Actor, prescription: str, after: int, modifiers_checked: bool = False, allergy_checked: bool = False
) -> str:
    """Raises `NotWaiting` if it has been dispensed, declined, stopped or changed since version `after`.

    A prescription with an unknown modifier is dispensed only with `modifiers_checked`, and one that matches an allergy
    which its prescriber can't have seen only with `allergy_checked`. The record then says so.
    """
    return _answer(by, prescription, after, "", modifiers_checked, allergy_checked)


def decline(*, by: Actor, prescription: str, after: int, reason: str) -> str:
    """Declines the prescription. It then waits for the prescriber, who stops it and may write another."""
    if reason not in REASONS:
        raise CareError("Choose the reason.", "reason")
    return _answer(by, prescription, after, reason)


def _answer(
    by: Actor,
    prescription: str,
    after: int,
    declined: str,
    modifiers_checked: bool = False,
    allergy_checked: bool = False,
) -> str:
    patient, pharmacist = owner_of(prescription), signature(by)

    def make(task: Task) -> Resource:
        order, request = task.record, task.record.get("dispenseRequest", {})
        pharmacies = [{"actor": one | {"type": "Organization"}} for one in elements(request, "performer")]
        answer = put(
            {"subject": reference("Patient", patient)},
            medicationCodeableConcept=order.get("medicationCodeableConcept"),
            medicationReference=order.get("medicationReference"),
            authorizingPrescription=[reference("MedicationRequest", prescription)],
            performer=[{"actor": pharmacist}, *pharmacies],
        )
        if declined:
            return put(answer, status="declined", statusReasonCodeableConcept={"text": declined}, whenPrepared=now())
        if unknown_modifiers(order) and not modifiers_checked:
            raise CareError(UNCHECKED, "modifiers_checked")
        if task.has_new_allergy and not allergy_checked:
            raise CareError(NEW_ALLERGY, "allergy_checked")
        checked = [_CHECKED] * bool(unknown_modifiers(order)) + [_ALLERGY_CHECKED] * task.has_new_allergy
        put(answer, extension=[{"url": url, "valueBoolean": True} for url in checked])
        amounts = {"quantity": request.get("quantity"), "daysSupply": request.get("expectedSupplyDuration")}
        return put(answer, status="completed", whenHandedOver=now(), **amounts)

    def tell(chain: Chain, answer: str, _: str) -> None:
        deed, link = "declined" if declined else "dispensed", Link("record", (patient, "MedicationDispense", answer))
        notify(chain, patient_if_reader(chain, answer), f"A pharmacy has {deed} a prescription of yours.", link)

    return gate.write(by, [Answer(queue_of(by), prescription, after=after, make=make, tell=tell)]).records[0]
