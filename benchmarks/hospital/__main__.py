"""A compressed day in a 300-bed hospital, with every answer checked and every part killed.

It starts its own PostgreSQL, Redis and Wardkey on the loopback address, and needs Linux. It exits with 1 on a miss.
"""

import argparse
import os
import signal
import sys
import tempfile
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from benchmarks.hospital import agenda
from benchmarks.hospital.plan import FULL, SMALL, Plan


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks hospital", description=__doc__)
    add = parser.add_argument
    add("--keep", type=Path, metavar="DIR", help="load the hospital there, or use the one that is there")
    add("--small", action="store_true", help="the day that the tests play, with 30 short charts")
    add("--patients", type=int, metavar="N", help=f"default: {FULL.population.patients:,}")
    add("--seconds", type=float, metavar="N", help=f"the length of the day, at the same pace; default: {FULL.seconds}")
    add("--seed", type=int, default=0, metavar="N", help="of the patients and the day")
    add(
        "--scanner", action="store_true", help="have the worker scan the imported notes all day, with the default model"
    )
    add("--sqlite", action="store_true", help="use SQLite in place of PostgreSQL and Redis")
    options = parser.parse_args()
    fewest = 3 * (SMALL if options.small else FULL).beds
    if options.patients is not None and options.patients < fewest:
        parser.error(f"--patients must be at least {fewest}, so that there are people left to admit")
    if options.seconds is not None and not 5 <= options.seconds <= 1500:
        parser.error("--seconds must be from 5 to 1,500, since a session ends after 30 idle minutes")
    return options


def _plan(options: argparse.Namespace) -> Plan:
    plan = SMALL if options.small else FULL
    population = replace(plan.population, seed=options.seed, patients=options.patients or plan.population.patients)
    settings = {**plan.settings, "WARDKEY_NOTE_MODEL": "" if options.scanner else "off"}
    return replace(plan, population=population, settings=settings).lasting(options.seconds or plan.seconds)


def main() -> None:
    options = _options()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the servers are stopped then too
    with ExitStack() as stack:
        folder = options.keep or Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="wardkey-rehearsal-")))
        day, loaded = stack.enter_context(
            agenda.hospital(folder.resolve(), _plan(options), use_postgres=not options.sqlite)
        )
        report = agenda.play(day, loaded)
    print("\n".join(report.lines()))
    if missed := list(report.missed_targets()):
        sys.exit(f"Missed: {'; '.join(missed)}.")
    print("Every target is met.")


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        os._exit(130)  # the servers have been stopped, and the scenes' threads would go on waiting for them
