"""Conversions agree with the factors that laboratories print, and refuse what no rule covers."""

from itertools import permutations

import pytest

from ehr.fhir.clinical.analytes import ANALYTES, BY_CODE, convert
from ehr.fhir.clinical.units import unit_named
from ehr.workflows.entries.measures import MEASURES


@pytest.mark.parametrize(
    ("code", "value", "source", "expected", "target"),
    [
        ("2339-0", 100, "mg/dL", 5.55, "mmol/L"),
        ("38483-4", 1, "MG/DL", 88.4, "µmol/L"),
        ("6299-2", 14, "mg/dL", 5.0, "mmol/L"),
        ("2093-3", 200, "mg/dL", 5.17, "mmol/l"),
        ("2571-8", 150, "mg/dL", 1.69, "mmol/L"),
        ("1975-2", 1, "mg/dL", 17.1, "umol/L"),
        ("17861-6", 10, "mg/dL", 2.5, "mmol/L"),
        ("17861-6", 5, "mEq/L", 2.5, "mmol/L"),
        ("19123-9", 2, "mg/dL", 0.823, "mmol/L"),
        ("2777-1", 4, "mg/dL", 1.29, "mmol/L"),
        ("3084-1", 6, "mg/dL", 357, "umol/L"),
        ("2498-4", 100, "mcg/dL", 17.9, "umol/L"),
        ("718-7", 14, "g/dL", 8.69, "mmol/L"),
        ("4548-4", 48, "mmol/mol", 6.54, "%"),
        ("777-3", 250, "K/uL", 250, "x10*9/L"),
        ("8310-5", 98.6, "[degF]", 37, "Cel"),
        ("29463-7", 154, "lbs", 69.9, "kg"),
    ],
)
def test_a_value_is_converted_as_laboratories_do(code, value, source, expected, target):
    found = convert(value, unit_named(source), unit_named(target), BY_CODE[code])
    assert found == pytest.approx(expected, rel=0.003)


@pytest.mark.parametrize(("code", "source", "target"), [("", "mg/dL", "mmol/L"), ("777-3", "G/L", "10*9/L")])
def test_nothing_is_converted_by_guessing(code, source, target):
    assert convert(1, unit_named(source), unit_named(target), BY_CODE.get(code)) is None


def test_every_unit_that_a_form_takes_converts_to_the_others_and_back():
    for measure in MEASURES.values():
        for one, other in permutations(measure.units, 2):
            there = convert(7, one, other, measure.analyte)
            assert convert(there, other, one, measure.analyte) == pytest.approx(7), measure.name


def test_each_code_has_loincs_check_digit_and_one_analyte():
    codes = [code for analyte in ANALYTES for code in analyte.codes]
    assert len(codes) == len(BY_CODE)
    for code in codes:
        digits = reversed([int(digit) for digit in code.replace("-", "")])
        assert sum(sum(divmod(digit * (1 + place % 2), 10)) for place, digit in enumerate(digits)) % 10 == 0, code
