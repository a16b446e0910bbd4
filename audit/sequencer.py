"""Folds events into the Merkle tree and signs checkpoints.

Tree order is one in which replay meets the state that each decision met. If one event's state depends on another, or
would have, they shared a lock (`audit.chains`): the first committed before the second took its id. So a snapshot of the
queue that holds the second holds the first too, unless that is sequenced already, and sorting by id keeps their order.
Unrelated events may commit out of id order, which is why there is a queue and no "last sequenced id".
"""

import logging
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from django.db import connection
from django.db.models import Max
from django.db.transaction import atomic, on_commit

from audit import highwater, signing, tree, witnesses
from audit.keyfiles import KeyFileError
from audit.models import Leaf, SignedCheckpoint, Unsealed, Witness
from audit.tlog.checkpoints import Checkpoint
from audit.tlog.merkle import Frontier
from audit.tlog.notes import Key, NoteError, Signer, Use
from audit.tree import LogDamaged

INTERVAL = 0.5  # seconds between looks at the queue
_AFTER_FAILURE = 5.0
_BATCH = 900  # keeps SQLite's one write lock for milliseconds
_LOCK = 0x574B03  # a class of advisory lock, beside those of `audit.chains`
_LOST = bytes(32)  # stands for an event deleted while it was queued: no export will verify, but sequencing goes on
_ROUNDS = 3

logger = logging.getLogger("wardkey.sequencer")


def begin() -> None:
    """Makes the log's key, unless the log has been signed before, and ties the database to it by a checkpoint."""
    if not SignedCheckpoint.objects.exists():
        signing.create_key(Use.LOG)
    sequence()


def latest() -> Checkpoint | None:
    """The newest checkpoint, as it stands. Raises unless the key on disk signed it."""
    return _latest(signing.signer().key)


def check() -> None:
    """Raises what would stop the next checkpoint: a wrong key, a damaged tree, or a database that was rolled back."""
    with _in_turn():
        key = signing.signer().key
        _refuse_to_fork(key, _resume(_latest(key)).size)


def _newest_note() -> str | None:
    return SignedCheckpoint.objects.order_by("-id").values_list("note", flat=True).first()


def _latest(key: Key) -> Checkpoint | None:
    note = _newest_note()
    try:
        return None if note is None else Checkpoint.open(note, key)
    except NoteError:
        raise KeyFileError(f"{signing.key_path(Use.LOG)} is not the key that signed this database's log") from None


def sequence() -> Checkpoint:
    """A checkpoint over every event that was committed before the call. It is durable before anyone sees it."""
    while True:
        checkpoint, more = _sequence_batch()
        if not more:
            return checkpoint


def _sequence_batch() -> tuple[Checkpoint, bool]:
    with _in_turn():
        signer = signing.signer()
        before = _latest(signer.key)
        frontier = _resume(before)
        _refuse_to_fork(signer.key, frontier.size)
        ids = list(Unsealed.objects.order_by("event_id").values_list("event_id", flat=True)[:_BATCH])
        if before and not ids:
            return before, False
        if ids:
            _move_to_tree(ids, frontier)
        return _sign(signer, frontier), len(ids) == _BATCH


def _move_to_tree(ids: Sequence[int], frontier: Frontier) -> None:
    """Plain SQL, because building a model and a parameter for each row would take most of the sequencer's time."""
    listed = ",".join(f"{id_:d}" for id_ in ids)
    with connection.cursor() as cursor, connection.wrap_database_errors:
        cursor.execute(f"SELECT id, hash FROM audit_event WHERE id IN ({listed})")
        hashes = dict(cursor.fetchall())
        leaves = [
            (position, id_, b"".join(frontier.append(hashes.get(id_, _LOST))))
            for position, id_ in enumerate(ids, frontier.size)
        ]
        if connection.vendor == "postgresql":
            with cursor.copy("COPY audit_leaf (position, event_id, hashes) FROM STDIN") as copy:
                for leaf in leaves:
                    copy.write_row(leaf)
        else:
            cursor.executemany("INSERT INTO audit_leaf (position, event_id, hashes) VALUES (%s, %s, %s)", leaves)
        cursor.execute(f"DELETE FROM audit_unsealed WHERE event_id IN ({listed})")


