"""FHIR search. Pure code: given redacted records, no hidden value can change a result."""

from ehr.fhir.search.matching import BadQuery, system_and_code
from ehr.fhir.search.parameters import TYPES_WITH_PARAMETERS, Parameter, parameters_of
from ehr.fhir.search.query import BY_NAME, Include, Pairs, Position, Query, parse, refers_to, whole_number

__all__ = [
    "BY_NAME", "TYPES_WITH_PARAMETERS", "BadQuery", "Include", "Pairs", "Parameter", "Position", "Query",
    "parameters_of", "parse", "refers_to", "system_and_code", "whole_number",
]  # fmt: skip
