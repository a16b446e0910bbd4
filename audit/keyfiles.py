"""Secrets on disk: written whole or not at all, never overwritten, readable by their owner alone."""

import os
import tempfile
from pathlib import Path


class KeyFileError(Exception):
    """A key file is missing, damaged or not the one that the database was made with."""


def create_secret_file(path: Path, content: str) -> None:
    """Leaves a file that already exists as it is. A key is on the disk before anything is encrypted under it."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile("w", dir=path.parent, prefix=".new-") as draft:
        draft.write(content)
        draft.flush()
        os.fsync(draft.fileno())
        try:
            os.link(draft.name, path)
        except FileExistsError:
            return
    sync_folder(path.parent)


def sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
