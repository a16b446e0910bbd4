"""The search parameters of each type: one table for searches, the CapabilityStatement and the OpenAPI document."""

from collections.abc import Mapping
from functools import cache
from typing import Literal, NamedTuple

from ehr.fhir.types import CHART_TYPES

Sort = Literal["token", "date", "string", "reference"]


class Parameter(NamedTuple):
    type: Sort
    paths: tuple[str, ...]
    names_chart: bool = False  # its value says whose chart to search
    extension: str = ""  # the URL of the only extension that the paths lead into


def _token(paths: str) -> Parameter:
    return Parameter("token", tuple(paths.split()))


def _date(paths: str) -> Parameter:
    return Parameter("date", tuple(paths.split()))


def _string(paths: str) -> Parameter:
    return Parameter("string", tuple(paths.split()))


def _reference(paths: str) -> Parameter:
    return Parameter("reference", tuple(paths.split()))


def _own(tokens: str = "", references: str = "", dates: str = "") -> dict[str, Parameter]:
    """Parameters that are named after their element: `clinical-status` searches `clinicalStatus`."""

    def element(name: str) -> str:
        first, *others = name.split("-")
        return first + "".join(map(str.capitalize, others))

    sorts = ((tokens, _token), (references, _reference), (dates, _date))
    return {name: sort(element(name)) for names, sort in sorts for name in names.split()}


_OF_EVERY_TYPE = {
    "_id": _token("id"),
    "_lastUpdated": _date("meta.lastUpdated"),
    "_security": _token("meta.security"),
    "_tag": _token("meta.tag"),
}
_PATIENT = Parameter("reference", ("patient", "subject", "beneficiary", "for", "individual"), names_chart=True)
_SUBJECT = {"subject": Parameter("reference", ("subject",), names_chart=True)}
_EFFECTIVE = _date("effectiveDateTime effectivePeriod effectiveInstant effectiveTiming.event")
_OCCURRENCE = _date("occurrenceDateTime occurrencePeriod occurrenceTiming.event")
_MEDICINE = _SUBJECT | {"code": _token("medicationCodeableConcept"), "medication": _reference("medicationReference")}
_NAME = {
    "name": _string("name.family name.given name.text"),
    "family": _string("name.family"),
    "given": _string("name.given"),
}
_ADDRESS = {
    "address": _string("address.line address.city address.state address.postalCode address.country address.text"),
    "address-city": _string("address.city"),
    "address-state": _string("address.state"),
    "address-postalcode": _string("address.postalCode"),
}
_ASSERTED_DATE = "http://hl7.org/fhir/StructureDefinition/condition-assertedDate"
_BILL = {"encounter": _reference("item.encounter"), "care-team": _reference("careTeam.provider")}

