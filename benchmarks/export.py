"""A partner's bulk export at two sizes: whether its memory stays flat, and what marking adds.

Every step runs in a process of its own, so that its peak memory is its own.
"""

import argparse
from pathlib import Path

from benchmarks.harness import scratch
from benchmarks.steps import export as steps

MOST_GROWTH, MOST_MARKING = 0.1, 0.5


def _measure(environment: scratch.Environment) -> dict[str, steps.Run]:
    runs = {"unmarked": scratch.call(environment, steps.make, False)}
    runs["marked"] = scratch.call(environment, steps.make, True)
    runs["download"] = scratch.call(environment, steps.download)
    for name, run in runs.items():
        rate = runs["download"].records / run.wall
        times = f"{run.wall:8.1f} {run.cpu:8.1f} {rate:10,.0f}"
        print(f"{runs['download'].records:10,} {name:9} {times} {run.megabytes:8.0f}", flush=True)
    return runs


def _both_sizes(folder: Path, resources: int) -> list[dict[str, steps.Run]]:
    with scratch.installation(scratch.WARDKEY) as environment:
        patterns = scratch.call(environment, steps.found, folder)
        held, sizes = sum(patterns.values()), []
        print(f"On {scratch.database_name()}, in charts of {held // len(patterns)} exported records on average")
        print(f"{'records':>10} {'step':9} {'wall s':>8} {'CPU s':>8} {'a second':>10} {'peak MB':>8}")
        for size in (resources // 10, resources):
            held += scratch.call(environment, steps.grow, patterns, size - held)
            sizes.append(_measure(environment))
            if sizes[-1]["download"].records != held:
                raise SystemExit(f"the charts hold {held} records, and the files {sizes[-1]['download'].records}")
    return sizes


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks export", description=__doc__)
    parser.add_argument("--resources", type=int, default=1_000_000, help="in the larger export; the other has a tenth")
    resources = parser.parse_args().resources
    with scratch.generated_charts(40) as folder:
        small, large = _both_sizes(folder, resources)
    growth = max(large[step].megabytes / small[step].megabytes for step in ("marked", "download")) - 1
    marking = large["marked"].cpu / large["unmarked"].cpu - 1
    print(f"Peak memory grows by {growth:.0%} (target {MOST_GROWTH:.0%}).")
    print(f"Marking adds {marking:.0%} to the job's CPU time (target {MOST_MARKING:.0%}).")


if __name__ == "__main__":
    main()
