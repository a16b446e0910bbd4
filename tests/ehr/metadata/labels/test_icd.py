"""The starter list's ranges of diagnoses agree with the classification itself, and with AHRQ's groupers."""

import pytest
import simple_icd_10_cm

from benchmarks.inputs import icd_lists
from ehr.metadata.labels import starter
from ehr.metadata.labels.marks import KNOWN, bits_of

CODES = starter.load().codes
# CCS files these with HIV, though they are inborn or have other causes.
T_CELL_DEFECTS = {"27910", "27919"}


@pytest.mark.parametrize("system", ["icd10", "icd9"])
def test_every_diagnosis_that_a_grouper_puts_in_a_category_has_it(system):
    grouped = [one for one in getattr(icd_lists, system)() if one.category and one.code not in T_CELL_DEFECTS]
    assert len(grouped) > 1000
    assert [one for one in grouped if not CODES.find(system, one.code, "diagnosis") & bits_of([one.category])] == []


@pytest.mark.parametrize(
    ("words", "category"),
    [("intentional self-harm", "PSY"), ("assault", "SDV"), ("trimester", "SEX"), ("[hiv]", "HIV"), ("cocaine", "ETH")],
)
def test_every_code_whose_title_says_so_has_the_category_and_none_is_unknown(words, category):
    codes = filter(simple_icd_10_cm.is_leaf, simple_icd_10_cm.get_all_codes())
    telling = [code for code in codes if words in simple_icd_10_cm.get_description(code).lower()]
    assert telling
    assert [code for code in telling if not CODES.find("icd10", code) & bits_of([category])] == []
    assert all(CODES.find("icd10", code) & KNOWN for code in telling)


def test_no_diagnosis_of_the_eye_the_lung_the_skin_or_the_bones_has_a_category():
    ordinary = [one.code for one in icd_lists.icd10() if one.code[0] in "HJLM"]
    assert len(ordinary) > 5000 and {CODES.find("icd10", code) for code in ordinary} == {KNOWN}
