"""What protection costs: reads and import against plain Django and DRF, on SQLite and on DATABASE_URL's PostgreSQL."""

import argparse
import os
from pathlib import Path

from benchmarks import importing, reads, scratch
from benchmarks.plots import draw_bars

TARGETS = {"read one record": 0.35, "search for 100": 0.6, "whole chart": 0.6, "import": 0.3}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks cost", description=__doc__)
    parser.add_argument("--patients", type=int, default=40, help="whose charts are read")
    parser.add_argument("--imported", type=int, default=100, help="patients")
    parser.add_argument("--clients", type=int, default=8)
    parser.add_argument("--processes", type=int, default=2, help="of each web server")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=3, help="of each side in each round")
    parser.add_argument("--plot", type=Path, metavar="SVG", help="draw the shares in this file")
    asked, shares = parser.parse_args(), {}
    for server in dict.fromkeys([os.environ.get("DATABASE_URL", ""), ""]):
        os.environ["DATABASE_URL"] = server
        rates = reads.rates(asked.patients, asked.clients, asked.processes, asked.rounds, asked.seconds)
        rates.append(importing.rates(asked.imported, asked.rounds))
        print(f"{scratch.database_name() + ', a second':22} {'Wardkey':>8} {'baseline':>9} {'share':>6} {'target':>7}")
        for (name, target), (ours, theirs) in zip(TARGETS.items(), rates, strict=True):
            print(f"{name:22} {ours:8,.0f} {theirs:9,.0f} {ours / theirs:6.2f} {target:7.2f}", flush=True)
        shares[scratch.database_name()] = [ours / theirs for ours, theirs in rates]
    if asked.plot:
        series = shares | {"Target on PostgreSQL": list(TARGETS.values())}
        draw_bars(asked.plot, "Throughput as a share of plain Django and DRF's", list(TARGETS), series)


if __name__ == "__main__":
    main()
