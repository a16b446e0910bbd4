"""FHIR search, as pure functions. They are given redacted records, so no hidden value can change a result."""

from ehr.fhir.search.matching import BadQuery, system_and_code
from ehr.fhir.search.parameters import Parameter, parameters_of, types_with_parameters
from ehr.fhir.search.query import BY_NAME, Include, Pairs, Position, Query, is_known, parse, refers_to, whole_number

__all__ = [
    "BY_NAME", "BadQuery", "Include", "Pairs", "Parameter", "Position", "Query", "is_known", "parameters_of", "parse",
    "refers_to", "system_and_code", "types_with_parameters", "whole_number",
]  # fmt: skip
