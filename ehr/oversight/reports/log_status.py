"""The state of the log, its counts for a period, and exports and signed reports for an auditor."""

from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import NamedTuple

from django.utils.timezone import get_default_timezone

from audit import sequencer, signing, tallies
from audit.export import export
from audit.models import SignedCheckpoint, Unsealed, Witness
from audit.tallies import Counts, Sort
from audit.tlog.checkpoints import Checkpoint
from ehr.periods import Period
from policies import ledger
from policies.actors import Actor
from policies.engine.events import HOME
from policies.ledger import Details
from policies.models import Organisation

REPORT = "log-report"  # the kind of its statement
UNWITNESSED = (
    "No witness has cosigned this log. Whoever holds its key could have rewritten it or cut it short and signed the"
    " result, and only an earlier checkpoint that you have kept yourself would show that."
)
_RECENT = 5
_LAST_MOMENT = 2**47  # in the year 6429: a witness can sign a time that no calendar has


class Cosigning(NamedTuple):
    witness: str
    size: int  # of the last checkpoint that it cosigned
    time: int | None  # by its own clock
    trouble: str


class LogStatus(NamedTuple):
    key: str
    checkpoints: list[SignedCheckpoint]  # the latest few, newest first
    unsealed: int
    waiting_since: int | None
    witnesses: list[Cosigning]
    counts: Counts

    @property
    def witnessed(self) -> int:
        """How many events some witness has vouched for."""
        return max((one.size for one in self.witnesses), default=0)


def read_log_status(*, by: Actor, period: Period) -> LogStatus:
    """Raises `Refused`, or `KeyFileError` if the key on disk is not this log's."""
    _log(by, {"counts": period})
    counts = tallies.count(period.start, period.end)
    return LogStatus(
        key=str(signing.signer().key),
        checkpoints=list(SignedCheckpoint.objects.order_by("-id")[:_RECENT]),
        unsealed=Unsealed.objects.count(),
        waiting_since=Unsealed.objects.order_by("event_id").values_list("event__time", flat=True).first(),
        witnesses=_cosignings(),
        counts=counts,
    )


def take_checkpoint(*, by: Actor) -> Checkpoint:
    _log(by, {"checkpoint": True})
    return sequencer.sequence_and_witness()


def export_log(*, by: Actor) -> Iterator[bytes]:
    """Streams an export for `wardkey-verify`. It includes the event that logs this export."""
    _log(by, {"export": True})
    return export(sequencer.sequence_and_witness())


def signed_report(*, by: Actor, period: Period) -> str:
    """Signs a report for `wardkey-verify`. It names a checkpoint, so anyone with an export can repeat the count."""
    signed = _log(by, {"report": period})
    sequencer.sequence_and_witness()
    counts, witnesses = tallies.count(period.start, period.end), _cosignings()
    hospital = "".join(filter(str.isprintable, Organisation.objects.get(id=HOME).name))
    lines = [
        f"Report on the log of {hospital}",
        f"Period: {period.first} to {period.last}, {get_default_timezone()} (times {period.start} up to {period.end})",
        f"Signed: {_instant(signed)}, for the account {by.id}",
        f"Events: {counts.by_sort.total()}",
    ]
    for column in Sort._fields[:-1]:
        rows = broken_down(counts, column)
        lines += [
            "",
            f"By {column}:",
            *(f"  {name or '(none)'}: {yes} permitted, {no} refused" for name, yes, no in rows),
        ]
    lines += ["", "Witnesses:"]
    lines += [
        f"  {one.witness} has cosigned the first {one.size} events, at {_instant(one.time)}"
        for one in witnesses
        if one.time is not None
    ] or [f"  {UNWITNESSED}"]
    witnessed = max((one.size for one in witnesses), default=0)
    if counts.checkpoint and 0 < witnessed < counts.checkpoint.size:
        lines.append(
            f"  None has cosigned what follows the first {witnessed} events. It could be rewritten without a trace."
        )
    lines += [
        "",
        "This is the hospital's own count, and does not prove that the log is whole or that its decisions followed the",
        "rules. For that, verify an export. The events counted are those of the period that this checkpoint covers:",
        "",
        str(counts.checkpoint),
    ]
    return signing.sign_statement(REPORT, "\n".join(lines))


def broken_down(counts: Counts, column: str) -> list[tuple[str, int, int]]:
    """Each role, purpose or act with its numbers of permitted and of refused events, the busiest first."""
    events: Counter[str] = Counter()
    refused: Counter[str] = Counter()
    for sort, number in sorted(counts.by_sort.items()):
        events[getattr(sort, column)] += number
        refused[getattr(sort, column)] += number if sort.outcome == "deny" else 0
    return [(name, number - refused[name], refused[name]) for name, number in events.most_common()]


def _instant(moment: int) -> str:
    return datetime.fromtimestamp(moment // 1000, UTC).isoformat()


def _log(by: Actor, details: Details) -> int:
    with ledger.organisation(by) as home:
        return home.record("read-log", details=details).time


def _cosignings() -> list[Cosigning]:
    """Reads each witness's progress from the checkpoint that it signed, and not from the size that it claims."""
    found = []
    for witness in Witness.objects.order_by("name"):
        cosigned = Checkpoint.parse(witness.cosigned) if witness.cosigned else None
        size, seconds = (cosigned.size, cosigned.note.signatures[-1].time) if cosigned else (0, None)
        moment = None if seconds is None else min(seconds * 1000, _LAST_MOMENT)
        found.append(Cosigning(witness.name, size, moment, witness.trouble))
    return found
