"""Reading one stored chain from its start, and checking each row against the event that it holds."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import msgspec
from django.db.models import Exists, OuterRef
from msgspec.structs import replace

from audit.models import Event as Stored
from audit.models import Leaf, Unsealed
from audit.tlog.entry import ORGANISATION, Head, leaf_hash
from audit.tlog.merkle import HASH_SIZE
from policies.engine import PolicyError
from policies.engine.events import Erased, Event, RecordsWritten
from policies.engine.replay import UNTOUCHED, Patient, World
from policies.ledger.history import decode
from policies.ledger.restores import Gap

_COPIED = ("chain", "seq", "time", "act", "outcome", "actor", "role", "purpose")
_BATCH = 200


class Difference(NamedTuple):
    """One way in which the database disagrees with the log. It holds ids and column names, never a value."""

    chain: str
    what: str
    id: str
    problem: str

    def __str__(self) -> str:
        place = "" if self.chain in (ORGANISATION, "") else f"patient {self.chain}, "
        # Ids come from a database that may have been tampered with, and go to a terminal.
        return f"{place}{self.what} {self.id}".strip().encode("unicode_escape").decode() + f": {self.problem}"


class Replayed:
    """What the events of one chain add up to."""

    def __init__(self, chain: str) -> None:
        self.chain, self.world = chain, World()
        self.records: dict[str, tuple[int, str]] = {}  # the version and commitment last logged, by id

    @property
    def patient(self) -> Patient:
        return self.world.patients.get(self.chain, UNTOUCHED)

    def apply(self, event: Event) -> None:
        self.world.apply(event)
        for change in event.changes:
            if isinstance(change, RecordsWritten):
                self.records.update((id_, (version, commitment)) for id_, version, commitment in change.records)
            elif isinstance(change, Erased):
                self.records.clear()


class Follower:
    """Reads one chain. `catch_up` can be called again, so that most of a chain is read before its lock is taken."""

    def __init__(self, chain: str, gaps: Sequence[Gap] = ()) -> None:
        self.log = Replayed(chain)
        self._gaps = gaps
        self.head = Head()
        self.differences: list[Difference] = []
        self.damaged = False  # whether the events themselves are wrong, and not only the columns copied from them
        self._last: int | None = None

    def catch_up(self) -> "Follower":
        events = Stored.objects.filter(chain=self.log.chain).order_by("seq")
        while True:
            unread = events if self._last is None else events.filter(seq__gt=self._last)
            rows = list(unread.values(*_COPIED, "id", "hash", "data", "leaf__hashes", "leaf__position")[:_BATCH])
            for row in rows:
                self._take(row)
                self._last = row["seq"]
            if len(rows) < _BATCH:
                return self

    def _take(self, row: Any) -> None:
        digest, before = leaf_hash(bytes(row["data"])), self.head
        self.head = Head(row["seq"] + 1, digest.hex(), before.time)
        if bytes(row["hash"]) != digest or bytes(row["leaf__hashes"] or digest)[:HASH_SIZE] != digest:
            self._damage(row, "its bytes are not those that were hashed")
        try:
            event = decode(row["data"])
            if event.chain == self.log.chain:
                lost = any(gap.holds(row["leaf__position"], row["id"]) for gap in self._gaps)
                self.log.apply(_without_writes(event) if lost else event)
        except (msgspec.DecodeError, UnicodeError, RecursionError, PolicyError):
            return self._damage(row, "it can't be read as an event")
        self.head = self.head._replace(time=event.time)
        if (event.chain, event.seq, event.prev) != (self.log.chain, before.seq, before.prev):
            self._damage(row, "it does not follow the event before it")
        if wrong := [column for column in _COPIED if row[column] != getattr(event, column)]:
            self._note(row, f"its row differs from the event in {', '.join(wrong)}")
        return None

    def _damage(self, row: Any, problem: str) -> None:
        self.damaged = True
        self._note(row, problem)

    def _note(self, row: Any, problem: str) -> None:
        self.differences.append(Difference(self.log.chain, "event", str(row["seq"]), problem))


def _without_writes(event: Event) -> Event:
    """A restore kept each record as the backup had it, so that is the version to hold it to."""
    return replace(event, changes=tuple(one for one in event.changes if not isinstance(one, RecordsWritten)))


def lost_events() -> Iterator[Difference]:
    """Deleted events that the tree or its queue still names. Deleting a chain's last event leaves no other trace."""
    for model in (Leaf, Unsealed):
        lost = model.objects.filter(~Exists(Stored.objects.filter(id=OuterRef("event_id"))))
        for id_ in lost.values_list("event_id", flat=True).iterator():
            yield Difference("", "event row", str(id_), "it has been deleted")
