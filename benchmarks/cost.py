"""What protection costs: reads and import against plain Django and DRF, on DATABASE_URL's PostgreSQL and on SQLite.

Each row runs on new copies of both databases, as they were after the import. It is measured in up to three ways:

  first  the median milliseconds of one client's first request to each chart, after a warm-up on other charts
  warm   requests a second from `wrk`
  mix    the same, when every tenth request adds an Observation to one of those charts

A share above 1 means that Wardkey is the faster. For a quick look: --database postgresql --rows search --patients 12
"""

import argparse
import json
import os
import shutil
import statistics
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from itertools import cycle, islice
from pathlib import Path
from random import Random
from typing import NamedTuple

from benchmarks.harness import scratch
from benchmarks.harness.clients import Client, Request, throughput
from benchmarks.harness.installations import THIS_CHECKOUT, Installation, Server, new_baseline, new_wardkey
from benchmarks.harness.plots import draw_bars
from benchmarks.inputs import charts
from ehr.fhir.codec import Resource, decode, encode
from wardkey.demo.synthetic import PARTNER

ROWS = {  # each with its target, which is for warm reads on PostgreSQL
    "read": ("Read one record", 0.8),
    "search": ("Search, 100 records", 2.0),
    "partner": ("The same for a partner", 1.5),
    "latest": ("Latest 5 of one code", 1.0),
    "chart": ("Whole chart", 2.0),
    "import": ("Import", 0.6),
}
_SEARCH = "/fhir/Observation?patient={}&_count=100"
_PATHS = {
    "search": _SEARCH,
    "partner": _SEARCH,
    "latest": "/fhir/Observation?patient={}&" + charts.LATEST_WEIGHTS,
    "chart": "/fhir/Patient/{}/$everything",
}
_FULL_PAGE = {"search": 100, "partner": 100, "latest": 5}


class Side(NamedTuple):
    installation: Installation
    doctor: str  # Authorization headers
    partner: str


class Work(NamedTuple):
    """One row's requests to one chart."""

    reads: list[Request]
    write: Request
    found: int  # records in the answer
    total: int  # records that match


def _patients(client: Client) -> list[str]:
    """This reader's ids for the patients, in an order that is the same for every reader on both sides."""
    found = [one for page in client.pages("/fhir/Patient") for one in page.matches()]
    found.sort(key=lambda one: (one["name"][0]["family"], one["name"][0]["given"], one["birthDate"]))
    return [one["id"] for one in found]


def _survey(side: Side, server: Server, rows: Sequence[str]) -> dict[str, list[Work]]:
    """Finds each row's requests, and sends every read once."""
    doctor, partner = Client(server.port, side.doctor), Client(server.port, side.partner)
    work: dict[str, list[Work]] = {row: [] for row in ("search", *rows)}
    own_ids = _patients(doctor)
    for patient, partners_id in zip(own_ids, _patients(partner) if "partner" in rows else own_ids, strict=True):
        if not (results := doctor.get(_SEARCH.format(patient)).matches()[:10]):
            continue
        [encounter] = doctor.get(f"/fhir/Encounter?patient={patient}&_count=1").matches()
        write = Request("/fhir/Observation", side.doctor, "POST", json.dumps(charts.weighing(patient, encounter["id"])))
        for row in work:
            if row == "read":
                reads = [Request(f"/fhir/Observation/{one['id']}", side.doctor) for one in results]
                found = total = len({doctor.send(one).json()["id"] for one in reads})
            else:
                id_, token = (partners_id, side.partner) if row == "partner" else (patient, side.doctor)
                reads = [Request(_PATHS[row].format(id_), token)]
                answer = doctor.send(reads[0])
                found, total = len(answer.matches()), answer.json()["total"]
            work[row].append(Work(reads, write, found, total))
    return work


def _comparable(row: str, ours: list[Work], theirs: list[Work]) -> tuple[list[Work], list[Work]]:
    """Each side's work on the charts that fill the row's page. Only a partner may be given less than the baseline."""
    pairs = list(zip(ours, theirs, strict=True))
    if row != "partner" and any((one.found, one.total) != (other.found, other.total) for one, other in pairs):
        raise SystemExit(f"{row}: the two sides do not answer with the same numbers of records")
    pairs = [pair for pair in pairs if min(one.found for one in pair) >= _FULL_PAGE.get(row, 1)]
    if len(pairs) < 2:
        raise SystemExit(f"{row}: fewer than two charts have enough records")
    return [one for one, _ in pairs], [other for _, other in pairs]


