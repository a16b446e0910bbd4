"""Importing bundles, against parsing the same files and `bulk_create`."""

import argparse

from benchmarks import loading, scratch

REACH = 0.3


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks import", description=__doc__)
    parser.add_argument("--patients", type=int, default=100)
    with scratch.generated_charts(parser.parse_args().patients) as folder:
        with scratch.installation(scratch.WARDKEY) as environment:
            protected = scratch.call(environment, loading.into_wardkey, folder)
        with scratch.installation(scratch.BASELINE) as environment:
            plain = scratch.call(environment, loading.into_baseline, folder)
    if protected.records != plain.records:
        raise SystemExit(f"Wardkey stored {protected.records} records and the baseline {plain.records}")
    ours, theirs = (side.records / side.seconds for side in (protected, plain))
    print(f"Records a second on {scratch.database_name()}, {plain.records:,} records, one process")
    print(f"{'':20} {'Wardkey':>8} {'baseline':>9} {'share':>6} {'target':>7}")
    print(f"{'import':20} {ours:8,.0f} {theirs:9,.0f} {ours / theirs:6.2f} {REACH:7.2f}")


if __name__ == "__main__":
    main()
