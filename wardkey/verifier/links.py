"""Reading an event from untrusted bytes, and checking that it follows the one before it in its chain."""

from contextlib import suppress

import msgspec

from audit.tlog.entry import Entry
from policies.clock import SKEW_MS
from policies.engine.events import Event
from policies.engine.versions import KNOWN_VERSIONS, VERSION
from wardkey.verifier.report import Report, moment

MALFORMED = (msgspec.DecodeError, ValueError, RecursionError)

_SET_BACK = 10 * 60_000  # milliseconds; more than machines' clocks and slow transactions explain
_decode = msgspec.json.Decoder(Event).decode


class Links:
    def __init__(self, report: Report) -> None:
        self._report = report
        self._heads: dict[str, tuple[int, bytes, int, int]] = {}  # the next seq, and the last hash, time and line
        self._first: int | None = None
        self._latest = self._version = 0

    def follow(self, data: bytes, digest: bytes, line: int) -> Event | None:
        """None if `data` is no event. After a break the chain is picked up again, so each break is reported once."""
        problems = self._report.problems
        try:
            event = _decode(data)
        except MALFORMED as error:
            problems.add("format", _unknown_version(data) or f"this is not an event: {explain(error)}", line)
            return None
        if event.v not in KNOWN_VERSIONS:
            problems.add("format", _unknown_version(data), line, event)
            return None
        if event.v < self._version:
            message = f"the event falls back to version {event.v} of the rules, after one of version {self._version}"
            problems.add("decision", message, line, event)
        elif event.v > self._version:
            self._version = event.v
            self._report.versions[event.v] = line
        seq, prev, time, last = self._heads.get(event.chain) or (0, b"", 0, 0)
        if event.seq != seq:
            how = "missing or out of order" if event.seq > seq else "repeated or out of order"
            problems.add("chain", f"event {seq} of the chain belongs here: an event is {how}", line, event)
        elif event.prev != prev.hex():
            before = f"line {last}: that event or this one was changed" if last else "the start of its chain"
            problems.add("chain", f"the event does not follow from {before}", line, event)
        elif event.time < time and (event.v == 1 or time - event.time <= SKEW_MS):
            problems.add("chain", "the event is dated before the one that it follows in its chain", line, event)
        elif event.time < time:
            back = f"the chain's time goes back from {moment(time)} to {moment(event.time)}"
            self._report.notices.add("clock", f"{back}: a clock was corrected, or the event is backdated", line, event)
        self._heads[event.chain] = event.seq + 1, digest, event.time, line
        if event.time > self._latest or self._first is None:
            self._latest = event.time
            self._first = event.time if self._first is None else self._first
        elif event.time < self._latest - _SET_BACK:
            message = f"the clock goes back from {moment(self._latest)} to {moment(event.time)}"
            self._report.notices.add("clock", message, line, event)
            self._latest = event.time
        self._report.tally(event)
        return event

    def length(self, chain: str) -> int:
        return self._heads[chain][0] if chain in self._heads else 0

    def finish(self) -> None:
        if self._first is not None:
            self._report.period = moment(self._first), moment(self._latest)


def _unknown_version(data: bytes) -> str:
    """A later version's event may have members that this one lacks, so only those that all events share are read."""
    with suppress(*MALFORMED):
        if (version := msgspec.json.decode(data, type=Entry).v) not in KNOWN_VERSIONS:
            return f"the event has version {version}, and this verifier knows 1 to {VERSION}: use a later one"
    return ""


def explain(error: Exception) -> str:
    return "it is nested too deeply" if isinstance(error, RecursionError) else str(error)
