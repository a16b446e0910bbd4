"""Finds the columns that ask whether a patient has a sensitive record.

Where such records are withheld, the column must be missing. To count it as "no" would bias every answer downwards.
"""

from collections.abc import Iterator
from itertools import product
from string import digits

from ehr.fhir.systems import CVX, ICD10CM, RXNORM, SNOMED
from ehr.models.value_sets import vocabulary, vocabulary_edition
from mlops.datasets.definitions import Coded, Definition, Has

_CPT = "http://www.ama-assn.org/go/cpt"
# A definition's codes name no system, so each is read in the usual systems for its type of record.
_USUAL: dict[Coded, tuple[str, tuple[str, ...]]] = {
    "Condition": ("code", (SNOMED, ICD10CM)),
    "Procedure": ("code", (SNOMED, _CPT)),
    "Immunization": ("vaccineCode", (CVX,)),
    "MedicationRequest": ("medicationCodeableConcept", (RXNORM,)),
    "AllergyIntolerance": ("code", (SNOMED, RXNORM)),
    "Encounter": ("type", (SNOMED, _CPT)),
}
_ICD_CATEGORY = 3  # characters


def sensitive_columns(definition: Definition) -> dict[str, frozenset[str]]:
    """Returns the sensitive categories of each `record` column that has any."""
    known, found = vocabulary(vocabulary_edition()), {}
    for column, source in zip(definition.schema.columns, definition.sources, strict=True):
        if isinstance(source, Has):
            element, systems = _USUAL[source.type]
            marks = [
                known.marks({"resourceType": source.type, element: {"coding": [{"system": system, "code": code}]}})
                for code in _spelled_out(source.codes)
                for system in systems
            ]
            if categories := frozenset().union(*(one.categories | one.screens for one in marks)):
                found[column.name] = categories
    return found


def _spelled_out(codes: frozenset[str]) -> Iterator[str]:
    """A prefix such as F1* stands for each ICD category that begins with it."""
    for code in codes:
        start = code.removesuffix("*")
        missing = max(_ICD_CATEGORY - len(start), 0) if start != code else 0
        yield from (start + "".join(rest) for rest in product(digits, repeat=missing))
