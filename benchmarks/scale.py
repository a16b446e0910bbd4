"""Read latency in a small and a large database, and while a large bundle imports or a large cohort is read.

Filling the large database takes some minutes, and the first cohort some more.
"""

import argparse
import json
import statistics
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from importlib import import_module
from itertools import cycle
from pathlib import Path
from typing import Any

from benchmarks.harness import scratch
from benchmarks.harness.clients import Client
from benchmarks.harness.installations import new_wardkey

SMALL = 10_000


def _step(name: str, *arguments: Any) -> Any:
    """The steps import models, which only the installation's own process can."""
    return getattr(import_module("benchmarks.steps.scale"), name)(*arguments)


def _latencies(client: Client, paths: Sequence[str], going: Callable[[], bool], pause: float = 0) -> list[float]:
    taken = []
    for path in cycle(paths):
        taken.append(client.get(path).milliseconds)
        if not going():
            break
        time.sleep(pause)
    return taken


def _median(client: Client, paths: Sequence[str], seconds: float = 5) -> float:
    deadline = time.monotonic() + seconds
    return statistics.median(_latencies(client, paths, lambda: time.monotonic() < deadline))


def _beside(work: Callable[[], object], readers: dict[str, tuple[Client, list[str]]]) -> str:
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


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks scale", description=__doc__)
    parser.add_argument("--patients", type=int, default=250_000, help="with six records and four events each")
    parser.add_argument("--megabytes", type=int, default=60, help="of the bundle")
    asked = parser.parse_args()
    with ExitStack() as stack:
        folder = stack.enter_context(scratch.generated_charts(40))
        wardkey = stack.enter_context(new_wardkey())
        environment, loaded = wardkey.environment, wardkey.load(folder)
        doctor = wardkey.add_user("doctor", "doctor", patients=loaded.patients)
        charts = [f"/fhir/Patient/{patient}/$everything" for patient in loaded.patients]
        print(f"Median milliseconds on {scratch.database_name()}, one client")
        for patients in (SMALL // 6, asked.patients):
            records, events = scratch.call(environment, _step, "grow", patients)
            with wardkey.serving(2) as server:
                client = Client(server.port, doctor)
                singles = [f"/fhir/Patient/{patient}" for patient in loaded.patients]
                times = f"one record {_median(client, singles):.2f}, whole chart {_median(client, charts):.2f}"
                print(f"  {records:>9,} records, {events:>9,} events: {times}", flush=True)

        server = stack.enter_context(wardkey.serving(2))
        token = scratch.call(environment, _step, "break_glass", loaded.patients[0])
        readers = {
            "chart": (Client(server.port, doctor), charts),
            "emergency": (Client(server.port, token), charts[:1]),
        }
        _large_bundle(bundle := folder / "large.json", asked.megabytes)
        importing = _beside(lambda: wardkey.load(bundle), readers)
        print(f"While a bundle of {asked.megabytes} MB imports, for {importing}", flush=True)
        for which in ("first", "second"):
            reading = _beside(lambda: scratch.call(environment, _step, "release"), readers)
            print(f"While the {which} cohort of {asked.patients:,} is read, for {reading}", flush=True)
        print(f"The largest web process held {server.web_megabytes()} MB at its peak.")


if __name__ == "__main__":
    main()
