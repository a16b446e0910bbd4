"""What a resource is searched and sorted by. Any element may be missing or misshapen.

A column holds one cell for each resource. A search tests cells and never resources, so the gate can keep a column and
search it without opening a record.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import tzinfo
from functools import cache, partial
from math import inf
from typing import Any, NamedTuple

from ehr.fhir import dates
from ehr.fhir.codec import Resource
from ehr.fhir.elements import elements, text, texts, values
from ehr.fhir.identifiers import folded
from ehr.fhir.search.parameters import Parameter, parameters_of

Tokens = tuple[tuple[str | None, str], ...]  # each a system and a code; a plain code's system is None
Ranges = tuple[tuple[float, float], ...]  # each from an inclusive start to an exclusive end
Texts = tuple[str, ...]
NAME_ORDER = "name:order"  # a Patient's place in a list of patients


class Column(NamedTuple):
    cell_type: Any
    cell_of: Callable[[Resource, tzinfo], Any]


@cache
def search_columns(name: str) -> Mapping[str, Column]:
    """A resource type's columns: one for each parameter, and one for each of its modifiers that needs other values."""
    columns = {NAME_ORDER: Column(Texts, _name_order)} if name == "Patient" else {}
    for key, parameter in parameters_of(name).items():
        cell_type, cell_of = _BY_TYPE[parameter.type]
        columns[key] = Column(cell_type, partial(cell_of, parameter))
        columns[f"{key}:missing"] = Column(bool, partial(_is_missing, parameter))
        if parameter.type == "token":
            paths = (f"{path}.{words}" for path in parameter.paths for words in ("text", "display", "coding.display"))
            columns[f"{key}:text"] = Column(Texts, partial(_strings, Parameter("string", tuple(paths))))
    return columns


def _found_at(parameter: Parameter, resource: Resource) -> list[Any]:
    if parameter.extension:
        extensions = elements(resource, "extension")
        resource = {"extension": [one for one in extensions if one.get("url") == parameter.extension]}
    return [value for path in parameter.paths for value in values(resource, path)]


def _is_missing(parameter: Parameter, resource: Resource, zone: tzinfo) -> bool:
    return not _found_at(parameter, resource)


def _references(parameter: Parameter, resource: Resource, zone: tzinfo) -> Texts:
    """A canonical URL counts as a reference."""
    found = (one if type(one) is str else text(one, "reference") for one in _found_at(parameter, resource))
    return tuple(filter(None, found))


def _strings(parameter: Parameter, resource: Resource, zone: tzinfo) -> Texts:
    return tuple(one for path in parameter.paths for one in texts(resource, path))


def _tokens(parameter: Parameter, resource: Resource, zone: tzinfo) -> Tokens:
    tokens: list[tuple[str | None, str]] = []
    for found in _found_at(parameter, resource):
        if type(found) is dict:
            for one in elements(found, "coding") or [found]:
                if code := text(one, "code") or text(one, "value"):
                    tokens.append((text(one, "system"), code))
        elif type(found) in (bool, str):
            tokens.append((None, found if type(found) is str else str(found).lower()))
    return tuple(tokens)


def _ranges(parameter: Parameter, resource: Resource, zone: tzinfo) -> Ranges:
    ranges = []
    for found in _found_at(parameter, resource):
        with suppress(ValueError):  # a malformed date matches nothing
            start, end = dates.period(found, zone) if type(found) is dict else dates.span(str(found), zone)
            if (start, end) != (None, None):
                ranges.append((-inf if start is None else float(start), inf if end is None else float(end)))
    return tuple(ranges)


def _name_order(patient: Resource, zone: tzinfo) -> Texts:
    names = elements(patient, "name")
    name = next((one for one in names if one.get("use") == "official"), names[0] if names else {})
    return (" ".join(folded(f"{text(name, 'family')} {text(name, 'given')} {text(name, 'text')}")),)


_BY_TYPE: dict[str, tuple[Any, Callable[[Parameter, Resource, tzinfo], Any]]] = {
    "token": (Tokens, _tokens),
    "date": (Ranges, _ranges),
    "string": (Texts, _strings),
    "reference": (Texts, _references),
}
