"""Imports a file of messages: one, many in a row, a batch, or a capture of MLLP frames."""

import io
import re
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from ehr.importers.files import File
from ehr.importers.hl7v2.faults import BadMessage
from ehr.importers.hl7v2.message import LARGEST_MESSAGE, PADDING, Message
from ehr.importers.hl7v2.senders import Sender
from ehr.importers.hl7v2.storing import MessageStore
from ehr.importers.report import Remark, Report
from policies.actors import Actor

_SUFFIXES = (".hl7", ".er7")
_MOST_TITLE_LINES = 3
_HEADER = re.compile(rb"(MSH|FHS|BHS)(?:\||([^\w\s])[^\w\s]{2,5}?\2)")
_TRAILER = re.compile(rb"(BTS|FTS)(?:[^\w\s:](\d{0,9})|\s*$)")
_SEGMENT = re.compile(rb"[A-Z][A-Z0-9]{2}\|")
# Within a line, where files with no last line end were joined, or a frame begins.
_NEXT_MESSAGE = re.compile(rb"(?<=.)(?=\xef\xbb\xbfMSH|\x0bMSH|(?<![\x0b\xbf])MSH\|\^~\\&#?\|)", re.DOTALL)


class _Text(NamedTuple):
    line: int
    data: bytes


def holds_messages(file: File) -> bool:
    if file.suffix in _SUFFIXES:
        return True
    with file.text() as text:
        lines = (line.lstrip(PADDING) for line in _as_bytes(text.read(8192)).splitlines())
    return file.suffix != ".md" and any(map(_HEADER.match, islice(filter(None, lines), _MOST_TITLE_LINES + 1)))


class MessageFiles:
    """Each message is stored as it is read, in a transaction of its own."""

    def __init__(self, actor: Actor, source: str, report: Report, *, named: bool) -> None:
        self._actor, self._source, self._named, self._report = actor, source, named, report
        self.size = 0  # bytes so far

    @cached_property
    def _store(self) -> MessageStore:
        return MessageStore(self._actor, Sender.of_files(self._source, named=self._named))

    def read(self, file: File, reached: Callable[[int], None]) -> None:
        with file.text() as text:
            # A byte order mark shows that an editor has converted the file, whatever its messages still say in MSH-18.
            is_converted = text.encoding != "utf-8"
            for found in _messages(file.name, text, self._report):
                self._import(file.name, found, is_converted)
                reached(found.line)

    def _import(self, name: str, found: _Text, is_utf8: bool) -> None:
        self.size += len(found.data)
        try:
            codec = "utf-8" if is_utf8 else self._store.sender.settings.codec
            stored = self._store.store(Message(found.data, codec, certain=is_utf8))
        except BadMessage as bad:
            self._report.rejected.append(Remark(name, found.line + bad.location.line, str(bad)))
        else:
            stored.receipt.notices = [Remark(name, found.line + one.location.line, str(one)) for one in stored.notices]
            self._report.add(stored.receipt)


def _as_bytes(text: str) -> bytes:
    """Each message names its own character set, so `Message` decodes it."""
    return text.encode("utf-8", "surrogateescape")


def _lines(text: io.TextIOWrapper) -> Iterator[_Text]:
    number = 1
    while line := text.readline(LARGEST_MESSAGE + 1):
        data = _as_bytes(line)
        yield from (_Text(number, piece) for piece in (_NEXT_MESSAGE.split(data) if b"MSH" in data[1:] else [data]))
        number += line.endswith("\n")


def _messages(name: str, text: io.TextIOWrapper, report: Report) -> Iterator[_Text]:
    """Reports what is outside any message, and a batch that does not have the messages that it says it has."""
    message, start, seen, in_batch, is_reported = bytearray(), 0, 0, None, False
    for number, line in _lines(text):
        bare = line.lstrip(PADDING)
        header, trailer = _HEADER.match(bare), _TRAILER.match(bare)
        if (header or trailer) and message:
            yield _Text(start, bytes(message))
            message.clear()
        if header and header[1] == b"MSH":
            message += bare
            start, seen, in_batch, is_reported = number, seen + 1, None if in_batch is None else in_batch + 1, False
        elif header:
            in_batch = 0 if header[1] == b"BHS" else in_batch
        elif trailer:
            if trailer[1] == b"BTS" and trailer[2] and in_batch not in (None, int(trailer[2])):
                reason = f"BTS-1: the batch has {in_batch:,} messages, and says that it has {int(trailer[2]):,}"
                report.notices.append(Remark(name, number, reason))
            in_batch = None
        elif message:
            message += line if len(message) <= LARGEST_MESSAGE else b""
        elif bare and not is_reported and (is_reported := bool(_SEGMENT.match(bare))):
            report.rejected.append(Remark(name, number, "MSH: this segment has no MSH segment before it"))
    if message and in_batch is not None and not message.endswith(b"\n"):
        reason = "BTS: the batch breaks off within this message, so the file has been cut short"
        report.rejected.append(Remark(name, start, reason))
    elif message:
        yield _Text(start, bytes(message))
    if in_batch is not None:
        report.notices.append(Remark(name, start, "BTS: the batch has no end, so the file may have been cut short"))
    if not (seen or is_reported):
        report.rejected.append(Remark(name, 1, "MSH: the file holds no HL7 v2 message"))
