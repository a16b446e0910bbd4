"""A grouped count over encrypted records, consent included, beside pandas and OpenDP on the same rows in memory.

    python -m benchmarks.cohort [--patients 250000] [--home FOLDER]

Each patient has four COVID-19 tests. Every step runs in a process of its own, so that its peak memory is its own.
It runs on SQLite, or on a new database of the PostgreSQL server that DATABASE_URL names.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import django

from benchmarks.harness.scratch import scratch_database

REPEATS = 3


def _timed(work: Callable[[], Any]) -> dict[str, Any]:
    wall, cpu = time.perf_counter(), time.process_time()
    result = work()
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    return {"wall": wall, "cpu": cpu, "mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024, "result": result}


def _step(name: str, patients: int) -> dict[str, Any]:
    django.setup()
    from benchmarks.steps import cohort as steps

    if name == "fill":
        return _timed(lambda: steps.fill(patients))
    work = steps.in_memory(patients) if name == "pandas" else steps.release
    return min((_timed(work) for _ in range(1 if name == "first" else REPEATS)), key=lambda run: run["cpu"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--patients", type=int, default=250_000)
    parser.add_argument("--home", type=Path, help="keep the installation here, and use it again if it exists")
    parser.add_argument("--step", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.step:
        return print(json.dumps(_step(options.step, options.patients)))
    if options.home and os.environ.get("DATABASE_URL"):
        parser.error("--home keeps an installation on SQLite; unset DATABASE_URL")
    with tempfile.TemporaryDirectory() as scratch, scratch_database() as database:
        home = options.home or Path(scratch) / "home"
        elsewhere = {"DATABASE_URL": database, "REDIS_URL": "", "WARDKEY_KEYS": ""}  # never a real installation's
        env = os.environ | elsewhere | {"WARDKEY_HOME": str(home), "DJANGO_SETTINGS_MODULE": "wardkey.settings"}
        mark, runs = home / "benchmark", {}
        if home.exists() and not mark.exists():
            raise SystemExit(f"{home} exists, and this benchmark did not make it")
        for step in ["again", "pandas"] if home.exists() else ["fill", "first", "again", "pandas"]:
            command = [sys.executable, "-m", "benchmarks.cohort", "--step", step, "--patients", str(options.patients)]
            run = runs[step] = json.loads(subprocess.run(command, env=env, check=True, stdout=subprocess.PIPE).stdout)
            mark.touch()
            times = f"{run['wall']:7.2f} s wall {run['cpu']:7.2f} s CPU"
            print(f"{step:7} {times} {run['mb']:5.0f} MB  {run['result']:,} people", flush=True)
    ratio, memory = runs["again"]["cpu"] / runs["pandas"]["cpu"], runs["again"]["mb"]
    return print(f"{ratio:.1f} times the CPU of pandas and OpenDP (target 20), in {memory:.0f} MB (target 1,024).")


if __name__ == "__main__":
    main()
