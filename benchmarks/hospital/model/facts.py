"""A value that changes during the day, at moments that the rehearsal knows only within bounds."""

import math
import time
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

_T = TypeVar("_T", bound=Hashable)
_ROUNDING = 0.002  # Wardkey keeps time in whole milliseconds


class Span(NamedTuple):
    """From when a request was first sent until its answer had come, in seconds since the epoch."""

    start: float
    end: float

    def overlaps(self, other: "Span") -> bool:
        return self.start <= other.end and other.start <= self.end


def since(start: float) -> Span:
    return Span(start, time.time())


@dataclass
class _Change(Generic[_T]):
    value: _T
    earliest: float
    latest: float


class Fact(Generic[_T]):
    """A change takes effect at some moment between its request and its acknowledgement, and holds from then on.

    So a read may meet either value only if it overlaps that interval. Only one thread at a time changes a fact.
    """

    def __init__(self, initial: _T) -> None:
        self._changes = [_Change(initial, -math.inf, -math.inf)]

    @property
    def last(self) -> _T:
        """The value after every change that has been asked for."""
        return self._changes[-1].value

    def during(self, span: Span) -> set[_T]:
        possible: set[_T] = set()
        for change in self._changes:
            if change.latest < span.start:
                possible = {change.value}
            elif change.earliest <= span.end:
                possible.add(change.value)
        return possible

    def is_changed_during(self, span: Span) -> bool:
        return any(Span(change.earliest, change.latest).overlaps(span) for change in self._changes)

    def becomes(self, value: _T, at: float) -> None:
        """For a change that follows from the clock, such as the end of a shift."""
        self._changes.append(_Change(value, at - _ROUNDING, at + _ROUNDING))

    @contextmanager
    def changing(self, value: _T, not_before: float = 0) -> Iterator[None]:
        """Put the request inside. If that raises, its outcome is unknown, and both values stay possible."""
        change = _Change(value, max(time.time(), not_before - _ROUNDING), math.inf)
        self._changes.append(change)
        yield
        change.latest = max(time.time(), not_before + _ROUNDING)
