"""Lists the files under the given paths, looking inside folders, zip and gzip. Nothing is unpacked to disk."""

import gzip
import io
import json
import os
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePath
from typing import Any, BinaryIO, NamedTuple, cast

from ehr.fhir.types import CHART_TYPES, DIRECTORY_TYPES
from ehr.importers.synthea.tables import hinted_by, named_by

DEEPEST_ARCHIVE = 3
LARGEST_INNER_ZIP = 256 * 2**20
# Records shrink by 10 to 60 times. A zip bomb needs about 1,000 times to do harm.
MOST_EXPANSION, LEAST_ALLOWANCE = 300, 64 * 2**20
_SUFFIX = re.compile(r"(\.(json|ndjson|jsonl|ldjson|[ct]sv|txt|xml|zip|xlsx|docx|pptx|od[st]))?(\.gz)?$")


class Unpackable(Exception):
    pass


# What opening or reading a stream raises for a damaged, encrypted or forbidden file.
STREAM_ERRORS = (OSError, EOFError, zlib.error, zipfile.BadZipFile, NotImplementedError, Unpackable)


class File(NamedTuple):
    name: str  # as it is reported
    open: Callable[[], BinaryIO]
    named: bool  # the user named it, rather than a folder or an archive that holds it
    discreet: bool = False  # if it is an archive, its members are reported under a `discreet_name`

    @property
    def suffix(self) -> str:
        return PurePath(self.name.lower().removesuffix(".gz")).suffix

    def text(self) -> io.TextIOWrapper:
        """In the encoding that `json.loads` would take. A byte that doesn't fit is kept, so its line can be named."""
        with self.open() as stream:
            encoding = json.detect_encoding(stream.read(4))
        return io.TextIOWrapper(self.open(), encoding, "surrogateescape")


class FileInMemory(NamedTuple):
    """An uploaded file. Its report is read by someone who may see no patient data, so its members are renamed."""

    name: str
    data: bytes


class UnreadableFile(NamedTuple):
    name: str
    reason: str


def discreet_name(name: str, number: int) -> str:
    """Files are often named after patients. This keeps only the table or resource type, and the format."""
    stem, suffix = PurePath(name).name.partition(".")[0], _SUFFIX.search(name.lower())
    known = named_by(name) or (stem if stem in CHART_TYPES or stem in DIRECTORY_TYPES else "")
    hint = "" if known else hinted_by(name)
    return f"file {number}{f': {known}' if known else f' ({hint})' if hint else ''}{suffix[0] if suffix else ''}"


def cause_of(error: BaseException) -> str:
    if isinstance(error, zipfile.BadZipFile | gzip.BadGzipFile):  # their messages quote names and content
        return "the archive is damaged"
    return error.strerror if isinstance(error, OSError) and error.strerror else str(error)


@dataclass
class _Allowance:
    left: int


class _Metered(io.RawIOBase):
    def __init__(self, stream: BinaryIO, allowance: _Allowance, *beneath: BinaryIO) -> None:
        self._stream, self._allowance, self._beneath = stream, allowance, beneath

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._stream.read(min(len(buffer), 2**20))
        self._allowance.left -= len(data)
        if self._allowance.left < 0:
            raise Unpackable(f"the archive unpacks to more than {MOST_EXPANSION} times its size")
        buffer[: len(data)] = data
        return len(data)

    def close(self) -> None:
        for stream in (self._stream, *self._beneath):
            stream.close()
        super().close()


def files_under(path: Path | FileInMemory) -> Iterator[File | UnreadableFile]:
    """Yields the files in name order. Each can be opened only until the next is requested."""
    if isinstance(path, FileInMemory):
        file = File(path.name, partial(io.BytesIO, path.data), named=True, discreet=True)
        yield from _unpacked(file, _Allowance(max(LEAST_ALLOWANCE, MOST_EXPANSION * len(path.data))), 0)
        return
    if not path.is_dir():
        yield from _on_disk(path, named=True)
        return
    errors: list[OSError] = []
    seen = set()
    for folder, folders, names in os.walk(path, onerror=errors.append, followlinks=True):
        seen.add(Path(folder).resolve())
        unseen = (name for name in folders if Path(folder, name).resolve() not in seen)
        folders[:] = sorted(name for name in unseen if not _is_clutter(name))
        for name in sorted(name for name in names if not _is_clutter(name)):
            yield from _on_disk(Path(folder, name), named=False)
    yield from (UnreadableFile(error.filename, cause_of(error)) for error in errors)


