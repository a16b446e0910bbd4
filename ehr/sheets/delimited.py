"""Streams a table from UTF-8 text with commas, semicolons, tabs or bars between its cells."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice
from typing import IO

from ehr.sheets.sheet import LAST_HEADER_LINE, Line, Sheet, SheetError, header_of

LONGEST_ROW = 2**16  # characters

_DELIMITERS = ",;\t|"
_UNDECODED = re.compile("[\udc80-\udcff]")
_NOT_TEXT = re.compile("[\0\udc80-\udcff]")


class NotUtf8(SheetError):
    def __init__(self, line: int) -> None:
        super().__init__("the text is not UTF-8; save the file as CSV UTF-8", line)


def delimited_sheets(stream: IO[bytes]) -> Iterator[Sheet]:
    """Yields each way in which one of the first lines could be the header. Stop iterating once you choose one.

    After the last, it raises `SheetError` if a fault in the text may have hidden the header.
    """
    text = _Text(stream)
    fault: SheetError | None = None
    try:
        for line in islice(text, LAST_HEADER_LINE):
            text.start_row()
            if is_damaged := _NOT_TEXT.search(line):
                fault = fault or NotUtf8(text.line)
            for delimiter in sorted(_DELIMITERS, key=line.count, reverse=True):
                names = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
                # With one column no separator shows, and a comma in a cell may be a decimal mark.
                rows = text.rows(delimiter if len(names) > 1 else "\t")
                below = iter([NotUtf8(text.line)]) if is_damaged else rows
                yield Sheet(text.line, header_of(names), delimiter, below, names)
    except _TooLong:
        fault = fault or SheetError(f"line {text.line} has over {LONGEST_ROW:,} characters")
    if fault:
        raise fault


class _TooLong(Exception):
    pass


class _Text:
    """The lines of a stream. It never reads more than `LONGEST_ROW` characters for one row."""

    def __init__(self, stream: IO[bytes]) -> None:
        # Bytes that are not UTF-8 are kept as surrogates, so that the refusal can name their line.
        self._text = io.TextIOWrapper(stream, encoding="utf-8-sig", errors="surrogateescape")
        self.line, self._room = 0, LONGEST_ROW

    def __iter__(self) -> Iterator[str]:
        while line := self._text.readline(self._room + 1):
            self.line += 1
            self._room -= len(line)
            if self._room < 0:
                raise _TooLong
            yield line

    def start_row(self) -> int:
        self._room = LONGEST_ROW
        return self.line + 1

    def rows(self, delimiter: str) -> Iterator[Line | SheetError]:
        records = csv.reader(self, delimiter=delimiter, skipinitialspace=True, strict=True)
        while True:
            line = self.start_row()
            try:
                cells = next(records)
            except StopIteration:
                return
            except _TooLong:
                excess = f"the row is longer than {LONGEST_ROW:,} characters, or a quote is never closed"
                yield SheetError(f"{excess}; the rest of the file was not read", line)
                return
            except csv.Error:
                yield SheetError.spanning("a quote is misplaced or never closed", line, self.line)
                continue
            text = "".join(cells)
            yield (line, cells) if text.isascii() or not _UNDECODED.search(text) else NotUtf8(line)
