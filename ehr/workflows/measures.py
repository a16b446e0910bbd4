"""Vital signs and common tests: their units, and the values that a living person can have.

The limits catch a slip of the finger or a wrong unit. They are far wider than any normal range, and flag nothing.
"""

import re
from collections.abc import Mapping
from decimal import Decimal
from typing import NamedTuple

from ehr.fhir.elements import Element, elements, text, texts, values
from ehr.fhir.systems import LOINC, UCUM
from ehr.workflows.saving import CareError, put
from ehr.workflows.terms import Vocabulary

BLOOD_PRESSURE = "85354-9"
_PRESSURES = {"8480-6": "Systolic blood pressure", "8462-4": "Diastolic blood pressure"}
_PARTS = Vocabulary(LOINC, _PRESSURES)
_AMOUNT = re.compile(r"(?P<comparator>[<>]=?)?\s*(?P<number>-?(?:\d{1,9}|(?=[.,]\d))(?:[.,]\d{1,6})?)\s*(?P<unit>.*)")
# What follows the number in 20/40, 5'10" or a range is no unit.
_UNIT = re.compile(r"((?![/'\u2013\u2014]\d)[^\d\s.,:+-]\S{0,29}|10[*^]\d\S{0,20})?")
_PRESSURE = re.compile(r"(\d{1,3})\s*/\s*(\d{1,3})(?:\s*mm\s?\[?Hg\]?)?", re.IGNORECASE)


class Unit(NamedTuple):
    name: str
    ucum: str
    low: float
    high: float
    also: str = ""  # other spellings

    def spelt(self, typed: str) -> bool:
        return typed.casefold() in f"{self.name} {self.ucum} {self.also}".casefold().split()


class Measure(NamedTuple):
    name: str
    units: tuple[Unit, ...]  # the first is meant when none is typed


def _in(name: str, unit: str, low: float, high: float, *others: Unit) -> Measure:
    return Measure(name, (Unit(unit, unit, low, high), *others))


_MM_HG = Unit("mmHg", "mm[Hg]", 10, 370)
VITALS: Mapping[str, Measure] = {
    BLOOD_PRESSURE: Measure("Blood pressure", (_MM_HG,)),
    "8867-4": Measure("Heart rate", (Unit("/min", "/min", 0, 350, "bpm beats/min"),)),
    "9279-1": Measure("Respiratory rate", (Unit("/min", "/min", 0, 120, "breaths/min"),)),
    "8310-5": Measure("Body temperature", (Unit("°C", "Cel", 13, 47, "C"), Unit("°F", "[degF]", 55, 117, "F"))),
    "2708-6": _in("Oxygen saturation", "%", 20, 100),
    "29463-7": _in("Body weight", "kg", 0.2, 650, Unit("lb", "[lb_av]", 0.4, 1430, "lbs")),
    "8302-2": _in("Body height", "cm", 20, 275, Unit("in", "[in_i]", 8, 108)),
}
MEASURES: Mapping[str, Measure] = {
    **VITALS,
    "1742-6": _in("Alanine aminotransferase", "U/L", 0, 30_000),
    "1988-5": _in("C-reactive protein", "mg/L", 0, 800),
    "2160-0": _in("Creatinine", "mg/dL", 0.05, 40, Unit("µmol/L", "umol/L", 4, 3500)),
    "2345-7": _in("Glucose", "mg/dL", 10, 2700),
    "718-7": _in("Hemoglobin", "g/dL", 1, 27, Unit("g/L", "g/L", 10, 270)),
    "4548-4": _in("Hemoglobin A1c", "%", 2, 25),
    "18262-6": _in("LDL cholesterol", "mg/dL", 0, 1500),
    "6690-2": _in("Leukocytes", "10*3/uL", 0, 1000),
    "777-3": _in("Platelets", "10*3/uL", 0, 5000),
    "2823-3": _in("Potassium", "mmol/L", 0.8, 15),
    "2951-2": _in("Sodium", "mmol/L", 90, 220),
    "3016-3": Measure("Thyrotropin (TSH)", (Unit("mIU/L", "m[IU]/L", 0, 2000),)),
    "2093-3": _in("Total cholesterol", "mg/dL", 10, 3000),
}
TESTS = Vocabulary(LOINC, {code: measure.name for code, measure in MEASURES.items()})


def value_elements(code: str | None, typed: str, field: str) -> Element:
    """An Observation's value. A test that is not listed takes a number with any unit, or words."""
    typed = typed.strip()
    if code == BLOOD_PRESSURE:
        return {"component": _pressures(typed, field)}
    amount, measure = _AMOUNT.fullmatch(typed), MEASURES.get(code or "")
    if not (amount and _UNIT.fullmatch(amount["unit"])):
        if measure or not typed:
            raise CareError("Enter a number, with its unit if you wish." if measure else "Enter the result.", field)
        return {"valueString": typed}
    if re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", amount["number"]):
        raise CareError("That comma could mark thousands or decimals. Leave it out, or use a point.", field)
    number = Decimal(amount["number"].replace(",", "."))
    quantity = put({"value": number}, comparator=amount["comparator"], unit=amount["unit"])
    if measure:
        unit = next((one for one in measure.units if not amount["unit"] or one.spelt(amount["unit"])), None)
        if unit is None:
            raise CareError(f"{measure.name} is in {' or '.join(one.name for one in measure.units)}.", field)
        quantity |= _quantity(number, unit, field)
    return {"valueQuantity": quantity}


def typed_value(observation: Element) -> str:
    """Formats an Observation's value as a user would type it."""
    parts = {code: one for one in elements(observation, "component") for code in texts(one, "code.coding.code")}
    if all(code in parts for code in _PRESSURES):
        return "/".join(str(number) for code in _PRESSURES for number in values(parts[code], "valueQuantity.value"))
    for quantity in elements(observation, "valueQuantity"):
        unit = text(quantity, "unit") or text(quantity, "code")
        return f"{text(quantity, 'comparator')}{quantity.get('value', '')} {unit}".strip()
    words = ("valueString", "valueCodeableConcept.text", "valueCodeableConcept.coding.display")
    return next(filter(None, (text(observation, path) for path in words)), "")


def _pressures(typed: str, field: str) -> list[Element]:
    match = _PRESSURE.fullmatch(typed)
    if not match or int(match[1]) <= int(match[2]):
        raise CareError("Enter the higher pressure over the lower, like 120/80.", field)
    return [
        {"code": _PARTS.concept(code), "valueQuantity": _quantity(Decimal(number), _MM_HG, field)}
        for code, number in zip(_PRESSURES, match.groups(), strict=True)
    ]


def _quantity(number: Decimal, unit: Unit, field: str) -> Element:
    if not unit.low <= float(number) <= unit.high:
        limits = f"{unit.low:g} and {unit.high:g} {unit.name}"
        raise CareError(f"{number} {unit.name} is not plausible. Check the unit: it must lie between {limits}.", field)
    return {"value": number, "unit": unit.name, "system": UCUM, "code": unit.ucum}
