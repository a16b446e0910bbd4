"""Counts of the sequenced events. A job keeps them, so appending costs nothing more.

A reader adds the events that the job has not reached yet. The counts are kept by the quarter of an hour, because
every time zone's day begins on one.
"""

import time
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from django.db import connection
from django.db.models import Max, Sum
from django.db.transaction import atomic

from audit import sequencer
from audit.models import Bookmark, Event, Leaf, Tally, Unsealed
from audit.tlog.checkpoints import Checkpoint

FOLLOWER = "tallies"
QUARTER = 15 * 60_000
_BATCH = 2000
_ADD = """INSERT INTO audit_tally (quarter, role, purpose, act, outcome, events) VALUES (%s, %s, %s, %s, %s, %s)
    ON CONFLICT (quarter, role, purpose, act, outcome) DO UPDATE SET events = audit_tally.events + excluded.events"""


class Sort(NamedTuple):
    role: str
    purpose: str
    act: str
    outcome: str


class Counts(NamedTuple):
    checkpoint: Checkpoint | None  # of the period's events, exactly those that it covers are counted
    by_sort: Counter[Sort]
    by_quarter: Counter[tuple[int, str]]  # and by outcome


def tree_size() -> int:
    last: int = Leaf.objects.aggregate(last=Max("position", default=-1))["last"]
    return last + 1


def advance() -> bool:
    """Tallies one batch, and says whether there was one. Any number may run at once: each event is counted once."""
    start = Bookmark.of(FOLLOWER)
    stop = min(start + _BATCH, tree_size())
    if stop <= start:
        return False
    counted = Counter(_events(start, stop))
    with atomic(), connection.cursor() as cursor:
        if Bookmark.advance(FOLLOWER, start, stop):
            cursor.executemany(_ADD, [(quarter, *sort, count) for (quarter, sort), count in counted.items()])
    return True


def count(start: int, end: int) -> Counts:
    """The period's bounds, in milliseconds since 1970, are the starts of quarters."""
    tallies = Tally.objects.filter(quarter__gte=start, quarter__lt=end)
    while True:
        reached = Bookmark.of(FOLLOWER)
        sorts = list(tallies.values_list(*Sort._fields).annotate(sum=Sum("events")))
        quarters = list(tallies.values_list("quarter", "outcome").annotate(sum=Sum("events")))
        if Bookmark.of(FOLLOWER) == reached:  # or the job has added events that would be counted again below
            break
    counts = Counts(
        sequencer.latest(),
        Counter({Sort(*sort): events for *sort, events in sorts}),
        Counter({(quarter, outcome): events for quarter, outcome, events in quarters}),
    )
    for quarter, sort in _events(reached, counts.checkpoint.size if counts.checkpoint else 0):
        if start <= quarter < end:
            counts.by_sort[sort] += 1
            counts.by_quarter[quarter, sort.outcome] += 1
    return counts


def totals() -> Counter[str]:
    """All sequenced events, by outcome."""
    while True:
        reached = Bookmark.of(FOLLOWER)
        outcomes = Counter(dict(Tally.objects.values_list("outcome").annotate(sum=Sum("events"))))
        if Bookmark.of(FOLLOWER) == reached:
            return outcomes + Counter(sort.outcome for _, sort in _events(reached, tree_size()))


def stretches(start: int | None, end: int | None, **sort: str) -> Iterator[tuple[int, int | None]]:
    """Spans of time, newest first, outside of which the period has no event of this sort."""
    # In this order, an event that moves on to the next table meanwhile is met there.
    reached = Bookmark.of(FOLLOWER)
    waiting = Event.objects.filter(id__in=Unsealed.objects.values("event_id"))  # SQLite would scan for a join
    queued = min(waiting.values_list("time", flat=True), default=time.time_ns() // 1_000_000)
    untallied = Leaf.objects.filter(position__gte=reached).values_list("event__time", flat=True)
    horizon = min(queued, min(untallied.iterator(), default=queued)) // QUARTER * QUARTER
    yield horizon, None
    tallies = Tally.objects.filter(quarter__gt=(start or 0) - QUARTER, **sort).order_by("-quarter")
    before = horizon if end is None else min(horizon, end)
    while quarters := list(tallies.filter(quarter__lt=before).values_list("quarter", flat=True)[:100]):
        yield from ((quarter, quarter + QUARTER) for quarter in dict.fromkeys(quarters))
        before = quarters[-1]


def _events(start: int, stop: int) -> Iterator[tuple[int, Sort]]:
    columns = [f"event__{name}" for name in ("time", *Sort._fields)]
    for first in range(start, stop, _BATCH):
        leaves = Leaf.objects.filter(position__gte=first, position__lt=min(first + _BATCH, stop))
        yield from ((moment // QUARTER * QUARTER, Sort(*sort)) for moment, *sort in leaves.values_list(*columns))
