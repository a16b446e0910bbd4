"""Key files, backups and exports: each is written whole or not at all, and only its owner can read it."""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec


class KeyFileError(Exception):
    """A key file is missing, damaged or not the one that the database was made with."""


def create_secret_file(path: Path, content: str) -> None:
    """Leaves a file that already exists as it is. A key is on the disk before anything is encrypted under it."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with suppress(FileExistsError), drafting(path, os.link) as draft:
        draft.write_text(content)


def replace_secret_file(path: Path, content: str) -> None:
    """Whoever reads the file meanwhile, or after a crash, finds the old content or the new."""
    with drafting(path) as draft:
        draft.write_text(content)


@contextmanager
def drafting(path: Path, put_in_place: Callable[[Path, Path], object] = os.replace) -> Iterator[Path]:
    """Yields an empty file beside `path`. If the block succeeds, the file is synced to disk and becomes `path`."""
    descriptor, name = tempfile.mkstemp(dir=path.parent, prefix=".new-")
    try:
        yield Path(name)
        os.fsync(descriptor)
        put_in_place(Path(name), path)
    finally:
        os.close(descriptor)
        Path(name).unlink(missing_ok=True)
        sync_folder(path.parent)


@contextmanager
def reading_key(path: Path, sort: str) -> Iterator[None]:
    """Turns a failure to read or decode the file into a `KeyFileError`. `sort` is a word such as "master"."""
    try:
        yield
    except OSError as error:
        raise KeyFileError(
            f"the {sort} key {path} can't be read ({error.strerror}); restore it from its backup"
        ) from None
    except (msgspec.DecodeError, ValueError):
        raise KeyFileError(f"{path} is not a {sort} key file that this Wardkey can read") from None


def sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
