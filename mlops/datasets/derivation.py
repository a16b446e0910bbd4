"""Works out a definition's rows from one patient's records.

No record may make this raise: an error that one patient could cause would tell that they are there. Should one do so
all the same, the gate leaves that patient out.
"""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ehr.fhir.codec import Resource
from ehr.fhir.dates import date_elements, span
from ehr.fhir.elements import Element, elements, number, text, texts
from ehr.fhir.modifiers import is_negated, own_modifiers, unknown_modifiers
from ehr.fhir.status import did_not_happen
from ehr.sheets.sheet import folded
from mlops.datasets.definitions import Claims, Definition, Has, HasEach, Result, Trait, When
from mlops.datasets.schema import Column
from mlops.datasets.table import MISSING, row_type

EDITION = 3  # raise it with any change to what a record gives, or summaries made before it will stay in use

_DAY = 86_400_000
_YEAR = re.compile(r"[0-9]{4}")
_TENTATIVE = frozenset({"draft", "proposal", "option"})
_CODES = ("code", "vaccineCode", "medicationCodeableConcept", "type")
_OMB = {
    "2106-3": "white", "2054-5": "black", "2028-9": "asian", "1002-5": "native", "2076-8": "pacific",
    "2135-2": "hispanic", "2186-5": "not hispanic",
}  # fmt: skip


class _Finding(NamedTuple):
    time: int
    codes: list[str]
    element: Element  # an Observation, or one of its components
    record: Resource


class Trace(NamedTuple):
    """Where one cell came from."""

    records: Sequence[Resource] = ()
    time: int | None = None
    value: Any = None  # before it was brought within the column's bounds
    foreign_unit: str | None = None  # that the result is in, and the definition does not know
    comparator: str = ""  # of a result such as "<5", which counts as its limit


class Deriver:
    """Ages are those reached in `year`, or in the year of the row's own result or of death."""

    def __init__(self, definition: Definition, year: int) -> None:
        self._definition, self._year = definition, year
        self._fields = list(zip(definition.schema.columns, definition.sources, strict=True))
        self._codes = {c.name: {folded(one): n for n, one in enumerate(c.categories)} for c, _ in self._fields}
        self._type = row_type(definition.schema)

    def rows(self, person: Resource, records: Sequence[Resource]) -> NDArray[np.void]:
        records = [one for one in records if _stands(one)]
        findings, anchor = sorted(_findings(records), key=lambda finding: finding.time), self._definition.rows
        times: Sequence[int | None] = [None]
        if anchor:
            times = sorted({one.time for one in findings if _matches(one.codes, anchor.codes)})[-anchor.most :]
        rows = np.empty(len(times), self._type)
        for column, source in self._fields if times else ():
            match source:
                case Trait("age"):
                    found: Sequence[Any] = [_age(person, self._year if t is None else _date(t).year) for t in times]
                case When():
                    found = [getattr(_date(time or 0), source.part) for time in times]
                case Result():
                    results = _results(findings, source)
                    found = [_pick(results, source, time or 0) for time in times]
                case _:
                    found = [_of_chart(column, source, person, records)]  # the same in every row
            rows[column.name] = [self._cell(column, value) for value in found]
        return rows

    def row_at(
        self, person: Resource, records: Sequence[Resource], time: int
    ) -> tuple[NDArray[np.void], dict[str, Trace]]:
        """The row of a patient who is seen at `time`. A result in a foreign unit gives way to no older one."""
        person, records = {} if own_modifiers(person) else person, [one for one in records if _stands(one)]
        findings = sorted(_findings(records), key=lambda finding: finding.time)
        row, traces = np.empty(1, self._type), {}
        for column, source in self._fields:
            match source:
                case Trait("age"):
                    trace = Trace(value=_age(person, _date(time).year))
                case When():
                    trace = Trace(value=getattr(_date(time), source.part))
                case Result():
                    trace = _traced(findings, source, time)
                case _:
                    trace = Trace(_counted(records, source), value=_of_chart(column, source, person, records))
            row[column.name], traces[column.name] = [self._cell(column, trace.value)], trace
        return row, traces

    def _cell(self, column: Column, value: Any) -> Any:
        if column.type == "list":
            return value
        if column.type == "category":
            codes = self._codes[column.name]
            return codes.get(folded(value), codes.get("other", MISSING)) if value else codes.get("unknown", MISSING)
        if value is None or math.isnan(value):
            return math.nan
        value = min(max(value, column.minimum), column.maximum)
        return round(value) if column.type == "integer" else value


def _of_chart(
    column: Column, source: Trait | Has | HasEach | Claims, person: Resource, records: Sequence[Resource]
) -> Any:
    match source:
        case Trait():
            return _trait(person, source.trait)
        case Has():
            count = sum(_matches(codes, source.codes) for codes in _codes_of(records, source.type))
            return count if column.numeric else "yes" if count else "no"
        case HasEach():
            held = [code for codes in _codes_of(records, source.type) for code in codes]
            return [_matches(held, source.codes[category]) for category in column.categories]
    return _claims(records, source)


def _age(person: Resource, year: int) -> int | None:
    born, died = text(person, "birthDate"), text(person, "deceasedDateTime")
    if not _YEAR.fullmatch(born):
        return None
    return min(year, int(died) if _YEAR.fullmatch(died) else year) - int(born)


