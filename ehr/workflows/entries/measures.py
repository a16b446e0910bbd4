"""Vital signs and common tests: their units, and the values that a living person can have.

The limits catch a slip of the finger or a wrong unit. They are far wider than any normal range, and flag nothing.
"""

import re
from collections.abc import Mapping
from decimal import Decimal
from math import inf
from typing import NamedTuple

from ehr.fhir.clinical.analytes import BLOOD_PRESSURE, BY_CODE, Analyte, convert
from ehr.fhir.clinical.units import Unit, unit_named, unit_of
from ehr.fhir.elements import Element, elements, first, text, texts, values
from ehr.fhir.systems import LOINC, UCUM
from ehr.workflows.entries.terms import Vocabulary
from ehr.workflows.saving import CareError, put

_PRESSURES = {"8480-6": "Systolic blood pressure", "8462-4": "Diastolic blood pressure"}
_PARTS = Vocabulary(LOINC, _PRESSURES)
_AMOUNT = re.compile(r"(?P<comparator>[<>]=?)?\s*(?P<number>-?(?:\d{1,9}|(?=[.,]\d))(?:[.,]\d{1,6})?)\s*(?P<unit>.*)")
# What follows the number in 20/40, 5'10" or a range is no unit.
_UNIT = re.compile(r"((?![/'\u2013\u2014]\d)[^\d\s.,:+-]\S{0,29}|10[*^]\d\S{0,20})?")
_PRESSURE = re.compile(r"(\d{1,3})\s*/\s*(\d{1,3})(?:\s*mm\s?\[?Hg\]?)?", re.IGNORECASE)


class Measure(NamedTuple):
    analyte: Analyte
    units: tuple[Unit, ...]
    low: float  # in the first unit, like the rest
    high: float
    bare: tuple[float, float]  # a number in this span, typed with no unit, can only be meant in the first

    @property
    def name(self) -> str:
        return self.analyte.name


_ALWAYS, _NEVER = (-inf, inf), (inf, inf)


def _in(code: str, units: str, low: float, high: float, bare: tuple[float, float] = _ALWAYS) -> tuple[str, Measure]:
    return code, Measure(BY_CODE[code], tuple(filter(None, map(unit_named, units.split()))), low, high, bare)


VITALS: Mapping[str, Measure] = dict(
    (
        _in(BLOOD_PRESSURE, "mmHg", 10, 370),
        _in("8867-4", "/min", 0, 350),
        _in("9279-1", "/min", 0, 120),
        _in("8310-5", "°C °F", 13, 47),
        _in("2708-6", "%", 20, 100),
        _in("29463-7", "kg lb g", 0.2, 650),
        _in("8302-2", "cm in m", 20, 275),
    )
)
MEASURES: Mapping[str, Measure] = dict(
    (
        *VITALS.items(),
        _in("2951-2", "mmol/L mEq/L", 90, 220),
        _in("2823-3", "mmol/L mEq/L", 0.8, 15),
        _in("2075-0", "mmol/L mEq/L", 40, 200),
        _in("3094-0", "mg/dL mmol/L", 0.5, 500, _NEVER),
        _in("2160-0", "mg/dL µmol/L", 0.04, 40, (0, 15)),
        _in("2345-7", "mg/dL mmol/L", 5, 2700, (45, inf)),
        _in("17861-6", "mg/dL mmol/L mEq/L", 1, 30, _NEVER),
        _in("19123-9", "mg/dL mmol/L mEq/L", 0.1, 35, _NEVER),
        _in("2524-7", "mmol/L mg/dL", 0, 50, _NEVER),
        _in("1975-2", "mg/dL µmol/L", 0, 100, _NEVER),
        _in("1742-6", "U/L µkat/L", 0, 30_000),
        _in("1988-5", "mg/L mg/dL", 0, 800),
        _in("718-7", "g/dL g/L mmol/L", 1, 27),
        _in("6690-2", "10*3/uL 10*9/L /uL", 0, 1000),
        _in("777-3", "10*3/uL 10*9/L /uL", 0, 5000),
        _in("4548-4", "% mmol/mol", 2, 25, (0, 19)),
        _in("2093-3", "mg/dL mmol/L", 10, 3000, (30, inf)),
        _in("18262-6", "mg/dL mmol/L", 0, 1500, (20, inf)),
        _in("2085-9", "mg/dL mmol/L", 0, 300, (6, inf)),
        _in("2571-8", "mg/dL mmol/L", 1, 30_000, _NEVER),
        _in("3016-3", "mIU/L µIU/mL", 0, 2000),
    )
)
TESTS = Vocabulary(LOINC, {code: measure.name for code, measure in MEASURES.items()})


