"""Read latency in a small and a large database, and while a large bundle imports or a large cohort is read.

Filling the large database takes some minutes, and the first cohort some more.
"""

import argparse
import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from importlib import import_module
from itertools import cycle
from pathlib import Path
from typing import Any

from benchmarks import loading, scratch
from benchmarks.clients import WARDKEY, Server, serving

SMALL = 10_000


def _step(name: str, *arguments: Any) -> Any:
    """The steps import models, which only the installation's own process can."""
    return getattr(import_module("benchmarks.scale_database"), name)(*arguments)


def _latencies(server: Server, paths: Sequence[str], going: Callable[[], bool], pause: float = 0) -> list[float]:
    taken = []
    with server.connect() as connection:
        for path in cycle(paths):
            start = time.perf_counter()
            server.ask(connection, path)
            taken.append(1000 * (time.perf_counter() - start))
            if not going():
                break
            time.sleep(pause)
    return taken


def _median(server: Server, paths: Sequence[str], seconds: float = 5) -> float:
    deadline = time.monotonic() + seconds
    return statistics.median(_latencies(server, paths, lambda: time.monotonic() < deadline))


def _beside(work: Callable[[], object], readers: dict[str, tuple[Server, list[str]]]) -> str:
    with ThreadPoolExecutor() as pool:
        start, busy = time.monotonic(), pool.submit(work)
        runs = {name: pool.submit(_latencies, *one, lambda: not busy.done(), 0.05) for name, one in readers.items()}
        busy.result()
        lines = [f"{time.monotonic() - start:.0f} s"]
        for name, run in runs.items():
            taken = run.result()
            p99 = statistics.quantiles(taken, n=100, method="inclusive")[-1]
            lines.append(f"  {name}: p99 {p99:,.0f} ms, slowest {max(taken):,.0f} ms, of {len(taken):,} reads")
    return "\n".join(lines)


def _large_bundle(path: Path, megabytes: int) -> None:
    """One patient, with results until the file has that size."""
    categories = "http://terminology.hl7.org/CodeSystem/observation-category"
    result = {
        "resourceType": "Observation",
        "status": "final",
        "category": [{"coding": [{"system": categories, "code": "laboratory"}]}],
        "code": {"coding": [{"system": "http://loinc.org", "code": "2339-0", "display": "Glucose in Blood"}]},
        "subject": {"reference": "Patient/large"},
        "effectiveDateTime": "2024-05-17T09:30:00Z",
        "valueQuantity": {"value": 93.4, "unit": "mg/dL", "system": "http://unitsofmeasure.org", "code": "mg/dL"},
    }

    def bundle(results: int) -> str:
        resources = [{"resourceType": "Patient", "id": "large"}, *(result | {"id": f"r{n}"} for n in range(results))]
        entries = [{"resource": one} for one in resources]
        return json.dumps({"resourceType": "Bundle", "type": "collection", "entry": entries}, indent=2)

    path.write_text(bundle(megabytes * 10**9 // len(bundle(1000))))


def _largest_web_process(server: Server) -> int:
    """Megabytes resident."""
    listing = subprocess.check_output(["ps", "-Aww", "-o", "pid=,ppid=,rss=,args="], text=True)
    rows = [line.split(None, 3) for line in listing.splitlines()]
    [web] = [pid for pid, _, _, command in rows if f"child web {server.port} " in command]
    return max(int(resident) for _, parent, resident, _ in rows if parent == web) >> 10


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks scale", description=__doc__)
    parser.add_argument("--patients", type=int, default=250_000, help="with six records and four events each")
    parser.add_argument("--megabytes", type=int, default=60, help="of the bundle")
    asked = parser.parse_args()
    with ExitStack() as stack:
        folder = stack.enter_context(scratch.generated_charts(40))
        environment = stack.enter_context(scratch.installation(scratch.WARDKEY))
        loaded = scratch.call(environment, loading.into_wardkey, folder)
        charts = [f"Patient/{patient}/$everything" for patient in loaded.patients.values()]
        print(f"Median milliseconds on {scratch.database_name()}, one client")
        for patients in (SMALL // 6, asked.patients):
            records, events = scratch.call(environment, _step, "grow", patients)
            with serving(environment, [*WARDKEY, "2"], loaded.token) as server:
                singles = [f"Patient/{patient}" for patient in loaded.patients.values()]
                times = f"one record {_median(server, singles):.2f}, whole chart {_median(server, charts):.2f}"
                print(f"  {records:>9,} records, {events:>9,} events: {times}", flush=True)

        server = stack.enter_context(serving(environment, [*WARDKEY, "2"], loaded.token))
        token = scratch.call(environment, _step, "break_glass", next(iter(loaded.patients.values())))
        readers = {"chart": (server, charts), "emergency": (server._replace(token=token), charts[:1])}
        _large_bundle(bundle := folder / "large.json", asked.megabytes)
        command = [sys.executable, "-m", "wardkey", "import", str(bundle)]
        importing = _beside(lambda: subprocess.run(command, env=environment, check=True, capture_output=True), readers)
        print(f"While a bundle of {asked.megabytes} MB imports, for {importing}", flush=True)
        for which in ("first", "second"):
            reading = _beside(lambda: scratch.call(environment, _step, "release"), readers)
            print(f"While the {which} cohort of {asked.patients:,} is read, for {reading}", flush=True)
        print(f"The largest web process holds {_largest_web_process(server)} MB.")


if __name__ == "__main__":
    main()
