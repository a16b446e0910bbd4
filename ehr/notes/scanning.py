"""The job that scans new notes, and its schedule."""

import time
from collections.abc import Iterator

from django.conf import settings
from django.db.models import Q, Sum

from ehr import gate
from ehr.gate.notes.scanning import ScanNotes
from ehr.gate.store.scans import Behind, charts_behind, count_behind, mark_scanned
from ehr.jobs.kinds import JobFailed, Progress, job
from ehr.jobs.models import DONE, FAILED, QUEUED, RUNNING, Job
from ehr.jobs.queue import enqueue
from ehr.metadata.notes import NOTE_TYPES
from ehr.notes.models import ScannedChart
from ehr.notes.scanner import loading
from ehr.notes.scanner.encoder import NoModel, model_files
from policies import clock
from policies.actors import Actor
from policies.engine.policy import OPERATOR
from privacy.keys.cipher import Unreadable

KIND = "scan-notes"
_INTERVAL_MS, _AFTER_A_FAILURE_MS = 4000, 600_000
_TURN_SECONDS = 15  # an archive is worked off over many runs, so that other jobs get their turn
_CHARTS_IN_A_RUN = 500


def schedule(patient: str = "") -> None:
    """Queues the job if this chart, or any chart, has changed, unless the job has just run or failed."""
    if loading.is_off():
        return
    jobs, time = Job.objects.filter(kind=KIND), clock.now()
    recent = Q(state=FAILED, due__gt=time - _AFTER_A_FAILURE_MS)
    if not patient:
        recent |= Q(state__in=[QUEUED, RUNNING]) | Q(state=DONE, due__gt=time - _INTERVAL_MS)
    if not jobs.filter(recent).exists() and charts_behind(loading.edition(), NOTE_TYPES, 1, patient):
        enqueue(scan_notes, Actor(OPERATOR, "the worker's schedule"), patient=patient)


@job(KIND)
def scan_notes(actor: Actor, progress: Progress, *, patient: str = "", seconds: float = _TURN_SECONDS) -> int:
    """Returns how many notes it scanned."""
    charts, scanned = charts_behind(loading.edition(), NOTE_TYPES, _CHARTS_IN_A_RUN, patient), 0
    deadline = time.monotonic() + seconds
    for done, chart in enumerate(charts, 1):
        for count in _scan(actor, chart):
            scanned += count
            progress(done, len(charts))
            if time.monotonic() > deadline:
                return scanned
    return scanned


def _scan(actor: Actor, chart: Behind) -> Iterator[int]:
    """Yields the number of notes in each write. The chart counts as scanned only if this runs to its end."""
    edition = loading.edition()
    if not chart.has_new_notes:
        mark_scanned(chart, edition, None)
        return
    try:
        change = ScanNotes(chart.patient, edition, loading.new_scanner())
        gate.write(actor, [change])
        while change.scanned:
            yield change.scanned
            # Read before the write that finds nothing left, so that no note can slip in between.
            chart = next(iter(charts_behind(edition, NOTE_TYPES, 1, chart.patient)), chart)
            gate.write(actor, [change])
    except NoModel as error:
        raise JobFailed(str(error)) from None
    except gate.WriteContention:
        return  # its turn comes again
    except gate.Refused:
        if gate.permissions(actor, chart.patient).exists:
            raise
    except Unreadable:  # `wardkey audit compare` reports it, and it holds up no other chart
        mark_scanned(chart, edition, 1)
    else:
        mark_scanned(chart, edition, change.unreadable)


def troubles() -> Iterator[str]:
    """Why some notes have no proposal, for `wardkey doctor`. It loads no model, and asks no hub."""
    until = "so notes stay withheld from restricted readers until a person has read and marked each one"
    if loading.is_off():
        yield f"WARDKEY_NOTE_MODEL is off, {until}"
        return
    waiting = count_behind(loading.edition(), NOTE_TYPES)
    last = Job.objects.filter(kind=KIND, state__in=[DONE, FAILED]).order_by("due").last()
    if last and last.state == FAILED and waiting:
        yield f"the last scan failed ({last.cause}), {until}; set WARDKEY_NOTE_MODEL to a hub name or a folder"
    elif last is None and (missing := _missing_model()):
        yield f"{missing}, {until}; a worker fetches a hub's model when it first has a note to scan"
    if waiting:
        yield f"charts whose notes wait to be scanned: {waiting:,}"
    if unreadable := ScannedChart.objects.aggregate(count=Sum("unreadable"))["count"]:
        yield (
            f"notes that the scanner can't read, which stay withheld until a person reviews them: {unreadable:,}. They"
            " are pictures or scans, files that are damaged, missing or very long, or not in English"
        )


def _missing_model() -> str | None:
    try:
        model_files(settings.WARDKEY_NOTE_MODEL, download=False)
    except NoModel as error:
        return str(error)
    return None
