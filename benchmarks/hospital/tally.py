"""What the day has found and measured. Every thread adds to it."""

import math
import sys
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal, get_args

from benchmarks.hospital.model.facts import Span, since

Miss = Literal["leaks", "wrong refusals", "lost messages", "doubled messages", "errors"]
_MOST_PRINTED = 10  # of each kind, as they are found


class Tally:
    def __init__(self) -> None:
        self.misses: dict[Miss, list[str]] = {kind: [] for kind in get_args(Miss)}
        self.counts = Counter[str]()
        self.played: list[str] = []  # the name of each scene that came to its end
        self.timings: dict[str, list[tuple[Span, str]]] = defaultdict(list)  # each with what was timed
        self.outages: dict[str, Span] = {}
        self.megabytes: dict[str, float] = defaultdict(float)  # each part's peak
        self.is_timing = False  # only during the day itself
        self._lock, self._thread = threading.Lock(), threading.local()

    def miss(self, kind: Miss, what: str) -> None:
        self.misses[kind].append(what)
        if len(self.misses[kind]) <= _MOST_PRINTED:
            print(f"{time.strftime('%T')} {kind}: {what}", file=sys.stderr)

    def count(self, what: str, times: int = 1) -> None:
        with self._lock:
            self.counts[what] += times

    def waiting_since(self, start: float) -> None:
        """This thread's next timing starts then, so it takes in whatever came first, such as finding the patient."""
        self._thread.waiting_since = start

    def time(self, kind: str, span: Span, what: str) -> None:
        span = Span(min(span.start, vars(self._thread).pop("waiting_since", math.inf)), span.end)
        if self.is_timing:
            with self._lock:
                self.timings[kind].append((span, what))

    @contextmanager
    def outage(self, part: str) -> Iterator[None]:
        self.outages[part] = Span(start := time.time(), math.inf)
        yield
        self.outages[part] = since(start)

    def was_down(self, span: Span, *parts: str) -> bool:
        return any(part in self.outages and self.outages[part].overlaps(span) for part in parts)
