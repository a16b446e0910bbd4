"""A visit's Observations and DiagnosticReports."""

from decimal import Decimal

from ehr.fhir.codec import Resource
from ehr.fhir.systems import HL7, LOINC, SNOMED, UCUM
from wardkey.demo.synthetic.fhir.directory import organisation
from wardkey.demo.synthetic.fhir.elements import Folder, concept, hl7, link, present
from wardkey.demo.synthetic.history import Visit
from wardkey.demo.synthetic.hospital import HOSPITAL
from wardkey.demo.synthetic.knowledge import measures as m
from wardkey.demo.synthetic.notes import UNITS
from wardkey.demo.synthetic.people import Person

FLAGS = {"L": "Low", "N": "Normal", "H": "High", "POS": "Positive", "NEG": "Negative"}
ANSWERS = {True: ("260373001", "Detected"), False: ("260415000", "Not detected")}


def add_results(folder: Folder, person: Person, visit: Visit, encounter: str, *, ask_smoking: bool) -> None:
    def add(kind: str, category: Resource, **fields: object) -> str:
        return folder.add(
            kind,
            status="final",
            category=[category],
            subject=folder.subject,
            encounter=link(encounter),
            effectiveDateTime=visit.start.isoformat(),
            **fields,
        )

    def observe(category: str, **fields: object) -> str:
        return add("Observation", hl7("observation-category", category), **fields)

    readings = {measure: _reading(measure, value, person.sex) for measure, value in visit.readings.items()}
    if m.SYSTOLIC in readings:
        parts = [readings.pop(m.SYSTOLIC), readings.pop(m.DIASTOLIC)]
        observe(m.VITAL, code=concept(LOINC, "85354-9", "Blood pressure"), component=parts)
    added: dict[m.Measure | m.Assay, str] = {
        measure: observe(measure.category, **fields) for measure, fields in readings.items()
    }
    for assay, found in visit.detected.items():
        added[assay] = observe(
            "laboratory",
            code=concept(LOINC, assay.loinc, assay.name),
            valueCodeableConcept=concept(SNOMED, *ANSWERS[found]),
            interpretation=_flag("POS" if found else "NEG"),
        )
    if ask_smoking:
        observe(
            "social-history",
            code=concept(LOINC, "72166-2", "Tobacco smoking status"),
            valueCodeableConcept=concept(SNOMED, person.smoking.snomed, person.smoking.name),
        )
    for panel in visit.panels:
        if len(panel.members) > 1:
            add(
                "DiagnosticReport",
                hl7("v2-0074", "LAB"),
                code=concept(LOINC, panel.loinc, panel.name),
                performer=[organisation(HOSPITAL)],
                result=[link(added[member]) for member in panel.members],
            )


def _reading(measure: m.Measure, value: Decimal, sex: str) -> Resource:
    """The fields that an Observation and one of its components have in common."""

    def quantity(amount: Decimal | float) -> Resource:
        unit = UNITS.get(measure.unit, measure.unit)
        return {"value": Decimal(f"{amount:.{measure.places}f}"), "unit": unit, "system": UCUM, "code": measure.unit}

    scale = measure.male if sex == "male" else 1
    limits = present(low=measure.low, high=measure.high)
    normal = {side: quantity(limit * scale) for side, limit in limits.items()}
    fields: Resource = {"code": concept(LOINC, measure.loinc, measure.name), "valueQuantity": quantity(value)}
    if measure.detection_limit and value < measure.detection_limit:
        fields["valueQuantity"] = {**quantity(measure.detection_limit), "comparator": "<"}
    if normal:
        low = "low" in normal and value < normal["low"]["value"]
        high = "high" in normal and value > normal["high"]["value"]
        fields |= {"interpretation": _flag("L" if low else "H" if high else "N"), "referenceRange": [normal]}
    return fields


def _flag(code: str) -> list[Resource]:
    return [concept(HL7 + "v3-ObservationInterpretation", code, FLAGS[code])]
