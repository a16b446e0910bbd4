"""The functions that can run as jobs.

    @job("relabel")
    def relabel(actor: Actor, progress: Progress, *, patients: list[str]) -> int: ...

A job has only the authority of `actor`, and gets it from the gate as things stand when it runs. After a crash it starts
again from the top, so it must be safe to repeat. Arguments and result are JSON. They outlive a patient's erasure, so
they hold ids and counts, never a patient's data. The function's module must be listed in the setting WARDKEY_JOBS.
"""

from collections.abc import Callable
from importlib import import_module
from typing import Any, Literal, TypeVar, get_args

from django.conf import settings

Progress = Callable[[int, int], None]  # (done, total); cheap enough to call for every item
Work = Callable[..., Any]
_Work = TypeVar("_Work", bound=Work)

Queue = Literal["short", "training"]  # a worker for each keeps training from holding up the rest
QUEUES: tuple[Queue, ...] = get_args(Queue)

_KINDS: dict[str, Work] = {}
_QUEUES: dict[str, Queue] = {}


class JobFailed(Exception):
    """Ends a job with a cause that its user can read. The message must hold no patient data."""


def job(name: str, queue: Queue = "short") -> Callable[[_Work], _Work]:
    def register(work: _Work) -> _Work:
        if _KINDS.setdefault(name, work) is not work:
            raise ValueError(f"there is a job named {name!r} already")
        _QUEUES[name] = queue
        return work

    return register


def name_of(work: Work) -> str:
    """Returns the job's name. If a worker could not find the function, this fails now, when the job is enqueued."""
    names = [name for name, known in _KINDS.items() if known is work]
    if not names or work.__module__ not in settings.WARDKEY_JOBS:
        raise LookupError(f"{work.__qualname__} needs @job, and {work.__module__} a place in WARDKEY_JOBS")
    return names[0]


def queue_of(name: str) -> Queue:
    return _QUEUES[name]


def named(name: str) -> Work:
    for module in settings.WARDKEY_JOBS:
        import_module(module)
    if name not in _KINDS:
        raise JobFailed(f"this Wardkey has no job named {name!r}")
    return _KINDS[name]
