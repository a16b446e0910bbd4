"""The measurements of `benchmarks.verify` that need a database. Django is set up before this is imported."""

import secrets
import statistics
import threading
import time
from bisect import bisect_right
from concurrent.futures import ThreadPoolExecutor
from itertools import combinations, islice
from typing import Any
from unittest.mock import patch

from django.db import connection
from django.db.transaction import atomic
from tqdm import tqdm

from audit import chains, sequencer, tallies
from audit.models import Event, Leaf, SignedCheckpoint
from audit.search import Search
from audit.tlog.entry import ORGANISATION
from benchmarks.inputs.hospital_log import Hospital
from ehr.oversight.reports.log_status import read_log_status
from ehr.periods import Period, day_of
from policies import clock, ledger
from policies.actors import Actor, operator
from policies.engine.events import HOME, AccountSet, RelationshipSet
from policies.ledger.projection import project
from privacy.keys.cipher import Keys
from privacy.models import store_keys
from wardkey import installation
from wardkey.portal.log import plots

WRITERS, WRITING_SECONDS = 16, 15


def fill(events: int) -> None:
    with patch("policies.ledger.founding.now", return_value=clock.now() - Hospital.span(events)):
        installation.create("Synthetic General Hospital")
    history = Hospital(bytes(Event.objects.get().data), events).history()
    logged = iter(tqdm(islice(history, events - 1), "making events", total=events - 1, disable=None, leave=False))
    while batch := list(islice(logged, 20_000)):
        with atomic():
            for event, data in batch:
                chains.append(event, data)
                if event.chain == ORGANISATION:  # the writers below need the policy, and none of these patients
                    project(event)
    if connection.vendor == "postgresql":  # as autovacuum would have, in the weeks that such a log takes
        with connection.cursor() as cursor:
            cursor.execute("ANALYZE")


def sequence_backlog() -> float:
    """Events a second."""
    start = time.perf_counter()
    return sequencer.sequence().size / (time.perf_counter() - start)


def tally_backlog() -> float:
    """Events a second."""
    start = time.perf_counter()
    while tallies.advance():
        pass
    return tallies.tree_size() / (time.perf_counter() - start)


def state_page() -> float:
    """Seconds to gather the log's state, and to count and plot every day of it."""
    period = Period(day_of(Event.objects.earliest("id").time), day_of(clock.now()))
    start = time.perf_counter()
    counts = read_log_status(by=operator(), period=period).counts
    plots.over_time(counts, period)
    return time.perf_counter() - start


def slowest_searches() -> list[tuple[float, Search]]:
    """Seconds for the first and the second page of every filter and pair of filters, with common and rare values."""
    middle = Leaf.objects.get(position=Leaf.objects.count() // 2).event
    values: dict[str, list[Any]] = {
        "end": [middle.time],
        "act": ["read", "publish-policy"],
        "outcome": ["permit", "deny"],
        "role": ["nurse", "operator"],
        "purpose": ["TREAT", "BTG"],
        "actor": [Event.objects.filter(role="doctor").latest("time").actor, "operator"],
        "chain": [Event.objects.filter(act="write").latest("time").chain, ORGANISATION],
    }
    filters = [{column: value} for column in values for value in values[column]]
    pairs = [one | other for one, other in combinations(filters, 2) if one.keys() != other.keys()]
    timings = []
    for search in [Search(), *(Search(**columns) for columns in filters + pairs)]:
        page: list[Event] = []
        for _ in range(2):
            start = time.perf_counter()
            page = search.page(page[-1] if page else None)
            timings.append((time.perf_counter() - start, search))
    return sorted(timings, key=lambda timing: -timing[0])


def checkpoint_delay() -> tuple[float, float]:
    """Events a second from writers that never pause, and p99 of the seconds until a reader sees one sequenced."""
    first, stop = sequencer.sequence().size, threading.Event()
    seen: dict[int, int] = {}  # when each size was first seen
    deadline = time.monotonic() + WRITING_SECONDS
    with ThreadPoolExecutor(WRITERS + 1) as pool:
        pool.submit(sequencer.run, stop)
        writers = [pool.submit(_read_until, deadline) for _ in range(WRITERS)]
        try:
            while not all(one.done() for one in writers) or first + sum(one.result() for one in writers) not in seen:
                seen.setdefault(SignedCheckpoint.objects.latest("id").size, clock.now())
                time.sleep(0.02)
        finally:
            stop.set()
    sizes, leaves = list(seen), Leaf.objects.filter(position__gte=first).values_list("position", "event__time")
    delays = [(seen[sizes[bisect_right(sizes, position)]] - logged) / 1000 for position, logged in leaves]
    return len(delays) / WRITING_SECONDS, statistics.quantiles(delays, n=100)[-1]


def _read_until(deadline: float) -> int:
    """Returns the number of events logged."""
    doctor, patient, events = secrets.token_hex(8), secrets.token_hex(16), 2
    with ledger.transaction(operator(), ORGANISATION, patient, change_organisation=True) as held:
        held[ORGANISATION].record("administer", changes=[AccountSet(doctor, "doctor", HOME)])
        held[patient].begin(keys := Keys.generate(patient))
        store_keys(keys)
        held[patient].record("relate", changes=[RelationshipSet("care", f"user:{doctor}")])
    while time.monotonic() < deadline:
        with ledger.transaction(Actor(doctor, "benchmark"), patient) as held:
            held[patient].record("read", kinds=["clinical"], released=b"records")
        events += 1
    connection.close()
    return events
