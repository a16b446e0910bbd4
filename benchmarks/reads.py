"""A doctor's reads through the API, against plain Django and DRF: one record, 100 records, a whole chart."""

import statistics
import time
from contextlib import ExitStack

from benchmarks import loading, scratch
from benchmarks.clients import WARDKEY, Server, serving

# A doctor gets none of these, so the baseline is spared them too.
_FINANCIAL = ("Claim", "ClaimResponse", "Coverage", "ExplanationOfBenefit")
_GRANIAN = ("-m", "granian", "wardkey.wsgi:application", "--interface", "wsgi", "--blocking-threads", "1", "--workers")


def _work(server: Server, patients: list[str]) -> tuple[list[list[str]], list[int]]:
    """The paths for each kind of work, and how many records each search and chart gives."""
    searches = [f"Observation?patient={patient}&_count=100" for patient in patients]
    charts = [f"Patient/{patient}/$everything" for patient in patients]
    found = {path: server.resources(path) for path in searches}
    # Neighbours are of different patients, as in a hospital.
    records = [f"Observation/{some[n]['id']}" for n in range(10) for some in found.values() if n < len(some)]
    full = [path for path in searches if len(found[path]) == 100]
    sizes = [*map(len, found.values()), *(len(server.resources(path)) for path in charts)]
    return [records, full, charts], sizes


def rates(patients: int, clients: int, processes: int, rounds: int, seconds: float) -> list[tuple[float, float]]:
    """Requests a second for each kind of work, of Wardkey and of the baseline."""
    with ExitStack() as stack:
        folder = stack.enter_context(scratch.generated_charts(patients))
        ours, theirs = (stack.enter_context(scratch.installation(one)) for one in (scratch.WARDKEY, scratch.BASELINE))
        protected = scratch.call(ours, loading.into_wardkey, folder)
        plain = scratch.call(theirs, loading.into_baseline, folder, _FINANCIAL)
        wardkey = stack.enter_context(serving(ours, [*WARDKEY, str(processes)], protected.token))
        baseline = stack.enter_context(serving(theirs, [*_GRANIAN, str(processes)], plain.token))
        our_work, our_sizes = _work(wardkey, list(protected.patients.values()))
        their_work, their_sizes = _work(baseline, list(protected.patients))
        if our_sizes != their_sizes:
            raise SystemExit("the two sides do not answer with the same numbers of records")
        medians = []
        for our_paths, their_paths in zip(our_work, their_work, strict=True):
            sides = ((wardkey, our_paths), (baseline, their_paths))
            measured = [[_measured(*side, clients, seconds) for side in sides] for _ in range(rounds)]
            mine, other = map(statistics.median, zip(*measured, strict=True))
            medians.append((mine, other))
        return medians


def _measured(server: Server, paths: list[str], clients: int, seconds: float) -> float:
    time.sleep(seconds / 3)  # so that the sequencer's backlog from one side is not worked off in the other's time
    return server.throughput(paths, clients, seconds)
