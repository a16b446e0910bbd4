"""The CapabilityStatement, made from the tables that the API itself works from."""

from functools import cache
from importlib.metadata import version

from django.utils import timezone

from ehr.fhir.codec import Resource
from ehr.fhir.search import parameters_of
from ehr.fhir.types import CHART_TYPES, DIRECTORY_TYPES
from wardkey.api import audit_events

TYPES = sorted(CHART_TYPES | DIRECTORY_TYPES)

_STARTED = timezone.now().isoformat("T", "seconds")
_PATIENT_OPERATIONS = {
    "everything": "http://hl7.org/fhir/OperationDefinition/Patient-everything",
    "break-glass": "urn:wardkey:operation:break-glass",
}


def capability_statement(base: str) -> Resource:
    return {
        "resourceType": "CapabilityStatement",
        "status": "active",
        "date": _STARTED,
        "kind": "instance",
        "software": {"name": "Wardkey", "version": version("wardkey")},
        "implementation": {"description": "Patient records behind one gate", "url": base},
        "fhirVersion": "4.0.1",
        "format": ["json", "application/fhir+json"],
        "rest": [
            {
                "mode": "server",
                "security": {"description": "A bearer token. Role, relationship and consent decide what it gets."},
                "resource": [*map(_of_type, TYPES), audit_events.CAPABILITY],
                "interaction": [{"code": "transaction"}],
            }
        ],
    }


def includes_of(name: str) -> list[str]:
    return [f"{name}:{key}" for key, parameter in parameters_of(name).items() if parameter.type == "reference"]


@cache
def _of_type(name: str) -> Resource:
    in_charts = name in CHART_TYPES
    interactions = ["read", "search-type", *(["vread", "history-instance", "create", "update"] if in_charts else [])]
    revincludes = ["Provenance:target"] if in_charts else []
    if name == "Patient":
        revincludes += [f"{other}:patient" for other in sorted(CHART_TYPES - {name})]
    operations = _PATIENT_OPERATIONS if name == "Patient" else {}
    described = {
        "type": name,
        "interaction": [{"code": code} for code in interactions],
        "versioning": "versioned-update" if in_charts else "versioned",
        "readHistory": in_charts,
        "updateCreate": False,
        "searchInclude": includes_of(name),
        "searchRevInclude": revincludes,
        "searchParam": [{"name": key, "type": parameter.type} for key, parameter in parameters_of(name).items()],
        "operation": [{"name": key, "definition": url} for key, url in operations.items()],
    }
    return {element: value for element, value in described.items() if value != []}
