"""The day's figures, the targets that they miss, and their wording."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from benchmarks.hospital.day import Day
from benchmarks.hospital.model.facts import Span
from benchmarks.hospital.scenes.evening import Replay
from benchmarks.hospital.site.loading import Loaded

TARGET_SECONDS = 1.0  # for the p99 of chart reads and of emergencies
_SLOWEST = 5


class Latency(NamedTuple):
    """In seconds. A request that met an outage counts with all the time until a repeat of it was answered."""

    timed: int
    median: float
    p99: float
    longest: float
    p99_with_database_up: float
    worst_minute_p99_with_database_up: float
    slowest_with_database_up: list[tuple[float, str]]


@dataclass(frozen=True)
class Report:
    database: str
    loaded: Loaded
    scenes: dict[str, int]
    counts: dict[str, int]
    misses: dict[str, list[str]]
    latency: dict[str, Latency]
    outage_seconds: dict[str, float]
    peak_megabytes: dict[str, float]
    database_bytes: tuple[int, int]  # before and after the day
    replay: Replay

    def missed_targets(self) -> Iterator[str]:
        yield from (f"{kind}: {len(found)}" for kind, found in self.misses.items() if found)
        if not self.replay.ok:
            yield f"the log does not replay: {self.replay.problems[:3]}"
        for kind in ("chart", "emergency"):
            if kind not in self.latency or self.latency[kind].p99 >= TARGET_SECONDS:
                yield f"the p99 of {kind} reads is not under {TARGET_SECONDS:g} s"

    def lines(self) -> Iterator[str]:
        loaded, (before, after) = self.loaded, self.database_bytes
        yield f"{self.database}, with {loaded.patients:,} charts and {loaded.records:,} records."
        for table in (self.scenes, self.counts, {kind: len(found) for kind, found in self.misses.items()}):
            yield ""
            yield from (f"{count:>12,}  {name}" for name, count in table.items())
        yield f"\n{'':<44}  with the database up"
        yield f"{'Milliseconds':<12}{'count':>8}{'median':>8}{'p99':>8}{'longest':>8}{'p99':>8}  worst minute's p99"
        for kind, one in self.latency.items():
            yield f"{kind:<12}{one.timed:>8,}" + "".join(f"{1000 * seconds:>8,.0f}" for seconds in one[1:6])
        yield "\nThe slowest with the database up:"
        for kind in ("chart", "emergency", "list"):
            for seconds, what in self.latency[kind].slowest_with_database_up if kind in self.latency else ():
                yield f"{1000 * seconds:>12,.0f}  {kind}: {what}"
        yield f"\n{'Part':<12}{'down, s':>8}{'peak MB':>10}"
        for part, megabytes in self.peak_megabytes.items():
            yield f"{part:<12}{self.outage_seconds.get(part, math.nan):>8.1f}{megabytes:>10,.0f}"
        yield f"\nThe database held {before / 1e6:,.0f} MB, or {before / loaded.bytes:.2f} bytes for each byte of JSON."
        yield f"It grew by {(after - before) / 1e6:,.0f} MB during the day."
        verdict = "replayed" if self.replay.ok else "FAILED on"
        yield f"wardkey-verify {verdict} {self.replay.events:,} events in {self.replay.seconds:.1f} s."


def report_of(day: Day, loaded: Loaded, start: float, database_bytes: tuple[int, int], replay: Replay) -> Report:
    tally = day.tally
    return Report(
        database="PostgreSQL" if day.site.has_postgres else "SQLite",
        loaded=loaded,
        scenes=dict(Counter(tally.played).most_common()),
        counts=dict(sorted(tally.counts.items())),
        misses={kind: list(found) for kind, found in tally.misses.items()},
        latency={kind: _latency(day, start, timings) for kind, timings in sorted(tally.timings.items())},
        outage_seconds={part: span.end - span.start for part, span in tally.outages.items()},
        peak_megabytes=dict(tally.megabytes),
        database_bytes=database_bytes,
        replay=replay,
    )


def _latency(day: Day, start: float, timings: Sequence[tuple[Span, str]]) -> Latency:
    every = [span.end - span.start for span, _ in timings]
    up = [(span, what) for span, what in timings if not day.tally.was_down(span, "postgres")]
    by_minute: dict[int, list[float]] = defaultdict(list)
    for span, _ in up:
        by_minute[int(span.start - start) // 60].append(span.end - span.start)
    return Latency(
        timed=len(every),
        median=_quantile(every, 0.5),
        p99=_quantile(every, 0.99),
        longest=max(every),
        p99_with_database_up=_quantile([span.end - span.start for span, _ in up], 0.99),
        worst_minute_p99_with_database_up=max((_quantile(one, 0.99) for one in by_minute.values()), default=math.nan),
        slowest_with_database_up=sorted(
            ((span.end - span.start, f"{what}, at {span.start - start:.0f} s") for span, what in up), reverse=True
        )[:_SLOWEST],
    )


def _quantile(values: Sequence[float], share: float) -> float:
    """By the nearest rank, so it is a time that some request really took."""
    return sorted(values)[math.ceil(share * len(values)) - 1] if values else math.nan
