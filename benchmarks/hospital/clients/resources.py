"""The population's records as FHIR resources, in the form in which the hospital's EHR would export them."""

from base64 import b64encode
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime, timedelta
from random import Random
from typing import Any

from benchmarks.hospital.model import medicine
from benchmarks.hospital.model.medicine import Code, Illness
from benchmarks.hospital.model.population import INSURERS, PHARMACIES, Person, Record, records_of

Json = dict[str, Any]

MRN_SYSTEM = "https://general.example/mrn"
KEY_SYSTEM = "https://general.example/record"
LOINC = "http://loinc.org"

_HL7 = "http://terminology.hl7.org/CodeSystem/"
_ICD = "http://hl7.org/fhir/sid/icd-10-cm"
_RXNORM = "http://www.nlm.nih.gov/research/umls/rxnorm"
_SNOMED = "http://snomed.info/sct"
_AUTHORS = 200
_FIRST_DAY, _HISTORY = datetime.fromisoformat("2015-01-05T09:00:00Z"), timedelta(days=3640)
_HOSPITAL = {"reference": "Organization/general", "display": "General Hospital"}
_MEASUREMENTS = medicine.VITALS + medicine.ANALYTES


def directory() -> Json:
    """The organisations and the authors that the charts cite."""
    organisations = [{"resourceType": "Organization", "id": "general", "name": _HOSPITAL["display"]}]
    organisations += [{"resourceType": "Organization", "id": _slug(one), "name": one} for one in INSURERS + PHARMACIES]
    authors = [
        {"resourceType": "Practitioner", "id": f"author-{number}", "name": [{"family": f"Author {number}"}]}
        for number in range(_AUTHORS)
    ]
    return _collection([*organisations, *authors])


def bundle(person: Person) -> Json:
    records = records_of(person)
    return _collection(map(_Chart(person, records).resource, records))


def note_text(person: Person, record: Record) -> str:
    lines = [
        f"Progress note {record.key}",
        "",
        f"{person.given} came to the clinic for a planned visit, and walked in without help.",
        medicine.ORDINARY[record.item].sentence,
        *([medicine.SENSITIVE[record.about].sentence] if record.about else []),
        "The chest is clear, the heart sounds are normal and the abdomen is soft.",
        "We went through the results together, and agreed to meet again in three months.",
    ]
    if record.quotes_secrets:
        lines.append(f"The front desk confirmed the number {person.ssn} and collected {medicine.CHARGE_IN_NOTES}.")
    return "\n".join(lines)


def consent(patient: str, provision: Json, scope: str = "patient-privacy") -> Json:
    return {
        "resourceType": "Consent",
        "status": "active",
        "scope": hl7("consentscope", scope),
        "category": [concept(LOINC, Code("59284-0", "Patient Consent"))],
        "patient": {"reference": f"Patient/{patient}"},
        "policy": [{"uri": "urn:wardkey:policy"}],
        "provision": provision,
    }


def labels(categories: Iterable[str]) -> list[Json]:
    return [{"system": f"{_HL7}v3-ActCode", "code": category} for category in categories]


def concept(system: str, code: Code) -> Json:
    return {"coding": [{"system": system, "code": code.code, "display": code.display}], "text": code.display}


def hl7(system: str, code: str) -> Json:
    return {"coding": [{"system": _HL7 + system, "code": code}]}


def measured(measurement: medicine.Measurement, rng: Random) -> Json:
    """The elements of an Observation that say what was measured, and the result."""
    value, unit = round(rng.uniform(measurement.low, measurement.high), 1), measurement.unit
    return {
        "status": "final",
        "category": [hl7("observation-category", "vital-signs" if measurement in medicine.VITALS else "laboratory")],
        "code": concept(LOINC, Code(measurement.code, measurement.display)),
        "valueQuantity": {"value": value, "unit": unit, "system": "http://unitsofmeasure.org", "code": unit},
    }


def _collection(resources: Iterable[Json]) -> Json:
    return {"resourceType": "Bundle", "type": "collection", "entry": [{"resource": one} for one in resources]}


def _slug(name: str) -> str:
    return name.lower().replace(" ", "-")


def _organisation(name: str) -> Json:
    return {"reference": f"Organization/{_slug(name)}", "display": name}


