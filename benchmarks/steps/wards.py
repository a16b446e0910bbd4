"""The part of `benchmarks.wards` that needs Django."""

import io
import secrets
import statistics
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import timedelta

from django.core.management import call_command
from django.db import connection
from django.utils.timezone import localtime

from audit import sequencer
from audit.export import export
from audit.tlog.entry import leaf_hash
from ehr import gate
from ehr.fhir.codec import Resource
from ehr.metadata.ids import new_patient_id
from ehr.metadata.submissions import Submission
from ehr.workflows.wards.census import census
from ehr.workflows.wards.rota_files import import_rota
from policies import clock, ledger
from policies.accounts.users import add_account
from policies.actors import Actor, operator
from policies.engine.events import HOME, AccountSet
from policies.ledger.past_access import who_could_see
from policies.wards.relationships import relate
from policies.wards.wards import add_wards, ward_id
from wardkey.verifier.chains import ChainChecker
from wardkey.verifier.decisions import Replayer
from wardkey.verifier.report import Report

_STAFF_ON_A_WARD, _BEDS, _SHIFTS = 30, 30, 22


@contextmanager
def _timed(what: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    print(f"{what}: {(time.perf_counter() - start) * 1000:,.0f} ms")


def measure(staff: int, reads: int) -> None:
    call_command("init", stdout=io.StringIO(), stderr=io.StringIO())
    codes = [f"W{number}" for number in range(staff // _STAFF_ON_A_WARD)]
    add_wards(by=operator(), codes=codes)
    nurses = {
        AccountSet(secrets.token_hex(8), "nurse", HOME, wards=(ward_id(code),)): code
        for code in codes
        for _ in range(_STAFF_ON_A_WARD)
    }
    with ledger.organisation(operator(), change=True) as home:
        home.record(
            "administer", changes=[*nurses, always := AccountSet("always", "nurse", HOME, wards=(ward_id(codes[0]),))]
        )
    patients, at_home = (
        [_admit(new_patient_id(), codes[0], new=True) for _ in range(_BEDS)],
        _admit(new_patient_id(), "", new=True),
    )
    own, officer = (add_account(by=operator(), username=role, role=role) for role in ("nurse", "privacy-officer"))
    relate(by=operator(), account=own, patients=[at_home])
    began = localtime() - timedelta(hours=1)
    days = [(began + timedelta(day), began + timedelta(day, hours=8)) for day in range(_SHIFTS)]
    rows = (f"{one.id},{code},{start:%F %R},{end:%F %R}" for one, code in nurses.items() for start, end in days)
    file = io.BytesIO("\n".join(["user,ward,start,end", *rows]).encode())
    print(f"{len(nurses):,} nurses, {len(codes)} wards, {len(nurses) * _SHIFTS:,} shifts, on {connection.display_name}")
    with _timed("importing the rota"):
        import_rota(by=operator(), file=file)
    readers = {
        "a tie typed by hand": (own.id, at_home),
        "a ward, with no rota": (always.id, patients[0]),
        "a ward, on shift": (next(iter(nurses)).id, patients[1]),
    }
    seconds = defaultdict(list)
    for _ in range(reads):
        for account, patient in readers.values():
            start = time.perf_counter()
            gate.read(Actor(account, "benchmark"), gate.Record("Patient", patient))
            seconds[account].append(time.perf_counter() - start)
    with _timed(f"listing a ward of {_BEDS}"):
        census(by=Actor(always.id, "benchmark"), ward=ward_id(codes[0]))
    with _timed("a transfer"):
        _admit(patients[2], codes[-1])
    with _timed("who could see a chart today"):
        who_could_see(by=Actor(officer.id, "benchmark"), patient=patients[2], start=0, end=clock.now())
    replays = _replay()
    print(f"replaying the rota: {sum(replays['set-rota']) * 1000:,.0f} ms")
    for name, (account, _) in readers.items():
        read, replay = (statistics.median(some[account]) * 1e6 for some in (seconds, replays))
        print(f"through {name}: a read takes {read:,.0f} µs, and its replay {replay:.1f} µs")
    connection.close()


def _admit(patient: str, ward: str, *, new: bool = False) -> str:
    visit = {"resourceType": "Encounter", "status": "in-progress", "subject": {"reference": f"Patient/{patient}"}}
    records: list[Resource] = [
        {"resourceType": "Patient", "name": [{"family": "Synthetic"}]},
        *[visit | {"class": {"code": "IMP"}, "location": [{"location": {"display": ward}}]}] * bool(ward),
    ]
    submissions = [Submission(one, patient, "benchmark") for one in records]
    gate.write(replace(operator(), admits=True), [gate.ChartChanges(patient, submissions, new=new)])
    return patient


def _replay() -> dict[str, list[float]]:
    """The seconds that the verifier spends on each event, apart from the tree: by actor for reads, and else by act."""
    report, seconds = Report(), defaultdict(list)
    checker = ChainChecker(report)
    replayer = Replayer(report, checker.length)
    for number, line in enumerate(list(export(sequencer.sequence()))[1:], 1):
        start, data, report.events = time.perf_counter(), line.rstrip(), number
        if event := checker.follow(data, leaf_hash(data), number):
            replayer.replay(event, number)
            seconds[event.actor if event.act == "read" else event.act].append(time.perf_counter() - start)
    if not report.ok:
        raise SystemExit(f"the honest log did not verify: {report.problems.listed[:3]}")
    return seconds