_TABLE: dict[str, dict[str, Parameter]] = {
    "Account": _own("identifier status type") | _SUBJECT,
    "AllergyIntolerance": _own("identifier clinical-status verification-status category criticality type", "recorder")
    | {"code": _token("code reaction.substance"), "date": _date("recordedDate")},
    "Appointment": _own("identifier status") | {"date": _date("start"), "actor": _reference("participant.actor")},
    "CarePlan": _own("identifier category status intent", "encounter goal care-team")
    | _SUBJECT
    | {"date": _date("period"), "condition": _reference("addresses")},
    "CareTeam": _own("identifier category status", "encounter")
    | _SUBJECT
    | {"date": _date("period"), "role": _token("participant.role"), "participant": _reference("participant.member")},
    "ChargeItem": _own("identifier code", "context account") | _SUBJECT | {"occurrence": _OCCURRENCE},
    "Claim": _own("identifier status use priority", "insurer provider facility", "created") | _BILL,
    "ClaimResponse": _own("identifier status use outcome", "insurer request", "created"),
    "Communication": _own("identifier category status", "encounter sender", "sent") | _SUBJECT,
    "Composition": _own("identifier category status type", "encounter author", "date") | _SUBJECT,
    "Condition": _own(
        "identifier category clinical-status verification-status code severity", "encounter asserter", "recorded-date"
    )
    | _SUBJECT
    | {"onset-date": _date("onsetDateTime onsetPeriod"), "abatement-date": _date("abatementDateTime abatementPeriod")}
    | {"asserted-date": Parameter("date", ("extension.valueDateTime",), extension=_ASSERTED_DATE)},
    "Consent": _own("identifier category scope status")
    | {"date": _date("dateTime"), "period": _date("provision.period")},
    "Coverage": _own("identifier status type", "payor subscriber policy-holder")
    | {"beneficiary": Parameter("reference", ("beneficiary",), names_chart=True)},
    "Device": _own("identifier status type"),
    "DiagnosticReport": _own("identifier category code status", "encounter performer result based-on", "issued")
    | _SUBJECT
    | {"date": _EFFECTIVE},
    "DocumentReference": _own("identifier category status type", "author custodian", "date")
    | _SUBJECT
    | {"period": _date("context.period"), "encounter": _reference("context.encounter")},
    "Encounter": _own("identifier class status type reason-code", "service-provider reason-reference part-of")
    | _SUBJECT
    | {
        "date": _date("period"),
        "discharge-disposition": _token("hospitalization.dischargeDisposition"),
        "location": _reference("location.location"),
        "participant": _reference("participant.individual"),
    },
    "ExplanationOfBenefit": _own("identifier status type", "claim insurer provider facility", "created")
    | _BILL
    | {"coverage": _reference("insurance.coverage")},
    "FamilyMemberHistory": _own("identifier relationship status", "", "date") | {"code": _token("condition.code")},
    "Goal": _own("identifier category description lifecycle-status achievement-status", "", "start-date")
    | _SUBJECT
    | {"target-date": _date("target.dueDate")},
    "ImagingStudy": _own("identifier status", "encounter", "started") | _SUBJECT,
    "Immunization": _own("identifier status vaccine-code", "location") | {"date": _date("occurrenceDateTime")},
    "Invoice": _own("identifier status type", "issuer recipient account", "date") | _SUBJECT,
    "Media": _own("identifier status type", "encounter") | _SUBJECT,
    "Medication": _own("identifier code status form"),
    "MedicationAdministration": _own("identifier status", "context request")
    | _MEDICINE
    | {"effective-time": _EFFECTIVE},
    "MedicationDispense": _own("identifier status type", "context")
    | _MEDICINE
    | {"prescription": _reference("authorizingPrescription"), "whenhandedover": _date("whenHandedOver")},
    "MedicationRequest": _own("identifier category intent status", "encounter requester")
    | _MEDICINE
    | {"authoredon": _date("authoredOn"), "intended-dispenser": _reference("dispenseRequest.performer")},
    "MedicationStatement": _own("identifier category status", "context") | _MEDICINE | {"effective": _EFFECTIVE},
    "Observation": _own("identifier category code status", "encounter performer has-member derived-from specimen")
    | _SUBJECT
    | {
        "date": _EFFECTIVE,
        "component-code": _token("component.code"),
        "combo-code": _token("code component.code"),
        "value-concept": _token("valueCodeableConcept"),
    },
    "Patient": _own("identifier active gender telecom", "general-practitioner")
    | _NAME
    | _ADDRESS
    | {
        "birthdate": _date("birthDate"),
        "death-date": _date("deceasedDateTime"),
        "organization": _reference("managingOrganization"),
    },
    "Procedure": _own("identifier category code status", "encounter location reason-reference based-on")
    | _SUBJECT
    | {"date": _date("performedDateTime performedPeriod"), "performer": _reference("performer.actor")},
    "Provenance": _own("", "target", "recorded") | {"agent": _reference("agent.who")},
    "QuestionnaireResponse": _own("identifier status", "encounter author questionnaire", "authored") | _SUBJECT,
    "RelatedPerson": _own("identifier active relationship") | {"name": _NAME["name"]},
    "ServiceRequest": _own("identifier category code intent status", "encounter requester performer")
    | _SUBJECT
    | {"authored": _date("authoredOn"), "occurrence": _OCCURRENCE},
    "Specimen": _own("identifier status type")
    | _SUBJECT
    | {"collected": _date("collection.collectedDateTime collection.collectedPeriod")},
    "Task": _own("identifier code intent status", "encounter owner requester focus", "authored-on"),
    # The directory.
    "Endpoint": _own("identifier status") | {"name": _string("name")},
    "Location": _own("identifier status type")
    | _ADDRESS
    | {"name": _string("name alias"), "organization": _reference("managingOrganization")},
    "Organization": _own("identifier active type", "endpoint") | _ADDRESS | {"name": _string("name alias")},
    "Practitioner": _own("identifier active") | _NAME,
    "PractitionerRole": _own("identifier active specialty", "practitioner organization location endpoint")
    | {"role": _token("code")},
}

TYPES_WITH_PARAMETERS = frozenset(_TABLE)  # of their own


@cache
def parameters_of(name: str) -> Mapping[str, Parameter]:
    by_chart = {"patient": _PATIENT} if name in CHART_TYPES and name != "Patient" else {}
    return _OF_EVERY_TYPE | by_chart | _TABLE.get(name, {})
