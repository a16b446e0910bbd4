"""The work of doctors and nurses in a chart."""

from collections.abc import Mapping
from functools import partial

from ehr import gate
from ehr.fhir.codec import Resource
from ehr.fhir.elements import Element, text
from ehr.fhir.status import A_DUPLICATE, in_error, is_in_error, status_of
from ehr.fhir.stays import LABORATORY, RADIOLOGY, UNDER_WAY, department_of, is_open_order
from ehr.fhir.systems import HL7, SNOMED
from ehr.metadata.ids import owner_of
from ehr.workflows import saving
from ehr.workflows.entries.clinical import Document, Result, attachment, labels_of
from ehr.workflows.entries.measures import TESTS, VITALS
from ehr.workflows.entries.terms import DIAGNOSES, SERVICES, hl7
from ehr.workflows.saving import CareError, FormEntry, now, put, reference, signature
from policies.actors import Actor

SETTINGS = {"AMB": "ambulatory", "EMER": "emergency", "IMP": "inpatient encounter", "VR": "virtual"}
MISTAKES = ("Recorded for the wrong patient", A_DUPLICATE, "It never happened, or is not true")
RETRACTABLE = frozenset(
    {"AllergyIntolerance", "Condition", "DocumentReference", "Encounter", "MedicationRequest", "Observation"}
    | {"DiagnosticReport", "Immunization", "Procedure", "RiskAssessment", "ServiceRequest"}
)
_ORDERS = {LABORATORY: ("108252007", "Laboratory procedure"), RADIOLOGY: ("363679005", "Imaging")}


def open_encounter(*, by: Actor, patient: str, service: str, setting: str, reason: str = "") -> str:
    """Opens an encounter. A sensitive reason labels it, its entries and its claim."""
    if setting not in SETTINGS or not SERVICES.code(service):
        raise CareError("Choose a kind of encounter and a setting from the lists.")
    encounter = {
        "resourceType": "Encounter",
        "status": "in-progress",
        "class": {"system": f"{HL7}v3-ActCode", "code": setting, "display": SETTINGS[setting]},
        "type": [SERVICES.concept(service)],
        "subject": reference("Patient", patient),
        "participant": [{"individual": signature(by)}],
        "period": {"start": now()},
    }
    put(encounter, reasonCode=[DIAGNOSES.concept(reason)] if reason.strip() else None)
    return saving.add(by, patient, [saving.new(encounter)])[0]


def close_encounter(*, by: Actor, encounter: str, after: int) -> None:
    """Finishes the encounter, which then waits for billing."""
    copy = saving.latest(by, "Encounter", encounter, after)
    if not is_open(copy):
        raise CareError("This encounter is not open.")
    saving.amend(by, put(copy, status="finished", period=put({}, start=text(copy, "period.start"), end=now())))


def is_open(encounter: Resource) -> bool:
    return status_of(encounter) in UNDER_WAY


def record_vitals(*, by: Actor, patient: str, readings: Mapping[str, str], encounter: str = "") -> None:
    """Saves all of the readings or none. `readings` maps each LOINC code to the value as it was typed."""
    within, submissions = _within(by, patient, encounter), []
    for code, typed in readings.items():
        if typed.strip():
            try:
                blank = _blank(by, patient, "Observation", within)
                observation = Result(test=VITALS[code].name, value=typed).into(blank)
            except CareError as error:
                raise CareError(str(error), code) from None
            submissions.append(saving.new(observation))
    if not submissions:
        raise CareError("Enter at least one vital sign.")
    saving.add(by, patient, submissions)


def record(*, by: Actor, patient: str, entry: FormEntry, encounter: str = "") -> str:
    """Saves a result, a diagnosis, an allergy or a note, and returns its id."""
    resource = entry.into(_blank(by, patient, entry.TYPE, _within(by, patient, encounter)))
    check = partial(entry.check, by, patient, entry.field_names)
    return saving.add(by, patient, [saving.new(resource, entry.labels)], check=check)[0]


