"""A bill as a Claim, and as the ExplanationOfBenefit that answers it."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from decimal import Decimal

from ehr.fhir.codec import Resource
from ehr.fhir.systems import HL7, RXNORM
from ehr.importers.synthea.bills import Bill, Charge
from ehr.importers.synthea.chart import NO_INSURANCE, Chart
from ehr.importers.synthea.codes import SYNTHEA
from ehr.importers.synthea.elements import OURS, concept, money, period, reference, term
from ehr.importers.synthea.identity import derived_id

_INSTITUTIONAL = frozenset({"inpatient", "emergency", "snf", "hospice"})
_CATEGORIES = {
    "submitted": concept(HL7 + "adjudication", "submitted", "Submitted Amount"),
    "primary": concept(HL7 + "adjudication", "benefit", "Benefit Amount"),
    "secondary": concept(OURS + "adjudication", "paid-by-secondary", "Paid by secondary insurer"),
    "patient": concept(OURS + "adjudication", "paid-by-patient", "Paid by patient"),
    "adjustment": concept(OURS + "adjudication", "adjustment", "Adjustment"),
    "outstanding": concept(OURS + "adjudication", "outstanding", "Outstanding"),
}


def _type(bill: Bill, chart: Chart) -> str:
    codings = [coding for charge in bill.charges for coding in charge.service["coding"] if coding]
    if {coding["system"] for coding in codings} == {RXNORM}:
        return "pharmacy"
    institutional = chart.encounter(bill.encounter).get("ENCOUNTERCLASS") in _INSTITUTIONAL
    return "institutional" if institutional else "professional"


def _coverage(payer: Resource) -> Resource:
    """Synthea doesn't say which plan paid, so the coverage is known by its payer's name or, failing that, id."""
    if payer["display"]:
        return {"display": payer["display"]}
    return {"identifier": {"system": SYNTHEA, "value": payer["reference"].removeprefix("Organization/")}}


def _item(sequence: int, charge: Charge, bill: Bill) -> Resource:
    return {
        "sequence": sequence,
        "diagnosisSequence": [place for place in charge.diagnoses if place in bill.diagnoses],
        "productOrService": charge.service,
        "servicedPeriod": period(charge.start, charge.end),
        "quantity": {"value": charge.quantity},
        "unitPrice": money(charge.unit_price),
        "net": money(charge.net),
        "encounter": [reference("Encounter", bill.encounter)],
    }


def _amounts(amounts: Mapping[str, Decimal | None]) -> list[Resource]:
    return [
        {"category": category, "amount": money(amounts[name])}
        for name, category in _CATEGORIES.items()
        if amounts.get(name) is not None
    ]


def claim_and_explanation(bill: Bill, chart: Chart) -> Iterator[tuple[str, Resource]]:
    directory = chart.directory
    primary, secondary = map(directory.payer, bill.payers)
    insurer = primary or {"display": NO_INSURANCE}
    payers = [insurer, secondary] if secondary and secondary["display"] != NO_INSURANCE else [insurer]
    organization, practitioner = chart.providers(bill.encounter)
    organization = organization or directory.organization(bill.place)
    practitioner = directory.practitioner(bill.practitioner) or practitioner
    end = max((charge.end for charge in bill.charges if charge.end), default=None)
    total = sum((charge.net or Decimal() for charge in bill.charges), Decimal()) if bill.charges else None
    # Only an item can tie a claim to its encounter, so a claim whose charges are not at hand still has one.
    charges = bill.charges or [Charge({"text": "Not itemised"}, None)]
    items = [_item(sequence, charge, bill) for sequence, charge in enumerate(charges, 1)]
    shared = {
        "status": "active",
        "type": term("claim-type", _type(bill, chart)),
        "use": "claim",
        "patient": reference("Patient", bill.row.patient),
        "billablePeriod": period(bill.start, end),
        "created": bill.start,
        "insurer": insurer,
        "provider": organization or practitioner or {"display": "Unknown"},
        "prescription": reference("MedicationRequest", bill.prescription),
        "careTeam": [practitioner and {"sequence": 1, "provider": practitioner}],
        "diagnosis": [
            {"sequence": place, "diagnosisCodeableConcept": chart.described(code)}
            for place, code in bill.diagnoses.items()
        ],
    }
    insurance = [{"focal": payer is insurer, "coverage": _coverage(payer)} for payer in payers]
    claim = {
        "resourceType": "Claim",
        **shared,
        "priority": term("processpriority", "normal"),
        "insurance": [{"sequence": sequence, **each} for sequence, each in enumerate(insurance, 1)],
        "item": items,
        "total": money(total),
    }
    yield bill.id, claim

    settled: defaultdict[str, Decimal] = defaultdict(Decimal)
    for charge in charges:
        for party, amount in charge.settled.items():
            settled[party] += amount
    explanation = {
        "resourceType": "ExplanationOfBenefit",
        **shared,
        "claim": reference("Claim", bill.id),
        "outcome": "complete" if bill.closed else "partial",
        "insurance": insurance,
        "item": [
            item | {"adjudication": _amounts({"submitted": charge.net, **charge.settled})}
            for item, charge in zip(items, charges, strict=True)
        ],
        "total": _amounts({"submitted": total, **settled, "outstanding": bill.outstanding}),
        "payment": {"amount": money(settled.get("primary", "0.00")) if bill.charges else None},
    }
    yield derived_id("explanation", bill.id), explanation
