"""Reads an uploaded table against its schema. All of it is read or none, and no message quotes a cell."""

import io
import math
import re
from array import array
from contextlib import suppress
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ehr.sheets.cells import BadCell, readings
from ehr.sheets.finding import LARGEST_FILE, open_sheet
from ehr.sheets.sheet import Cell, Sheet, SheetError, as_text, folded, tidy
from mlops.datasets.schema import Column, DatasetError, Schema, listed
from mlops.datasets.table import MISSING, Table, row_type

MOST_ROWS = 5_000_000
LARGEST_TABLE = 400 * 2**20  # bytes in memory: 8 for a number, 2 for a category, 1 for each category of a list

BLANKS = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "\\n"})  # what spreadsheets, R and databases write
_PLAIN = re.compile(r"-?\d{1,15}(\.(\d\d?|\d{4,20}))?", re.ASCII)  # means the same with either decimal mark
_INTEGER = re.compile(r"(-?\d+)[.,]0+", re.ASCII)


class ParsedTable(NamedTuple):
    table: Table
    notices: list[str]  # for whoever holds the file, and nobody else: they are exact counts


def read_table(file: IO[bytes], schema: Schema) -> ParsedTable:
    """`file` is CSV or xlsx. Columns are found by name, and those that the schema does not name are not kept."""
    names = [column.name for column in schema.columns] + ([schema.unit] if schema.unit else [])
    if not file.seekable():  # a pipe
        file = io.BytesIO(file.read(LARGEST_FILE + 1))
    try:
        return _read(open_sheet(file, names), schema, names)
    except SheetError as error:
        raise DatasetError(str(error)) from None