def _illness(record: Record) -> Illness:
    return medicine.SENSITIVE[record.about] if record.about else medicine.ORDINARY[record.item]


class _Chart:
    """Turns one person's records into resources, in order, so that each can cite the latest of another type."""

    def __init__(self, person: Person, records: Sequence[Record]) -> None:
        self._person, self._rng = person, Random(f"values {person.seed} {person.number}")
        self._between_visits = _HISTORY / records[-1].visit
        self._earlier: dict[str, list[Json]] = {}
        self._coverages = {one.addressee: f"Coverage/{one.key}" for one in records if one.type == "Coverage"}
        self._elements: dict[str, Callable[[Record], Json]] = {
            "Patient": self._patient,
            "Coverage": self._coverage,
            "AllergyIntolerance": self._allergy,
            "Consent": self._consent,
            "Encounter": self._encounter,
            "Observation": self._observation,
            "DiagnosticReport": self._report,
            "Condition": self._condition,
            "MedicationRequest": self._prescription,
            "Procedure": self._procedure,
            "Immunization": self._immunization,
            "DocumentReference": self._note,
            "Claim": self._claim,
            "ExplanationOfBenefit": self._explanation,
        }

    def resource(self, record: Record) -> Json:
        named = {
            "resourceType": record.type,
            "id": record.key,
            "identifier": [{"system": KEY_SYSTEM, "value": record.key}],
        }
        resource = named | self._elements[record.type](record)
        self._earlier.setdefault(record.type, []).append({"reference": f"{record.type}/{record.key}"})
        return resource

    def _latest(self, type_: str) -> Json:
        return self._earlier[type_][-1]

    def _time(self, visit: int, minutes: int = 0) -> str:
        return (_FIRST_DAY + self._between_visits * visit + timedelta(minutes=minutes)).isoformat(timespec="seconds")

    def _author(self, record: Record) -> Json:
        return {"reference": f"Practitioner/author-{(self._person.number + record.visit % 3) % _AUTHORS}"}

    def _in_visit(self) -> Json:
        return {"subject": self._latest("Patient"), "encounter": self._latest("Encounter")}

    def _patient(self, record: Record) -> Json:
        person = self._person
        return {
            "identifier": [
                {"type": hl7("v2-0203", "MR"), "system": MRN_SYSTEM, "value": person.mrn},
                {"type": hl7("v2-0203", "SS"), "system": "http://hl7.org/fhir/sid/us-ssn", "value": person.ssn},
            ],
            "name": [{"use": "official", "family": person.family, "given": [person.given]}],
            "telecom": [{"system": "phone", "value": person.phone, "use": "home"}],
            "gender": person.sex,
            "birthDate": person.born.isoformat(),
            "address": [{"line": [f"{person.number + 1} Mill Lane"], "city": "Springfield", "state": "MA"}],
        }

    def _coverage(self, record: Record) -> Json:
        period = {"start": "2015-01-01"} if record.current else {"start": "2010-01-01", "end": self._time(2)[:10]}
        payor = [_organisation(record.addressee)]
        return {"status": "active", "beneficiary": self._latest("Patient"), "period": period, "payor": payor}

    def _allergy(self, record: Record) -> Json:
        return {
            "clinicalStatus": hl7("allergyintolerance-clinical", "active"),
            "category": ["medication"],
            "code": concept(_RXNORM, medicine.SENSITIVE_ALLERGEN if record.about else medicine.ALLERGEN),
            "patient": self._latest("Patient"),
            "recordedDate": self._time(0),
        }

    def _consent(self, record: Record) -> Json:
        patient = f"{self._person.number}.0"
        if record.about:
            return consent(patient, {"type": "deny", "securityLabel": labels([record.about])})
        purpose = {"system": f"{_HL7}v3-ActReason", "code": "HRESCH"}
        return consent(patient, {"type": "permit", "purpose": [purpose]}, scope="research")

    def _encounter(self, record: Record) -> Json:
        return {
            "status": "finished",
            "class": {"system": f"{_HL7}v3-ActCode", "code": "AMB"},
            "type": [concept(_SNOMED, Code("185349003", "Encounter for check up"))],
            "subject": self._latest("Patient"),
            "participant": [{"type": [hl7("v3-ParticipationType", "PPRF")], "individual": self._author(record)}],
            "period": {"start": self._time(record.visit), "end": self._time(record.visit, 40)},
            "reasonCode": [concept(_ICD, _illness(record).diagnosis)],
            "serviceProvider": _HOSPITAL,
        }

    def _observation(self, record: Record) -> Json:
        times = {"effectiveDateTime": self._time(record.visit, 5), "issued": self._time(record.visit, 30)}
        return measured(_MEASUREMENTS[record.item], self._rng) | self._in_visit() | times

    def _report(self, record: Record) -> Json:
        return self._in_visit() | {
            "status": "final",
            "category": [hl7("v2-0074", "LAB")],
            "code": concept(LOINC, medicine.PANEL),
            "effectiveDateTime": self._time(record.visit, 5),
            "performer": [_HOSPITAL],
            "result": self._earlier["Observation"][-len(medicine.ANALYTES) :],
        }

    def _condition(self, record: Record) -> Json:
        return self._in_visit() | {
            "clinicalStatus": hl7("condition-clinical", "active"),
            "verificationStatus": hl7("condition-ver-status", "confirmed"),
            "category": [hl7("condition-category", "encounter-diagnosis")],
            "code": concept(_ICD, _illness(record).diagnosis),
            "onsetDateTime": self._time(record.visit),
        }

    def _prescription(self, record: Record) -> Json:
        return self._in_visit() | {
            "status": "active" if record.current else "completed",
            "intent": "order",
            "medicationCodeableConcept": concept(_RXNORM, _illness(record).medicine),
            "authoredOn": self._time(record.visit, 20),
            "requester": self._author(record),
            "reasonReference": [self._latest("Condition")],
            "dosageInstruction": [{"timing": {"repeat": {"frequency": 1, "period": 1, "periodUnit": "d"}}}],
            "dispenseRequest": {"performer": _organisation(record.addressee)},
        }

    def _procedure(self, record: Record) -> Json:
        done = {"code": concept(_SNOMED, medicine.PROCEDURE), "performedDateTime": self._time(record.visit, 10)}
        return {"status": "completed"} | self._in_visit() | done

    def _immunization(self, record: Record) -> Json:
        return {
            "status": "completed",
            "vaccineCode": concept("http://hl7.org/fhir/sid/cvx", medicine.VACCINE),
            "patient": self._latest("Patient"),
            "encounter": self._latest("Encounter"),
            "occurrenceDateTime": self._time(record.visit, 15),
        }

    def _note(self, record: Record) -> Json:
        text = b64encode(note_text(self._person, record).encode()).decode()
        return {
            "status": "current",
            "type": concept(LOINC, Code("11506-3", "Progress note")),
            "subject": self._latest("Patient"),
            "date": self._time(record.visit, 35),
            "author": [self._author(record)],
            "content": [{"attachment": {"contentType": "text/plain; charset=utf-8", "data": text}}],
            "context": {"encounter": [self._latest("Encounter")]},
        }

    def _claim(self, record: Record) -> Json:
        charge = {"value": 120 + (self._person.number + 37 * record.visit) % 400 + 0.75, "currency": "USD"}
        service = concept("http://www.ama-assn.org/go/cpt", Code("99213", "Office visit"))
        payer = record.addressee
        coverage = {"reference": self._coverages[payer]} if payer else {"display": "NO_INSURANCE"}
        return {
            "status": "active",
            "type": hl7("claim-type", "professional"),
            "use": "claim",
            "patient": self._latest("Patient"),
            "created": self._time(record.visit, 60),
            **({"insurer": _organisation(payer)} if payer else {}),
            "provider": _HOSPITAL,
            "priority": hl7("processpriority", "normal"),
            "insurance": [{"sequence": 1, "focal": True, "coverage": coverage}],
            "item": [
                {"sequence": 1, "productOrService": service, "encounter": [self._latest("Encounter")], "net": charge}
            ],
            "total": charge,
        }

    def _explanation(self, record: Record) -> Json:
        claim = self._claim(record)
        del claim["priority"], claim["insurance"][0]["sequence"]
        total = [{"category": hl7("adjudication", "submitted"), "amount": claim["total"]}]
        return claim | {"claim": self._latest("Claim"), "outcome": "complete", "total": total}
