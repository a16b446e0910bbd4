"""Which patient a resource is about."""

from ehr.fhir.codec import Resource
from ehr.fhir.elements import elements
from ehr.fhir.references import key_of

# Where a resource says whose it is. The first that is present decides.
_OWNERS = ("patient", "subject", "beneficiary", "for", "individual")
# Where a patient is listed among others.
_AMONG = {
    "Appointment": "participant.actor",
    "AppointmentResponse": "actor",
    "EnrollmentRequest": "candidate",
    "Person": "link.target",
    "Provenance": "target",
    "Schedule": "actor",
}


def owner_references(resource: Resource) -> list[str]:
    """The references that must each mean the resource's patient. One that has only a display gives an empty key."""
    for name in _OWNERS:
        if name in resource:
            return [key_of(reference) or "" for reference in elements(resource, name)]
    return []


def listed_references(resource: Resource) -> list[str]:
    """References among which the patient is to be found, for the types that have no element for one."""
    path = _AMONG.get(resource["resourceType"])
    return [key for reference in elements(resource, path) if (key := key_of(reference))] if path else []
