"""The last checkpoint that this machine signed, kept outside the database, so that an older backup is not forked.

It guards against accident, not against the machine's owner, and it is lost with the home folder. Witnesses do the rest.
"""

import tempfile
from contextlib import suppress
from pathlib import Path

from django.conf import settings

from audit.tlog.checkpoints import Checkpoint


def _path() -> Path:
    return Path(settings.WARDKEY_HOME) / "last-checkpoint"


def read() -> Checkpoint | None:
    with suppress(FileNotFoundError, ValueError):  # it is not synced, so a power cut can leave it empty
        return Checkpoint.parse(_path().read_text(encoding="utf-8"))
    return None


def write(checkpoint: Checkpoint) -> None:
    """Call it after the commit: the mark may lag behind the database, and must never lead it."""
    _path().parent.mkdir(mode=0o700, parents=True, exist_ok=True)  # `wardkey init` may have run on another machine
    with tempfile.TemporaryDirectory(dir=_path().parent, prefix=".new-") as folder:
        (draft := Path(folder) / "draft").write_text(str(checkpoint), encoding="utf-8")
        draft.replace(_path())
