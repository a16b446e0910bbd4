"""Remembers when each field of a patient, visit, order or document was sent, so a late message undoes nothing.

It holds times, ids and labels, never a record's content. Each field is ordered by itself: a result that overtakes an
admission must not cost the patient the address, or the VIP flag, that only the admission has.
"""

import hashlib
from typing import NamedTuple

from msgspec import Struct

from ehr.fhir.codec import encode
from ehr.fhir.dates import span
from ehr.importers.hl7v2.datatypes.times import Time

_WRONG_CLOCK = 30 * 86_400_000  # a message that is dated further ahead than this blocks no later one


class Stamp(Struct, array_like=True, frozen=True):
    """The times of the newest message that gave a value. It is stored as an array, so keep the order."""

    sent: int
    recorded: int | None  # when the sender last changed it
    digest: bytes  # a hash of the value
    secondary: bool


class MessageTime(NamedTuple):
    """When a message was sent (MSH-7) and its news recorded (EVN-2, OBR-22), each as the span that it may mean.

    Both count, since an engine may give a new MSH-7 to an old message that it sends again.
    """

    now: int
    sent: tuple[int, int]
    recorded: tuple[int, int] | None = None

    @classmethod
    def of(cls, sent: Time | None, now: int) -> "MessageTime":
        return cls(now, _span(sent) if sent else (now, now + 1))

    def recorded_at(self, time: Time | None) -> "MessageTime":
        recorded = _span(time) if time and time.has_clock else None
        return self._replace(recorded=recorded if recorded and recorded[0] < self.sent[1] else None)

    def precedes(self, stamp: Stamp) -> bool:
        """Whether this message is the older one. If the times overlap, the one that arrives last is the newer."""
        if stamp.sent > self.now + _WRONG_CLOCK >= self.sent[0]:
            return False
        if self.recorded is not None and stamp.recorded is not None and self.recorded[1] <= stamp.recorded:
            return True
        return self.sent[1] <= stamp.sent

    def was_recorded_after(self, stamp: Stamp) -> bool:
        return self.recorded is not None and self.recorded[0] > (stamp.recorded or stamp.sent)


def _digest(value: object) -> bytes:
    return hashlib.blake2b(encode(value), digest_size=9).digest()


def _span(time: Time) -> tuple[int, int]:
    start, end = span(time.text)
    return start, end + time.doubt


class Memory(Struct, omit_defaults=True):
    """What is remembered of one patient, visit, order or document. Its field names and keys are stored."""

    stamps: dict[str, Stamp] = {}
    lists: dict[str, list[str]] = {}
    notes: dict[str, str] = {}

    def holds(self, name: str, value: object) -> bool:
        """Whether this is the value that was last sent under the name."""
        return name in self.stamps and self.stamps[name].digest == _digest(value)

    def accepts(self, name: str, value: object, when: MessageTime, *, secondary: bool = False) -> bool:
        """Whether this is the newest value under the name. If so, its time is remembered.

        A value is `secondary` if the sender only copied it, as a laboratory does a patient's name. Such a value never
        replaces one from registration, however old that is.
        """
        old = self.stamps.get(name)
        if old and (secondary if secondary != old.secondary else when.precedes(old)):
            return False
        digest, sent, recorded = _digest(value), when.sent[0], when.recorded and when.recorded[0]
        if old and old.secondary == secondary and old.sent < when.sent[1]:
            # Saying the same again changes nothing, so a correction that is dated back still counts after it.
            sent, recorded = max(sent, old.sent), old.recorded if digest == old.digest else recorded or old.recorded
        self.stamps[name] = Stamp(sent, recorded, digest, secondary)
        return True
