"""Extracts the values by which a resource is searched and sorted. Any element may be missing or malformed.

A column holds one cell for each resource. A search tests cells and never resources, so the gate can keep a column and
search it without opening a record.
"""

import hashlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import tzinfo
from functools import cache, partial
from math import inf, isfinite, nextafter
from typing import Any, NamedTuple

from ehr.fhir import dates
from ehr.fhir.codec import Resource
from ehr.fhir.elements import Element, elements, number, text, texts, values
from ehr.fhir.identifiers import folded
from ehr.fhir.search.parameters import Parameter, parameters_of

Tokens = tuple[tuple[str | None, str], ...]  # each a system and a code; a plain code's system is None
Ranges = tuple[tuple[float, float], ...]  # each from an inclusive start to an exclusive end
Texts = tuple[str, ...]
Amounts = tuple[tuple[float, float, str, str, str], ...]  # each its least and greatest value, system, code and unit

NAME_ORDER = "name:order"  # a Patient's place in a list of patients
SAME_CODE = "code:same"  # a hash of each coding that says what an Observation or a DocumentReference is
CARE_DATES = "period:care"  # of a document: the care that it tells of, or else its own date

_CURRENCIES = "urn:iso:std:iso:4217"
_OF_A_NAME_OR_ADDRESS = ("family", "given", "line", "city", "district", "state", "postalCode", "country", "text")
_WORDS_OF_A_TOKEN = ("text", "display", "coding.display", "type.text")
_MOST_CODINGS = 20  # of one concept, that decide its group. A paging link holds their hashes.


class Column(NamedTuple):
    cell_type: Any
    cell_of: Callable[[Resource, tzinfo], Any]


@cache
def search_columns(name: str) -> Mapping[str, Column]:
    """Returns a type's columns: one for each parameter, and one for each modifier that needs other values."""
    columns = dict(_FOR_OPERATIONS.get(name, {}))
    for key, parameter in parameters_of(name).items():
        columns[key] = _column(parameter)
        if not parameter.parts:
            columns[f"{key}:missing"] = Column(bool, partial(_is_missing, parameter))
        if parameter.type == "token":
            paths = (f"{path}.{words}" for path in parameter.paths for words in _WORDS_OF_A_TOKEN)
            columns[f"{key}:text"] = _column(Parameter("string", tuple(paths)))
    return columns


def _column(parameter: Parameter) -> Column:
    if not parameter.parts:
        cell_type, cell_of = _BY_TYPE[parameter.type]
        return Column(cell_type, partial(cell_of, parameter))
    one, other = map(_column, parameter.parts)

    def pairs(resource: Resource, zone: tzinfo) -> tuple[tuple[Any, Any], ...]:
        found = ((one.cell_of(at, zone), other.cell_of(at, zone)) for at in found_at(parameter, resource))
        return tuple(filter(all, found))

    return Column(tuple[tuple[one.cell_type, other.cell_type], ...], pairs)  # type: ignore[name-defined]


def found_at(parameter: Parameter, resource: Resource) -> list[Any]:
    """Returns the elements of the resource that the parameter searches."""
    if parameter.extension:
        extensions = elements(resource, "extension")
        resource = {"extension": [one for one in extensions if one.get("url") == parameter.extension]}
    found = [value for path in parameter.paths for value in values(resource, path)]
    if parameter.only and parameter.type == "reference":
        return [one for one in found if f"/{parameter.only}/" in f"/{text(one, 'reference')}"]
    if parameter.only:
        return [one for one in found if text(one, "system") == parameter.only]
    return [any(one is not False for one in found)] if parameter.is_flag else found


def _is_missing(parameter: Parameter, resource: Resource, zone: tzinfo) -> bool:
    return not found_at(parameter, resource)


def _references(parameter: Parameter, resource: Resource, zone: tzinfo) -> Texts:
    """A canonical URL counts as a reference, with its version and without."""
    found: list[str] = []
    for one in found_at(parameter, resource):
        found += {one: 0, one.partition("|")[0]: 0} if type(one) is str else [text(one, "reference")]
    return tuple(filter(None, found))


def _strings(parameter: Parameter, resource: Resource, zone: tzinfo) -> Texts:
    found = found_at(parameter, resource)
    return tuple(words for one in found for part in ("", *_OF_A_NAME_OR_ADDRESS) for words in texts(one, part))


