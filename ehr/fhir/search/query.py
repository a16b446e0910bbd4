"""Reading a search's parameters. One that is not understood is an error, since ignoring it would widen the result."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import tzinfo
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple

from ehr.fhir.codec import Resource
from ehr.fhir.search import matching
from ehr.fhir.search.matching import BadQuery, Test
from ehr.fhir.search.parameters import Parameter, parameters_of
from ehr.fhir.types import CHART_TYPES, DIRECTORY_TYPES

Pairs = Sequence[tuple[str, str]]
SortValue = str | tuple[float, float] | None  # a text, a span of time, or nothing

LONGEST_SORT_VALUE = 100  # characters that decide the order. A paging link holds them.

_TYPES = CHART_TYPES | DIRECTORY_TYPES
# A total is exact whenever there is one, whatever kind was asked for. `_totalMethod` is how fhirpy asks.
_CHOICES = {"_total": ("none", "estimate", "accurate"), "_totalMethod": ("count",), "_summary": ("count", "false")}


class Include(NamedTuple):
    source: str
    parameter: Parameter
    target: str  # any type, if empty


class Order(NamedTuple):
    value_of: Callable[[Resource], Any]  # a `SortValue`, of one type for all resources that have it
    descending: bool = False


class Position(NamedTuple):
    """A resource's place in a search's order. It stays valid when that resource changes or no longer matches."""

    id: str
    values: tuple[SortValue, ...] = ()


@dataclass
class Query:
    type: str
    zone: tzinfo
    patients: set[str] | None = None  # the charts that it is limited to
    ids: set[str] | None = None
    tests: list[Test] = field(default_factory=list)
    order: dict[str, Order] = field(default_factory=dict)  # by the parameter's name
    count: int | None = None
    includes: list[Include] = field(default_factory=list)
    revincludes: list[Include] = field(default_factory=list)
    # Of the plain parameters, the values that every match has. An index can narrow the field by them.
    required: dict[str, str] = field(default_factory=dict)

    @property
    def takes_all(self) -> bool:
        """Whether the result is a chart's records as they come, so that none has to be opened to find a page."""
        return not self.tests and not self.order and self.ids is None

    def matches(self, resource: Resource) -> bool:
        return (self.ids is None or resource["id"] in self.ids) and all(test(resource) for test in self.tests)

    def select(self, resources: Iterable[Resource]) -> list[Resource]:
        """Ties keep the order that they came in, and a resource without the value goes last."""
        found = list(filter(self.matches, resources))
        for value_of, descending in reversed(self.order.values()):
            keyed = [(value_of(one), one) for one in found]
            valued = sorted((pair for pair in keyed if pair[0] is not None), key=itemgetter(0), reverse=descending)
            found = [one for _, one in valued] + [one for value, one in keyed if value is None]
        return found

    def position(self, resource: Resource) -> Position:
        return Position(resource["id"], tuple(one.value_of(resource) for one in self.order.values()))


class Bookmark(NamedTuple):
    """The end of one page of a search, after which the next begins."""

    query: Query
    last: Position

    def start_in(self, selected: Sequence[Resource]) -> int:
        """`selected` is in the query's order, with ties in order of id."""
        return bisect_left(selected, True, key=self._precedes)

    def _precedes(self, resource: Resource) -> bool:
        for (value_of, descending), last in zip(self.query.order.values(), self.last.values, strict=True):
            if (value := value_of(resource)) != last:
                return value is None or (last is not None and (value > last) != descending)
        return bool(resource["id"] > self.last.id)


def _sort_value(parameter: Parameter, descending: bool, zone: tzinfo, resource: Resource) -> SortValue:
    value: SortValue = (max if descending else min)(matching.sort_values(parameter, resource, zone), default=None)
    return value[:LONGEST_SORT_VALUE] if isinstance(value, str) else value


def whole_number(value: str) -> int:
    if not (value.isascii() and value.isdigit() and len(value) < 10):
        raise BadQuery("it must be a whole number")
    return int(value)


def parse(name: str, pairs: Pairs, zone: tzinfo, incoming: Callable[[str], str]) -> Query:
    """`incoming` turns an id or a reference, as the caller wrote it, into one that records hold. Raises `BadQuery`."""
    query = Query(name, zone)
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
    """False if the key is not one of those that shape the result."""
    if key == "_count":
        query.count = whole_number(value)
    elif key == "_sort":
        for one in value.split(","):
            name, descending = one.removeprefix("-"), one[:1] == "-"
            value_of = partial(_sort_value, _parameter(query.type, name), descending, query.zone)
            query.order.setdefault(name, Order(value_of, descending))
    elif key == "_include":
        query.includes.append(include := _include(value))
        if include.source != query.type:
            raise BadQuery(f"it must start with {query.type}")
    elif key == "_revinclude":
        query.revincludes.append(include := _include(value))
        if (include.source in CHART_TYPES) != (query.type in CHART_TYPES):
            raise BadQuery("it can't lead from the directory into charts, or from a chart into the directory")
    elif key in _CHOICES:
        if value not in _CHOICES[key]:
            raise BadQuery(f"it must be {' or '.join(_CHOICES[key])}")
    else:
        return False
    return True


def _include(value: str) -> Include:
    source, _, rest = value.partition(":")
    name, _, target = rest.partition(":")
    if source not in _TYPES or (target and target not in _TYPES) or not name:
        raise BadQuery("it must be TYPE:PARAMETER or TYPE:PARAMETER:TYPE")
    if (parameter := _parameter(source, name)).type != "reference":
        raise BadQuery("it must name a reference")
    return Include(source, parameter, target)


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
        tests = [_test(parameter, modifier, one, query.zone) for one in options]
        query.tests.append(lambda resource: any(test(resource) for test in tests) != (modifier == "not"))
        if len(options) == 1 and not modifier:
            query.required[name] = value


def _both(earlier: set[str] | None, these: set[str]) -> set[str]:
    return these if earlier is None else earlier & these


def _test(parameter: Parameter, modifier: str, value: str, zone: tzinfo) -> Test:
    match parameter.type, modifier:
        case _, "missing":
            if value not in ("true", "false"):
                raise BadQuery("it must be true or false")
            return lambda resource: bool(matching.found_at(parameter, resource)) == (value == "false")
        case "token", "" | "not":
            return matching.token_test(parameter, value)
        case "token", "text":
            return matching.text_test(parameter, value)
        case "string", "" | "exact" | "contains":
            return matching.string_test(parameter, value, modifier)
        case "date", "":
            return matching.date_test(parameter, value, zone)
        case "reference", "":
            return matching.reference_test(parameter, value)
    raise BadQuery("its modifier is not supported")