@contextmanager
def _in_turn() -> Iterator[None]:
    with atomic(durable=True):
        if connection.vendor == "postgresql":  # SQLite's immediate transaction holds everything
            with connection.cursor() as cursor:
                cursor.execute(f"SELECT pg_advisory_xact_lock({_LOCK}, 0)")
        yield


def _resume(checkpoint: Checkpoint | None) -> Frontier:
    """The stored tree, if it is the one last signed, so that each checkpoint extends the one before."""
    frontier = tree.frontier(checkpoint.size if checkpoint else 0)
    # Not `exists()` on a range, which PostgreSQL, once it has prepared the statement, answers by reading every leaf.
    last = Leaf.objects.aggregate(last=Max("position", default=-1))["last"]
    if last >= frontier.size or (checkpoint and checkpoint.root != frontier.root()):
        raise LogDamaged("the log's tree in the database does not match its last checkpoint")
    return frontier


def _refuse_to_fork(key: Key, size: int) -> None:
    mark = highwater.read()
    if mark and mark.origin == key.name and (mark.size > size or tree.frontier(mark.size).root() != mark.root):
        raise LogDamaged(
            f"this database does not hold the {mark.size:,} events that the log's key has signed; if it is a restored"
            " backup or a new database, run `wardkey audit restart --yes`"
        )


def _sign(signer: Signer, frontier: Frontier) -> Checkpoint:
    checkpoint = Checkpoint.sign(signer, frontier.size, frontier.root())
    SignedCheckpoint.objects.create(
        origin=checkpoint.origin, size=checkpoint.size, time=time.time_ns() // 1_000_000, note=str(checkpoint)
    )
    on_commit(lambda: highwater.write(checkpoint))
    return checkpoint


def restart(*also_known: Checkpoint) -> str:
    """Goes on under a new key and origin, after a backup was restored or the key lost. Safe to repeat if cut off.

    Returns a statement for auditors, which cites the furthest checkpoints known of the origin that ends.
    """
    with _in_turn():
        stored = _newest_note()
        frontier = _resume(Checkpoint.parse(stored) if stored else None)
        cosigned = Witness.objects.exclude(cosigned="").values_list("cosigned", flat=True)
        cited = dict.fromkeys(map(str, filter(None, [stored, highwater.read(), *also_known, *cosigned])))
        signing.replace_log_key()
        _sign(signing.signer(), frontier)
        Witness.objects.update(size=0, cosigned="", trouble="")
        opening = f"The log goes on under this key from its first {frontier.size} events. Its last checkpoints were:\n"
        return signing.sign_statement("log-restart", "\n".join([opening, *cited]))


def sequence_and_witness() -> Checkpoint:
    """Like `sequence`, with a cosignature from each witness that answers in seconds. The others get a `trouble`."""
    for _ in range(_ROUNDS):
        checkpoint = sequence()
        behind = (one for one in Witness.objects.all() if not witnesses.has_cosigned(one, checkpoint))
        requests = [witnesses.Request(one, checkpoint) for one in behind]
        deadline = time.monotonic() + 2 * witnesses.PATIENCE
        for request in requests:
            request.join(deadline - time.monotonic())
        if True not in [request.store_result() for request in requests]:
            break
    cosigned = (one.cosigned for one in Witness.objects.order_by("name") if witnesses.has_cosigned(one, checkpoint))
    return checkpoint.with_signatures(*(Checkpoint.parse(note).note.signatures[-1] for note in cosigned))


def run(stop: threading.Event) -> None:
    """Sequences until `stop` is set, and then once more. It survives failures. Several may run, and take turns."""
    pause, collector = 0.0, witnesses.Collector()
    while True:
        stopping = stop.wait(pause)
        pause = INTERVAL if _step(collector) else _AFTER_FAILURE
        if stopping:
            return connection.close()


def _step(collector: witnesses.Collector) -> bool:
    try:
        # An idle sequencer only reads, and takes no lock.
        if checkpoint := sequence() if Unsealed.objects.exists() else latest():
            collector.step(checkpoint)
    except (KeyFileError, LogDamaged) as error:
        logger.error("events are not being sequenced: %s", error)
    except Exception:
        logger.exception("sequencing failed, and will be tried again")
        connection.close()  # the next step connects afresh
    else:
        return True
    return False
