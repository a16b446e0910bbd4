"""How fast a large log is sequenced, searched, exported and verified.

It works in a temporary home, and on a new database of the PostgreSQL server that DATABASE_URL names, if any.
"""

import argparse
import json
import multiprocessing
import os
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

from benchmarks.harness.scratch import scratch_database

MOST_RATIO, MOST_MEGABYTES, MOST_DELAY = 10, 300, 2.0
_RUNS = 3
_BARE = """
import sys
from hashlib import sha256
def main():
    for line in open(sys.argv[1], "rb", buffering=2**20):
        sha256(line).digest()
main()
"""
_VERIFY = "from wardkey.verifier.cli import main; main()"


class _Run(NamedTuple):
    seconds: float  # of processor time, which other work on the machine disturbs least
    megabytes: float
    output: bytes


def _run(script: str, *arguments: str) -> _Run:
    with subprocess.Popen([sys.executable, "-c", script, *arguments], stdout=subprocess.PIPE) as process:
        output = process.stdout.read() if process.stdout else b""
        usage = os.wait4(process.pid, 0)[2]
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return _Run(usage.ru_utime + usage.ru_stime, peak / 1e6, output)


def _in_the_database(events: int, export: Path) -> tuple[str, float]:
    """Runs in a process of its own, since a child inherits its parent's peak of memory. Gives the key and the delay."""
    import django

    django.setup()
    from django.core.management import call_command
    from django.db import connection

    from audit import signing
    from benchmarks.steps import verify as database

    database.fill(events)
    print(f"{events:,} events on {connection.display_name}")
    print(f"sequencing a backlog: {database.sequence_backlog():,.0f} events/s")
    print(f"tallying it: {database.tally_backlog():,.0f} events/s")
    seconds = database.state_page()
    print(f"the log's state, with all of it counted: {seconds * 1000:.0f} ms")
    searches = database.slowest_searches()
    median, (slowest, search) = statistics.median(seconds for seconds, _ in searches), searches[0]
    print(f"a page of search: median {median * 1000:.0f} ms, slowest {slowest * 1000:.0f} ms, for {search}")
    rate, delay = database.checkpoint_delay()
    print(f"to a signed checkpoint, {database.WRITERS} writers at {rate:,.0f} events/s: p99 {delay:.2f} s")
    start = time.perf_counter()
    call_command("audit", "export", export)
    print(f"export: {time.perf_counter() - start:.1f} s for {export.stat().st_size / 1e6:,.0f} MB", flush=True)
    return str(signing.signer().key), delay


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.verify", description=__doc__)
    parser.add_argument("--events", type=int, default=1_000_000)
    events = max(parser.parse_args().events, 1000)
    with tempfile.TemporaryDirectory(prefix="wardkey-benchmark-") as home, scratch_database() as url:
        os.environ["DATABASE_URL"] = url
        os.environ.update(WARDKEY_HOME=home, WARDKEY_KEYS="", DJANGO_SETTINGS_MODULE="wardkey.settings")
        export = Path(home) / "export"
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            key, delay = pool.submit(_in_the_database, events, export).result()
        runs = [(_run(_BARE, str(export)), _run(_VERIFY, str(export), "--key", key, "--json")) for _ in range(_RUNS)]
    bare, replay = (min(side) for side in zip(*runs, strict=True))
    report, ratio = json.loads(replay.output), replay.seconds / bare.seconds
    if not report["ok"] or report["replayed"] < events:
        sys.exit(f"the honest log did not verify: {report['problems'][:3]}")
    print(f"bare read and SHA-256 of each line: {bare.seconds:.2f} s")
    print(f"verification with replay: {replay.seconds:.2f} s, {ratio:.1f} times that, in {replay.megabytes:.0f} MB")
    if ratio > MOST_RATIO or replay.megabytes >= MOST_MEGABYTES or delay >= MOST_DELAY:
        sys.exit(f"missed a target: at most {MOST_RATIO} times, under {MOST_MEGABYTES} MB, p99 under {MOST_DELAY} s")


if __name__ == "__main__":
    main()
