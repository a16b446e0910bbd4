"""A large write stores its bodies ahead, a little at a time, so that readers never wait long for the database."""

import secrets
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

from django.db import DatabaseError
from django.db.transaction import atomic

from ehr.gate.store import records
from ehr.models.records import Batch, Body
from policies.clock import now

_SLICE = 4 * 2**20
_ABANDONED_AFTER = 24 * 3600 * 1000


def new_batch() -> int:
    return secrets.randbits(63)


@contextmanager
def staged(batch: int, bodies: Sequence[records.NewBody]) -> Iterator[Callable[[], None]]:
    """Yields the step that the publishing transaction must take. If that fails, what was staged is removed."""
    *ahead, rest = _slices(bodies)

    def store_the_rest() -> None:
        if ahead and not Batch.inside_the_gate.filter(id=batch).delete()[0]:
            raise TimeoutError("the write took so long that its first part was cleared away")
        records.store_bodies(rest)

    if not ahead:
        yield store_the_rest
        return
    for abandoned in Batch.inside_the_gate.filter(started__lt=now() - _ABANDONED_AFTER).values_list("id", flat=True):
        _discard(abandoned)
    Batch.inside_the_gate.create(id=batch, started=now())
    try:
        for some in ahead:
            with atomic():
                records.store_bodies(some)
        yield store_the_rest
    except BaseException:
        with suppress(DatabaseError):  # then a later write clears it away
            _discard(batch)
        raise


def _discard(batch: int) -> None:
    # A commit can be reported as failed and yet persist. Then the batch's row is gone, and its bodies stay.
    with atomic():
        if Batch.inside_the_gate.filter(id=batch).delete()[0]:
            Body.inside_the_gate.filter(batch=batch).delete()


def _slices(bodies: Sequence[records.NewBody]) -> list[list[records.NewBody]]:
    slices: list[list[records.NewBody]] = [[]]
    size = 0
    for body in bodies:
        if size > _SLICE:
            slices.append([])
            size = 0
        slices[-1].append(body)
        size += len(body.sealed)
    return slices
