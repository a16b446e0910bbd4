"""How the time and memory of an import grow with its size."""

import argparse
import resource
import time
from pathlib import Path

from benchmarks.harness import scratch


def _import(folder: Path) -> tuple[int, float, int]:
    """The records, seconds and peak megabytes. It runs in a process of the installation, so imports Django late."""
    from ehr.importers.importer import import_records
    from policies.actors import operator
    from wardkey import installation

    installation.create("Benchmark Hospital")
    start = time.perf_counter()
    report = import_records(operator(), [folder])
    seconds = time.perf_counter() - start
    if report.rejected:
        raise SystemExit(f"the import refused {len(report.rejected)} records: {report.rejected[0]}")
    return report.outcomes.total(), seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks importing", description=__doc__)
    parser.add_argument("--patients", type=int, nargs="+", default=[100, 400, 1600])
    for patients in parser.parse_args().patients:
        with scratch.generated_charts(patients) as folder, scratch.installation(scratch.WARDKEY) as environment:
            records, seconds, megabytes = scratch.call(environment, _import, folder)
        print(f"{records:9,} records: {records / seconds:6,.0f} a second, {megabytes} MB", flush=True)


if __name__ == "__main__":
    main()
