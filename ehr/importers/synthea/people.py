"""Patients, their coverage, and the directory of organisations, practitioners and payers."""

from collections.abc import Iterator

from ehr.fhir.codec import Resource
from ehr.fhir.systems import HL7
from ehr.importers.synthea.chart import NO_INSURANCE, Chart, Directory
from ehr.importers.synthea.codes import SYNTHEA
from ehr.importers.synthea.elements import (
    CORE,
    OURS,
    coding,
    concept,
    costs,
    decimal,
    extension,
    period,
    reference,
    term,
)
from ehr.importers.synthea.identity import derived_id
from ehr.importers.synthea.rows import Row

_US_CORE = "http://hl7.org/fhir/us/core/StructureDefinition/us-core-"
_IDENTIFIERS = (
    ("ID", "MR", "Medical Record Number", "http://hospital.smarthealthit.org"),
    ("SSN", "SS", "Social Security Number", "http://hl7.org/fhir/sid/us-ssn"),
    ("DRIVERS", "DL", "Driver's license number", "urn:oid:2.16.840.1.113883.4.3.25"),
    ("PASSPORT", "PPN", "Passport Number", "http://standardhealthrecord.org/fhir/StructureDefinition/passportNumber"),
)
_RACES = {
    "white": ("2106-3", "White"),
    "black": ("2054-5", "Black or African American"),
    "asian": ("2028-9", "Asian"),
    "native": ("1002-5", "American Indian or Alaska Native"),
    "hawaiian": ("2076-8", "Native Hawaiian or Other Pacific Islander"),
}
_ETHNICITIES = {"hispanic": ("2135-2", "Hispanic or Latino"), "nonhispanic": ("2186-5", "Not Hispanic or Latino")}
_MARITAL = {"m": "Married", "s": "Never Married", "d": "Divorced", "w": "Widowed"}
_RELATIONSHIP = {"self": "self", "spouse": "spouse", "guardian": "child"}


def _address(cells: dict[str, str]) -> Resource:
    position = [
        extension("latitude", "Decimal", decimal(cells.get("LAT"))),
        extension("longitude", "Decimal", decimal(cells.get("LON"))),
    ]
    return {
        "extension": [{"url": CORE + "geolocation", "extension": position} if all(position) else None],
        "line": [cells.get("ADDRESS")],
        "city": cells.get("CITY"),
        "district": cells.get("COUNTY"),
        "state": cells.get("STATE"),
        "postalCode": cells.get("ZIP"),
    }


def _origin(name: str, categories: dict[str, tuple[str, str]], word: str | None) -> Resource | None:
    if not word:
        return None
    code, display = categories.get(word, (None, word))
    category = extension("ombCategory", "Coding", coding("urn:oid:2.16.840.1.113883.6.238", code, display))
    return {"url": _US_CORE + name, "extension": [category, extension("text", "String", display)]}


def patient(row: Row, _: Chart) -> Resource:
    cells = row.cells
    name = {"given": [cells.get("FIRST"), cells.get("MIDDLE")], "prefix": [cells.get("PREFIX")]}
    marital = cells.get("MARITAL", "")
    return {
        "resourceType": "Patient",
        "extension": [
            _origin("race", _RACES, cells.get("RACE")),
            _origin("ethnicity", _ETHNICITIES, cells.get("ETHNICITY")),
            extension(CORE + "patient-birthPlace", "Address", {"text": cells.get("BIRTHPLACE")}),
            *costs(cells, "HEALTHCARE_EXPENSES", "HEALTHCARE_COVERAGE", "INCOME"),
        ],
        "identifier": [
            {"system": SYNTHEA, "value": cells["ID"]},
            *(
                {"type": concept(HL7 + "v2-0203", code, display), "system": system, "value": cells[column]}
                for column, code, display, system in _IDENTIFIERS
                if cells.get(column, "false").lower() != "false"  # early layouts write "false" for no passport
            ),
        ],
        "name": [
            {"use": "official", "family": cells.get("LAST"), **name, "suffix": [cells.get("SUFFIX")]},
            {"use": "maiden", "family": cells["MAIDEN"], **name} if "MAIDEN" in cells else None,
        ],
        "gender": cells.get("GENDER"),
        "birthDate": cells.get("BIRTHDATE"),
        "deceasedDateTime": cells.get("DEATHDATE"),
        "address": [_address(cells)],
        "maritalStatus": concept(HL7 + "v3-MaritalStatus", marital.upper(), _MARITAL.get(marital)),
    }


def organization(row: Row) -> Resource:
    code, display = ("pay", "Payer") if row.table == "payers" else ("prov", "Healthcare Provider")
    phone = row.cells.get("PHONE")
    return {
        "resourceType": "Organization",
        "identifier": [{"system": SYNTHEA, "value": row.cells["ID"]}],
        "active": True,
        "type": [concept(HL7 + "organization-type", code, display)],
        "name": row.cells["NAME"],
        "telecom": [{"system": "phone", "value": phone} if phone else None],
        "address": [_address(row.cells)],
    }


def practitioner(row: Row) -> Resource:
    *given, family = row.cells["NAME"].split()
    return {
        "resourceType": "Practitioner",
        "extension": [
            extension(OURS + "organization", "Reference", reference("Organization", row.cells.get("ORGANIZATION")))
        ],
        "identifier": [{"system": SYNTHEA, "value": row.cells["ID"]}],
        "active": True,
        "name": [{"text": row.cells["NAME"], "family": family, "given": given}],
        "address": [_address(row.cells)],
        "gender": row.cells.get("GENDER"),
        "qualification": [{"code": {"text": row.cells.get("SPECIALITY")}}],
    }


def coverages(id_: str, row: Row, directory: Directory) -> Iterator[tuple[str, Resource]]:
    """One Coverage for the payer and one for any secondary payer. A span of years includes both years."""
    cells = row.cells
    start, end = cells["START"], cells.get("STOP")
    span = period(f"{start}-01-01" if len(start) == 4 else start, f"{end}-12-31" if end and len(end) == 4 else end)
    coverage = {
        "resourceType": "Coverage",
        "status": "active",
        "subscriber": {"display": cells.get("OWNER_NAME")},
        "subscriberId": cells.get("MEMBERID"),
        "beneficiary": reference("Patient", row.patient),
        "relationship": term("subscriber-relationship", _RELATIONSHIP.get(cells.get("OWNERSHIP", ""))),
        "period": span,
    }
    yield id_, coverage | {"payor": [directory.payer(cells["PAYER"]) or {"display": NO_INSURANCE}], "order": 1}
    secondary = directory.payer(cells.get("SECONDARY_PAYER"))
    if secondary and secondary["display"] != NO_INSURANCE:
        yield derived_id("secondary", id_), coverage | {"payor": [secondary], "order": 2}
