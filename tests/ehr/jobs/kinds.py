"""Jobs for the tests."""

import os
import time
from pathlib import Path

from django.db import OperationalError

from ehr.jobs.kinds import JobFailed, job
from policies import ledger

MARKER = "999-00-1234"


@job("test-add")
def add(actor, progress, *, numbers):
    for done, _ in enumerate(numbers, 1):
        progress(done, len(numbers))
    return {"sum": sum(numbers), "process": os.getpid()}


@job("test-read-log")
def read_log(actor, progress):
    with ledger.organisation(actor) as home:
        event = home.record("read-log")
        return {"actor": event.actor, "purpose": event.purpose, **ledger.open_details(event, home.keys)}


@job("test-fail")
def fail(actor, progress, *, how):
    raise {
        "explained": JobFailed("the value set is empty"),
        "bug": KeyError(MARKER),
        "database": OperationalError("connection lost"),
        "interrupt": KeyboardInterrupt(),
    }[how]


@job("test-wait")
def wait(actor, progress, *, folder):
    """Leaves a file named after its process, and runs until there is one named `go`."""
    Path(folder, str(os.getpid())).touch()
    while not Path(folder, "go").exists():
        progress(1, 2)
        time.sleep(0.05)
    progress(2, 2)
