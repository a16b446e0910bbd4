"""Being a witness: cosigning another log's checkpoints, for as long as each extends the one before."""

import time
from http import HTTPStatus

from audit import signing
from audit.models import WatchedLog
from audit.tlog import merkle
from audit.tlog.checkpoints import Checkpoint
from audit.tlog.notes import Key, NoteError, Signature, Use
from audit.tlog.witnessing import Submission


class Declined(Exception):
    """The protocol's status, and the body that goes with it."""

    def __init__(self, status: HTTPStatus, text: str) -> None:
        super().__init__(text)
        self.status = status


def watch(key: Key) -> None:
    """Watching a log again, under any key, goes on from the last checkpoint that was cosigned."""
    WatchedLog.objects.update_or_create(origin=key.name, defaults={"key": str(key), "active": True})


def cosign(submission: Submission) -> Signature:
    """Stores the checkpoint before it signs, so that no crash or race lets it cosign two that disagree."""
    old, _, checkpoint = submission
    watched = WatchedLog.objects.filter(origin=checkpoint.origin, active=True)
    if (log := watched.first()) is None:
        raise Declined(HTTPStatus.NOT_FOUND, "this witness does not watch that log")
    try:
        check(submission, Key.parse(log.key, Use.LOG), Checkpoint.parse(log.checkpoint) if log.size else None)
    except Declined as declined:
        if declined.status == HTTPStatus.UNPROCESSABLE_ENTITY and log.refused != str(checkpoint):
            watched.update(refused=str(checkpoint))
        raise
    signer = signing.signer(Use.WITNESS)
    if checkpoint.size > old and not watched.filter(size=old).update(size=checkpoint.size, checkpoint=str(checkpoint)):
        raise Declined(HTTPStatus.CONFLICT, str(WatchedLog.objects.get(origin=log.origin).size))
    return signer.cosign(checkpoint.note, int(time.time()))


def check(submission: Submission, key: Key, last: Checkpoint | None) -> None:
    """Raises `Declined` unless the log's `key` signed the checkpoint, and it extends the `last` one cosigned."""
    old, proof, checkpoint = submission
    try:
        key.open(checkpoint.note)
    except NoteError as error:
        raise Declined(HTTPStatus.FORBIDDEN, str(error)) from None
    if old > checkpoint.size:
        raise Declined(HTTPStatus.BAD_REQUEST, "the old size is larger than the checkpoint's")
    if old != (size := last.size if last else 0):
        raise Declined(HTTPStatus.CONFLICT, str(size))
    if not _extends(last, proof, checkpoint):
        raise Declined(HTTPStatus.UNPROCESSABLE_ENTITY, "the checkpoint is not shown to extend the last one cosigned")


def _extends(last: Checkpoint | None, proof: list[bytes], new: Checkpoint) -> bool:
    if last is None or last.size == 0:
        return not proof and (new.size > 0 or new.root == merkle.EMPTY_ROOT)
    return merkle.proves_consistency(proof, last.size, last.root, new.size, new.root)
