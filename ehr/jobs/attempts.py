"""One attempt at a job: claim it, keep its lease while it runs, and record how it ended.

Every write names the attempt, so an attempt that was presumed dead can't overwrite its successor.
"""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from django.db import DatabaseError, InterfaceError, OperationalError, connection

from ehr.jobs.kinds import JobFailed, Progress, named
from ehr.jobs.models import DONE, FAILED, QUEUED, RUNNING, Job, Piece, lease_end, lease_ms
from policies.actors import Actor
from policies.clock import now
from policies.ledger import Refused

_log = logging.getLogger("wardkey.jobs")


class _Lease:
    """Progress is noted in memory and written by another thread, so a job may report it inside a transaction."""

    def __init__(self, job: Job, show: Progress | None) -> None:
        self._row = Job.objects.filter(id=job.id, state=RUNNING, attempt=job.attempt)
        self._job, self._show = job.id, show
        self._progress = (0, 0)
        self._lost = False

    def progress(self, done: int, total: int) -> None:
        if self._lost:
            raise JobFailed("the job stalled, and was handed to another worker")
        self._progress = (done, total)
        if self._show:
            self._show(done, total)

    def end(self, state: str, **outcome: object) -> None:
        self._write(state=state, due=now(), sealed_order=b"", **outcome)
        if not self._lost:
            Piece.objects.filter(job=self._job).delete()

    def _write(self, **columns: object) -> None:
        done, total = self._progress
        self._lost = not self._row.update(done=done, total=total, **columns)

    @contextmanager
    def renewed(self) -> Iterator[None]:
        if connection.in_atomic_block:  # nobody else can see the row yet, the renewing thread included
            yield
            return
        ended = threading.Event()
        keeper = threading.Thread(target=self._renew_until, args=[ended], daemon=True)
        keeper.start()
        try:
            yield
        finally:
            ended.set()
            keeper.join()

    def _renew_until(self, ended: threading.Event) -> None:
        while not ended.wait(min(1, lease_ms() / 4000)):
            try:
                self._write(due=lease_end())
            except (DatabaseError, InterfaceError):
                connection.close()  # the next turn connects afresh; until then the lease runs down
        connection.close()


def claim(job_id: str) -> Job | None:
    """Claims a queued job. If several workers get a message for it, only one succeeds, and the rest get None."""
    job = Job.objects.filter(id=job_id, state=QUEUED).first()
    if job is None:
        return None
    unclaimed = Job.objects.filter(id=job_id, state=QUEUED, attempt=job.attempt)
    job.attempt += 1
    return job if unclaimed.update(state=RUNNING, attempt=job.attempt, due=lease_end(), done=0) else None


def perform(job: Job, show: Progress | None = None) -> Any:
    """Runs a claimed job, and returns or raises what it does."""
    lease = _Lease(job, show)
    try:
        with lease.renewed():
            order = job.open("order", job.sealed_order)
            actor = Actor(job.actor, f"job {job.kind} {job.id}, asked for by way of {order['via']}", order["purpose"])
            result = named(job.kind)(actor, lease.progress, *order["args"], **order["kwargs"])
            sealed_result = job.seal("result", result)
    except (OperationalError, InterfaceError):
        raise  # the database's fault and not the job's: the lease runs out, and the job gets another attempt
    except (Exception, KeyboardInterrupt) as error:
        lease.end(FAILED, cause=_cause(error))
        raise
    lease.end(DONE, sealed_result=sealed_result)
    return result


def take(job_id: str) -> None:
    """Handles one message in a worker. No exception reaches Celery, which would print its text."""
    try:
        with suppress(JobFailed, Refused):
            if job := claim(job_id):
                perform(job)
    except Exception:
        _log.exception("job %s met an error", job_id)
    finally:
        connection.close()


def _cause(error: BaseException) -> str:
    match error:
        case JobFailed():
            return str(error)
        case Refused():  # its reason would tell a patient who is out of reach from one who does not exist
            return "the account that asked for this job may not do what it needs"
        case KeyboardInterrupt():
            return "interrupted"
    return f"an unexpected {type(error).__name__}; the server's log says where"
