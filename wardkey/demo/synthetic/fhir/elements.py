"""Small FHIR datatypes, and the bundle that a chart's resources are gathered in."""

from collections.abc import Iterable

from ehr.fhir.codec import Resource
from ehr.fhir.systems import HL7

SITE = "https://larkhaven.example"


def coding(system: str, code: str, display: str | None = None) -> Resource:
    return present(system=system, code=code, display=display)


def concept(system: str, code: str, name: str) -> Resource:
    return {"coding": [coding(system, code, name)], "text": name}


def hl7(table: str, code: str) -> Resource:
    """A concept from one of HL7's own code systems."""
    return {"coding": [coding(HL7 + table, code)]}


def synthetic() -> Resource:
    """The `meta` that marks a person as made up."""
    return {"tag": [coding(HL7 + "v3-ActReason", "HTEST", "test health data")]}


def present(**fields: object) -> Resource:
    """The fields that have a value: FHIR allows no null and no empty list."""
    return {name: value for name, value in fields.items() if value is not None and value != []}


def collection(resources: Iterable[Resource]) -> Resource:
    entries = [{"fullUrl": f"{SITE}/fhir/{each['resourceType']}/{each['id']}", "resource": each} for each in resources]
    return {"resourceType": "Bundle", "type": "collection", "entry": entries}


class Folder:
    """One patient's resources, in the order written."""

    def __init__(self, patient: Resource) -> None:
        self._patient: str = patient["id"]
        self.resources = [patient]

    @property
    def subject(self) -> Resource:
        return {"reference": f"Patient/{self._patient}"}

    def add(self, kind: str, /, **fields: object) -> str:
        """Adds a resource under the next id, and returns its relative reference."""
        id = f"{self._patient}-{len(self.resources)}"
        self.resources.append({"resourceType": kind, "id": id, **present(**fields)})
        return f"{kind}/{id}"


def link(reference: str | None) -> Resource | None:
    return {"reference": reference} if reference else None