def _first_read(server: Server, work: list[Work]) -> float:
    client, spare = Client(server.port), max(len(work) // 10, 1)
    for one in islice(cycle(work[:spare]), 30):  # each has a new connection, so all web processes get some
        client.send(one.reads[0])
    server.settle()
    return statistics.median(client.send(one.reads[0]).milliseconds for one in work[spare:])


def _reads(work: list[Work]) -> list[Request]:
    """Neighbours are of different patients, as in a hospital."""
    return [one.reads[n] for n in range(len(work[0].reads)) for one in work if n < len(one.reads)]


def _mix(work: list[Work]) -> list[Request]:
    reads, written = cycle(_reads(work)), Random(0).sample(work, len(work))
    return [request for one in written for request in (*islice(reads, 9), one.write)]


def _rates(servers: Sequence[Server], requests: Sequence[list[Request]], asked: argparse.Namespace) -> list[float]:
    """The sides take turns, and each goes first in every other round."""
    rates: list[list[float]] = [[], []]
    for number in range(asked.rounds):
        for side in (1, 0) if number % 2 else (0, 1):
            rates[side].append(throughput(servers[side].port, requests[side], asked.connections, asked.seconds))
            servers[side].settle()
    return [statistics.median(one) for one in rates]


def _report(row: str, way: str, ours: float, theirs: float, unit: str) -> float:
    share = theirs / ours if unit == "ms" else ours / theirs
    name, target = ROWS[row]
    aim = f"{target:.1f}" if way in ("warm", "") and scratch.database_name() == "PostgreSQL" else ""
    print(f"{name:23} {way:5} {ours:9,.1f} {theirs:9,.1f} {unit:9} {share:5.2f} {aim:>6}", flush=True)
    return share


def _measure_row(
    row: str, sides: Sequence[Side], work: Sequence[list[Work]], asked: argparse.Namespace
) -> tuple[float | None, int]:
    """Returns the share of warm reads, and the megabytes of the largest web process."""
    with ExitStack() as stack:
        copies = [stack.enter_context(side.installation.copy()) for side in sides]
        servers = [stack.enter_context(one.serving(asked.processes)) for one in copies]
        if "first" in asked.ways:
            ours, theirs = map(_first_read, servers, work)
            _report(row, "first", ours, theirs, "ms")
        if {"warm", "mix"} & set(asked.ways):
            for server, requests in zip(servers, map(_reads, work), strict=True):
                for request in requests:
                    Client(server.port).send(request)
                throughput(server.port, requests, asked.connections, 1)  # the first run on a database is slower
                server.settle()
        shares = {}
        for way, arrange in {"warm": _reads, "mix": _mix}.items():
            if way in asked.ways:
                ours, theirs = _rates(servers, [arrange(one) for one in work], asked)
                shares[way] = _report(row, way, ours, theirs, "a second")
        return shares.get("warm"), servers[0].web_megabytes()


def _measure(folder: Path, asked: argparse.Namespace) -> dict[str, float]:
    """Prints one database's table, and returns the shares that have targets."""
    with new_wardkey(asked.checkout) as wardkey, new_baseline() as (baseline, token):
        empty, shares = wardkey.database_bytes(), {}
        protected, plain = wardkey.load(folder), baseline.load(folder)
        if protected.records != plain.records:
            raise SystemExit(f"Wardkey stored {protected.records} records and the baseline {plain.records}")
        print(f"\n{scratch.database_name():29} {'Wardkey':>9} {'baseline':>9} {'':9} {'share':>5} {'target':>6}")
        if "import" in asked.rows:
            ours, theirs = (one.records / one.seconds for one in (protected, plain))
            shares["import"] = _report("import", "", ours, theirs, "records/s")
        if not (rows := [row for row in asked.rows if row != "import"]):
            return shares

        doctor, partner = wardkey.add_user("doctor", "doctor", patients=protected.patients), ""
        if "partner" in rows:
            partner = wardkey.add_user("partner", "partner", "--org", PARTNER, patients=protected.patients)
        sides, surveys, megabytes = (Side(wardkey, doctor, partner), Side(baseline, token, token)), [], []
        for side in sides:
            side.installation.analyze()
            with side.installation.copy() as copy, copy.serving(asked.processes) as server:
                surveys.append(_survey(side, server, rows))
                if side.installation is wardkey:
                    server.settle()
                    stored = copy.database_bytes()
        notes = []
        for row in rows:
            work = _comparable(row, surveys[0][row], surveys[1][row])
            share, largest = _measure_row(row, sides, work, asked)
            megabytes.append(largest)
            if share is not None:
                shares[row] = share
            notes.append(f"{row} {len(work[0])}")
            if row == "partner":
                given, held = (sum(one.total for one in side) for side in work)
                notes[-1] += f" ({held - given:,} of their {held:,} results are withheld)"
    imported = sum(len(encode(one)) for bundle in _bundles(folder) for one in bundle)
    print(f"Charts in each row: {', '.join(notes)}.")
    print(
        f"After every read was made once, the database holds {stored / imported:.2f} bytes for each byte of compact"
        f" JSON imported, or {(stored - empty) / imported:.2f} without its size when empty (target: 3)."
    )
    print(f"The largest web process held {max(megabytes)} MB at its peak (target: 200).")
    return shares


def _bundles(folder: Path) -> Iterator[list[Resource]]:
    for path in folder.glob("*.json"):
        yield [entry["resource"] for entry in decode(path.read_bytes())["entry"]]


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python -m benchmarks cost", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--database", choices=["postgresql", "sqlite"], help="default: both, if DATABASE_URL is set")
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS))
    parser.add_argument("--ways", nargs="+", choices=["first", "warm", "mix"], default=["first", "warm", "mix"])
    parser.add_argument("--patients", type=int, default=60, help="how many charts to generate")
    parser.add_argument("--charts", type=Path, metavar="FOLDER", help="use these bundles, one for each patient")
    parser.add_argument("--checkout", type=Path, default=THIS_CHECKOUT, help="measure the Wardkey in this folder")
    parser.add_argument("--connections", type=int, default=8)
    parser.add_argument("--processes", type=int, default=2, help="of each web server")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=int, default=2, help="of each side in each round")
    parser.add_argument("--plot", type=Path, metavar="SVG", help="draw the shares of warm reads and import")
    asked = parser.parse_args()
    if asked.database == "postgresql" and not os.environ.get("DATABASE_URL"):
        parser.error("set DATABASE_URL to a PostgreSQL server")
    if asked.charts and not any(asked.charts.glob("*.json")):
        parser.error(f"{asked.charts} holds no bundles")
    if asked.plot and "warm" not in asked.ways:
        parser.error("--plot needs the warm reads")
    if not shutil.which("wrk"):
        parser.error("install wrk")
    return asked


def main() -> None:
    asked, shares = _options(), {}
    urls = {"postgresql": os.environ.get("DATABASE_URL", ""), "sqlite": ""}
    with tempfile.TemporaryDirectory(prefix="wardkey-benchmark-") as name:
        folder = asked.charts or charts.write(Path(name, "charts"), charts.real_sizes(asked.patients))
        sizes = [len(one) for one in _bundles(folder) if any(each["resourceType"] == "Patient" for each in one)]
        print(
            f"{len(sizes)} charts of {min(sizes):,} to {max(sizes):,} records, median {statistics.median(sizes):,.0f}"
        )
        for url in [urls[asked.database]] if asked.database else dict.fromkeys(urls.values()):
            os.environ["DATABASE_URL"] = url
            measured = _measure(folder, asked)
            shares[scratch.database_name()] = [measured[row] for row in asked.rows if row in measured]
    if asked.plot:
        names, targets = zip(*(ROWS[row] for row in asked.rows), strict=True)
        series = {**shares, "Target on PostgreSQL": targets}
        draw_bars(asked.plot, "Throughput as a share of plain Django and DRF's", names, series)


if __name__ == "__main__":
    main()
