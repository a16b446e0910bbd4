"""The backup file: a line of JSON, then frames that each hold an encrypted, compressed MessagePack value.

Each file has its own key, which the header holds wrapped by a master key. So the file is useless without the keys
folder, and retiring that master key makes all of it unreadable, including user names and search entries. Each frame
is bound to the header and to its position, and the last frame marks the end.
"""

import hashlib
import zlib
from collections.abc import Iterable, Iterator
from itertools import count
from typing import IO, Any, Literal

import msgspec

from privacy.keys import masters
from privacy.keys.cipher import Keys, Unreadable

_OPENING = b'{"wardkey":"backup"'
_LONGEST_HEADER = 4096
_LONGEST_FRAME = 256 * 2**20  # several times the largest record or event


class BackupError(Exception):
    """The message is shown to the operator as it is."""


class Header(msgspec.Struct, tag_field="wardkey", tag="backup", forbid_unknown_fields=True):
    format: Literal[1]
    id: str
    time: int
    master: int
    key: bytes


class Manifest(msgspec.Struct, tag=True):
    migrations: list[tuple[str, str]]  # the last of each app
    log_key: str  # that verifies the log
    engine: int = 1  # the version of the rules


class Rows(msgspec.Struct, tag=True):
    model: str
    columns: list[str]
    rows: list[list[Any]]


class _End(msgspec.Struct, tag=True):
    pass


_decode = msgspec.msgpack.Decoder(Manifest | Rows | _End).decode


def write(file: IO[bytes], id_: str, time: int, master: int, manifest: Manifest, tables: Iterable[Rows]) -> None:
    keys = Keys.generate(f"backup-{id_}")
    line = msgspec.json.encode(Header(1, id_, time, master, masters.wrap(keys, master))) + b"\n"
    file.write(line)
    places = _places(line)
    for frames in ([manifest], tables, [_End()]):
        for frame in frames:
            sealed = keys.details.seal(zlib.compress(msgspec.msgpack.encode(frame), 1), next(places))
            file.write(len(sealed).to_bytes(4) + sealed)


class Reader:
    """Raises `BackupError` on the first thing that is wrong. Only a caller who reads to the end has a whole backup."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, line = file, file.readline(_LONGEST_HEADER)
        self.header = _header(line)
        if self.header.master not in masters.versions():
            raise BackupError(
                f"the backup needs master key {self.header.master}, which is not in the keys folder; put the keys back"
                " from where you keep them. If that key was retired, the backup can no longer be read"
            )
        self._keys = masters.unwrap(f"backup-{self.header.id}", self.header.key, self.header.master)
        self._places = _places(line)
        manifest = self._frame()
        if not isinstance(manifest, Manifest):
            raise BackupError("the backup does not begin with its manifest")
        self.manifest = manifest

    def __iter__(self) -> Iterator[Rows]:
        while isinstance(frame := self._frame(), Rows):
            yield frame
        if self._file.read(1):
            raise BackupError("the backup goes on past its end")

    def _frame(self) -> Manifest | Rows | _End:
        start = self._file.tell()
        prefix = self._file.read(4)
        length = int.from_bytes(prefix)
        if length > _LONGEST_FRAME:
            raise BackupError(f"the backup is damaged at byte {start:,}")
        sealed = self._file.read(length)
        if len(prefix) + len(sealed) < 4 + length:
            raise BackupError(f"the backup is cut short, or damaged, after byte {start:,}")
        try:
            packed = self._keys.details.open(sealed, next(self._places))
        except Unreadable:
            raise BackupError(f"the backup is damaged in the {length:,} bytes from byte {start:,}") from None
        frame: Manifest | Rows | _End = _decode(zlib.decompress(packed))
        return frame


def _header(line: bytes) -> Header:
    if not line.startswith(_OPENING):
        raise BackupError("the file is not a Wardkey backup; if it was compressed or encrypted since, undo that first")
    try:
        return msgspec.json.decode(line, type=Header)
    except (msgspec.DecodeError, UnicodeDecodeError):
        raise BackupError(
            "the backup's first line is damaged, or a later version of Wardkey made it: its format is not 1"
        ) from None


def _places(header: bytes) -> Iterator[str]:
    digest = hashlib.sha256(header).hexdigest()
    return (f"{digest}/{number}" for number in count())
