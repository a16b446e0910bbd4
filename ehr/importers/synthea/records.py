"""Splits a delimited file into a header and records, within fixed limits, keeping each record's line number."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import BinaryIO

from ehr.importers.synthea.cells import tidy
from ehr.importers.synthea.rows import Fault, NotATable
from ehr.importers.synthea.tables import named_by, recognise

MAX_ROW_CHARACTERS = 65_536
MAX_COLUMNS = 256
MAX_HEADER_LINE = 50
MAX_EMPTY_ROWS = 2**20  # in a row: a spreadsheet can save a whole sheet of them

_DELIMITERS = ",;\t|"
_UNDECODED = re.compile("[\udc80-\udcff]")
_NOT_UTF8 = "the text is not UTF-8; save the file as CSV UTF-8"


class _TooLong(Exception):
    pass


@dataclass(frozen=True)
class Header:
    table: str
    line: int
    names: list[str]
    delimiter: str


class Records:
    """Call `header` once, then `after` for the rest."""

    def __init__(self, stream: BinaryIO, file: str) -> None:
        # Bytes that are not UTF-8 are kept as surrogates, so that the refusal can name their line.
        self._text = io.TextIOWrapper(stream, encoding="utf-8-sig", errors="surrogateescape")
        self._file = file
        self._line = 0
        self._room = MAX_ROW_CHARACTERS

    def _lines(self) -> Iterator[str]:
        while line := self._text.readline(self._room + 1):
            self._line += 1
            self._room -= len(line)
            if self._room < 0:
                raise _TooLong
            yield line

    def header(self) -> Header | Fault:
        """The first line that names a table's columns; titles and notes may stand above it."""
        undecoded = None
        try:
            for line in self._lines():
                if not undecoded and _UNDECODED.search(line):
                    undecoded = self._line
                delimiter = max(_DELIMITERS, key=line.count)
                names = [tidy(name) for name in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))]
                if tables := recognise(names, self._file):
                    if "\0" in line:  # UTF-16, whose other letters would be read as the wrong Latin ones
                        return Fault(self._file, self._line, _NOT_UTF8)
                    return self._checked(tables, names, delimiter)
                if self._line == MAX_HEADER_LINE:
                    break
        except _TooLong:
            pass
        table = named_by(self._file)
        if undecoded and (table or re.search(r"\.[ct]sv(\.gz)?$", self._file, re.IGNORECASE)):
            return Fault(self._file, undecoded, _NOT_UTF8)
        if table:
            limit = f"{MAX_HEADER_LINE} lines and {MAX_ROW_CHARACTERS:,} characters"
            return Fault(self._file, 1, f"no header with the columns of {table} is in the first {limit}")
        raise NotATable("no header of a Synthea table")

    def _checked(self, tables: list[str], names: list[str], delimiter: str) -> Header | Fault:
        if len(names) > MAX_COLUMNS:
            return Fault(self._file, self._line, f"the header has more than {MAX_COLUMNS} columns")
        if len(tables) > 1:
            choice = " or ".join(f"{table}.csv" for table in tables)
            return Fault(self._file, self._line, f"the columns fit more than one table; name the file {choice}")
        return Header(tables[0], self._line, names, delimiter)

    def after(self, header: Header) -> Iterator[tuple[int, list[str]] | Fault]:
        """Each record that has content, as its first line and one tidied cell for each of the header's columns."""
        records = csv.reader(self._lines(), delimiter=header.delimiter, skipinitialspace=True, strict=True)
        filled = header.line
        while self._line - filled <= MAX_EMPTY_ROWS:
            line, self._room = self._line + 1, MAX_ROW_CHARACTERS
            try:
                record = next(records)
            except StopIteration:
                return
            except _TooLong:
                excess = f"the row is longer than {MAX_ROW_CHARACTERS:,} characters, or a quote is never closed"
                yield Fault(self._file, line, f"{excess}; the rest of the file was not read")
                return
            except csv.Error:
                yield self._refuse(line, "a quote is misplaced or never closed")
                continue
            cells = [cell and tidy(cell) for cell in record]
            if not any(cells) or cells == header.names:  # files joined end to end repeat their header
                continue
            filled = self._line
            if cause := _misshapen(record, header):
                yield self._refuse(line, cause)
            else:
                yield line, cells
        yield Fault(self._file, filled + 1, f"over {MAX_EMPTY_ROWS:,} empty rows; the rest of the file was not read")

    def _refuse(self, line: int, cause: str) -> Fault:
        extent = f" (lines {line} to {self._line} were not read)" if self._line > line else ""
        return Fault(self._file, line, cause + extent)


def _misshapen(record: list[str], header: Header) -> str | None:
    whole, width = "".join(record), len(header.names)
    if not whole.isascii() and _UNDECODED.search(whole):
        return _NOT_UTF8
    if len(record) > width or any(header.names[len(record) :]):
        return f"the row has {len(record)} cells, but the header has {width}"
    # Two stray quotes would otherwise put other patients' rows into this one's text.
    if "\n" in whole and any("\n" in cell and cell.count(header.delimiter) >= width - 1 for cell in record):
        return "a quoted cell holds other rows, so a quote is misplaced"
    return None
