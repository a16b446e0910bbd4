"""Finds the jobs whose message or worker was lost. Any number of sweepers may run at once."""

import logging
import threading
from collections.abc import Callable

from django.db import connection

from ehr.jobs import broker, parcels
from ehr.jobs.models import DONE, FAILED, QUEUED, RUNNING, Job, lease_ms
from policies.clock import now

MOST_ATTEMPTS = 3
KEPT_MS = 30 * 24 * 3600 * 1000
LONGEST_WAIT_MS = 10 * 60 * 1000
_MOST_AT_ONCE = 200

_log = logging.getLogger("wardkey.jobs")


def sweep() -> None:
    time = now()
    abandoned = Job.objects.filter(state=RUNNING, due__lte=time)
    forgotten = Job.objects.filter(state__in=[DONE, FAILED], due__lte=time - KEPT_MS)
    # Look before writing: on SQLite even a write that matches no row waits in line with the requests.
    if abandoned.exists():
        cause = f"it was cut off {MOST_ATTEMPTS} times, by the loss of its worker or of the database"
        abandoned.filter(attempt__gte=MOST_ATTEMPTS).update(state=FAILED, cause=cause, due=time, sealed_order=b"")
        abandoned.filter(attempt__lt=MOST_ATTEMPTS).update(state=QUEUED)
    if forgotten.exists():
        forgotten.delete()
    parcels.clear_strays()

    overdue = Job.objects.filter(state=QUEUED, due__lte=time)
    for job_id, queue, created in overdue.order_by("due").values_list("id", "queue", "created")[:_MOST_AT_ONCE]:
        if not broker.publish(job_id, queue):
            return
        # The wait doubles, or jobs in line behind a long one would fill the broker with copies of their messages.
        overdue.filter(id=job_id).update(due=time + min(max(lease_ms(), time - created), LONGEST_WAIT_MS))
    broker.tidy()


def run(stop: threading.Event, *schedules: Callable[[], None]) -> None:
    """Sweeps until stopped. Each of the `schedules` is called after every sweep, to enqueue a recurring job."""
    while not stop.wait(lease_ms() / 6000):
        for step in (sweep, *schedules):  # one that keeps failing must not stop the others
            try:
                step()
            except Exception:
                _log.exception("a sweep of the jobs failed; the next one will try again")
                connection.close()
