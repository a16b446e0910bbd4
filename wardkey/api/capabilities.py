"""The CapabilityStatement, made from the tables that the API itself works from."""

from functools import cache
from importlib.metadata import version

from django.utils import timezone

from ehr.fhir.codec import Resource
from ehr.fhir.search import parameters_of
from ehr.fhir.types import CHART_TYPES, DIRECTORY_TYPES
from wardkey.api import audit_events
from wardkey.api.smart.views import endpoints
from wardkey.api.write.patching import JSON_PATCH
from wardkey.api.write.writes import NEVER_DELETED

TYPES = sorted(CHART_TYPES | DIRECTORY_TYPES)

_STARTED = timezone.now().isoformat("T", "seconds")
_BULK = "http://hl7.org/fhir/uv/bulkdata"
_OPERATIONS = {
    "Patient": {
        "everything": "http://hl7.org/fhir/OperationDefinition/Patient-everything",
        "summary": "http://hl7.org/fhir/uv/ips/OperationDefinition/summary",
        "break-glass": "urn:wardkey:operation:break-glass",
        # The guide calls each one "export", and older clients look for the name of its definition.
        **dict.fromkeys(("export", "patient-export"), f"{_BULK}/OperationDefinition/patient-export"),
    },
    "Observation": {"lastn": "http://hl7.org/fhir/OperationDefinition/Observation-lastn"},
    "DocumentReference": {"docref": "http://hl7.org/fhir/us/core/OperationDefinition/docref"},
    "Group": dict.fromkeys(("export", "group-export"), f"{_BULK}/OperationDefinition/group-export"),
}
_VALIDATE = {"validate": "http://hl7.org/fhir/OperationDefinition/Resource-validate"}


def capability_statement(base: str, token_url: str) -> Resource:
    return {
        "resourceType": "CapabilityStatement",
        "status": "active",
        "date": _STARTED,
        "kind": "instance",
        "instantiates": [f"{_BULK}/CapabilityStatement/bulk-data"],
        "software": {"name": "Wardkey", "version": version("wardkey")},
        "implementation": {"description": "Patient records behind one gate", "url": base},
        "fhirVersion": "4.0.1",
        "format": ["json", "application/fhir+json"],
        "patchFormat": [JSON_PATCH],
        "rest": [
            {
                "mode": "server",
                "security": _security(token_url),
                "resource": [*map(_of_type, TYPES), audit_events.CAPABILITY],
                "interaction": [{"code": "transaction"}, {"code": "batch"}],
                "operation": [{"name": "export", "definition": f"{_BULK}/OperationDefinition/export"}],
            }
        ],
    }


def _security(token_url: str) -> Resource:
    uris = "http://fhir-registry.smarthealthit.org/StructureDefinition/oauth-uris"
    service = {"system": "http://terminology.hl7.org/CodeSystem/restful-security-service", "code": "SMART-on-FHIR"}
    return {
        "extension": [{"url": uris, "extension": [{"url": k, "valueUri": v} for k, v in endpoints(token_url).items()]}],
        "cors": True,
        "service": [{"coding": [service]}],
        "description": "A bearer token. Role, relationship and consent decide what it gets.",
    }


def includes_of(name: str) -> list[str]:
    return [f"{name}:{key}" for key, parameter in parameters_of(name).items() if parameter.type == "reference"]


@cache
def _of_type(name: str) -> Resource:
    in_charts = name in CHART_TYPES
    interactions = ["read", "search-type"] + ["vread", "history-instance", "create", "update", "patch"] * in_charts
    is_deleted = in_charts and name not in NEVER_DELETED
    interactions += ["delete"] * is_deleted
    revincludes = ["Provenance:target"] if in_charts else []
    if name == "Patient":
        revincludes += [f"{other}:patient" for other in sorted(CHART_TYPES - {name})]
    operations = _OPERATIONS.get(name, {}) | (_VALIDATE if in_charts else {})
    described = {
        "type": name,
        "interaction": [{"code": code} for code in interactions],
        "versioning": "versioned-update" if in_charts else "versioned",
        "readHistory": in_charts,
        "updateCreate": False,
        "conditionalCreate": in_charts,
        "conditionalUpdate": in_charts,
        "conditionalDelete": "single" if is_deleted else "not-supported",
        "searchInclude": includes_of(name),
        "searchRevInclude": revincludes,
        "searchParam": [{"name": key, "type": parameter.type} for key, parameter in parameters_of(name).items()],
        "operation": [{"name": key, "definition": url} for key, url in operations.items()],
    }
    return {element: value for element, value in described.items() if value != []}