def _is_clutter(name: str) -> bool:
    return name.startswith("._") or name in (".git", ".DS_Store", "__MACOSX")


def _on_disk(path: Path, *, named: bool) -> Iterator[File | UnreadableFile]:
    if not path.is_file():
        yield UnreadableFile(str(path), "not a regular file" if path.exists() else "no such file or folder")
        return
    allowance = _Allowance(max(LEAST_ALLOWANCE, MOST_EXPANSION * path.stat().st_size))
    yield from _unpacked(File(str(path), partial(path.open, "rb"), named), allowance, 0)  # type: ignore[arg-type]


def _unpacked(file: File, allowance: _Allowance, depth: int) -> Iterator[File | UnreadableFile]:
    try:
        with file.open() as stream:
            magic = stream.read(4)
            is_gzip, is_zip = magic[:2] == b"\x1f\x8b", magic in (b"PK\x03\x04", b"PK\x05\x06")
            if (is_gzip or is_zip) and depth == DEEPEST_ARCHIVE:
                raise Unpackable(f"archives are nested more than {DEEPEST_ARCHIVE} deep")
            if is_gzip:
                yield from _unpacked(file._replace(open=partial(_gunzip, file, allowance)), allowance, depth + 1)
            elif is_zip and file.suffix not in (".xlsx", ".docx", ".pptx", ".ods", ".odt"):
                with zipfile.ZipFile(_in_memory(magic, stream) if depth else stream) as archive:
                    for member in _members(file, archive, allowance):
                        yield from _unpacked(member, allowance, depth + 1)
                        if allowance.left < 0:
                            return
            else:
                yield file
    except STREAM_ERRORS as error:
        yield UnreadableFile(file.name, cause_of(error))


def _in_memory(start: bytes, rest: BinaryIO) -> BinaryIO:
    """A zip is read out of order, and each step back in a packed stream would unpack it again from its start."""
    held = io.BytesIO()
    held.write(start)
    while held.tell() <= LARGEST_INNER_ZIP and (piece := rest.read(2**20)):
        held.write(piece)
    if held.tell() > LARGEST_INNER_ZIP:
        raise Unpackable(f"a zip inside an archive may have {LARGEST_INNER_ZIP >> 20} MB; unpack the outer one first")
    return held


def _members(file: File, archive: zipfile.ZipFile, allowance: _Allowance) -> Iterator[File]:
    members = (one for one in archive.infolist() if not one.is_dir())
    members = (one for one in members if not any(map(_is_clutter, one.filename.split("/"))))
    for number, member in enumerate(sorted(members, key=lambda member: member.filename), 1):
        name = discreet_name(member.filename, number) if file.discreet else member.filename
        yield File(f"{file.name}/{name}", partial(_unzip, archive, member, allowance), False, file.discreet)


def _unzip(archive: zipfile.ZipFile, member: zipfile.ZipInfo, allowance: _Allowance) -> BinaryIO:
    if member.flag_bits & 1:
        raise Unpackable("it is protected by a password")
    # zipfile unpacks bzip2 and LZMA with no bound on the output of one read.
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise Unpackable("it is packed by a method other than deflate; unpack it first")
    return io.BufferedReader(_Metered(cast(BinaryIO, archive.open(member)), allowance), 2**16)


def _gunzip(file: File, allowance: _Allowance) -> BinaryIO:
    packed = file.open()
    return io.BufferedReader(_Metered(cast(BinaryIO, gzip.GzipFile(fileobj=packed)), allowance, packed), 2**16)
