"""Reading back, from the log, the events that made the state what it was. Callers decide who may, and log it."""

from collections.abc import Collection, Iterator

import msgspec

from audit.models import Event as Stored
from policies.acts import ACTS, FOUNDING
from policies.events import Event

decode = msgspec.json.Decoder(Event).decode
_BATCH = 200  # short reads, which hold back neither SQLite's checkpoints nor PostgreSQL's vacuum


def logged(chain: str, acts: Collection[str], before: int | None = None) -> Iterator[Event]:
    """The chain's permitted events of these acts, oldest first."""
    events = Stored.objects.filter(chain=chain, act__in=acts, outcome="permit").order_by("seq")
    if before is not None:
        events = events.filter(time__lt=before)
    last = -1
    while True:
        rows = list(events.filter(seq__gt=last).values_list("seq", "data")[:_BATCH])
        yield from (decode(data) for _, data in rows)
        if len(rows) < _BATCH:
            return
        last = rows[-1][0]


def changes_to(chain: str, before: int | None = None) -> Iterator[Event]:
    """All that `replay.World` needs of this chain. Cohorts are large, and change nothing in it."""
    return logged(
        chain, [FOUNDING, *(name for name, act in ACTS.items() if act.changes and name != "read-cohort")], before
    )
