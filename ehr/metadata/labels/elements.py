"""Which FHIR elements can reveal a patient's care, and which only name someone or hold a number."""

from ehr.metadata.labels.systems import Role

# Strings that are read as clinical wording.
WORDING = frozenset(
    {"text", "display", "title", "description", "comment", "summary", "detail", "label", "name", "subtitle"}
    | {"patientInstruction", "instruction", "preparation", "disposition", "diagnostics", "mitigation", "reason"}
    | {"valueString", "valueMarkdown", "valueCode", "contentString", "onsetString", "abatementString"}
    | {"deceasedString", "detailString", "performedString", "occurrenceString", "scheduledString"}
)

# Elements that are not searched. Notes are withheld whole, and the rest hold only addresses, times or amounts.
UNREAD = frozenset(
    {"note", "address", "telecom", "valueAddress", "valueHumanName", "locationAddress", "name", "profile"}
    | {"period", "billablePeriod", "servicedPeriod", "performedPeriod", "effectivePeriod", "timing"}
    | {"net", "amount", "total", "payment", "adjudication", "unitPrice"}
)

# References whose display says nothing of the care given: the patient, their family and whoever pays.
PRIVATE_PARTIES = frozenset(
    {"subject", "patient", "beneficiary", "subscriber", "policyHolder", "for", "payor", "insurer", "coverage"}
)
PRIVATE_TYPES = frozenset({"Patient", "RelatedPerson", "Person", "FamilyMemberHistory", "Coverage"})

# References to who gave the care and where. Only a service's name counts in these, such as "methadone clinic".
PROVIDERS = frozenset(
    {"actor", "asserter", "assigner", "attester", "authenticator", "author", "authorReference", "careManager"}
    | {"collector", "contact", "contributor", "custodian", "destination", "enterer", "expressedBy", "facility"}
    | {"generalPractitioner", "healthcareService", "individual", "informationSource", "location", "locationReference"}
    | {"managingOrganization", "manufacturer", "member", "onBehalfOf", "organization", "origin", "owner", "party"}
    | {"performer", "practitioner", "provider", "receiver", "recipient", "recorder", "referrer", "reportedReference"}
    | {"requester", "requestor", "responsibleParty", "resultsInterpreter", "sender", "serviceProvider", "source", "who"}
)
PROVIDER_TYPES = frozenset({"Practitioner", "PractitionerRole", "Organization", "Location", "HealthcareService"})
# Concepts that say what kind of service something is, where "except psychiatric" means what it says.
KINDS_OF_SERVICE = frozenset({"serviceType", "serviceCategory", "specialty", "facilityType", "practiceSetting"})
VACCINES = frozenset({"vaccineCode", "targetDisease"})

# Their code, identifiers and ingredients are read together.
PRODUCTS = frozenset({"Medication", "MedicationKnowledge", "Substance"})
# What the `code` of each type of record is. The medicines have another element for it.
SUBJECTS: dict[str, Role] = {
    "Condition": "diagnosis", "Observation": "test", "DiagnosticReport": "test", "Procedure": "procedure",
    "ServiceRequest": "item", "ChargeItem": "item", "AllergyIntolerance": "item", "Flag": "name",
    "MedicationRequest": "medicine", "MedicationStatement": "medicine", "MedicationDispense": "medicine",
    "MedicationAdministration": "medicine",
}  # fmt: skip
_ROLES: dict[str, Role] = {
    "reasonCode": "diagnosis", "diagnosisCodeableConcept": "diagnosis", "conclusionCode": "diagnosis",
    "complication": "diagnosis", "procedureCodeableConcept": "procedure", "procedureCode": "procedure",
    "medicationCodeableConcept": "medicine", "medicationReference": "medicine", "vaccineCode": "medicine",
    "productCodeableConcept": "item", "productOrService": "item", "valueCodeableConcept": "value",
    "serviceType": "name", "category": "name", "class": "name",
}  # fmt: skip
_CODE_IN: dict[tuple[str, str], Role] = {
    ("Observation", "component"): "test",
    ("FamilyMemberHistory", "condition"): "diagnosis",
    ("CarePlan", "detail"): "item",
}
_NAMED_BY_TYPE = frozenset({"Encounter", "EpisodeOfCare", "Device", "DocumentReference", "Composition"})
CLINICAL = frozenset({*_ROLES, "code", "type"})  # the elements that can have a role


def role_of(key: str, parent: str, within: str) -> Role:
    """Returns the role of the element `key` inside `parent`, in a resource of the type `within`."""
    of_resource = parent in ("", "contained")
    if key == "code":
        return SUBJECTS.get(within, "") if of_resource else _CODE_IN.get((within, parent), "")
    if key == "type":
        return "name" if of_resource and within in _NAMED_BY_TYPE else ""
    return _ROLES[key] if of_resource or _ROLES[key] != "name" else ""


def is_main(key: str, within: str) -> bool:
    """Whether a top-level element says what its record is about."""
    if within == "Encounter":
        return key in ("type", "reasonCode", "serviceType")
    return key in ("code", "medicationCodeableConcept", "vaccineCode")
