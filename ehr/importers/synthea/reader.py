"""Streams a Synthea CSV file as checked rows, however a spreadsheet or a script last saved it."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import BinaryIO

from ehr.importers.report import Remark
from ehr.importers.synthea import cells
from ehr.importers.synthea.cells import Kind
from ehr.importers.synthea.rows import NotATable, Row
from ehr.importers.synthea.tables import TABLES, Column, columns_of, named_by, recognise
from ehr.sheets.cells import BadCell, readings
from ehr.sheets.delimited import LONGEST_ROW, NotUtf8, delimited_sheets
from ehr.sheets.sheet import LAST_HEADER_LINE, Cell, Sheet, SheetError, as_text, tidy

MAX_COLUMNS = 256

# What R, pandas and databases write for an empty cell. A name or an answer can really be one of these.
_BLANKS = frozenset({"NA", "N/A", "n/a", "NaN", "nan", "NULL", "\\N"})
_NEVER_BLANK = frozenset({"FIRST", "MIDDLE", "LAST", "VALUE"})
_PERSONAL = frozenset({"FIRST", "LAST", "BIRTHDATE"})
_DATES = (cells.day, cells.moment, cells.year_or_moment)
_NUMBERS = (cells.number, cells.amount, cells.count)


def read_table(open_: Callable[[], BinaryIO], file: str) -> Iterator[Row | Remark]:
    """Each row of the file, or why it was refused. A fault in the header is the only item.

    The first step raises NotATable for any other kind of file. `open_` is called again, while the first
    stream is open, only if a cell is ambiguous by itself. Errors of the stream itself are the caller's to report.
    """
    with open_() as stream:
        found = _find_table(stream, file)
        if isinstance(found, Remark):
            yield found
            return
        table, sheet = found
        columns = [(place, column) for place, column in columns_of(table, sheet.header) if column.kind]
        if cause := _unusable(table, columns):
            yield Remark(file, sheet.line, cause)
            return
        conventions = _Survey(open_, file, columns, comma_separated=sheet.delimiter == ",")
        for record in sheet.rows(strict=True):
            if isinstance(record, SheetError):
                yield Remark(file, record.line, record.cause)
                continue
            line, values = record
            try:
                row = _normalised(values, columns, conventions)
                if table == "patients" and not row.keys() & _PERSONAL:
                    raise BadCell("FIRST, LAST and BIRTHDATE are all empty, as in a row of totals")
                yield Row(table, file, line, row)
            except BadCell as bad:
                yield Remark(file, line, str(bad))


def _find_table(stream: BinaryIO, file: str) -> tuple[str, Sheet] | Remark:
    """The first line that names a table's columns is the header."""
    try:
        for sheet in delimited_sheets(stream):
            if tables := recognise(sheet.header, file):
                if len(sheet.header) > MAX_COLUMNS:
                    return Remark(file, sheet.line, f"the header has more than {MAX_COLUMNS} columns")
                if len(tables) > 1:
                    choice = " or ".join(f"{table}.csv" for table in tables)
                    return Remark(file, sheet.line, f"the columns fit more than one table; name the file {choice}")
                return tables[0], sheet
    except SheetError as error:
        if isinstance(error, NotUtf8) and (named_by(file) or re.search(r"\.[ct]sv(\.gz)?$", file, re.IGNORECASE)):
            return Remark(file, error.line, error.cause)
    if table := named_by(file):
        limit = f"{LAST_HEADER_LINE} lines of up to {LONGEST_ROW:,} characters"
        return Remark(file, 1, f"no header with the columns of {table} is in the first {limit}")
    raise NotATable("no header of a Synthea table")


def _unusable(table: str, columns: list[tuple[int, Column]]) -> str | None:
    counts = Counter(column.name for _, column in columns)
    if missing := [" or ".join(c.names) for c in TABLES[table] if c.needed and c.name not in counts]:
        return f"the {table} table has no column {', and no '.join(missing)}"
    if repeated := [name for name, times in counts.items() if times > 1]:
        return f"the header has more than one column for {', '.join(repeated)}"
    return None


def _present(values: Sequence[Cell], columns: list[tuple[int, Column]]) -> dict[str, str]:
    return {
        column.name: value
        for place, column in columns
        if (cell := values[place])
        and (value := tidy(as_text(cell)))
        and (value not in _BLANKS or column.name in _NEVER_BLANK)
    }


def _kind(column: Column, row: dict[str, str]) -> Kind:
    """An observation's VALUE is a number if its TYPE says so, or if it has a unit and reads as one."""
    if column.name == "VALUE":
        measured = row.get("UNITS", "{nominal}") != "{nominal}" and readings(row["VALUE"])
        if measured or row.get("TYPE", "").lower().startswith("numeric"):
            return cells.number
    return column.kind or cells.text


def _normalised(
    values: Sequence[Cell], columns: list[tuple[int, Column]], conventions: cells.Conventions
) -> dict[str, str]:
    written, row = _present(values, columns), {}
    for _, column in columns:
        if column.name not in written:
            if column.needs_value:
                raise BadCell(f"{' or '.join(column.names)} is empty")
            continue
        kind = _kind(column, written)
        try:
            if value := kind(written[column.name], conventions):
                row[column.name] = value
        except BadCell as bad:
            raise BadCell(f"{' or '.join(column.names)} {bad}") from None
    if "VALUE" in row:
        value_column = next(column for _, column in columns if column.name == "VALUE")
        row["TYPE"] = "numeric" if _kind(value_column, written) is cells.number else "text"
    return row


class _Survey:
    """The file's habits, learnt from its unambiguous cells in a further pass that most files never need."""

    def __init__(
        self, open_: Callable[[], BinaryIO], file: str, columns: list[tuple[int, Column]], *, comma_separated: bool
    ) -> None:
        self._open, self._file, self._columns, self.comma_separated = open_, file, columns, comma_separated

    def _cells(self, kinds: tuple[Kind, ...]) -> Iterator[str]:
        with self._open() as stream:
            found = _find_table(stream, self._file)
            for record in () if isinstance(found, Remark) else found[1].rows(strict=True):
                if not isinstance(record, SheetError):
                    row = _present(record[1], self._columns)
                    yield from (row[c.name] for _, c in self._columns if c.name in row and _kind(c, row) in kinds)

    @cached_property
    def day_first(self) -> bool | None:
        orders = set(map(cells.shows_day_first, self._cells(_DATES))) - {None}
        return orders.pop() if len(orders) == 1 else None

    @cached_property
    def decimal_mark(self) -> str | None:
        marks = {mark for found in map(readings, self._cells(_NUMBERS)) if len(found) == 1 for mark in found}
        return marks.pop() if len(marks) == 1 else None
