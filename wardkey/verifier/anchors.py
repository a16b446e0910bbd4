"""What the auditor trusts, and the checks of a file's checkpoints against it."""

from collections.abc import Sequence
from typing import NamedTuple

from audit.tlog.checkpoints import Checkpoint
from audit.tlog.notes import Key, NoteError
from wardkey.verifier.report import Cosigned, Report, moment


class Trust(NamedTuple):
    """The keys and checkpoint that the auditor supplies. None of them comes from the file being checked."""

    key: Key
    since: Checkpoint | None = None  # signed by `key`
    witnesses: Sequence[Key] = ()


def open_checkpoints(notes: Sequence[str], trust: Trust, report: Report) -> list[Checkpoint]:
    """The header's checkpoints, or none unless the log's key signed them all."""
    try:
        checkpoints = [Checkpoint.open(note, trust.key) for note in notes]
    except NoteError as error:
        report.problems.add("signature", f"a checkpoint of this file can't be trusted: {error}", 1)
        return []
    report.checkpoint = notes[-1]
    for witness in trust.witnesses:
        _require(witness, checkpoints, report)
    if not trust.witnesses:
        report.not_proved.append(_unwitnessed(trust.since))
    return checkpoints


def _require(witness: Key, checkpoints: Sequence[Checkpoint], report: Report) -> None:
    """A cosignature on an earlier checkpoint is not enough: all that follows it could have been rewritten."""
    try:
        signed = [(one.size, signature.time) for one in checkpoints if (signature := witness.signature_on(one.note))]
    except NoteError as error:
        report.problems.add("witness", str(error), 1)
        return
    if not signed:
        report.problems.add("witness", f"the witness {witness.name} has not cosigned this log", 1)
        return
    size, seconds = max(signed)
    report.witnesses.append(Cosigned(witness.name, size, moment(seconds * 1000)))
    if size < checkpoints[-1].size:
        message = f"the witness {witness.name} has cosigned only {size:,} of the log's {checkpoints[-1].size:,} events"
        report.problems.add("witness", message, 1)


def _unwitnessed(since: Checkpoint | None) -> str:
    if since is None:
        return (
            "That the log was never rewritten or cut short. No witness was required and no earlier checkpoint given,"
            " so whoever holds the log's key could have made this file from nothing."
        )
    return (
        f"That what follows the first {since.size:,} events was never rewritten or cut short, or that others are shown"
        " the same log. No witness was required."
    )
