"""How the time and memory of an import grow with its size."""

import argparse
import resource
import statistics
from pathlib import Path

from benchmarks import loading, scratch


def rates(patients: int, rounds: int) -> tuple[float, float]:
    """Records a second, of Wardkey and of parsing the same files and `bulk_create`."""
    measured = []
    with scratch.generated_charts(patients) as folder:
        for _ in range(rounds):
            with scratch.installation(scratch.WARDKEY) as environment:
                protected = scratch.call(environment, loading.into_wardkey, folder)
            with scratch.installation(scratch.BASELINE) as environment:
                plain = scratch.call(environment, loading.into_baseline, folder)
            if protected.records != plain.records:
                raise SystemExit(f"Wardkey stored {protected.records} records and the baseline {plain.records}")
            measured.append([side.records / side.seconds for side in (protected, plain)])
    ours, theirs = map(statistics.median, zip(*measured, strict=True))
    return ours, theirs


def _with_peak(folder: Path) -> tuple[loading.Loaded, int]:
    return loading.into_wardkey(folder), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks importing", description=__doc__)
    parser.add_argument("--patients", type=int, nargs="+", default=[100, 400, 1600])
    for patients in parser.parse_args().patients:
        with scratch.generated_charts(patients) as folder, scratch.installation(scratch.WARDKEY) as environment:
            loaded, megabytes = scratch.call(environment, _with_peak, folder)
        print(
            f"{loaded.records:9,} records: {loaded.records / loaded.seconds:6,.0f} a second, {megabytes} MB", flush=True
        )


if __name__ == "__main__":
    main()
