"""The versioned master keys, which live in files outside the database and wrap every data key."""

import os
from collections.abc import Callable
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Literal

import msgspec
from django.conf import settings

from audit.keyfiles import KeyFileError, create_secret_file, reading_key, sync_folder
from privacy.keys.cipher import Keys, Sealer, Unreadable


class _MasterFile(msgspec.Struct):
    format: Literal[1]
    version: int
    key: bytes


def _path(version: int) -> Path:
    return Path(settings.WARDKEY_KEYS) / f"master-{version}.key"


def versions() -> list[int]:
    """The master keys that are on disk."""
    names = (path.stem.removeprefix("master-") for path in Path(settings.WARDKEY_KEYS).glob("master-*.key"))
    return sorted(int(name) for name in names if name.isdecimal())


def create(version: int) -> None:
    create_secret_file(_path(version), msgspec.json.encode(_MasterFile(1, version, os.urandom(32))).decode())


def destroy(version: int) -> None:
    _path(version).unlink(missing_ok=True)
    sync_folder(_path(version).parent)
    _ring.cache_clear()


@lru_cache(maxsize=1)
def _ring(folder_changed: int) -> dict[int, Sealer]:
    return {}


def _sealer(version: int) -> Sealer:
    """Keys are kept only until their folder changes, so every process lets go of one that another has destroyed."""
    try:
        ring = _ring(settings.WARDKEY_KEYS.stat().st_mtime_ns)
    except OSError:
        return _load(version)
    return ring.get(version) or ring.setdefault(version, _load(version))


def _load(version: int) -> Sealer:
    path = _path(version)
    with reading_key(path, "master"):
        return Sealer(msgspec.json.decode(path.read_bytes(), type=_MasterFile).key, f"master-{version}")


def wrap(keys: Keys, version: int) -> bytes:
    return _sealer(version).seal(keys._secret, keys.owner)


class KeyMismatch(KeyFileError):
    """The master key is there, and does not open this data key."""


def unwrap(owner: str, wrapped: bytes, version: int) -> Keys:
    return _unwrap(_sealer, owner, wrapped, version)


def unwrapper() -> Callable[[str, bytes, int], Keys]:
    """`unwrap` for one batch of keys. It looks for each master key once, so the caller must not keep it."""
    return partial(_unwrap, cache(_sealer))


def _unwrap(sealer: Callable[[int], Sealer], owner: str, wrapped: bytes, version: int) -> Keys:
    try:
        return Keys(owner, sealer(version).open(bytes(wrapped), owner))
    except Unreadable:
        cause = f"{_path(version)} is not the master key that this database was made with"
        raise KeyMismatch(f"{cause}, or the key of {owner} in the database is damaged") from None
