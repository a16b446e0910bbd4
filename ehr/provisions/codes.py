"""The code systems and codes in which a FHIR Consent is written."""

from typing import Any, Literal

from ehr.fhir.systems import ACT_CODE, ACT_REASON, CONFIDENTIALITY, HL7
from ehr.fhir.types import CHART_TYPES
from ehr.metadata.labels import CATEGORIES

PARTICIPATION = HL7 + "v3-ParticipationType"
CONSENT_ACTION = HL7 + "consentaction"
CONSENT_POLICY = HL7 + "consentpolicycodes"
CONSENT_SCOPE = HL7 + "consentscope"
RESOURCE_TYPE = "http://hl7.org/fhir/resource-types"
WARDKEY_PURPOSE = "urn:wardkey:purpose"
RECIPIENT = "urn:wardkey:recipient"  # an identifier system, whose values are handles

# The names that these systems had before R4, and their OIDs.
FORMER_NAMES = {
    "http://hl7.org/fhir/v3/ActCode": ACT_CODE,
    "urn:oid:2.16.840.1.113883.5.4": ACT_CODE,
    "http://hl7.org/fhir/v3/ActReason": ACT_REASON,
    "urn:oid:2.16.840.1.113883.5.8": ACT_REASON,
    "http://hl7.org/fhir/v3/Confidentiality": CONFIDENTIALITY,
    "urn:oid:2.16.840.1.113883.5.25": CONFIDENTIALITY,
    "http://hl7.org/fhir/v3/ParticipationType": PARTICIPATION,
    "urn:oid:2.16.840.1.113883.5.90": PARTICIPATION,
    "http://hl7.org/fhir/consentaction": CONSENT_ACTION,
}

SELF_PAY = "hipaa-self-pay"
INSURERS = "role:insurer"
STATISTICS, TRAINING = "STATISTICS", "TRAINING"

PURPOSE_SYSTEMS = dict.fromkeys(
    ("TREAT", "ETREAT", "BTG", "HPAYMT", "HOPERAT", "HRESCH", "PATRQT", "PUBHLTH", "HLEGAL", "MLTRAINING"), ACT_REASON
) | dict.fromkeys((STATISTICS, TRAINING), WARDKEY_PURPOSE)

CATEGORY_OF = {category: category for category in CATEGORIES} | {"SUD": "ETH", "STD": "SEX", "MH": "PSY", "BH": "PSY"}

Access = Literal["read", "write"]
ACCESS_OF: dict[str, Access] = {
    "access": "read", "disclose": "read", "use": "read", "correct": "write", "collect": "write",
}  # fmt: skip

# Of IHE's four base policies, these two refuse what the consent doesn't permit. The other two refuse nothing.
CLOSED_POLICIES = frozenset(f"https://profiles.ihe.net/ITI/PCF/Policy-{name}" for name in ("deny", "break-glass-only"))

# The R4 types that can be about a patient. A deny of a misspelt type would hide nothing, so the list is closed.
RECORD_TYPES = CHART_TYPES - {
    "BiologicallyDerivedProduct", "Consent", "DeviceMetric", "EnrollmentResponse", "MessageHeader", "PaymentNotice",
    "PaymentReconciliation", "Person", "Schedule", "Substance",
}  # fmt: skip


def coding(system: str, code: str) -> dict[str, Any]:
    return {"system": system, "code": code}


def concept(system: str, code: str) -> dict[str, Any]:
    return {"coding": [coding(system, code)]}
