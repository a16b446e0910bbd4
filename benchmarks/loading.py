"""Filling each side from the same files. Each function runs in a process of that side, so imports Django late."""

import json
import time
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple


class Loaded(NamedTuple):
    seconds: float
    records: int
    token: str  # the Authorization header of a user who reaches every patient
    patients: dict[str, str]  # this side's id for each id in the files


def into_wardkey(folder: Path) -> Loaded:
    from ehr.importers.importer import import_records
    from policies.accounts.users import add_account
    from policies.actors import operator
    from policies.oauth.tokens import issue_token
    from policies.wards.relationships import relate
    from wardkey import installation

    installation.create("Benchmark Hospital")
    start = time.perf_counter()
    report = import_records(by := operator(), [folder])
    seconds = time.perf_counter() - start
    if report.rejected:
        raise SystemExit(f"the import refused {len(report.rejected)} records: {report.rejected[0]}")
    doctor = add_account(by=by, username="doctor", role="doctor")
    for patient in report.patients:
        relate(by=by, account=doctor, patients=[patient])
    token = issue_token(by=by, account=doctor, minutes=600)
    return Loaded(seconds, report.outcomes.total(), f"Bearer {token}", {v: k for k, v in report.patients.items()})


def into_baseline(folder: Path, left_out: Collection[str] = ()) -> Loaded:
    from django.contrib.auth import get_user_model
    from django.core.management import call_command
    from rest_framework.authtoken.models import Token

    from benchmarks.baseline.models import Record

    call_command("migrate", run_syncdb=True, verbosity=0)
    start, count = time.perf_counter(), 0
    for path in folder.iterdir():
        resources = [entry["resource"] for entry in json.loads(path.read_bytes())["entry"]]
        records = [
            Record(id=one["id"], patient=path.stem, type=one["resourceType"], resource=one)
            for one in resources
            if one["resourceType"] not in left_out
        ]
        count += len(Record._default_manager.bulk_create(records))
    seconds = time.perf_counter() - start
    token = Token.objects.create(user=get_user_model().objects.create(username="doctor"))
    return Loaded(seconds, count, f"Token {token.key}", {path.stem: path.stem for path in folder.iterdir()})
