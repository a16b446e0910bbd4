"""The clinical tables in which one row is one resource."""

import re

from ehr.fhir.codec import Resource
from ehr.fhir.systems import HL7, SNOMED
from ehr.importers.synthea.chart import Chart, code_of, reason_of
from ehr.importers.synthea.codes import SYNTHEA
from ehr.importers.synthea.elements import CORE, OURS, coding, concept, costs, extension, period, reference, term
from ehr.importers.synthea.rows import Row

_CLASSES = {
    **dict.fromkeys(("ambulatory", "outpatient", "wellness", "urgentcare"), "AMB"),
    **dict.fromkeys(("inpatient", "snf"), "IMP"),
    **dict.fromkeys(("home", "hospice"), "HH"),
    "emergency": "EMER",
    "virtual": "VR",
}
_GS1_UDI = re.compile(r"\(01\)(?P<device>\d{14})(?:\(1[17]\)\d{6})*(?:\(10\)(?P<lot>\w+))?(?:\(21\)(?P<serial>\w+))?")


def about(row: Row, patient: str = "subject") -> Resource:
    """The row's patient, under the name that its resource type uses, and its encounter."""
    return {patient: reference("Patient", row.patient), "encounter": _encounter_of(row)}


def _encounter_of(row: Row) -> Resource | None:
    return reference("Encounter", row.cells.get("ENCOUNTER"))


def _span(row: Row) -> Resource:
    return period(row.cells["START"], row.cells.get("STOP"))


def encounter(row: Row, chart: Chart) -> Resource:
    cells = row.cells
    organization, practitioner = chart.providers(cells["ID"])
    setting = cells.get("ENCOUNTERCLASS", "")
    return {
        "resourceType": "Encounter",
        "extension": [
            extension(OURS + "encounter-class", "String", setting or None),
            *costs(cells, "BASE_ENCOUNTER_COST", "TOTAL_CLAIM_COST", "PAYER_COVERAGE"),
        ],
        "identifier": [{"use": "official", "system": SYNTHEA, "value": cells["ID"]}],
        "status": "finished" if "STOP" in cells else "unknown",
        "class": coding(HL7 + "v3-ActCode", _CLASSES.get(setting)) or coding(HL7 + "v3-NullFlavor", "UNK"),
        "type": [code_of(row)],
        "subject": reference("Patient", row.patient),
        "participant": [practitioner and {"type": [term("v3-ParticipationType", "PPRF")], "individual": practitioner}],
        "period": _span(row),
        "reasonCode": [reason_of(row)],
        "serviceProvider": organization,
    }


def condition(row: Row, _: Chart) -> Resource:
    return {
        "resourceType": "Condition",
        "clinicalStatus": term("condition-clinical", "resolved" if "STOP" in row.cells else "active"),
        "verificationStatus": term("condition-ver-status", "confirmed"),
        "category": [term("condition-category", "encounter-diagnosis")],
        "code": code_of(row),
        **about(row),
        "onsetDateTime": row.cells["START"],
        "abatementDateTime": row.cells.get("STOP"),
        "recordedDate": row.cells["START"],
    }


def _reaction(cells: dict[str, str], n: int) -> Resource | None:
    code, display, severity = (cells.get(f"{column}{n}") for column in ("REACTION", "DESCRIPTION", "SEVERITY"))
    if not (code or display or severity):
        return None
    manifestation = concept(SNOMED, code, display) if code or display else term("v3-NullFlavor", "UNK")
    return {"manifestation": [manifestation], "severity": severity}


def allergy(row: Row, _: Chart) -> Resource:
    cells = row.cells
    return {
        "resourceType": "AllergyIntolerance",
        "extension": [extension(CORE + "allergyintolerance-resolutionDate", "DateTime", cells.get("STOP"))],
        "clinicalStatus": term("allergyintolerance-clinical", "inactive" if "STOP" in cells else "active"),
        "verificationStatus": term("allergyintolerance-verification", "confirmed"),
        "type": cells.get("TYPE"),
        "category": [cells.get("CATEGORY")],
        "code": code_of(row),
        **about(row, "patient"),
        "recordedDate": cells["START"],
        "reaction": [_reaction(cells, 1), _reaction(cells, 2)],
    }


