"""FHIR R4's resource types: which belong in a chart, which in the directory, and the kind that each has."""

from collections.abc import Collection

from ehr.fhir.codec import Resource
from ehr.fhir.status import status_of
from policies.engine.terms import Kind

_KINDS: dict[Kind, str] = {
    "identity": "Patient",
    "relative": "Person RelatedPerson",
    "coverage": "Coverage CoverageEligibilityRequest CoverageEligibilityResponse EnrollmentRequest EnrollmentResponse",
    "allergy": "AllergyIntolerance",
    "past-medicine": "Medication MedicationAdministration MedicationDispense MedicationRequest MedicationStatement",
    "note": """Binary ClinicalImpression Communication CommunicationRequest Composition DocumentManifest
        DocumentReference Media""",
    "claim": """Account ChargeItem Claim ClaimResponse Contract ExplanationOfBenefit Invoice PaymentNotice
        PaymentReconciliation""",
    "consent": "Consent",
    "clinical": """AdverseEvent Appointment AppointmentResponse Basic BiologicallyDerivedProduct BodyStructure CarePlan
        CareTeam Condition DetectedIssue Device DeviceMetric DeviceRequest DeviceUseStatement DiagnosticReport Encounter
        EpisodeOfCare FamilyMemberHistory Flag Goal GuidanceResponse ImagingStudy Immunization ImmunizationEvaluation
        ImmunizationRecommendation List MeasureReport MessageHeader MolecularSequence NutritionOrder Observation
        Procedure Provenance QuestionnaireResponse RequestGroup ResearchSubject RiskAssessment Schedule ServiceRequest
        Specimen Substance SupplyDelivery SupplyRequest Task VisionPrescription""",
}
_KIND: dict[str, Kind] = {name: kind for kind, names in _KINDS.items() for name in names.split()}
_TAKEN = frozenset({"MedicationDispense", "MedicationRequest", "MedicationStatement"})
_STILL_TAKEN = ("active", "on-hold", "intended", "in-progress", "preparation", "unknown")

CHART_TYPES = frozenset(_KIND)

# In a chart if they name a patient or arrive tied to one, and otherwise in the directory.
SHARED_TYPES = frozenset(
    {"BiologicallyDerivedProduct", "Device", "DeviceMetric", "Medication", "Schedule", "Substance"}
)

_NEVER_A_PATIENTS = """Endpoint Group HealthcareService InsurancePlan Location Organization OrganizationAffiliation
    Practitioner PractitionerRole ResearchStudy Slot
    ActivityDefinition CapabilityStatement CatalogEntry ChargeItemDefinition CodeSystem CompartmentDefinition ConceptMap
    DeviceDefinition EffectEvidenceSynthesis EventDefinition Evidence EvidenceVariable ExampleScenario GraphDefinition
    ImplementationGuide Library Measure MedicationKnowledge MedicinalProduct MedicinalProductAuthorization
    MedicinalProductContraindication MedicinalProductIndication MedicinalProductIngredient MedicinalProductInteraction
    MedicinalProductManufactured MedicinalProductPackaged MedicinalProductPharmaceutical
    MedicinalProductUndesirableEffect MessageDefinition NamingSystem ObservationDefinition OperationDefinition
    PlanDefinition Questionnaire ResearchDefinition ResearchElementDefinition RiskEvidenceSynthesis SearchParameter
    SpecimenDefinition StructureDefinition StructureMap SubstanceNucleicAcid SubstancePolymer SubstanceProtein
    SubstanceReferenceInformation SubstanceSourceMaterial SubstanceSpecification TerminologyCapabilities TestScript
    ValueSet"""
DIRECTORY_TYPES = SHARED_TYPES.union(_NEVER_A_PATIENTS.split())

# The rest of R4, with the reason why Wardkey keeps none of them.
NOT_KEPT = {
    "AuditEvent": "another system's log is not part of a chart, and Wardkey's own log takes only what it saw",
    "Bundle": "a Bundle is a container, and its entries are stored one by one",
    "Linkage": "Wardkey merges no records on a file's word",
    "OperationOutcome": "an OperationOutcome is a server's message, not a record",
    "Parameters": "Parameters are an operation's input, not a record",
    "Subscription": "Wardkey has no subscriptions",
    "TestReport": "a TestReport is about software, not a patient",
    "VerificationResult": "it can be about anyone, and names no patient",
}


def kind_of(resource: Resource) -> Kind:
    name = resource["resourceType"]
    if name in _TAKEN and (status_of(resource) or "unknown") in _STILL_TAKEN:
        return "medicine"
    if name == "DiagnosticReport" and not resource.get("result") and resource.keys() & {"presentedForm", "conclusion"}:
        return "note"
    return _KIND.get(name, "clinical")


def _kinds_of(name: str) -> frozenset[Kind]:
    if name in _TAKEN:
        return frozenset({"medicine", "past-medicine"})
    return frozenset({"clinical", "note"} if name == "DiagnosticReport" else {_KIND[name]})


# The kinds that a record of each type can have.
KINDS_OF = {name: _kinds_of(name) for name in CHART_TYPES}


def kinds_of(types: Collection[str] | None) -> frozenset[Kind]:
    """The kinds that records of these types, or of any, can have."""
    return _EVERY_KIND if types is None else frozenset().union(*(KINDS_OF.get(name, ()) for name in types))


_EVERY_KIND = kinds_of(CHART_TYPES)
