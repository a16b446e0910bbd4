"""FHIR datatypes built from cells. Each is None when its cells are empty, and `pruned` then drops it."""

from decimal import Decimal
from typing import Any

from ehr.fhir.codec import Resource
from ehr.fhir.systems import HL7

CORE = "http://hl7.org/fhir/StructureDefinition/"
OURS = "urn:wardkey:synthea-csv:"


def pruned(element: Any) -> Any:
    """A copy without nulls, empty objects or empty arrays, none of which FHIR allows."""
    if isinstance(element, dict):
        return {name: kept for name, value in element.items() if (kept := pruned(value)) is not None} or None
    if isinstance(element, list):
        return [kept for value in element if (kept := pruned(value)) is not None] or None
    return element


def coding(system: str, code: str | None, display: str | None = None) -> Resource | None:
    return {"system": system, "code": code, "display": display} if code else None


def concept(system: str, code: str | None, display: str | None = None) -> Resource:
    return {"coding": [coding(system, code, display)], "text": display}


def term(system: str, code: str | None) -> Resource:
    """A concept from one of HL7's own code systems."""
    return concept(HL7 + system, code)


def reference(kind: str, id_: str | None, display: str | None = None) -> Resource | None:
    return {"reference": f"{kind}/{id_}", "display": display} if id_ else None


def decimal(cell: str | None) -> Decimal | None:
    return None if cell is None else Decimal(cell)


def money(value: str | Decimal | None) -> Resource | None:
    """Synthea counts in US dollars wherever its people live."""
    return None if value is None else {"value": Decimal(value), "currency": "USD"}


def extension(url: str, datatype: str, value: Any) -> Resource | None:
    return None if pruned(value) is None else {"url": url, f"value{datatype}": value}


def costs(cells: dict[str, str], *columns: str) -> list[Resource | None]:
    """Amounts outside billing are Money and nothing else, because that datatype is what clinicians are not shown."""
    return [extension(OURS + column.lower().replace("_", "-"), "Money", money(cells.get(column))) for column in columns]


def period(start: str | None, end: str | None) -> Resource:
    """Synthea sometimes ends a thing before it starts. FHIR forbids that, so such an end is kept aside."""
    if start and end and end[: len(start)] < start[: len(end)]:
        return {"extension": [extension(OURS + "end-before-start", "DateTime", end)], "start": start}
    return {"start": start, "end": end}
