"""Which code system a code belongs to, where Synthea's tables say so loosely or not at all."""

import re

from ehr.fhir.systems import CVX, LOINC, RXNORM, SNOMED

CDT = "http://www.ada.org/cdt"
ICD10 = "http://hl7.org/fhir/sid/icd-10"
DICOM = "http://dicom.nema.org/resources/ontology/DCM"
SYNTHEA = "https://github.com/synthetichealth/synthea"

_NAMED = {
    "snomedct": SNOMED,
    "snomed": SNOMED,
    "loinc": LOINC,
    "rxnorm": RXNORM,
    "cvx": CVX,
    "cdt": CDT,
    "icd10": ICD10,
    "icd10cm": f"{ICD10}-cm",
}
_SHAPES = (
    (re.compile(r"\d{1,7}-\d"), LOINC),
    (re.compile(r"D\d{4}"), CDT),
    (re.compile(r"[A-Z]\d\d(\.\w+)?"), ICD10),
    (re.compile(r"QALY|DALY|QOLS"), SYNTHEA),
)
_VERHOEFF_STEP = (1, 5, 7, 6, 2, 8, 3, 0, 9, 4)


def system_of(code: str, usual: str, stated: str = "") -> str:
    """The system in a SYSTEM cell, else the one that the code's shape gives away, else the table's usual one."""
    if re.fullmatch(r"(https?|urn):\S+", stated):
        return stated
    if named := _NAMED.get(re.sub(r"[\W_]", "", stated.lower())):
        return named
    return next((system for shape, system in _SHAPES if shape.fullmatch(code)), usual)


def billed_system(code: str) -> str:
    """The system of a charge's code, for a visit, procedure, vaccine or medicine whose own row is not at hand."""
    return system_of(code, CVX if len(code) <= 3 else SNOMED if is_snomed(code) else RXNORM)


def is_snomed(code: str) -> bool:
    """Whether the code has a concept's partition digits and a right Verhoeff check digit."""
    if not re.fullmatch(r"[0-9]{3,15}[01]0[0-9]", code):
        return False
    check = 0
    for place, digit in enumerate(map(int, reversed(code))):
        for _ in range(place % 8):
            digit = _VERHOEFF_STEP[digit]
        # The product in the dihedral group of order 10, where 0-4 are rotations and 5-9 reflections.
        turn = (check + digit if check < 5 else check - digit) % 5
        check = turn + 5 * ((check < 5) != (digit < 5))
    return check == 0
