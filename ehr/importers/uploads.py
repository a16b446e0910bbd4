"""Importing files that were uploaded in the portal.

The uploader needs the power `import`, when they upload and again when the job runs. The charts are then written by the
operator's rules, in the uploader's name, so that no role in the portal has to be able to write in every chart.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import IO, Any

import msgspec

from ehr.importers.files import FileInMemory, discreet_name
from ehr.importers.importer import DEFAULT_SOURCE, check_source, import_records
from ehr.importers.report import Remark
from ehr.jobs import kinds
from ehr.jobs.models import Job
from ehr.jobs.parcels import JobFiles
from ehr.jobs.queue import enqueue
from ehr.notifications import Link, notify
from policies import ledger
from policies.actors import Actor
from policies.engine.policy import OPERATOR

LARGEST_UPLOAD, MOST_FILES = 256 * 2**20, 100
MOST_REASONS, MOST_PLACES = 200, 10
_KIND = "import"


class ReasonCount(msgspec.Struct, frozen=True):
    reason: str
    count: int
    places: list[str]  # only the first few


class Outcome(msgspec.Struct, frozen=True):
    """An import's counts and causes. It names no patient, even by id, and uses no file name that the sender chose."""

    source: str
    created: int
    updated: int
    unchanged: int
    rejected: int
    patients: int
    faults: list[ReasonCount]
    notices: list[ReasonCount]

    @property
    def unlisted(self) -> int:
        return self.rejected - sum(fault.count for fault in self.faults)


def upload(*, by: Actor, files: Iterable[tuple[str, IO[bytes]]], source: str | None) -> str:
    """Returns the job's id. Raises `Refused` or `BadSource`, with nothing stored."""
    if source is not None:
        check_source(source)
    ordered = sorted(files, key=lambda file: file[0])
    with ledger.organisation(by) as home:
        home.record("import", details={"source": source, "uploaded files": len(ordered)})
    names = [discreet_name(name, number) for number, (name, _) in enumerate(ordered, 1)]
    parcel = JobFiles.pack(stream for _, stream in ordered)
    with ledger.organisation(by):
        job = enqueue(import_upload, by, parcel=parcel, names=names, source=source)
        parcel.address_to(job)
    return job


@kinds.job(_KIND)
def import_upload(
    actor: Actor, progress: kinds.Progress, *, parcel: Any, names: list[str], source: str | None
) -> Outcome:
    with ledger.organisation(actor) as home:
        home.record("import", details={"source": source})

    def show(stage: str, done: int, total: int | None) -> None:
        progress(*((0, 0) if total is None else (done, total) if stage == "Storing" else (1, 1)))

    packed = JobFiles.of(parcel)
    writer = Actor(OPERATOR, f"{actor.via}, uploaded by account {actor.id}", uploader=actor.id)
    files = (FileInMemory(name, packed.open(number)) for number, name in enumerate(names))
    report = import_records(writer, files, source=source, progress=show)
    with ledger.organisation(writer) as home:
        how = "with rejections" if report.rejected else "and nothing was rejected"
        notify(home, [actor.id], " ".join([f"Your import has ended, {how}.", *report.advice]), Link("imports"))
    return Outcome(
        source=source or DEFAULT_SOURCE,
        created=report.outcomes["created"],
        updated=report.outcomes["updated"],
        unchanged=report.outcomes["unchanged"],
        rejected=len(report.rejected),
        patients=len(report.patients),
        faults=_by_reason(report.rejected),
        notices=_by_reason(report.notices),
    )


def own_imports(by: Actor) -> list[Job]:
    """Lists the actor's imports, newest first. The sweeper deletes a job a month after it ends."""
    return list(Job.objects.filter(kind=_KIND, actor=by.id).order_by("-created")[:100])


def own_import(by: Actor, job: str) -> Job | None:
    return Job.objects.filter(kind=_KIND, actor=by.id, id=job).first() if job.isalnum() else None


def outcome_of(job: Job) -> Outcome | None:
    return msgspec.convert(job.result, Outcome | None)


def _by_reason(remarks: Iterable[Remark]) -> list[ReasonCount]:
    places = defaultdict(list)
    for remark in sorted(remarks):
        places[remark.reason].append(f"{remark.file}, line {remark.line:,}")
    commonest = sorted(places.items(), key=lambda item: -len(item[1]))[:MOST_REASONS]
    return [ReasonCount(reason, len(found), found[:MOST_PLACES]) for reason, found in commonest]
