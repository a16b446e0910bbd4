"""FHIR search over resources in memory. Pure code: given redacted records, no hidden value can change a result."""

from ehr.fhir.search.matching import BadQuery, Test, references_at, system_and_code
from ehr.fhir.search.parameters import TYPES_WITH_PARAMETERS, Parameter, parameters_of
from ehr.fhir.search.query import (
    LONGEST_SORT_VALUE,
    Bookmark,
    Include,
    Order,
    Pairs,
    Position,
    Query,
    parse,
    whole_number,
)

__all__ = [
    "LONGEST_SORT_VALUE",
    "TYPES_WITH_PARAMETERS",
    "BadQuery",
    "Bookmark",
    "Include",
    "Order",
    "Pairs",
    "Parameter",
    "Position",
    "Query",
    "Test",
    "parameters_of",
    "parse",
    "references_at",
    "system_and_code",
    "whole_number",
]
