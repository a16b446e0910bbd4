"""Restoring a backup into an empty database, as far forward as the evidence allows, under a new log key."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from django.conf import settings
from django.core.management import call_command
from django.db import connection
from django.db.transaction import atomic

from audit import highwater, sequencer, signing, tree
from audit.keyfiles import KeyFileError
from audit.models import Event, Leaf
from audit.tlog.checkpoints import Checkpoint
from audit.tlog.notes import Key, NoteError, Use
from audit.tlog.witnessing import LONGEST_BODY
from policies import ledger
from policies.actors import Actor
from wardkey import installation
from wardkey.backup import archive, tables
from wardkey.backup.archive import BackupError
from wardkey.backup.catching_up import CaughtUp, catch_up, checkpoint_of
from wardkey.backup.making import Progress, Verified, counted, verify


class Restored(NamedTuple):
    backup: Verified
    caught_up: CaughtUp
    losses: list[str]  # that were accepted
    checked: bool  # against anything from after the backup
    statement: str  # for auditors, signed by the new key


def restore(
    *, by: Actor, path: Path, export: Path | None, checkpoint: Path | None, accept_loss: bool, progress: Progress
) -> Restored:
    """All of it is stored or none. Nobody can know that the old key signed nothing later, so it never signs again."""
    backup = verify(path, progress)
    with path.open("rb") as file:
        reader = archive.Reader(file)
        if reader.manifest.migrations != tables.schema():
            raise BackupError("another version of Wardkey made this backup; restore it with that one, then upgrade")
        keys = _log_keys(reader.manifest, backup.time)
        exported = checkpoint_of(export, keys) if export else None
        evidence = {
            "the export": exported,
            f"the checkpoint in {checkpoint}": _open(checkpoint, keys) if checkpoint else None,
            "the last checkpoint that this machine signed": highwater.read(),
        }
        _prepare_empty_database()
        with atomic(durable=True):
            tables.load(counted(iter(reader), "Restoring", progress))
            size = Leaf.objects.count()
            caught_up = catch_up(export, exported, size) if export and exported and exported.size > size else CaughtUp()
            losses = list(_losses(evidence))
            if losses and not accept_loss:
                raise BackupError(
                    f"{losses[0]}. Erasures and withdrawn consents among them would be undone, so nothing was restored."
                    " Give a newer export with --log, or add --accept-loss"
                )
            # Before the commit: however this ends, the old key never meets the restored database.
            signing.set_log_key_aside()
    with ledger.organisation(by) as home:
        home.record("restore", details={"backup": backup.id, "events replayed": caught_up.events, "losses": losses})
    statement = sequencer.restart(*filter(None, evidence.values()))
    checked = any(one and one.size >= size for one in evidence.values())
    return Restored(backup, caught_up, losses, checked, statement)


def _log_keys(manifest: archive.Manifest, made: int) -> list[Key]:
    """The backup's, and those that the log has had since. One that ended earlier may have been stolen."""
    keys = [Key.parse(manifest.log_key, Use.LOG), *signing.log_keys_ended_since(made)]
    with suppress(KeyFileError):
        keys.append(signing.signer().key)
    return list({str(key): key for key in keys}.values())


def _open(path: Path, keys: list[Key]) -> Checkpoint:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        note = file.read(LONGEST_BODY).strip() + "\n"
    for key in keys:
        with suppress(NoteError):
            return Checkpoint.open(note, key)
    raise BackupError(f"{path} is not a checkpoint that this log's key signed")


def _prepare_empty_database() -> None:
    settings.WARDKEY_HOME.mkdir(mode=0o700, parents=True, exist_ok=True)
    if Event._meta.db_table in connection.introspection.table_names() and Event.objects.exists():
        raise BackupError(
            "the database is in use, and a restore overwrites nothing; set WARDKEY_HOME or DATABASE_URL to an empty"
            " one, and don't run `wardkey init` there"
        )
    call_command("migrate", verbosity=0)
    call_command("createcachetable", verbosity=0)
    installation.create_session_secret()


def _losses(evidence: dict[str, Checkpoint | None]) -> Iterator[str]:
    """The tree runs on across a change of key, so a checkpoint of any origin can be held against it."""
    size = Leaf.objects.count()
    for name, checkpoint in evidence.items():
        if checkpoint and checkpoint.size > size:
            yield f"{name} covers {checkpoint.size - size:,} events that the restored log lacks"
        elif checkpoint and tree.frontier(checkpoint.size).root() != checkpoint.root:
            yield f"{name} covers other events than the restored log has"
