"""Observations and imaging studies, where several rows can make one resource."""

from collections import defaultdict
from collections.abc import Iterator
from decimal import Decimal

from ehr.fhir.codec import Resource
from ehr.fhir.systems import LOINC, SNOMED, UCUM
from ehr.importers.synthea.chart import Chart, code_of
from ehr.importers.synthea.clinical import about
from ehr.importers.synthea.codes import DICOM
from ehr.importers.synthea.elements import coding, concept, term
from ehr.importers.synthea.identity import derived_id
from ehr.importers.synthea.rows import Row

_SYSTOLIC, _DIASTOLIC = "8480-6", "8462-4"
_BLOOD_PRESSURE = concept(LOINC, "85354-9", "Blood pressure panel with all children optional")
_CATEGORIES = frozenset(
    {"social-history", "vital-signs", "imaging", "laboratory", "procedure", "survey", "exam", "therapy", "activity"}
)
# The codes of FHIR's vital signs profile and the others that Synthea files with them, for layouts without CATEGORY.
_VITAL_SIGNS = frozenset(
    {"8302-2", "29463-7", "39156-5", "8310-5", "8867-4", "9279-1", "2708-6", "9843-4", "59576-9", "77606-2", "72514-3"}
    | {_SYSTOLIC, _DIASTOLIC}
)


def _finding(row: Row) -> Resource:
    value, unit = row.cells.get("VALUE"), row.cells.get("UNITS")
    if value is None:
        return {"code": code_of(row), "dataAbsentReason": term("data-absent-reason", "unknown")}
    if row.cells.get("TYPE") == "numeric":
        ucum = {"unit": unit, "system": UCUM, "code": unit} if unit else {}
        return {"code": code_of(row), "valueQuantity": {"value": Decimal(value), **ucum}}
    if unit and unit != "{nominal}":
        return {"code": code_of(row), "valueString": f"{value} {unit}"}
    return {"code": code_of(row), "valueCodeableConcept": {"text": value}}


def _observation(row: Row, finding: Resource) -> Resource:
    category = row.cells.get("CATEGORY", "vital-signs" if row.cells["CODE"] in _VITAL_SIGNS else None)
    return {
        "resourceType": "Observation",
        "status": "final",
        "category": [term("observation-category", category) if category in _CATEGORIES else {"text": category}],
        **finding,
        **about(row),
        "effectiveDateTime": row.cells["DATE"],
    }


def observations(chart: Chart) -> Iterator[tuple[str, Row, Resource]]:
    """A systolic and a diastolic row make one panel if they are the only such rows of their time and encounter.

    With more, only the order of lines could pair them, and sorting the file would then invent readings.
    """
    pressures = defaultdict(list)
    for id_, row in chart.tables["observations"]:
        if row.cells["CODE"] in (_SYSTOLIC, _DIASTOLIC):
            pressures[row.cells["DATE"], row.cells.get("ENCOUNTER")].append((id_, row))
        else:
            yield id_, row, _observation(row, _finding(row))
    for group in pressures.values():
        group.sort(key=lambda pair: pair[1].cells["CODE"])
        ids, rows = zip(*group, strict=True)
        if [row.cells["CODE"] for row in rows] == [_DIASTOLIC, _SYSTOLIC]:
            panel = {"code": _BLOOD_PRESSURE, "component": [_finding(row) for row in rows]}
            yield derived_id("panel", *ids), rows[0], _observation(rows[0], panel)
        else:
            yield from ((id_, row, _observation(row, _finding(row))) for id_, row in group)


def _series(uid: str, number: int, instances: dict[str, dict[str, str]]) -> Resource:
    first = next(iter(instances.values()))
    return {
        "uid": uid,
        "number": number,
        "modality": coding(DICOM, first["MODALITY_CODE"], first.get("MODALITY_DESCRIPTION")),
        "numberOfInstances": len(instances),
        "bodySite": coding(SNOMED, first.get("BODYSITE_CODE"), first.get("BODYSITE_DESCRIPTION")),
        "started": first["DATE"],
        "instance": [
            {
                "uid": instance,
                "sopClass": coding("urn:ietf:rfc:3986", f"urn:oid:{cells['SOP_CODE']}", cells.get("SOP_DESCRIPTION")),
                "number": place,
            }
            for place, (instance, cells) in enumerate(sorted(instances.items()), 1)
        ],
    }


def _derived_uid(*parts: str) -> str:
    """FHIR needs UIDs that early layouts lack. DICOM sets the 2.25 arc aside for those made from a UUID."""
    return f"2.25.{int(derived_id(*parts).replace('-', ''), 16)}"


def imaging_studies(chart: Chart) -> Iterator[tuple[str, Row, Resource]]:
    studies = defaultdict(list)
    for id_, row in chart.tables["imaging_studies"]:
        studies[id_].append(row)
    for id_, rows in studies.items():
        series: defaultdict[str, dict[str, dict[str, str]]] = defaultdict(dict)
        for cells in (row.cells for row in rows):
            uid = cells.get("SERIES_UID") or _derived_uid(id_, cells["MODALITY_CODE"], cells.get("BODYSITE_CODE", ""))
            series[uid][cells.get("INSTANCE_UID") or _derived_uid(uid, cells["SOP_CODE"])] = cells
        first = min(rows, key=lambda row: (row.cells["DATE"], row.line))
        procedures = sorted({row.cells.get("PROCEDURE_CODE", "") for row in rows})
        study = {
            "resourceType": "ImagingStudy",
            "status": "available",
            **about(first),
            "started": first.cells["DATE"],
            "numberOfSeries": len(series),
            "numberOfInstances": sum(map(len, series.values())),
            "procedureCode": [chart.described(code) for code in procedures],
            "series": [_series(uid, number, series[uid]) for number, uid in enumerate(sorted(series), 1)],
        }
        yield id_, first, study
