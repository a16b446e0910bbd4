"""Making a backup while Wardkey runs, and reading one back to see that it is whole."""

from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from django.conf import settings

from audit import sequencer, signing
from audit.keyfiles import drafting
from audit.tlog.entry import leaf_hash
from policies.actors import Actor
from policies.engine import VERSION
from policies.keys.backups import begin_backup
from policies.keys.master_keys import current_master
from privacy.keys import masters
from wardkey.backup import archive, schema, tables
from wardkey.backup.archive import BackupError, Rows

Progress = Callable[[str, int, int | None], None]  # a stage, and how many of how many rows are done
_FINISHED = "last-backup"


class Verified(NamedTuple):
    id: str
    time: int
    rows: Counter[str]  # by model
    masters: list[int]  # that a restore needs

    @property
    def patients(self) -> int:
        return self.rows["privacy.DataKey"] - 1

    @property
    def events(self) -> int:
        return self.rows["audit.Event"]


def back_up(*, by: Actor, path: Path, progress: Progress) -> Verified:
    """The file appears only once it is on the disk and has been read back."""
    if path.exists():
        raise BackupError(f"{path} exists; name another file")
    if not path.parent.is_dir():
        raise BackupError(f"there is no folder {path.parent}")
    if path.is_relative_to(settings.WARDKEY_KEYS):
        raise BackupError("a backup is kept apart from the keys; name a file outside their folder")
    backup = begin_backup(by=by, path=str(path))
    sequencer.sequence()  # raises if the log is damaged, or the key on disk is not its own
    manifest = archive.Manifest(schema.latest(), str(signing.signer().key), VERSION)
    with drafting(path) as draft:
        with draft.open("wb") as file, tables.snapshot():
            frames = counted(tables.dump(), "Copying", progress)
            archive.write(file, backup.id, backup.time, current_master(), manifest, frames)
        verified = verify(draft, progress)
    (settings.WARDKEY_HOME / _FINISHED).touch()
    return verified


def last_finished() -> float:
    """Returns when a backup last finished in this home, or 0. The log records only that a backup began."""
    mark = settings.WARDKEY_HOME / _FINISHED
    return float(mark.stat().st_mtime) if mark.exists() else 0


def verify(path: Path, progress: Progress) -> Verified:
    """Checks that every frame is authentic, every data key opens, and every event has its hash."""
    rows: Counter[str] = Counter()
    with path.open("rb") as file:
        reader = archive.Reader(file)
        schema.require_known(reader.manifest)
        needed = {reader.header.master}
        for frame in counted(iter(reader), "Verifying", progress):
            rows[frame.model] += len(frame.rows)
            named = (dict(zip(frame.columns, row, strict=True)) for row in frame.rows)
            if frame.model == "privacy.DataKey":
                for key in named:
                    masters.unwrap(key["owner"], key["wrapped"], key["master"])
                    needed.add(key["master"])
            elif frame.model == "audit.Event":
                for event in named:
                    if leaf_hash(event["data"]) != event["hash"]:
                        raise BackupError(f"event {event['seq']} of the chain {event['chain']} does not have its hash")
    return Verified(reader.header.id, reader.header.time, rows, sorted(needed))


def counted(frames: Iterator[Rows], stage: str, progress: Progress) -> Iterator[Rows]:
    done = 0
    for frame in frames:
        yield frame
        progress(stage, done := done + len(frame.rows), None)
