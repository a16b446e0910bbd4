"""Parses a search's parameters. An unknown parameter is an error, since ignoring it would widen the result."""

import re
from bisect import bisect_left
from collections.abc import Callable, Sequence, Set
from dataclasses import dataclass, field
from datetime import tzinfo
from functools import partial
from typing import Any, Literal, NamedTuple

import msgspec

from ehr.fhir.codec import Resource
from ehr.fhir.identifiers import folded
from ehr.fhir.search import matching
from ehr.fhir.search.columns import NAME_ORDER, search_columns
from ehr.fhir.search.matching import BadQuery, Test
from ehr.fhir.search.parameters import Parameter, ParameterType, parameters_of
from ehr.fhir.search.subsets import Subset, asked_subset
from ehr.fhir.types import CHART_TYPES, DIRECTORY_TYPES

Pairs = Sequence[tuple[str, str]]
SortValue = str | tuple[float, float] | None  # a text, a span of time or of amounts, or nothing

LONGEST_SORT_VALUE = 100  # characters that decide the order. A paging link holds them.

_TYPES = CHART_TYPES | DIRECTORY_TYPES
# A total is exact whenever there is one, whatever kind was asked for. `_totalMethod` is how fhirpy asks.
_CHOICES = {"_total": ("none", "estimate", "accurate"), "_totalMethod": ("count",)}
_SHAPING = frozenset({"_count", "_sort", "_include", "_revinclude", "_elements", "_summary", *_CHOICES})


class Include(NamedTuple):
    source: str
    parameter: str
    target: str  # any type, if empty


class Condition(NamedTuple):
    column: str
    holds: Test


class Order(NamedTuple):
    column: str
    sort: ParameterType | Literal["whole"]  # of the column's cells. A whole one is a text, and is taken as it is.
    descending: bool = False

    def value_of(self, cell: Any) -> SortValue:
        if not cell:
            return None
        pick = max if self.descending else min
        if self.sort == "date":
            span: tuple[float, float] = pick(cell)
            return span
        if self.sort in ("quantity", "number"):
            least, most, *_ = pick(cell)
            return least, most
        if self.sort == "whole":
            return str(cell)
        if self.sort == "token":
            cell = [code for _, code in cell]
        elif self.sort == "string":
            cell = [" ".join(folded(one)) for one in cell]
        return str(pick(cell))[:LONGEST_SORT_VALUE]


BY_NAME = Order(NAME_ORDER, "string")


class Position(msgspec.Struct, frozen=True, order=True, array_like=True, gc=False):
    """A resource's place in a search's order. It stays valid when that resource changes or no longer matches."""

    type: str
    id: str
    values: tuple[SortValue, ...] = ()

    @property
    def tiebreak(self) -> tuple[bool, str, str]:
        """The sort key where nothing else decides: the Patient first, and then by type and id."""
        return self.type != "Patient", self.type, self.id


@dataclass
class Query:
    type: str
    zone: tzinfo
    patients: set[str] | None = None  # the charts that it is limited to
    ids: set[str] | None = None
    conditions: list[Condition] = field(default_factory=list)
    order: list[Order] = field(default_factory=list)
    count: int | None = None
    includes: list[Include] = field(default_factory=list)
    revincludes: list[Include] = field(default_factory=list)
    subset: Subset | None = None  # of the elements that are to be given
    # Of the plain parameters, the values that every match has. An index can narrow the field by them.
    required: dict[str, str] = field(default_factory=dict)

    @property
    def columns(self) -> frozenset[str]:
        return frozenset(one.column for one in self.conditions) | {one.column for one in self.order}

    def cell(self, column: str, resource: Resource) -> Any:
        return search_columns(self.type)[column].cell_of(resource, self.zone)

    def matches(self, resource: Resource) -> bool:
        named = self.ids is None or resource["id"] in self.ids
        return named and all(holds(self.cell(column, resource)) for column, holds in self.conditions)

    def position(self, resource: Resource) -> Position:
        values = tuple(one.value_of(self.cell(one.column, resource)) for one in self.order)
        return Position(self.type, resource["id"], values)

    def ordered(self, positions: list[Position]) -> list[Position]:
        """Sorts the positions. Ties keep their order, and a resource without the value goes last."""
        for number, order in reversed(list(enumerate(self.order))):
            valued = [one for one in positions if one.values[number] is not None]
            valued.sort(key=partial(_value_at, number), reverse=order.descending)
            positions = valued + [one for one in positions if one.values[number] is None]
        return positions

    def start_after(self, last: Position | None, ordered: Sequence[Position]) -> int:
        """Returns the index at which the page after `last` begins."""

        def follows(position: Position) -> bool:
            assert last
            for order, value, before in zip(self.order, position.values, last.values, strict=True):
                if value != before:
                    return value is None or (before is not None and (value > before) != order.descending)  # type: ignore[operator]
            return position.tiebreak > last.tiebreak

        return bisect_left(ordered, True, key=follows) if last else 0


def _value_at(number: int, position: Position) -> Any:
    return position.values[number]


def refers_to(parameter: str, references: Set[str]) -> Condition:
    """Returns the condition that a reference parameter has one of these values, each written as `Type/id`."""
    return Condition(parameter, lambda found: not references.isdisjoint(found))


def whole_number(value: str) -> int:
    if not (value.isascii() and value.isdigit() and len(value) < 10):
        raise BadQuery("it must be a whole number")
    return int(value)


def is_known(name: str, key: str) -> bool:
    """Whether the type has such a parameter, though perhaps not with that modifier or chain."""
    base = re.split("[:.]", key)[0]
    return base in _SHAPING or base in parameters_of(name)


