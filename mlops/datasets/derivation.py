"""Works out a definition's rows from one patient's records.

No record may make this raise: an error that one patient could cause would tell that they are there. Should one do so
all the same, the gate leaves that patient out.
"""

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Sequence
from datetime import UTC, datetime
from functools import lru_cache, partial
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ehr.fhir.claims import is_remainder
from ehr.fhir.codec import Resource
from ehr.fhir.dates import date_elements, span
from ehr.fhir.elements import Element, elements, number, text, texts
from ehr.fhir.modifiers import NEGATIONS, is_negated, own_modifiers, unknown_modifiers
from ehr.fhir.status import did_not_happen
from ehr.sheets.sheet import folded
from mlops.datasets.definitions import Claims, Definition, Has, HasEach, Result, Source, Trait, When
from mlops.datasets.schema import Column
from mlops.datasets.table import MISSING, row_type

EDITION = 3  # raise it with any change to what a record gives, or summaries made before it will stay in use

_DAY = 86_400_000
_YEAR = re.compile(r"[0-9]{4}")
_TENTATIVE = frozenset({"draft", "proposal", "option"})
_RARE_MODIFIERS = frozenset({"intent", "isSubpotent", *NEGATIONS})
_SPELLINGS = 1024  # that a column remembers the meaning of, while its job lasts
_ANSWERS = ("valueCodeableConcept.coding.code", "valueCodeableConcept.text", "valueString")
_CODES = ("code", "vaccineCode", "medicationCodeableConcept", "type")
_OMB = {
    "2106-3": "white", "2054-5": "black", "2028-9": "asian", "1002-5": "native", "2076-8": "pacific",
    "2135-2": "hispanic", "2186-5": "not hispanic",
}  # fmt: skip


class _Finding(NamedTuple):
    time: int
    date: datetime
    codes: list[str]
    element: Element  # an Observation, or one of its components
    record: Resource


class _Chart(NamedTuple):
    person: Resource
    records: list[Resource]  # those that stand
    findings: list[_Finding]  # oldest first


_Moments = dict[int, datetime]  # the time and the date of each row
_Result = tuple[int, Any]  # a time and a value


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
        self._anchor, self._only_row = definition.rows, {0: datetime(year, 1, 1, tzinfo=UTC)}
        self._fields = list(map(_field, definition.schema.columns, definition.sources))
        self._type = row_type(definition.schema)

    def rows(self, person: Resource, records: Sequence[Resource]) -> NDArray[np.void]:
        chart, moments = _chart(person, records), self._only_row
        if anchor := self._anchor:
            moments = {one.time: one.date for one in _with_codes(chart.findings, anchor.codes)}
            moments = dict(list(moments.items())[-anchor.most :]) if len(moments) > anchor.most else moments
        columns = [field.cells(chart, moments) for field in self._fields] if moments else []
        return np.array(list(zip(*columns, strict=True)), self._type)

    def row_at(
        self, person: Resource, records: Sequence[Resource], time: int
    ) -> tuple[NDArray[np.void], dict[str, Trace]]:
        """The row of a patient who is seen at `time`. A result in a foreign unit gives way to no older one."""
        chart = _chart({} if own_modifiers(person) else person, records)
        traces = {field.column.name: field.trace(chart, time) for field in self._fields}
        return np.array([tuple(one.cell(traces[one.column.name].value) for one in self._fields)], self._type), traces


class _Field(ABC):
    """One column of a definition. What depends on no patient is worked out once, when it is made."""

    def __init__(self, column: Column) -> None:
        self.column = column
        self.cell: Callable[[Any], Any] = list  # from a value to what the row stores
        if column.numeric:
            self.cell = partial(_bounded, column.minimum, column.maximum, column.type == "integer")
        elif column.type == "category":
            positions = {folded(one): position for position, one in enumerate(column.categories)}
            self.cell = lru_cache(_SPELLINGS)(partial(_position, positions))

    @abstractmethod
    def cells(self, chart: _Chart, moments: _Moments) -> list[Any]:
        """One for each row."""

    @abstractmethod
    def trace(self, chart: _Chart, time: int) -> Trace: ...