def _stands(record: Resource) -> bool:
    """False if a modifier says that it did not happen, or changes its meaning in a way that Wardkey can't know."""
    tentative = text(record, "status") in _TENTATIVE or text(record, "intent") in _TENTATIVE
    untrue = did_not_happen(record) or is_negated(record) or record.get("isSubpotent") is True
    return not (tentative or untrue or unknown_modifiers(record))


def _matches(held: Iterable[str], wanted: frozenset[str]) -> bool:
    return any(code in wanted or code.startswith(_prefixes(wanted)) for code in held)


@lru_cache(maxsize=1024)
def _prefixes(codes: frozenset[str]) -> tuple[str, ...]:
    return tuple(code[:-1] for code in codes if code[-1] == "*")


def _codes_of(records: Sequence[Resource], name: str) -> Iterator[list[str]]:
    for record in records:
        if record["resourceType"] == name:
            yield [
                *(code for path in _CODES for code in texts(record, f"{path}.coding.code")),
                *texts(record, "class.code"),
            ]


def _time(record: Resource) -> int | None:
    for name in date_elements(record):
        with suppress(ValueError, OverflowError, OSError):
            _date(time := span(text(record, name, f"{name}.start"))[0])
            return time
    return None


def _date(time: int) -> datetime:
    return datetime.fromtimestamp(time // 1000, UTC)


def _findings(records: Sequence[Resource]) -> Iterator[_Finding]:
    for record in records:
        if record["resourceType"] == "Observation":
            time = _time(record)
            for element in (record, *elements(record, "component")) if time is not None else ():
                yield _Finding(time or 0, texts(element, "code.coding.code"), element, record)


def _number(element: Element, path: str) -> float | None:
    return None if (found := number(element, path)) is None else float(found)  # a huge one becomes infinite


def _results(findings: list[_Finding], source: Result) -> list[tuple[int, float | str]]:
    read = _measured if source.units else _answered
    found = ((one.time, read(one.element, source)) for one in findings if _matches(one.codes, source.codes))
    return [(time, value) for time, value in found if value is not None]


def _pick(results: list[tuple[int, float | str]], source: Result, time: int) -> float | str | None:
    if source.pick == "nearest":
        near = (one for one in results if abs(one[0] - time) <= source.days * _DAY)
        results = sorted(near, key=lambda one: abs(one[0] - time))
    return results[-1 if source.pick == "latest" else 0][1] if results else None


def _traced(findings: list[_Finding], source: Result, time: int) -> Trace:
    def has_value(element: Element) -> bool:
        return (_number(element, "valueQuantity.value") if source.units else _answered(element, source)) is not None

    found = [one for one in findings if _matches(one.codes, source.codes) and has_value(one.element)]
    if (place := _pick([(one.time, n) for n, one in enumerate(found)], source, time)) is None:
        return Trace()
    one = found[int(place)]
    value = (_measured if source.units else _answered)(one.element, source)
    foreign_unit = _unit(one.element) if value is None else None
    return Trace([one.record], one.time, value, foreign_unit, text(one.element, "valueQuantity.comparator"))


def _counted(records: Sequence[Resource], source: Trait | Has | HasEach | Claims) -> list[Resource]:
    if isinstance(source, Trait | Claims):
        return [one for one in records if one["resourceType"] == "Claim" and isinstance(source, Claims)]
    wanted = source.codes if isinstance(source, Has) else frozenset().union(*source.codes.values())
    return [one for one in records if any(_matches(codes, wanted) for codes in _codes_of([one], source.type))]


def _unit(element: Element) -> str:
    return text(element, "valueQuantity.code") or text(element, "valueQuantity.unit")


def _measured(element: Element, source: Result) -> float | None:
    value, unit = _number(element, "valueQuantity.value"), _unit(element)
    return value * source.units[unit] if value is not None and unit in source.units else None


def _answered(element: Element, source: Result) -> str | None:
    paths = ("valueCodeableConcept.coding.code", "valueCodeableConcept.text", "valueString")
    given = {folded(one).partition(" (")[0] for path in paths for one in texts(element, path)}
    return next((name for name, answers in source.answers.items() if not given.isdisjoint(map(folded, answers))), None)


def _trait(person: Resource, trait: str) -> str:
    if trait == "sex":
        return text(person, "gender")
    if trait == "deceased":
        return "" if not person else "yes" if person.get("deceasedBoolean") else "no"
    if trait in ("race", "ethnicity"):
        said = [one for one in elements(person, "extension") if text(one, "url").endswith(trait)]
        codes = [
            code for one in said for code in texts(one, "extension.valueCoding.code") if code not in ("UNK", "ASKU")
        ]
        return next((_OMB[code] for code in codes if code in _OMB), "other" if codes else "")
    return text(person, f"address.{trait}")


def _claims(records: Sequence[Resource], source: Claims) -> float | None:
    bills = [one for one in records if one["resourceType"] == "Claim" and text(one, "use") in ("claim", "")]
    dated = [(time, one) for one in bills if (time := _time(one)) is not None]
    if not dated:
        return None
    start = max(time for time, _ in dated) - source.days * _DAY
    recent = [one for time, one in dated if time > start]
    if source.measure == "count":
        return len(recent)
    totals = [_number(one, "total.value") for one in recent if text(one, "total.currency") in (source.currency, "")]
    return sum(filter(None, totals)) if any(total is not None for total in totals) else None
