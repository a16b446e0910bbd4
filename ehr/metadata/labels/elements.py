"""Which FHIR elements can tell of a patient's care, and which only name someone or hold a number."""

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