class _ChartField(_Field):
    """It has the same value in each of a patient's rows."""

    def __init__(self, column: Column, source: Trait | Has | HasEach | Claims) -> None:
        super().__init__(column)
        self._source, self._listed = source, frozenset(map(folded, column.categories))

    def cells(self, chart: _Chart, moments: _Moments) -> list[Any]:
        return [self.cell(self._value(chart))] * len(moments)

    def trace(self, chart: _Chart, time: int) -> Trace:
        return Trace(_counted(chart.records, self._source), value=self._value(chart))

    def _value(self, chart: _Chart) -> Any:
        source = self._source
        if type(source) is Trait and source.trait == "area":
            places = [place for part in ("district", "city") if (place := _trait(chart.person, part))]
            return min(places, key=lambda place: folded(place) not in self._listed, default="")
        if type(source) is Trait:
            return _trait(chart.person, source.trait)
        if type(source) is Has:
            count = sum(_matches(codes, source.codes) for codes in _codes_of(chart.records, source.type))
            return count if self.column.numeric else "yes" if count else "no"
        if type(source) is HasEach:
            held = [code for codes in _codes_of(chart.records, source.type) for code in codes]
            return [bool(held) and _matches(held, source.codes[category]) for category in self.column.categories]
        assert type(source) is Claims
        return _claims(chart.records, source)


class _DateField(_Field):
    """The year or the month of the row, or the patient's age in that year."""

    def __init__(self, column: Column, part: str) -> None:
        super().__init__(column)
        self._part, self.cell = part, lru_cache(_SPELLINGS)(self.cell)

    def cells(self, chart: _Chart, moments: _Moments) -> list[Any]:
        return list(map(self.cell, self._values(chart, moments.values())))

    def trace(self, chart: _Chart, time: int) -> Trace:
        return Trace(value=self._values(chart, [_date(time)])[0])

    def _values(self, chart: _Chart, dates: Collection[datetime]) -> list[int | None]:
        if self._part != "age":
            return [getattr(date, self._part) for date in dates]
        born, died = _year(chart.person, "birthDate"), _year(chart.person, "deceasedDateTime")
        return [
            None if born is None else (date.year if died is None else min(date.year, died)) - born for date in dates
        ]


class _ResultField(_Field):
    def __init__(self, column: Column, source: Result) -> None:
        super().__init__(column)
        self._source = source
        # The first category wins, if two have the same answer.
        answers = reversed(list(enumerate(source.answers.values())))
        ranks = {folded(answer): rank for rank, spellings in answers for answer in spellings}
        self._categories: list[str | None] = [*source.answers, None]
        self._rank = lru_cache(_SPELLINGS)(lambda said: ranks.get(folded(said).partition(" (")[0], len(source.answers)))

    def cells(self, chart: _Chart, moments: _Moments) -> list[Any]:
        found = _with_codes(chart.findings, self._source.codes)
        results = [(one.time, value) for one in found if (value := self._value(one.element)) is not None]
        if not results or self._source.pick != "nearest":
            return [self.cell(self._pick(results, 0))] * len(moments)
        return [self.cell(self._pick(results, time)) for time in moments]

    def trace(self, chart: _Chart, time: int) -> Trace:
        read = _amount if self._source.units else self._value
        found = _with_codes(chart.findings, self._source.codes)
        if (one := self._pick([(one.time, one) for one in found if read(one.element) is not None], time)) is None:
            return Trace()
        value = self._value(one.element)
        foreign_unit = _unit(one.element) if value is None else None
        return Trace([one.record], one.time, value, foreign_unit, text(one.element, "valueQuantity.comparator"))

    def _value(self, element: Element) -> float | str | None:
        if units := self._source.units:
            amount, unit = _amount(element), _unit(element)
            return amount * units[unit] if amount is not None and unit in units else None
        said = [one for path in _ANSWERS for one in texts(element, path)]
        return self._categories[min(map(self._rank, said))] if said else None

    def _pick(self, results: list[_Result], time: int) -> Any:
        """Of two that are equally near, the earlier."""
        if self._source.pick != "nearest":
            return results[-1 if self._source.pick == "latest" else 0][1] if results else None
        nearest, least = None, self._source.days * _DAY + 1
        for when, value in results:
            if (distance := abs(when - time)) < least:
                nearest, least = value, distance
        return nearest


