"""Plays the day: each scene at its time, whether or not the earlier ones have had their answers."""

import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from random import Random
from typing import NamedTuple

from benchmarks.hospital.day import Day, Turn
from benchmarks.hospital.plan import Plan
from benchmarks.hospital.report import Report, report_of
from benchmarks.hospital.scenes import (
    api,
    apps,
    consents,
    emergency,
    evening,
    faults,
    feeds,
    morning,
    oversight,
    partner,
    portal,
    staffing,
)
from benchmarks.hospital.site import loading, postgres
from benchmarks.hospital.site.site import opened


class Scene(NamedTuple):
    play: Callable[[Day, Turn], None]
    lane: str = ""  # scenes that share a lane are played one after another, as a feed's messages are sent


_SCENES = {
    "clinician in the API": Scene(api.by_clinician),
    "clinician in the portal": Scene(portal.by_clinician),
    "clinician in an app": Scene(apps.use),
    "others in the API": Scene(api.by_others),
    "others in the portal": Scene(portal.by_others),
    "list": Scene(portal.open_a_list),
    "vital signs": Scene(api.record_vital_signs),
    "admission, transfer or discharge": Scene(feeds.move_someone, "adt"),
    "merge": Scene(feeds.merge, "adt"),
    "result": Scene(feeds.send_result, "lab"),
    "consent": Scene(consents.change_mind, "patients"),
    "note review": Scene(consents.review_note, "patients"),
    "emergency": Scene(emergency.break_glass),
    "change of staff": Scene(staffing.change, "directory"),
    "export": Scene(partner.export),
    "release": Scene(oversight.release),
    "erasure": Scene(oversight.erase),
}
# Each with the share of the day that has gone by. The worker dies during an export, and Redis as a release begins.
_ONCE = (("export", 0.198), ("release", 0.4), ("erasure", 0.55), ("export", 0.8))
_KILLS = {"web-1": 0.1, "worker": 0.2, "listener": 0.3, "redis": 0.4, "scheduler": 0.5, "postgres": 0.65, "web-2": 0.9}
_MEMORY_SAMPLES = 100


@contextmanager
def hospital(folder: Path, plan: Plan, *, use_postgres: bool) -> Iterator[tuple[Day, loading.Loaded]]:
    """A running copy of the hospital in that folder, which is loaded first if need be, with its people in place."""
    loaded = loading.load(folder, plan.population, use_postgres=use_postgres)
    print("Copying the hospital, and setting up its staff and beds.", file=sys.stderr)
    with (
        opened(loading.copy_for_a_day(folder), postgres.SERVING, plan.settings) as site,
        closing(Day(site, plan)) as day,
    ):
        morning.set_up(day)
        yield day, loaded


def play(day: Day, loaded: loading.Loaded) -> Report:
    checkpoint, size_before = day.site.console.run("audit", "checkpoint"), day.site.database_bytes()
    morning.publish_rota(day, time.time())
    print(f"{time.strftime('%T')} The day begins, and lasts {day.plan.seconds:.0f} seconds.", file=sys.stderr)
    start, day.tally.is_timing = time.time(), True
    lanes = {name: ThreadPoolExecutor(1) for name in {"faults", *(scene.lane for scene in _SCENES.values())} if name}
    try:
        for due, lane, action in sorted(_agenda(day, start), key=lambda entry: entry[0]):
            time.sleep(max(0, due - time.time()))
            day.begin(action, lanes.get(lane))
        day.wait()
    finally:
        for executor in lanes.values():
            executor.shutdown(wait=False, cancel_futures=True)
    day.tally.is_timing = False
    print(f"{time.strftime('%T')} Looking for every message, and replaying the log.", file=sys.stderr)
    size_after = day.site.database_bytes()
    evening.count_messages(day)
    evening.read_process_logs(day)
    return report_of(day, loaded, start, (size_before, size_after), evening.replay(day, checkpoint))


def _agenda(day: Day, start: float) -> Iterator[tuple[float, str, Callable[[], None]]]:
    """Each entry is a time, a lane and what happens. A scene's turns are spread evenly, each at random in its slot."""
    plan = day.plan
    shares = Random(plan.population.seed)
    turns = [(name, n, (n + shares.random()) / count) for name, count in plan.counts.items() for n in range(count)]
    for name, number, share in [*turns, *((name, 0, share) for name, share in _ONCE)]:
        turn = Turn(number, start + share * plan.seconds, Random(f"{plan.population.seed} {name} {number}"))
        yield turn.due, _SCENES[name].lane, partial(_play, day, name, turn)
    for part, share in _KILLS.items():
        if part in day.site.parts:
            yield start + share * plan.seconds, "faults", partial(faults.kill, day, part)
    for sample in range(_MEMORY_SAMPLES):
        yield start + (sample + 1) * plan.seconds / _MEMORY_SAMPLES, "", partial(faults.measure_memory, day)


def _play(day: Day, name: str, turn: Turn) -> None:
    _SCENES[name].play(day, turn)
    day.tally.played.append(name)