# LOINC has one code for a test's mass and another for its moles. For each usual code: the other, and its dimensions.
_MOLAR = ("mol/L", "eq/L")
_OTHER_CODES = {
    "3094-0": ("14937-7", _MOLAR),
    "2160-0": ("14682-9", _MOLAR),
    "2345-7": ("14749-6", _MOLAR),
    "17861-6": ("2000-8", _MOLAR),
    "19123-9": ("2601-3", _MOLAR),
    "2524-7": ("14118-4", ("g/L",)),
    "1975-2": ("14631-6", _MOLAR),
    "718-7": ("59260-0", _MOLAR),
    "4548-4": ("59261-8", ("mmol/mol",)),
    "2093-3": ("14647-2", _MOLAR),
    "18262-6": ("22748-8", _MOLAR),
    "2085-9": ("14646-4", _MOLAR),
    "2571-8": ("14927-8", _MOLAR),
}


def match_code_to_unit(observation: Element, usual_code: str) -> None:
    """Gives the Observation whichever of its test's two codes fits its unit. Any other code is left as it is."""
    if usual_code in _OTHER_CODES:
        other_code, dimensions = _OTHER_CODES[usual_code]
        dimension = unit_of(first(observation, "valueQuantity")).dimension
        for coding in elements(observation, "code.coding"):
            if coding.get("system") == LOINC and coding.get("code") in (usual_code, other_code):
                coding["code"] = other_code if dimension in dimensions else usual_code


def value_elements(code: str | None, typed: str, field: str) -> Element:
    """Parses an Observation's value. A test that is not listed takes text, or a number with any unit."""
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
        quantity |= _quantity(measure, number, amount["unit"], field)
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
    match, pressure = _PRESSURE.fullmatch(typed), VITALS[BLOOD_PRESSURE]
    if not match or int(match[1]) <= int(match[2]):
        raise CareError("Enter the higher pressure over the lower, like 120/80.", field)
    return [
        {"code": _PARTS.concept(code), "valueQuantity": _quantity(pressure, Decimal(number), "", field)}
        for code, number in zip(_PRESSURES, match.groups(), strict=True)
    ]


def _quantity(measure: Measure, number: Decimal, typed: str, field: str) -> Element:
    usual, offered = measure.units[0], " or ".join(one.name for one in measure.units)
    if not typed and not measure.bare[0] <= number <= measure.bare[1]:
        raise CareError(f"Add the unit, since {number} could be in {offered}.", field)
    unit = unit_named(typed) if typed else usual
    if unit is None or unit not in measure.units:
        raise CareError(f"{measure.name} is in {offered}.", field)
    low, high = (convert(limit, usual, unit, measure.analyte) or 0 for limit in (measure.low, measure.high))
    if not low <= float(number) <= high:
        limits = f"{float(f'{low:.3g}'):g} and {float(f'{high:.3g}'):g} {unit.name}"
        raise CareError(f"{number} {unit.name} is not plausible. Check the unit: it must lie between {limits}.", field)
    return {"value": number, "unit": unit.name, "system": UCUM, "code": unit.ucum}