def _tokens(parameter: Parameter, resource: Resource, zone: tzinfo) -> Tokens:
    tokens: list[tuple[str | None, str]] = []
    for found in found_at(parameter, resource):
        if type(found) is dict:
            for one in elements(found, "coding") or [found]:
                if code := text(one, "code") or text(one, "value"):
                    tokens.append((text(one, "system"), code))
        elif type(found) in (bool, str):
            tokens.append((None, found if type(found) is str else str(found).lower()))
    return tuple(tokens)


def _ranges(parameter: Parameter, resource: Resource, zone: tzinfo) -> Ranges:
    ranges: list[tuple[float, float]] = []
    for found in found_at(parameter, resource):
        if type(found) is dict and ("event" in found or "repeat" in found):  # a Timing counts by its outer limits
            if within := _ranges(_OF_A_TIMING, found, zone):
                ranges.append((min(within)[0], max(end for _, end in within)))
            continue
        with suppress(ValueError):  # a malformed date matches nothing
            start, end = dates.period(found, zone) if type(found) is dict else dates.span(str(found), zone)
            if (start, end) != (None, None):
                ranges.append((-inf if start is None else float(start), inf if end is None else float(end)))
    return tuple(ranges)


def _amounts(parameter: Parameter, resource: Resource, zone: tzinfo) -> Amounts:
    amounts = []
    for found in found_at(parameter, resource):
        if bounds := _bounds(found if type(found) is dict else {"value": found}):
            unit = next((one for name in ("low", "high", "origin") for one in elements(found, name)), found)
            currency = text(unit, "currency")
            system, code = (_CURRENCIES, currency) if currency else (text(unit, "system"), text(unit, "code"))
            amounts.append((*bounds, system, code, text(unit, "unit")))
    return tuple(amounts)


def _bounds(amount: Element) -> tuple[float, float] | None:
    """Returns the least and greatest value of a Quantity, Money, Range or SampledData. "<5" is anything under 5."""
    if (exact := number(amount, "value")) is not None:
        value = float(exact)
        below = {"<": (-inf, nextafter(value, -inf)), "<=": (-inf, value)}
        above = {">": (nextafter(value, inf), inf), ">=": (value, inf)}
        return (below | above).get(text(amount, "comparator"), (value, value))
    if (origin := number(amount, "origin.value")) is not None:
        factor, samples = float(number(amount, "factor") or 1), []
        for word in set(text(amount, "data").split()):
            with suppress(ValueError):  # E, L and U stand for an error and for values out of range
                samples.append(float(origin) + factor * float(word))
        samples = list(filter(isfinite, samples))
        return (min(samples), max(samples)) if samples else None
    low, high = number(amount, "low.value"), number(amount, "high.value")
    if low is None and high is None:
        return None
    return -inf if low is None else float(low), inf if high is None else float(high)


def _name_order(patient: Resource, zone: tzinfo) -> Texts:
    names = elements(patient, "name")
    name = next((one for one in names if one.get("use") == "official"), names[0] if names else {})
    return (" ".join(folded(f"{text(name, 'family')} {text(name, 'given')} {text(name, 'text')}")),)


def _same_code(path: str, resource: Resource, zone: tzinfo) -> str:
    """Returns a hash of each coding of the concept, or of its text if it has no coding."""
    names = sorted(map(repr, _tokens(Parameter("token", (path,)), resource, zone))) or [text(resource, f"{path}.text")]
    return " ".join(hashlib.blake2b(one.encode(), digest_size=8).hexdigest() for one in names[:_MOST_CODINGS])


def _care_dates(document: Resource, zone: tzinfo) -> Ranges:
    period, date = (_ranges(parameters_of("DocumentReference")[key], document, zone) for key in ("period", "date"))
    return period or date


_OF_A_TIMING = Parameter("date", ("event", "repeat.boundsPeriod"))
_BY_TYPE: dict[str, tuple[Any, Callable[[Parameter, Resource, tzinfo], Any]]] = {
    "token": (Tokens, _tokens),
    "date": (Ranges, _ranges),
    "string": (Texts, _strings),
    "uri": (Texts, _strings),
    "reference": (Texts, _references),
    "quantity": (Amounts, _amounts),
    "number": (Amounts, _amounts),
}
_FOR_OPERATIONS = {
    "DocumentReference": {SAME_CODE: Column(str, partial(_same_code, "type")), CARE_DATES: Column(Ranges, _care_dates)},
    "Observation": {SAME_CODE: Column(str, partial(_same_code, "code"))},
    "Patient": {NAME_ORDER: Column(Texts, _name_order)},
}
