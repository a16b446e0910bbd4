"""Coverage, and each visit's Claim with the insurer's answer to it."""

from copy import deepcopy
from datetime import date, timedelta
from decimal import Decimal

from ehr.fhir.codec import Resource
from ehr.fhir.systems import ICD10CM, LOINC, SNOMED
from wardkey.demo.synthetic.fhir.directory import organisation
from wardkey.demo.synthetic.fhir.elements import Folder, concept, hl7, link, present
from wardkey.demo.synthetic.history import Visit
from wardkey.demo.synthetic.hospital import HOSPITAL, INSURERS
from wardkey.demo.synthetic.knowledge.care import ROUTINE
from wardkey.demo.synthetic.people import Cover, Person

CENT = Decimal("0.01")
INFLATION = Decimal("1.035")  # a year; the tables hold this year's prices
INSURER_PAYS = dict(zip(INSURERS, (Decimal("0.80"), Decimal("0.70")), strict=True))


def add_coverage(folder: Folder, person: Person, cover: Cover, mother: str | None) -> str:
    current = cover.end == date.max
    return folder.add(
        "Coverage",
        status="active" if current else "cancelled",
        type=hl7("v3-ActCode", "PPO"),
        subscriber=link(mother) or folder.subject,
        subscriberId=f"{cover.insurer[0]}{cover.start:%y%j}{person.numbers.mrn[-5:]}",
        beneficiary=folder.subject,
        relationship=hl7("subscriber-relationship", "child" if mother else "self"),
        period=present(start=cover.start.isoformat(), end=None if current else cover.end.isoformat()),
        payor=[organisation(cover.insurer)],
    )


def add_bill(folder: Folder, visit: Visit, encounter: str, coverage: str | None, today: date) -> None:
    """A visit that the patient pays for gets a Claim with no insurer, and nothing else."""
    insurer = visit.cover.insurer if visit.cover else None
    ended = visit.day + timedelta(visit.nights)
    diagnoses = [(course.illness.icd, course.illness.name) for course in visit.courses]
    if visit.reason is None:
        diagnoses.insert(0, ROUTINE[visit.service])
    items = _items(visit, encounter, today)
    total = sum((item["net"]["value"] for item in items), Decimal(0))
    insurance = {"focal": True, "coverage": present(reference=coverage, display=insurer or "Self-pay")}
    shared: Resource = {
        "status": "active",
        "type": hl7("claim-type", "professional" if visit.service.setting == "AMB" else "institutional"),
        "use": "claim",
        "patient": folder.subject,
        "billablePeriod": {"start": visit.day.isoformat(), "end": ended.isoformat()},
        "insurer": organisation(insurer) if insurer else None,
        "provider": organisation(HOSPITAL),
        "diagnosis": [
            {"sequence": sequence, "diagnosisCodeableConcept": concept(ICD10CM, *diagnosis)}
            for sequence, diagnosis in enumerate(diagnoses, 1)
        ],
        "item": items,
    }
    claim = folder.add(
        "Claim",
        **shared,
        created=ended.isoformat(),
        priority=hl7("processpriority", "normal"),
        insurance=[{"sequence": 1, **insurance}],
        total=_money(total),
    )
    answered = ended + timedelta(9)
    if insurer and answered <= today:
        paid = total * INSURER_PAYS[insurer]
        folder.add(
            "ExplanationOfBenefit",
            **deepcopy(shared),  # so that a caller who edits one resource leaves the other alone
            created=answered.isoformat(),
            claim=link(claim),
            outcome="complete",
            insurance=[deepcopy(insurance)],
            total=[
                {"category": hl7("adjudication", "submitted"), "amount": _money(total)},
                {"category": hl7("adjudication", "benefit"), "amount": _money(paid)},
            ],
            payment={"date": answered.isoformat(), "amount": _money(paid)},
        )


def _items(visit: Visit, encounter: str, today: date) -> list[Resource]:
    service = visit.service
    charges = [(concept(SNOMED, service.term.snomed, service.term.name), service.price * max(visit.nights, 1))]
    charges += [(concept(LOINC, panel.loinc, panel.name), panel.price) for panel in visit.panels]
    return [
        {
            "sequence": sequence,
            "productOrService": product,
            "servicedDate": visit.day.isoformat(),
            "net": _money(price * INFLATION ** (visit.day.year - today.year)),
            "encounter": [link(encounter)],
        }
        for sequence, (product, price) in enumerate(charges, 1)
    ]


def _money(amount: Decimal) -> Resource:
    return {"value": amount.quantize(CENT), "currency": "USD"}
