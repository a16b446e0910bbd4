"""The part of a provision that picks records by type, id, encounter, author or date. Its terms are sealed."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Collection, Iterable, Mapping
from itertools import accumulate
from math import inf
from typing import Literal, Protocol

from msgspec import Struct

from ehr.fhir.dates import Span


class Subject(Protocol):
    """What a selector may ask of a record."""

    @property
    def id(self) -> str: ...

    @property
    def type(self) -> str: ...

    @property
    def dates(self) -> Span | None:
        """None if the record is undated."""

    @property
    def encounters(self) -> Collection[str]:
        """Record ids. An Encounter lists itself."""

    @property
    def authors(self) -> Collection[str]:
        """Ids of directory records, and `user:ID` or `org:ID` handles."""

    @property
    def cites(self) -> Collection[str]:
        """Ids of the records that it refers to."""

    @property
    def cited_by(self) -> Collection[str]:
        """Ids of the records that refer to it. Only those that some selector names as `related` matter."""


class Selector(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """`types`, the named data, `authors` and `period` are ANDed, and an empty one is no limit.

    The named data is the union of `instances`, `related`, `dependents` and `authored_by`, FHIR's four meanings.
    """

    effect: Literal["permit", "deny"]
    types: frozenset[str] = frozenset()
    instances: frozenset[str] = frozenset()
    related: frozenset[str] = frozenset()  # these, what they cite, and what was recorded in them
    dependents: frozenset[str] = frozenset()  # these, what cites them, and what was recorded in them
    authored_by: frozenset[str] = frozenset()
    authors: frozenset[str] = frozenset()  # from actors in the role of author
    period: Span | None = None


class Selectors:
    """All of a chart's selectors, indexed by their terms, so that matching a record does not try each in turn.

    Inside, a set of selectors is an int with a bit for each.
    """

    def __init__(self, selectors: Mapping[str, Selector]) -> None:
        self._bits = {name: 1 << place for place, name in enumerate(selectors)}
        terms = list(zip(self._bits.values(), selectors.values(), strict=True))

        def where(holds: Callable[[Selector], object]) -> int:
            return sum(bit for bit, one in terms if holds(one))

        def by(values: Callable[[Selector], Iterable[str]]) -> _Index:
            return _Index((value, bit) for bit, one in terms for value in values(one))

        self._any_type, self._by_type = where(lambda one: not one.types), by(lambda one: one.types)
        self._any_author, self._by_author = where(lambda one: not one.authors), by(lambda one: one.authors)
        self._any_data = where(lambda one: not (one.instances or one.related or one.dependents or one.authored_by))
        self._by_id = by(lambda one: one.instances | one.related | one.dependents)
        self._by_writer = by(lambda one: one.authored_by)
        self._by_encounter = by(lambda one: one.related | one.dependents)
        self._by_cited, self._by_citing = by(lambda one: one.dependents), by(lambda one: one.related)
        self._any_time, self._denies = where(lambda one: one.period is None), where(lambda one: one.effect == "deny")
        periods = [(_closed(one.period), bit) for bit, one in terms if one.period]
        self._starts = _Bounds((start, bit) for (start, _), bit in periods)
        self._ends = _Bounds((end, bit) for (_, end), bit in periods)
        self._names: dict[int, frozenset[str]] = {}

    def matched(self, subject: Subject) -> frozenset[str]:
        """The names of those that the record matches."""
        found = (
            (self._any_type | self._by_type.any_of([subject.type]))
            & (self._any_author | self._by_author.any_of(subject.authors))
            & (self._any_data | self._naming(subject))
            & (self._any_time | self._spanning(subject))
        )
        if found not in self._names:
            self._names[found] = frozenset(name for name, bit in self._bits.items() if found & bit)
        return self._names[found]

    def _naming(self, subject: Subject) -> int:
        # Every record cites its Patient, and withholding one visit must not withhold whose chart it is.
        cited_by = subject.cited_by if subject.type != "Patient" else ()
        return (
            self._by_id.any_of([subject.id])
            | self._by_writer.any_of(subject.authors)
            | self._by_encounter.any_of(subject.encounters)
            | self._by_cited.any_of(subject.cites)
            | self._by_citing.any_of(cited_by)
        )

    def _spanning(self, subject: Subject) -> int:
        """A deny matches any record that may fall in the period, and a permit only one that certainly does."""
        first, last = _closed(subject.dates or (None, None))
        overlapping = self._starts.below(last) & ~self._ends.up_to(first)
        enclosing = self._starts.up_to(first) & ~self._ends.below(last)
        found = overlapping & self._denies | enclosing & ~self._denies
        return found & ~self._any_type if subject.type == "Patient" else found  # the Patient record has no period


class _Index:
    def __init__(self, entries: Iterable[tuple[str, int]]) -> None:
        self._selectors: dict[str, int] = {}
        for value, bit in entries:
            self._selectors[value] = self._selectors.get(value, 0) | bit

    def any_of(self, values: Iterable[str]) -> int:
        found = 0
        for value in values if self._selectors else ():
            found |= self._selectors.get(value, 0)
        return found


class _Bounds:
    """The starts, or the ends, of the selectors' periods."""

    def __init__(self, entries: Iterable[tuple[float, int]]) -> None:
        ordered = sorted(entries)
        self._times = [time for time, _ in ordered]
        self._earliest = list(accumulate((bit for _, bit in ordered), initial=0))

    def below(self, time: float) -> int:
        return self._earliest[bisect_left(self._times, time)]

    def up_to(self, time: float) -> int:
        return self._earliest[bisect_right(self._times, time)]


def _closed(span: Span) -> tuple[float, float]:
    start, end = span
    return -inf if start is None else start, inf if end is None else end
