"""The search parameters of each type: one table for searches, the CapabilityStatement and the OpenAPI document."""

import tomllib
from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from typing import Literal, NamedTuple

from ehr.fhir.subjects import OWNER_ELEMENTS
from ehr.fhir.types import CHART_TYPES

ParameterType = Literal["token", "date", "string", "reference", "quantity", "number", "uri", "composite"]


class Parameter(NamedTuple):
    type: ParameterType
    paths: tuple[str, ...]  # of a composite: to the elements in which all of its parts must hold together
    names_chart: bool = False  # its value says whose chart to search
    only: str = ""  # the type of the references, or the system of the contact points, that count
    extension: str = ""  # the URL of the only extension that the paths lead into
    is_flag: bool = False  # its value is whether the paths hold anything but false
    parts: tuple["Parameter", ...] = ()


# The datatypes of a choice element that each kind of parameter can search.
_FORMS: dict[ParameterType, str] = {
    "token": "CodeableConcept Coding Uri Boolean",
    "date": "DateTime Instant Period Timing",
    "reference": "Reference",
    "number": "Decimal Range",
}


def _parameter(sort: ParameterType, written: str) -> Parameter:
    """Builds a parameter from its paths, written as in parameters.toml."""
    listed, _, only = written.partition("@")
    paths: list[str] = []
    for path in listed.split("|"):
        paths += [path.replace("[x]", form) for form in _FORMS[sort].split()] if "[x]" in path else [path]
    return Parameter(sort, tuple(paths), only=only)


def _composite(within: str, *parts: Parameter) -> Parameter:
    return Parameter("composite", tuple(within.split("|")), parts=parts)


_CODE, _CONCEPT = _parameter("token", "code"), _parameter("token", "valueCodeableConcept")
_QUANTITY = _parameter("quantity", "valueQuantity")
_ASSERTED_DATE = "http://hl7.org/fhir/StructureDefinition/condition-assertedDate"  # US Core searches it

_OF_EVERY_TYPE = {
    "_id": _parameter("token", "id"),
    "_lastUpdated": _parameter("date", "meta.lastUpdated"),
    "_profile": _parameter("uri", "meta.profile"),
    "_security": _parameter("token", "meta.security"),
    "_source": _parameter("uri", "meta.source"),
    "_tag": _parameter("token", "meta.tag"),
}
# Those that a line of the table can't describe. The empty path is the resource itself.
_FURTHER = {
    "Condition": {"asserted-date": Parameter("date", ("extension.valueDateTime",), extension=_ASSERTED_DATE)},
    "DocumentReference": {"relationship": _composite("relatesTo", _parameter("reference", "target"), _CODE)},
    "Group": {"characteristic-value": _composite("characteristic", _CODE, _parameter("token", "value[x]"))},
    "Observation": {
        "code-value-concept": _composite("", _CODE, _CONCEPT),
        "code-value-date": _composite("", _CODE, _parameter("date", "valueDateTime|valuePeriod")),
        "code-value-quantity": _composite("", _CODE, _QUANTITY),
        "code-value-string": _composite("", _CODE, _parameter("string", "valueString")),
        "combo-code-value-concept": _composite("|component", _CODE, _CONCEPT),
        "combo-code-value-quantity": _composite("|component", _CODE, _QUANTITY),
        "component-code-value-concept": _composite("component", _CODE, _CONCEPT),
        "component-code-value-quantity": _composite("component", _CODE, _QUANTITY),
    },
    "Patient": {"deceased": Parameter("token", ("deceasedBoolean", "deceasedDateTime"), is_flag=True)},
}


@cache
def _table() -> Mapping[str, Mapping[ParameterType, str]]:
    return tomllib.loads(files(__package__).joinpath("parameters.toml").read_text("utf-8"))


def types_with_parameters() -> list[str]:
    """Returns the types that have parameters beyond those that every type has."""
    return sorted(_table())


@cache
def parameters_of(name: str) -> Mapping[str, Parameter]:
    own = {"patient": Parameter("reference", OWNER_ELEMENTS)} if name in CHART_TYPES and name != "Patient" else {}
    for sort, listed in _table().get(name, {}).items():
        for key, _, paths in (one.partition("=") for one in listed.split()):
            first, *others = key.split("-")
            own[key] = _parameter(sort, paths or first + "".join(map(str.capitalize, others)))
    for key in own.keys() & OWNER_ELEMENTS if name in CHART_TYPES else ():
        if key == "patient" or own[key].paths[0] in OWNER_ELEMENTS:
            own[key] = own[key]._replace(names_chart=True)
    return _OF_EVERY_TYPE | dict(sorted((own | _FURTHER.get(name, {})).items()))