def attach(*, by: Actor, patient: str, document: Document, content: bytes, encounter: str = "") -> str:
    resource = document.into(_blank(by, patient, document.TYPE, _within(by, patient, encounter)))
    return saving.add(by, patient, [saving.new(put(resource, content=attachment(content)), document.labels)])[0]


def order(*, by: Actor, patient: str, department: str, test: str, reason: str = "", encounter: str = "") -> str:
    """Orders a test. The department can then see who the patient is, and its own orders and results."""
    if department not in _ORDERS or not test.strip():
        raise CareError("An order needs a department and a test.")
    code, display = _ORDERS[department]
    request = put(
        blank_order(by, patient, "ServiceRequest", encounter),
        category=[{"coding": [{"system": SNOMED, "code": code, "display": display}]}],
        code=TESTS.concept(test),
        reasonCode=[DIAGNOSES.concept(reason)] if reason.strip() else None,
    )
    return saving.add(by, patient, [saving.new(request)])[0]


def complete_order(*, by: Actor, order: str, after: int) -> None:
    """Completes an order. The access that it gave the department ends after the handover period."""
    copy = saving.latest(by, "ServiceRequest", order, after)
    if not awaits_department(copy):
        raise CareError("This order is not open.")
    saving.amend(by, put(copy, status="completed"))


def awaits_department(order: Resource) -> bool:
    return is_open_order(order) and bool(department_of(order))


def report_imaging(
    *,
    by: Actor,
    patient: str,
    study: str,
    findings: str,
    categories: frozenset[str],
    encounter: str = "",
) -> str:
    report = put(
        {"resourceType": "DiagnosticReport", "status": "final", "subject": reference("Patient", patient)},
        category=[hl7("v2-0074", "RAD")],
        code={"text": study.strip()},
        encounter=_within(by, patient, encounter),
        effectiveDateTime=now(),
        resultsInterpreter=[signature(by)],
        conclusion=findings.strip(),
    )
    return saving.add(by, patient, [saving.new(report, categories)])[0]


def mark_in_error(*, by: Actor, name: str, record: str, after: int, reason: str) -> None:
    """Retracts a record, which stays in the chart with all its versions. `gate.dependents` handles the effects."""
    copy = saving.latest(by, name, record, after)
    if name not in RETRACTABLE or is_in_error(copy) or reason not in MISTAKES:
        raise CareError("This record can't be marked as entered in error for that reason, or is so marked already.")
    saving.amend(by, in_error(copy, reason), labels=labels_of(copy) if name == "DocumentReference" else None)


def _within(by: Actor, patient: str, encounter: str) -> Element | None:
    if not encounter:
        return None
    if owner_of(encounter) != patient or is_in_error(gate.read(by, gate.Record("Encounter", encounter)).resources[0]):
        raise CareError("Choose one of this patient's encounters.", "encounter")
    return reference("Encounter", encounter)


def blank_order(by: Actor, patient: str, name: str, encounter: str) -> Resource:
    """Returns the elements that a prescription and a referral have in common."""
    order = {"resourceType": name, "status": "active", "intent": "order", "subject": reference("Patient", patient)}
    return put(order, encounter=_within(by, patient, encounter), authoredOn=now(), requester=signature(by))


def _blank(by: Actor, patient: str, name: str, encounter: Element | None) -> Resource:
    subject, author = reference("Patient", patient), signature(by)
    match name:
        case "Observation":
            return put({}, status="final", subject=subject, encounter=encounter, performer=[author])
        case "Condition":
            return put({}, subject=subject, encounter=encounter, recordedDate=now(), recorder=author)
        case "AllergyIntolerance":
            return put({}, patient=subject, encounter=encounter, recordedDate=now(), recorder=author)
    context = encounter and {"encounter": [encounter]}
    return put({}, status="current", subject=subject, date=now(), author=[author], context=context)
