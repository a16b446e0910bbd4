"""Results, doses and charges must be JSON numbers: one that came as text would show in the chart as no value."""

from decimal import Decimal

from ehr.fhir.codec import Resource
from ehr.fhir.elements import values

_DOSE = "doseAndRate.doseQuantity.value"
_AMOUNTS = {
    "Observation": ("valueQuantity.value", "component.valueQuantity.value"),
    "MedicationRequest": (f"dosageInstruction.{_DOSE}", "dispenseRequest.quantity.value"),
    "MedicationDispense": (f"dosageInstruction.{_DOSE}", "quantity.value"),
    "MedicationStatement": (f"dosage.{_DOSE}",),
    "MedicationAdministration": ("dosage.dose.value",),
    "Claim": ("total.value", "item.net.value"),
    "ClaimResponse": ("total.amount.value", "payment.amount.value"),
    "ExplanationOfBenefit": ("total.amount.value", "payment.amount.value"),
}


def unreadable_amount(resource: Resource) -> str | None:
    """Why an amount can't be read, if one can't."""
    for path in _AMOUNTS.get(resource["resourceType"], ()):
        if any(type(value) not in (int, Decimal, float) for value in values(resource, path)):
            return f"its {path} is not a number; write it without quotes, or leave it out"
    return None
