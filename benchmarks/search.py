"""Finding a patient among 100,000, beside the same search among 1,000.

    python -m benchmarks.search [--patients 100000]

The hospital grows from the one size to the other in one database, and the same people are looked for in both.
"""

import argparse
from typing import NamedTuple

from benchmarks.harness import scratch

FEW = 1000


class Cost(NamedTuple):
    matches: float
    statements: float
    wall: float
    cpu: float


def _run(patients: int) -> list[dict[str, Cost]]:
    from benchmarks.steps import search as steps

    hospital = steps.Hospital()
    measured = []
    for size in (FEW, patients):
        hospital.grow(size)
        measured.append(hospital.measure())
    return measured


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--patients", type=int, default=100_000)
    patients = parser.parse_args().patients
    if patients < FEW:
        parser.error(f"--patients is at least {FEW}")
    with scratch.installation(scratch.WARDKEY) as environment:
        few, many = scratch.call(environment, _run, patients)
    print(
        f"{scratch.database_name()}: medians of a search among {FEW:,} and among {patients:,} (target: twice at most)"
    )
    for name, before in few.items():
        after = many[name]
        print(
            f"{name:14} matches {before.matches:4.0f} {after.matches:4.0f}"
            f"  statements {before.statements:3.0f} {after.statements:3.0f}"
            f"  wall ms {before.wall:6.1f} {after.wall:6.1f}"
            f"  CPU ms {before.cpu:6.1f} {after.cpu:6.1f}  {after.cpu / before.cpu:5.2f} times"
        )


if __name__ == "__main__":
    main()
