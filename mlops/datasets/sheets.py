"""Finds the header in a CSV or xlsx file, and streams the rows below it with their line numbers."""

import csv
import io
import warnings
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from itertools import islice
from typing import IO, Any, NamedTuple

from mlops.datasets.schema import DatasetError, folded, listed

LARGEST_FILE = 512 * 2**20  # also of a workbook, unpacked
# A workbook shrinks by 5 to 30 times. Its styles and shared texts are held in memory, so a bomb is costly.
MOST_EXPANSION, LEAST_ALLOWANCE = 100, 2**20
LAST_ROW = 2**20  # of a worksheet, in Excel too
LONGEST_LINE = 2**16
LAST_HEADER_LINE = 50

_DELIMITERS = ",;\t|"
_BROKEN_WORKBOOK = (
    zipfile.BadZipFile, zlib.error, LookupError, OSError, SyntaxError, ValueError, TypeError, EOFError, OverflowError,
)  # fmt: skip

Cell = str | float  # a workbook's numbers come as floats, which need no guess at a decimal mark
Line = tuple[int, Sequence[Cell]]


class Sheet(NamedTuple):
    header: list[str]  # folded
    lines: Iterator[Line]
    delimiter: str  # empty for a workbook


def open_sheet(file: IO[bytes], wanted: Sequence[str]) -> Sheet:
    """The header is the first line that has all the wanted names. Titles and notes may stand above it."""
    if file.seek(0, io.SEEK_END) > LARGEST_FILE:
        raise DatasetError(f"a table has at most {LARGEST_FILE >> 20} MiB")
    file.seek(0)
    signature = file.read(4)
    file.seek(0)
    if signature == b"\xd0\xcf\x11\xe0":
        raise DatasetError("this is an .xls or password-protected workbook; save it as .xlsx or CSV UTF-8")
    closest: Sequence[str] = wanted
    for sheet in _worksheets(file) if signature == b"PK\x03\x04" else _delimited(file):
        lacking = [name for name in wanted if folded(name) not in sheet.header]
        if not lacking:
            if twice := [name for name in wanted if sheet.header.count(folded(name)) > 1]:
                raise DatasetError(f"the header has more than one column named {listed(twice)}")
            return sheet
        closest = min(closest, lacking, key=len)
    raise DatasetError(f"no header in the first {LAST_HEADER_LINE} lines has the column {listed(closest)}")


def _delimited(file: IO[bytes]) -> Iterator[Sheet]:
    """Each way in which one of the first lines could be the header."""
    lines = _lines(file)
    for number, line in enumerate(islice(lines, LAST_HEADER_LINE), 1):
        for delimiter in sorted(_DELIMITERS, key=line.count, reverse=True):
            names = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
            # With one column no separator shows, and a comma in a cell may be a decimal mark.
            separator = delimiter if len(names) > 1 else "\t"
            yield Sheet(list(map(folded, names)), _records(lines, separator, number), delimiter)


def _lines(file: IO[bytes]) -> Iterator[str]:
    text = io.TextIOWrapper(file, encoding="utf-8-sig")
    try:
        for number, line in enumerate(iter(lambda: text.readline(LONGEST_LINE + 1), ""), 1):
            if len(line) > LONGEST_LINE:
                raise DatasetError(f"line {number} has over {LONGEST_LINE:,} characters")
            if "\0" in line:
                raise UnicodeError
            yield line
    except UnicodeError:
        raise DatasetError("the text is not UTF-8; save the file as CSV UTF-8") from None


def _records(lines: Iterable[str], delimiter: str, header_line: int) -> Iterator[Line]:
    records = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    line = header_line + 1
    try:
        for record in records:
            yield line, record
            line = header_line + records.line_num + 1
    except csv.Error:
        raise DatasetError(f"line {line}: a quote is misplaced or never closed") from None


def _worksheets(file: IO[bytes]) -> Iterator[Sheet]:
    from openpyxl import load_workbook

    allowed = min(LARGEST_FILE, max(LEAST_ALLOWANCE, MOST_EXPANSION * file.seek(0, io.SEEK_END)))
    try:
        with closing(zipfile.ZipFile(file)) as archive:
            unpacked = sum(member.file_size for member in archive.infolist())
        with warnings.catch_warnings(action="ignore"):  # about styles, which are not read
            book = load_workbook(file, read_only=True, data_only=True) if unpacked <= allowed else None
    except _BROKEN_WORKBOOK:
        raise DatasetError("this zip file is not an xlsx workbook, or is damaged") from None
    if book is None:
        limit = f"{LARGEST_FILE >> 20} MiB when unpacked, and {MOST_EXPANSION} times its packed size"
        raise DatasetError(f"a workbook has at most {limit}; save the table as CSV UTF-8")
    for worksheet in book.worksheets:
        rows = _cells(worksheet)
        for _, cells in islice(rows, LAST_HEADER_LINE):
            yield Sheet([folded(as_text(cell)) for cell in cells], rows, "")


def _cells(worksheet: Any) -> Iterator[Line]:
    worksheet.reset_dimensions()  # some programs write wrong ones, which would cut rows off
    try:
        rows = worksheet.iter_rows(values_only=True)
        for number, row in enumerate(islice(rows, LAST_ROW), 1):
            yield number, [float(v) if type(v) in (int, float) else "" if v is None else str(v) for v in row]
        goes_on = next(rows, None) is not None
    except _BROKEN_WORKBOOK:
        raise DatasetError("the workbook is damaged") from None
    if goes_on:
        raise DatasetError(f"a worksheet has at most {LAST_ROW:,} rows")


def as_text(cell: Cell) -> str:
    return cell if isinstance(cell, str) else repr(cell).removesuffix(".0")
