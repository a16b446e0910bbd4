"""Enqueuing a job, running one in this process, and looking up its state."""

import secrets
from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec, TypeVar

from django.db import transaction

from ehr.jobs import attempts, broker
from ehr.jobs.kinds import Progress, Work, name_of, queue_of
from ehr.jobs.models import RUNNING, Job, lease_end
from policies.actors import Actor
from policies.clock import now

LARGEST_ORDER = 4 * 2**20  # bytes of JSON: room for 100,000 ids

_P = ParamSpec("_P")
_Result = TypeVar("_Result")


def enqueue(
    work: Callable[Concatenate[Actor, Progress, _P], object], by: Actor, /, *args: _P.args, **kwargs: _P.kwargs
) -> str:
    """Returns the job's id. The job commits with the caller's transaction, even if no broker or worker is up."""
    job = _store(work, by, args, kwargs)
    transaction.on_commit(lambda: broker.publish(job.id, job.queue))
    return job.id


def run_now(
    work: Callable[Concatenate[Actor, Progress, _P], _Result],
    by: Actor,
    show: Progress,
    /,
    *args: _P.args,
    **kwargs: _P.kwargs,
) -> _Result:
    """Runs the job in this process, and returns or raises what it does. If that is killed, a worker takes over."""
    result: _Result = attempts.perform(_store(work, by, args, kwargs, state=RUNNING, attempt=1), show)
    return result


def find_job(by: Actor, job_id: str) -> Job | None:
    """Only whoever asked for a job can see its `state`, `done`, `total`, `cause` and `result`."""
    return Job.objects.filter(id=job_id, actor=by.id).first() if job_id.isalnum() else None


def _store(work: Work, by: Actor, args: tuple[Any, ...], kwargs: dict[str, Any], **columns: object) -> Job:
    job = Job(id=secrets.token_hex(16), kind=name_of(work), actor=by.id, created=now(), due=lease_end(), **columns)
    job.queue = queue_of(job.kind)
    job.sealed_order = job.seal("order", {"via": by.via, "purpose": by.purpose, "args": args, "kwargs": kwargs})
    if len(job.sealed_order) > LARGEST_ORDER:
        raise ValueError(f"a job's arguments may take up to {LARGEST_ORDER // 2**20} MiB")
    job.save(force_insert=True)
    return job