def _read(sheet: Sheet, schema: Schema, names: list[str]) -> ParsedTable:
    marks: set[str] = set()
    columns = [_Numbers(one, marks) if one.numeric else _Categories(one) for one in schema.columns]
    people = _People()
    readers = list(zip(names, (sheet.header.index(folded(name)) for name in names), (*columns, people), strict=False))
    count, most = 0, min(MOST_ROWS, LARGEST_TABLE // row_type(schema).itemsize)
    for count, row in enumerate(sheet.rows(), 1):
        if isinstance(row, SheetError):
            raise row
        line, cells = row
        if count > most:
            raise DatasetError(f"a table with these columns has at most {most:,} rows")
        for name, place, reader in readers:
            try:
                reader.add(cells[place], line)
            except BadCell as bad:
                raise DatasetError(f"line {line}: {name} {bad}") from None
    if not count:
        raise DatasetError("the table has a header and no rows")
    rows, moved = np.empty(count, row_type(schema)), []
    for column, read in zip(schema.columns, columns, strict=True):
        values = read.finish(sheet.delimiter)
        if column.numeric and (outside := np.count_nonzero((values < column.minimum) | (values > column.maximum))):
            moved.append(f"{outside:,} of {column.name}")
            values = values.clip(column.minimum, column.maximum)
        rows[column.name] = values
    notices = [f"values outside the bounds, and moved to the nearest bound: {', '.join(moved)}"] if moved else []
    if unused := [name for name in sheet.header if name and name not in map(folded, names)]:
        notices.append(f"not in the schema, and not kept: {listed(unused)}")
    person = np.array(people.numbers, np.int64) if schema.unit else np.arange(count)
    return ParsedTable(Table(schema, rows, person), notices)


def spelling_of(cell: Cell) -> str:
    """Normalises a cell for comparison, and undoes a spreadsheet's turning the code 1 into 1.0."""
    text = folded(tidy(as_text(cell)))
    return integer[1] if (integer := _INTEGER.fullmatch(text)) else text


class _People:
    def __init__(self) -> None:
        self.numbers = array("q")
        self._known: dict[str, int] = {}

    def add(self, cell: Cell, line: int) -> None:
        if (name := spelling_of(cell)) in BLANKS:
            raise BadCell("is empty, so the row can't be counted against its person")
        self.numbers.append(self._known.setdefault(name.lstrip("0"), len(self._known)))


class _Categories:
    def __init__(self, column: Column) -> None:
        self._column = column
        self._codes = dict.fromkeys(BLANKS | set(map(spelling_of, column.missing)), MISSING)
        self._codes |= {spelling_of(spelling): column.categories.index(one) for spelling, one in column.synonyms}
        self._codes |= {spelling_of(one): code for code, one in enumerate(column.categories)}
        self._exact: dict[Cell, int] = {one: code for code, one in enumerate(column.categories)}
        self._values, self._flags = array("h"), bytearray()

    def add(self, cell: Cell, line: int) -> None:
        if self._column.type == "category":
            self._values.append(self._code(cell))
            return
        flags = bytearray(len(self._column.categories))
        for code in map(self._code, as_text(cell).split(self._column.delimiter)):
            if code != MISSING:
                flags[code] = 1
        self._flags += flags

    def _code(self, cell: Cell) -> int:
        with suppress(KeyError):
            return self._exact[cell] if cell in self._exact else self._codes[spelling_of(cell)]
        raise BadCell(f"is none of the schema's categories ({listed(self._column.categories, 12)})")

    def finish(self, delimiter: str) -> NDArray[Any]:
        if self._column.type == "category":
            return np.array(self._values)
        return np.frombuffer(self._flags, bool).reshape(-1, len(self._column.categories))


class _Numbers:
    """A cell such as 1.234 waits until the file's other numbers have shown what its mark means."""

    def __init__(self, column: Column, marks: set[str]) -> None:
        self._column, self._marks = column, marks
        self._blanks = BLANKS | set(map(spelling_of, column.missing))
        self._values = array("d")
        self._doubtful = {".": array("q"), ",": array("q")}  # rows, read for now as if that mark were decimal
        self._first_doubt = self._first_fraction = 0

    def add(self, cell: Cell, line: int) -> None:
        value = self._value(cell, line)
        if value % 1 > 0 and not self._first_fraction:
            self._first_fraction = line
        self._values.append(value)

    def _value(self, cell: Cell, line: int) -> float:
        if self._column.missing and spelling_of(cell) in self._blanks:
            return math.nan
        if isinstance(cell, float):
            return cell
        if plain := _PLAIN.fullmatch(cell):
            if plain[1]:
                self._marks.add(".")
            return float(cell)
        if spelling_of(cell) in self._blanks:
            return math.nan
        found = readings(tidy(cell))
        if not found:
            raise BadCell("is not a number; if it stands for a missing one, list it in the schema's missingValues")
        if len(found) == 1:
            self._marks.update(found)
        if len(set(found.values())) == 1:
            return float(found.popitem()[1])
        mark = "." if "." in cell else ","
        self._doubtful[mark].append(len(self._values))
        self._first_doubt = self._first_doubt or line
        return float(found[mark])

    def finish(self, delimiter: str) -> NDArray[Any]:
        column, values = self._column, np.array(self._values)
        if self._first_doubt:
            grouped = np.array(self._doubtful["," if self._decimal_mark(delimiter) == "." else "."], np.int64)
            values[grouped] = np.rint(values[grouped] * 1000)
        if column.type == "integer" and np.any(values % 1 > 0):
            raise DatasetError(f"line {self._first_fraction} or later: {column.name} is not a whole number")
        return values

    def _decimal_mark(self, delimiter: str) -> str:
        if self._column.decimal_mark:
            return self._column.decimal_mark
        if len(self._marks) == 1:
            return next(iter(self._marks))
        if not self._marks and delimiter == "," and not self._doubtful[","]:
            return "."
        raise DatasetError(
            f"line {self._first_doubt}: {self._column.name} has a mark that could be decimal or thousands;"
            " give the field a decimalChar in the schema"
        )