def _field(column: Column, source: Source) -> _Field:
    match source:
        case Trait("age"):
            return _DateField(column, "age")
        case When():
            return _DateField(column, source.part)
        case Result():
            return _ResultField(column, source)
    return _ChartField(column, source)


def _bounded(minimum: float, maximum: float, whole: bool, value: float | None) -> float:
    if value is None or math.isnan(value):
        return math.nan
    value = min(max(value, minimum), maximum)
    return round(value) if whole else value


def _position(positions: dict[str, int], value: str | None) -> int:
    return positions.get(folded(value), positions.get("other", MISSING)) if value else positions.get("unknown", MISSING)


def _year(person: Resource, name: str) -> int | None:
    return int(year) if _YEAR.fullmatch(year := text(person, name)) else None


def _chart(person: Resource, records: Sequence[Resource]) -> _Chart:
    valid, findings = list(filter(_is_fact, records)), []
    for record in valid:
        if record["resourceType"] == "Observation" and (moment := _moment(record)):
            for element in (record, *elements(record, "component")) if "component" in record else (record,):
                findings.append(_Finding(*moment, texts(element, "code.coding.code"), element, record))
    findings.sort(key=attrgetter("time"))
    return _Chart(person, valid, findings)


def _is_fact(record: Resource) -> bool:
    """False if a modifier says that it did not happen, or changes its meaning in a way that Wardkey can't know."""
    if text(record, "status") in _TENTATIVE or did_not_happen(record) or unknown_modifiers(record):
        return False
    if _RARE_MODIFIERS.isdisjoint(record):
        return True
    return not (text(record, "intent") in _TENTATIVE or is_negated(record) or record.get("isSubpotent") is True)


def _matches(held: list[str], wanted: frozenset[str]) -> bool:
    if not wanted.isdisjoint(held):
        return True
    return bool(prefixes := _prefixes(wanted)) and any(code.startswith(prefixes) for code in held)


def _with_codes(findings: list[_Finding], wanted: frozenset[str]) -> list[_Finding]:
    if _prefixes(wanted):
        return [one for one in findings if _matches(one.codes, wanted)]
    return [one for one in findings if not wanted.isdisjoint(one.codes)]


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


def _moment(record: Resource) -> tuple[int, datetime] | None:
    for name in date_elements(record):
        try:
            time = span(text(record, name, f"{name}.start"))[0]
            return time, _date(time)
        except (ValueError, OverflowError, OSError):
            continue
    return None


def _date(time: int) -> datetime:
    return datetime.fromtimestamp(time // 1000, UTC)


def _number(element: Element, path: str) -> float | None:
    return None if (found := number(element, path)) is None else float(found)  # a huge one becomes infinite


def _amount(element: Element) -> float | None:
    return _number(element, "valueQuantity.value")


def _counted(records: Sequence[Resource], source: Trait | Has | HasEach | Claims) -> list[Resource]:
    if isinstance(source, Trait | Claims):
        return [one for one in records if one["resourceType"] == "Claim" and isinstance(source, Claims)]
    wanted = source.codes if isinstance(source, Has) else frozenset().union(*source.codes.values())
    return [one for one in records if any(_matches(codes, wanted) for codes in _codes_of([one], source.type))]


def _unit(element: Element) -> str:
    return text(element, "valueQuantity.code") or text(element, "valueQuantity.unit")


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
    dated = [(moment[0], one) for one in bills if (moment := _moment(one)) and not is_remainder(one)]
    if not dated:
        return None
    start = max(time for time, _ in dated) - source.days * _DAY
    recent = [one for time, one in dated if time > start]
    if source.measure == "count":
        return len(recent)
    totals = [_number(one, "total.value") for one in recent if text(one, "total.currency") in (source.currency, "")]
    return sum(filter(None, totals)) if any(total is not None for total in totals) else None