def parse(name: str, pairs: Pairs, zone: tzinfo, incoming: Callable[[str], str], *, lenient: bool = False) -> Query:
    """Returns the query for a search of the type `name`. Raises `BadQuery`.

    `incoming` turns an id or a reference, as the caller wrote it, into the form that records hold. `lenient` ignores
    unknown names in `_elements`, and nothing that could widen the result.
    """
    query = Query(name, zone, subset=asked_subset(name, pairs, lenient=lenient))
    for key, value in pairs:
        try:
            if not value:
                raise BadQuery("it has no value")
            if not _shape_result(query, key, value):
                _filter(query, key, value, incoming)
        except BadQuery as error:
            raise BadQuery(f"parameter {key[:64]!r}: {error}") from None
    if ("_summary", "count") in pairs:
        query.count = 0
    return query


def _shape_result(query: Query, key: str, value: str) -> bool:
    """Applies a result parameter such as `_count` or `_sort`. Returns False if the key is not one."""
    if key == "_count":
        query.count = whole_number(value)
    elif key == "_sort":
        for one in value.split(","):
            name, descending = one.removeprefix("-"), one[:1] == "-"
            if all(order.column != name for order in query.order):
                query.order.append(Order(name, _parameter(query.type, name).type, descending))
        if any(order.sort == "composite" for order in query.order):
            raise BadQuery("a composite parameter gives no order")
    elif key == "_include":
        query.includes.append(include := _include(value))
        if include.source != query.type:
            raise BadQuery(f"it must start with {query.type}")
    elif key == "_revinclude":
        query.revincludes.append(include := _include(value))
        if (include.source in CHART_TYPES) != (query.type in CHART_TYPES):
            raise BadQuery("it can't lead from the directory into charts, or from a chart into the directory")
    elif key in _CHOICES and value not in _CHOICES[key]:
        raise BadQuery(f"it must be {' or '.join(_CHOICES[key])}")
    return key in _SHAPING


def _include(value: str) -> Include:
    source, _, rest = value.partition(":")
    name, _, target = rest.partition(":")
    if source not in _TYPES or (target and target not in _TYPES) or not name:
        raise BadQuery("it must be TYPE:PARAMETER or TYPE:PARAMETER:TYPE")
    if _parameter(source, name).type != "reference":
        raise BadQuery("it must name a reference")
    return Include(source, name, target)


def _parameter(type_: str, name: str) -> Parameter:
    known = parameters_of(type_)
    if name not in known:
        raise BadQuery(f"it is not supported; {type_} is searched and sorted by {', '.join(sorted(known))}")
    return known[name]


def _filter(query: Query, key: str, value: str, incoming: Callable[[str], str]) -> None:
    name, _, modifier = key.partition(":")
    parameter, options = _parameter(query.type, name), matching.split(value, ",")
    if not all(options):
        raise BadQuery("one of its values is empty")
    if parameter.type == "reference" and modifier in _TYPES:
        options, modifier = [f"{modifier}/{one.removeprefix(modifier + '/')}" for one in options], ""
    if name == "_id" or parameter.type == "reference":
        options = options if modifier == "missing" else [incoming(matching.unescaped(one)) for one in options]
    if name == "_id" and not modifier:
        query.ids = _both(query.ids, set(options))
    elif parameter.names_chart and not modifier:
        patients = {one.removeprefix("Patient/") for one in options}
        query.patients = _both(query.patients, {one for one in patients if "/" not in one})
    else:
        tests = [_test(parameter, modifier, one, query.zone, incoming) for one in options]
        column = key if modifier in ("missing", "text") else name
        query.conditions.append(Condition(column, _any_of(tests, negated=modifier == "not")))
        if len(options) == 1 and not modifier:
            query.required[name] = value


def _both(earlier: set[str] | None, these: set[str]) -> set[str]:
    return these if earlier is None else earlier & these


def _any_of(tests: list[Test], *, negated: bool) -> Test:
    return tests[0] if len(tests) == 1 and not negated else lambda cell: any(test(cell) for test in tests) != negated


def _test(parameter: Parameter, modifier: str, value: str, zone: tzinfo, incoming: Callable[[str], str]) -> Test:
    # Its cells hold Wardkey's own ids, which a search by prefix would spell out to a reader who is given others.
    is_attachment = parameter.paths[0].endswith("attachment.url")
    match parameter.type, modifier:
        case "composite", "":
            if len(given := matching.split(value, "$")) != len(parameter.parts) or not all(given):
                raise BadQuery("it takes two values, with a $ between them")
            parts = zip(parameter.parts, given, strict=True)
            meant = ((part, incoming(one) if part.type == "reference" else one) for part, one in parts)
            return matching.composite_test(*(_test(part, "", one, zone, incoming) for part, one in meant))
        case _, "missing" if not parameter.parts:
            if value not in ("true", "false"):
                raise BadQuery("it must be true or false")
            return lambda is_missing: bool(is_missing == (value == "true"))
        case "token", "" | "not":
            return matching.token_test(value)
        case ("token", "text") | ("string", "" | "exact" | "contains"):
            return matching.string_test(value, modifier)
        case "date", "":
            return matching.date_test(value, zone)
        case "quantity", "":
            return matching.quantity_test(value)
        case "number", "":
            return matching.number_test(value)
        case "uri", "" if is_attachment:
            return matching.uri_test(incoming(matching.unescaped(value)), "")
        case "uri", "" | "above" | "below" if not is_attachment:
            return matching.uri_test(matching.unescaped(value), modifier)
        case "reference", "":
            return matching.reference_test(value)
    raise BadQuery("its modifier is not supported")
