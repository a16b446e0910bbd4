"""What a verification found, and what it could not show."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Literal, NamedTuple

from audit.tlog.entry import Entry

Kind = Literal["format", "signature", "tree", "chain", "witness", "decision", "clock", "policy"]

MOST_LISTED = 200  # of each kind, so that a flood of one kind hides no other
_LONGEST_MESSAGE = 400
_MOST_TALLIES = 2000


class Finding(NamedTuple):
    kind: Kind
    message: str
    line: int | None = None
    chain: str | None = None
    seq: int | None = None

    @property
    def place(self) -> str:
        line = f"line {self.line}" if self.line else ""
        return line if self.chain is None else f"{line} (chain {self.chain}, event {self.seq})"

    def __str__(self) -> str:
        return f"{self.place}: {self.message}" if self.place else self.message


class FindingList:
    def __init__(self) -> None:
        self.listed: list[Finding] = []
        self._counts: Counter[Kind] = Counter()

    def add(self, kind: Kind, message: str, line: int | None = None, event: Entry | None = None) -> None:
        self._counts[kind] += 1
        if self._counts[kind] <= MOST_LISTED:
            place = (printable(event.chain, 40), event.seq) if event else ()
            self.listed.append(Finding(kind, printable(message), line, *place))

    def __len__(self) -> int:
        return self._counts.total()


class Cosigned(NamedTuple):
    witness: str
    size: int
    time: str


@dataclass
class Report:
    file: Literal["log", "receipt", "statement"] | None = None
    key: str = ""
    events: int = 0
    replayed: int = 0
    problems: FindingList = field(default_factory=FindingList)
    notices: FindingList = field(default_factory=FindingList)  # worth a look, and no proof of a fault
    not_proved: list[str] = field(default_factory=list)
    checkpoint: str | None = None  # signed; worth keeping for the next `--since`
    since: int | None = None  # the size of the earlier checkpoint, once the log is seen to extend it
    witnesses: list[Cosigned] = field(default_factory=list)
    period: tuple[str, str] | None = None
    versions: dict[int, int] = field(default_factory=dict)  # of the rules, each with the line of its first event
    statement: dict[str, str] | None = None
    tallies: dict[tuple[str, str, str], int] = field(default_factory=dict)  # by role, act and outcome

    @property
    def ok(self) -> bool:
        return not self.problems

    def tally(self, event: Entry) -> None:
        key = event.role, event.act, event.outcome
        try:
            self.tallies[key] += 1
        except KeyError:
            if len(self.tallies) < _MOST_TALLIES:
                self.tallies[key] = 1

    def as_json(self) -> dict[str, Any]:
        return {
            "ok": self.ok,
            "events": self.events,
            "replayed": self.replayed,
            "problems": [one._asdict() for one in self.problems.listed],
            "problem_count": len(self.problems),
            "notices": [one._asdict() for one in self.notices.listed],
            "not_proved": self.not_proved,
            "file": self.file,
            "checkpoint": self.checkpoint,
            "since": self.since,
            "witnesses": [one._asdict() for one in self.witnesses],
            "period": self.period,
            "versions": [{"version": version, "line": line} for version, line in self.versions.items()],
            "statement": self.statement,
        }

    def verdict(self) -> str:
        if not self.ok:
            return f"FAILED: {len(self.problems):,} problem{'s' * (len(self.problems) > 1)}."
        if self.statement:
            return f"OK: the log's key signed this {self.statement['kind']}."
        if self.file == "receipt":
            return f"OK: all {self.events:,} events of this receipt are in the signed log."
        return f"OK: the log's {self.events:,} events are as signed, and each followed the rules then in force."

    def facts(self) -> list[str]:
        facts = [f"The events run from {self.period[0]} to {self.period[1]}."] if self.period else []
        for version, line in self.versions.items():
            facts.append(f"Version {version} of the rules applies from line {line:,}.")
        if self.since is not None:
            facts.append(f"The first {self.since:,} events are those of your earlier checkpoint.")
        for one in self.witnesses:
            facts.append(f"{one.witness} cosigned the first {one.size:,} events at {one.time}.")
        return facts


def printable(text: str, longest: int = _LONGEST_MESSAGE) -> str:
    """Text from the file, made unable to drive a terminal or to pose as another line of the report."""
    shown = "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text[:longest])
    return shown + "…" * (len(text) > longest)


def moment(milliseconds: int) -> str:
    try:
        return datetime.fromtimestamp(milliseconds // 1000, UTC).strftime("%Y-%m-%d %H:%M:%S UTC")
    except (ValueError, OverflowError, OSError):
        return "an impossible time"
