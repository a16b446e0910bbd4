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
_START = (0, b"", 0, 0)
_decode = msgspec.json.Decoder(Event).decode


class ChainChecker:
    def __init__(self, report: Report) -> None:
        self._report = report
        self._heads: dict[str, tuple[int, bytes, int, int]] = {}  # the next seq, and the last hash, time and line
        self._first: int | None = None
        self._version: int | None = None
        self._latest = 0

    def follow(self, data: bytes, digest: bytes, line: int) -> Event | None:
        """Returns None if `data` is not an event. A chain is picked up again after a break, so it is reported once."""
        try:
            event = _decode(data)
        except MALFORMED as error:
            cause = _unknown_version(data) or f"this is not an event: {explain(error)}"
            self._report.problems.add("format", cause, line)
            return None
        if event.v != self._version and not self._change_version(event, data, line):
            return None
        head, time = self._heads.get(event.chain, _START), event.time
        if event.seq != head[0] or event.prev != head[1].hex() or time < head[2]:
            self._report_break(event, line, *head)
        self._heads[event.chain] = event.seq + 1, digest, time, line
        if self._first is None:
            self._first = self._latest = time
        elif time > self._latest:
            self._latest = time
        elif time < self._latest - _SET_BACK:
            message = f"the clock goes back from {moment(self._latest)} to {moment(time)}"
            self._report.notices.add("clock", message, line, event)
            self._latest = time
        self._report.tally(event)
        return event

    def _change_version(self, event: Event, data: bytes, line: int) -> bool:
        """False if this verifier does not know the event's version."""
        if event.v not in KNOWN_VERSIONS:
            self._report.problems.add("format", _unknown_version(data), line, event)
            return False
        if self._version and event.v < self._version:
            message = f"the event falls back to version {event.v} of the rules, after one of version {self._version}"
            self._report.problems.add("decision", message, line, event)
        else:
            self._version, self._report.versions[event.v] = event.v, line
        return True

    def _report_break(self, event: Event, line: int, seq: int, prev: bytes, time: int, last: int) -> None:
        problems = self._report.problems
        if event.seq != seq:
            how = "missing or out of order" if event.seq > seq else "repeated or out of order"
            problems.add("chain", f"event {seq} of the chain belongs here: an event is {how}", line, event)
        elif event.prev != prev.hex():
            before = f"line {last}: that event or this one was changed" if last else "the start of its chain"
            problems.add("chain", f"the event does not follow from {before}", line, event)
        elif event.v == 1 or time - event.time <= SKEW_MS:
            problems.add("chain", "the event is dated before the one that it follows in its chain", line, event)
        else:
            back = f"the chain's time goes back from {moment(time)} to {moment(event.time)}"
            self._report.notices.add("clock", f"{back}: a clock was corrected, or the event is backdated", line, event)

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
