"""The steps of `benchmarks.export`. Each runs in a process of the installation, so imports Django late."""

import resource
import secrets
import time
from collections.abc import Callable
from contextlib import nullcontext
from itertools import cycle
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

from audit import sql
from ehr.metadata.ids import new_patient_id
from policies.actors import Actor, operator

PATTERNS = 10  # the largest of the generated charts, which come nearest to real ones


class Run(NamedTuple):
    wall: float
    cpu: float
    megabytes: float
    records: int


def found(folder: Path) -> dict[str, int]:
    """Imports the charts, and refers the patterns to a partner. Returns how many records it sees of each."""
    from ehr import gate
    from ehr.importers.importer import import_records
    from policies.accounts.users import add_account
    from policies.wards.relationships import relate
    from wardkey import installation

    installation.create("Benchmark Hospital")
    patients = import_records(operator(), [folder]).patients
    sizes: dict[str, int] = dict(sql.rows("SELECT owner, count(*) FROM ehr_record GROUP BY owner", []))
    largest = sorted(patients, key=sizes.__getitem__)[-PATTERNS:]
    account = add_account(by=operator(), username="partner", role="partner", organisation="Benchmark Partner")
    relate(by=operator(), account=account, patients=largest)
    return {patient: gate.read(_partner(), gate.Search(patient)).total for patient in largest}


def grow(patterns: dict[str, int], wanted: int) -> int:
    """Adds copies of the patterns, each sealed under its own key, until the partner sees that many more records."""
    from django.db.transaction import atomic

    from ehr.gate.store import records
    from ehr.gate.store.charts import advance
    from ehr.metadata import records as metadata_format
    from policies.accounts.users import find_account
    from policies.wards.relationships import relate
    from privacy.keys.cipher import Keys
    from privacy.models import DataKey, store_keys

    def records_of(keys: Keys) -> list[tuple[bytes, bytes]]:
        store = records.RecordStore(keys)
        stored = store.stream(bodies=True)
        return [(metadata_format.encode(one.metadata), store.content(one)) for one in stored]

    originals = {id_: records_of(DataKey.objects.get(owner=id_).unwrap()) for id_ in patterns}
    added, copies = 0, []
    with atomic():
        for pattern in cycle(patterns):
            if added >= wanted:
                break
            store_keys(keys := Keys.generate(new_patient_id()))
            old, new = pattern.encode(), keys.owner.encode()
            store = records.RecordStore(keys)
            copied = [(metadata_format.decode(known.replace(old, new)), body) for known, body in originals[pattern]]
            advance(keys.owner, 0, secrets.token_bytes(16), ends_views=False)
            records.store_metadata([store.seal_metadata(known) for known, _ in copied], 1)
            records.store_bodies([store.seal_body(known, body) for known, body in copied])
            added += patterns[pattern]
            copies.append(keys.owner)
    for some in sql.chunks(copies):
        relate(by=operator(), account=find_account("partner"), patients=some)
    return added


def make(marked: bool) -> Run:
    """Runs the job, as a worker would. The unmarked one has the marking call replaced by nothing."""
    from ehr.disclosure.exports import orders
    from ehr.disclosure.exports.models import Export, Order
    from ehr.fhir.types import CHART_TYPES
    from ehr.jobs import attempts, kinds

    for earlier in Export.objects.all():
        orders.cancel_export(_partner(), earlier)
    orders.clear_expired()
    job = attempts.claim(orders.order_export(_partner(), Order(request="", types=tuple(sorted(CHART_TYPES)))).job)
    assert job
    kinds.named(job.kind)  # a worker has imported every job already

    def work() -> int:
        attempts.perform(job)
        return 0

    with nullcontext() if marked else patch("ehr.marks.Marker.mark", lambda self, record, disclosure: record):
        return _timed(work)


def download() -> Run:
    from ehr.disclosure.exports.fetching import fetch_file
    from ehr.disclosure.exports.models import Export
    from ehr.jobs.models import Job

    export, partner = Export.objects.get(), _partner()
    files = Job.objects.get(id=export.job).result["files"].items()
    return _timed(lambda: sum(part.count(b"\n") for file in files for part in fetch_file(partner, export, *file)))


def _partner() -> Actor:
    from policies.accounts.users import find_account

    return Actor(find_account("partner").id, "benchmark")


def _timed(work: Callable[[], int]) -> Run:
    wall, cpu = time.perf_counter(), time.process_time()
    records = work()
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return Run(time.perf_counter() - wall, time.process_time() - cpu, megabytes, records)
