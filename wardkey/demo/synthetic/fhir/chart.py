"""A whole history as one Bundle, with its encounters, problems, prescriptions, notes and the rest."""

from base64 import b64encode
from datetime import date, timedelta

from ehr.fhir.codec import Resource
from ehr.fhir.systems import CVX, HL7, ICD10CM, LOINC, RXNORM, SNOMED, UCUM
from wardkey.demo.synthetic.fhir import billing, identity
from wardkey.demo.synthetic.fhir.directory import organisation, practitioner
from wardkey.demo.synthetic.fhir.elements import Folder, coding, collection, concept, hl7, link, present
from wardkey.demo.synthetic.fhir.results import add_results
from wardkey.demo.synthetic.history import History, Prescription, Visit
from wardkey.demo.synthetic.hospital import HOSPITAL, PARTNER
from wardkey.demo.synthetic.knowledge.acute import ACUTE
from wardkey.demo.synthetic.knowledge.prevention import Allergy, Term
from wardkey.demo.synthetic.people import Course, Person


def bundle(history: History) -> Resource:
    person, today = history.person, history.today
    folder = Folder(identity.patient(person))
    mother = identity.add_mother(folder, person) if person.mother else None
    coverages = {cover: billing.add_coverage(folder, person, cover, mother) for cover in person.cover}
    for allergy in person.allergies:
        _add_allergy(folder, person, allergy)

    encounters = {visit: _add_encounter(folder, visit) for visit in history.visits}
    diagnosed = {v.reason: encounter for v, encounter in encounters.items() if v.reason and v.reason.onset == v.day}
    conditions = {
        course: _add_condition(folder, course, diagnosed.get(course), today)
        for course in person.courses
        if course.illness.diagnosis
    }
    for prescription in history.prescriptions:
        encounter = encounters[prescription.visit] if prescription.visit else None
        _add_prescription(folder, history, prescription, encounter, conditions.get(prescription.course))

    for visit, encounter in encounters.items():
        ask_smoking = visit is history.last_check_up and person.age(visit.day) > 13
        add_results(folder, person, visit, encounter, ask_smoking=ask_smoking)
        if visit.note:
            _add_note(folder, visit, visit.note, encounter)
        if visit is history.referral and (course := person.referred_for):
            _add_referral(folder, visit, course, encounter, conditions[course])
        billing.add_bill(folder, visit, encounter, coverages[visit.cover] if visit.cover else None, today)

    for day, vaccine in history.vaccinations:
        folder.add(
            "Immunization",
            status="completed",
            vaccineCode=concept(CVX, vaccine.cvx, vaccine.name),
            patient=folder.subject,
            occurrenceDateTime=day.isoformat(),
        )
    return collection(folder.resources)


def _snomed(term: Term) -> Resource:
    return concept(SNOMED, term.snomed, term.name)


def _reason(course: Course) -> list[Resource]:
    return [concept(SNOMED, course.illness.snomed, course.illness.name)]


def _add_allergy(folder: Folder, person: Person, allergy: Allergy) -> None:
    folder.add(
        "AllergyIntolerance",
        clinicalStatus=hl7("allergyintolerance-clinical", "active"),
        verificationStatus=hl7("allergyintolerance-verification", "confirmed"),
        type="allergy",
        category=[allergy.category],
        criticality="low" if allergy.severity == "mild" else "high",
        code=_snomed(allergy.substance),
        patient=folder.subject,
        recordedDate=person.since.isoformat(),
        reaction=[{"manifestation": [_snomed(allergy.reaction)], "severity": allergy.severity}],
    )


def _add_encounter(folder: Folder, visit: Visit) -> str:
    end = visit.start + timedelta(visit.nights, minutes=30 if visit.service.setting == "AMB" else 200)
    return folder.add(
        "Encounter",
        status="finished",
        **{"class": coding(HL7 + "v3-ActCode", visit.service.setting)},
        type=[_snomed(visit.service.term)],
        subject=folder.subject,
        participant=[{"type": [hl7("v3-ParticipationType", "PPRF")], "individual": practitioner(visit.doctor)}],
        period={"start": visit.start.isoformat(), "end": end.isoformat()},
        reasonCode=[reason for course in visit.courses for reason in _reason(course)],
        serviceProvider=organisation(HOSPITAL),
    )


def _add_condition(folder: Folder, course: Course, encounter: str | None, today: date) -> str:
    illness = course.illness
    over = course.end <= today
    return folder.add(
        "Condition",
        clinicalStatus=hl7("condition-clinical", "resolved" if over else "active"),
        verificationStatus=hl7("condition-ver-status", "confirmed"),
        category=[hl7("condition-category", "encounter-diagnosis" if illness in ACUTE else "problem-list-item")],
        code={
            "coding": [coding(SNOMED, illness.snomed, illness.name), coding(ICD10CM, illness.icd)],
            "text": illness.name,
        },
        subject=folder.subject,
        encounter=link(encounter),
        onsetDateTime=course.onset.isoformat(),
        abatementDateTime=course.end.isoformat() if over else None,
        recordedDate=course.onset.isoformat(),
    )


def _add_prescription(
    folder: Folder, history: History, prescription: Prescription, encounter: str | None, condition: str | None
) -> None:
    person, drug, course = history.person, prescription.drug, prescription.course
    over = prescription.end <= history.today
    folder.add(
        "MedicationRequest",
        status="stopped" if prescription.stopped_for else "completed" if over else "active",
        statusReason={"text": prescription.stopped_for} if prescription.stopped_for else None,
        intent="order",
        medicationCodeableConcept=concept(RXNORM, drug.rxnorm, drug.name),
        subject=folder.subject,
        encounter=link(encounter),
        authoredOn=prescription.start.isoformat(),
        requester=practitioner(prescription.visit.doctor if prescription.visit else person.doctor),
        reasonCode=None if condition else _reason(course),
        reasonReference=[{"reference": condition, "display": course.illness.name}] if condition else None,
        dosageInstruction=[{"text": f"{drug.dosage}, for {drug.days} days" if drug.days else drug.dosage}],
        dispenseRequest={
            "validityPeriod": present(
                start=prescription.start.isoformat(), end=prescription.end.isoformat() if over else None
            ),
            "expectedSupplyDuration": {"value": drug.days or 30, "unit": "days", "system": UCUM, "code": "d"},
            "performer": organisation(person.pharmacy),
        },
    )


def _add_note(folder: Folder, visit: Visit, note: str, encounter: str) -> None:
    kind = ("11506-3", "Progress note") if visit.service.setting == "AMB" else ("34111-5", "Emergency department note")
    folder.add(
        "DocumentReference",
        status="current",
        docStatus="final",
        type=concept(LOINC, *kind),
        subject=folder.subject,
        date=(visit.start + timedelta(minutes=30)).isoformat(),
        author=[practitioner(visit.doctor)],
        custodian=organisation(HOSPITAL),
        content=[
            {"attachment": {"contentType": "text/plain; charset=utf-8", "data": b64encode(note.encode()).decode()}}
        ],
        context={"encounter": [link(encounter)]},
    )


def _add_referral(folder: Folder, visit: Visit, course: Course, encounter: str, condition: str) -> None:
    folder.add(
        "ServiceRequest",
        status="active",
        intent="order",
        code={"coding": [coding(SNOMED, "3457005", "Patient referral")], "text": course.illness.referral},
        subject=folder.subject,
        encounter=link(encounter),
        authoredOn=visit.day.isoformat(),
        requester=practitioner(visit.doctor),
        performer=[organisation(PARTNER)],
        reasonReference=[link(condition)],
    )
