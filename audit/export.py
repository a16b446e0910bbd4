"""Reading the sequenced log in tree order. Callers log the act "read-log" first."""

from collections.abc import Iterator

import msgspec
from django.db.models import Max, Min

from audit.models import Leaf, SignedCheckpoint, Witness
from audit.tlog.checkpoints import Checkpoint
from audit.tlog.files import LogHeader

_BATCH = 500  # short reads, which hold back neither SQLite's checkpoints nor PostgreSQL's vacuum
_MILESTONES = 64


def sequenced_events(size: int) -> Iterator[bytes]:
    """The stored bytes of the first `size` events."""
    for start in range(0, size, _BATCH):
        leaves = Leaf.objects.filter(position__gte=start, position__lt=min(start + _BATCH, size))
        yield from map(bytes, leaves.order_by("position").values_list("event__data", flat=True))


def export(checkpoint: Checkpoint) -> Iterator[bytes]:
    """The lines of a file for `wardkey-verify`: a header, and the events that `checkpoint` covers."""
    yield msgspec.json.encode(LogHeader(1, [*_earlier(checkpoint), str(checkpoint)])) + b"\n"
    for data in sequenced_events(checkpoint.size):
        yield data + b"\n"


def _earlier(last: Checkpoint) -> list[str]:
    """A spread of checkpoints, by which a verifier can place a change, and the last that each witness cosigned."""
    stored = SignedCheckpoint.objects.filter(origin=last.origin, size__lt=last.size)
    ends = stored.aggregate(first=Min("id", default=0), last=Max("id", default=0))
    ids = range(ends["last"], ends["first"] - 1, -1 - (ends["last"] - ends["first"]) // _MILESTONES)
    notes = [*stored.filter(id__in=ids).values_list("note", flat=True)]
    notes += Witness.objects.exclude(cosigned="").values_list("cosigned", flat=True)
    earlier = sorted(map(Checkpoint.parse, notes), key=lambda one: one.size)
    return [str(one) for one in earlier if one.origin == last.origin and one.size < last.size]