def care_plan(row: Row, chart: Chart) -> Resource:
    return {
        "resourceType": "CarePlan",
        "extension": [extension(CORE + "workflow-reasonCode", "CodeableConcept", reason_of(row))],
        "status": "completed" if "STOP" in row.cells else "active",
        "intent": "order",
        "category": [concept("http://hl7.org/fhir/us/core/CodeSystem/careplan-category", "assess-plan"), code_of(row)],
        **about(row),
        "period": _span(row),
        "addresses": [chart.condition_behind(row)],
    }


def medication(row: Row, chart: Chart) -> Resource:
    cells = row.cells
    dispenses = int(cells.get("DISPENSES", 0))
    organization, practitioner = chart.providers(cells.get("ENCOUNTER"))
    return {
        "resourceType": "MedicationRequest",
        "extension": costs(cells, "BASE_COST", "PAYER_COVERAGE", "TOTALCOST"),
        "status": "stopped" if "STOP" in cells else "active",
        "intent": "order",
        "medicationCodeableConcept": code_of(row),
        **about(row),
        "authoredOn": cells["START"],
        "requester": practitioner or organization,
        "reasonCode": [reason_of(row)],
        "reasonReference": [chart.condition_behind(row)],
        "dispenseRequest": {
            "validityPeriod": _span(row),
            "numberOfRepeatsAllowed": dispenses - 1 if dispenses else None,
        },
    }


def procedure(row: Row, chart: Chart) -> Resource:
    return {
        "resourceType": "Procedure",
        "extension": costs(row.cells, "BASE_COST"),
        "status": "completed",
        "code": code_of(row),
        **about(row),
        **({"performedPeriod": _span(row)} if "STOP" in row.cells else {"performedDateTime": row.cells["START"]}),
        "reasonCode": [reason_of(row)],
        "reasonReference": [chart.condition_behind(row)],
    }


def immunization(row: Row, _: Chart) -> Resource:
    return {
        "resourceType": "Immunization",
        "extension": costs(row.cells, "BASE_COST"),
        "status": "completed",
        "vaccineCode": code_of(row),
        **about(row, "patient"),
        "occurrenceDateTime": row.cells["DATE"],
        "primarySource": True,
    }


def device(row: Row, _: Chart) -> Resource:
    udi, name = row.cells.get("UDI"), row.cells.get("DESCRIPTION")
    parts = found.groupdict() if (found := _GS1_UDI.fullmatch(udi or "")) else {}
    return {
        "resourceType": "Device",
        "extension": [
            extension(OURS + "encounter", "Reference", _encounter_of(row)),
            extension(OURS + "in-use", "Period", _span(row)),
        ],
        "udiCarrier": [{"deviceIdentifier": parts.get("device"), "carrierHRF": udi}],
        "status": "inactive" if "STOP" in row.cells else "active",
        "lotNumber": parts.get("lot"),
        "serialNumber": parts.get("serial"),
        "deviceName": [{"name": name, "type": "user-friendly-name"} if name else None],
        "type": code_of(row),
        "patient": reference("Patient", row.patient),
    }


def supply(row: Row, _: Chart) -> Resource:
    quantity = row.cells.get("QUANTITY")
    return {
        "resourceType": "SupplyDelivery",
        "extension": [extension(OURS + "encounter", "Reference", _encounter_of(row))],
        "status": "completed",
        "patient": reference("Patient", row.patient),
        "type": term("supply-item-type", "device"),
        "suppliedItem": {"quantity": {"value": quantity and int(quantity)}, "itemCodeableConcept": code_of(row)},
        "occurrenceDateTime": row.cells["DATE"],
    }
