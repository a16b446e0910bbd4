"""A doctor's reads through the API, against plain Django and DRF: one record, 100 records, a whole chart."""

import argparse
import statistics
import time
from contextlib import ExitStack

from benchmarks import loading, scratch
from benchmarks.clients import Server, serving

REACH = {"read one record": 0.35, "search, 100 records": 0.6, "whole chart": 0.6}
# A doctor gets none of these, so the baseline is spared them too.
_FINANCIAL = ("Claim", "ClaimResponse", "Coverage", "ExplanationOfBenefit")
_WARDKEY = ("-c", "from wardkey.cli.main import main; main()", "serve", "--web-processes")
_GRANIAN = ("-m", "granian", "wardkey.wsgi:application", "--interface", "wsgi", "--blocking-threads", "1", "--workers")

_Work = dict[str, list[str]]


def _work(server: Server, patients: list[str]) -> tuple[_Work, list[int]]:
    """The paths for each kind of work, and how many records each search and chart gives."""
    searches = [f"Observation?patient={patient}&_count=100" for patient in patients]
    charts = [f"Patient/{patient}/$everything" for patient in patients]
    found = {path: server.resources(path) for path in searches}
    # Neighbours are of different patients, as in a hospital.
    records = [f"Observation/{some[n]['id']}" for n in range(10) for some in found.values() if n < len(some)]
    full = [path for path in searches if len(found[path]) == 100]
    sizes = [*map(len, found.values()), *(len(server.resources(path)) for path in charts)]
    return dict(zip(REACH, (records, full, charts), strict=True)), sizes


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks reads", description=__doc__)
    parser.add_argument("--patients", type=int, default=40)
    parser.add_argument("--clients", type=int, default=8)
    parser.add_argument("--processes", type=int, default=2, help="of each web server")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=3, help="of each side in each round")
    asked = parser.parse_args()
    with ExitStack() as stack:
        folder = stack.enter_context(scratch.generated_charts(asked.patients))
        ours, theirs = (stack.enter_context(scratch.installation(one)) for one in (scratch.WARDKEY, scratch.BASELINE))
        protected = scratch.call(ours, loading.into_wardkey, folder)
        plain = scratch.call(theirs, loading.into_baseline, folder, _FINANCIAL)
        wardkey = stack.enter_context(serving(ours, [*_WARDKEY, str(asked.processes)], protected.token))
        baseline = stack.enter_context(serving(theirs, [*_GRANIAN, str(asked.processes)], plain.token))
        our_work, our_sizes = _work(wardkey, list(protected.patients.values()))
        their_work, their_sizes = _work(baseline, list(protected.patients))
        if our_sizes != their_sizes:
            raise SystemExit("the two sides do not answer with the same numbers of records")
        chart = statistics.mean(our_sizes[asked.patients :])
        print(f"Requests a second on {scratch.database_name()}, {asked.clients} clients, charts of {chart:.0f} records")
        print(f"{'':20} {'Wardkey':>8} {'baseline':>9} {'share':>6} {'target':>7}")
        for name, target in REACH.items():
            sides = ((wardkey, our_work[name]), (baseline, their_work[name]))
            rounds = [[_measured(*side, asked.clients, asked.seconds) for side in sides] for _ in range(asked.rounds)]
            mine, other = map(statistics.median, zip(*rounds, strict=True))
            print(f"{name:20} {mine:8,.0f} {other:9,.0f} {mine / other:6.2f} {target:7.2f}", flush=True)


def _measured(server: Server, paths: list[str], clients: int, seconds: float) -> float:
    time.sleep(seconds / 3)  # so that the sequencer's backlog from one side is not worked off in the other's time
    return server.throughput(paths, clients, seconds)


if __name__ == "__main__":
    main()
