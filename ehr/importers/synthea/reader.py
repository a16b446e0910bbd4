"""Streams a Synthea CSV file as checked rows, however a spreadsheet or a script last saved it."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import BinaryIO

from ehr.importers.synthea import cells
from ehr.importers.synthea.cells import BadCell, Kind
from ehr.importers.synthea.records import Header, Records
from ehr.importers.synthea.rows import Fault, Row
from ehr.importers.synthea.tables import TABLES, Column, columns_of

# What R, pandas and databases write for an empty cell. A name or an answer can really be one of these.
_BLANKS = frozenset({"NA", "N/A", "n/a", "NaN", "nan", "NULL", "\\N"})
_NEVER_BLANK = frozenset({"FIRST", "MIDDLE", "LAST", "VALUE"})
_PERSONAL = frozenset({"FIRST", "LAST", "BIRTHDATE"})
_DATES = (cells.day, cells.moment, cells.year_or_moment)
_NUMBERS = (cells.number, cells.amount, cells.count)


def read_table(open_: Callable[[], BinaryIO], file: str) -> Iterator[Row | Fault]:
    """Each row of the file, or why it was refused. A fault in the header is the only item.

    The first step raises NotATable for any other kind of file. `open_` is called again, while the first
    stream is open, only if a cell is ambiguous by itself. Errors of the stream itself are the caller's to report.
    The limits are those in `records`: 65,536 characters a row, 256 columns, and a header in the first 50 lines.
    """
    with open_() as stream:
        records = Records(stream, file)
        header = records.header()
        if isinstance(header, Fault):
            yield header
            return
        columns = [(place, column) for place, column in columns_of(header.table, header.names) if column.kind]
        if cause := _unusable(header.table, columns):
            yield Fault(file, header.line, cause)
            return
        habits = _Survey(open_, file, header, columns)
        for record in records.after(header):
            if isinstance(record, Fault):
                yield record
                continue
            line, values = record
            try:
                row = _normalised(values, columns, habits)
                if header.table == "patients" and not row.keys() & _PERSONAL:
                    raise BadCell("FIRST, LAST and BIRTHDATE are all empty, as in a row of totals")
                yield Row(header.table, file, line, row)
            except BadCell as bad:
                yield Fault(file, line, str(bad))


def _unusable(table: str, columns: list[tuple[int, Column]]) -> str | None:
    counts = Counter(column.name for _, column in columns)
    if missing := [" or ".join(c.names) for c in TABLES[table] if c.needed and c.name not in counts]:
        return f"the {table} table has no column {', and no '.join(missing)}"
    if repeated := [name for name, times in counts.items() if times > 1]:
        return f"the header has more than one column for {', '.join(repeated)}"
    return None


def _present(values: list[str], columns: list[tuple[int, Column]]) -> dict[str, str]:
    return {
        column.name: value
        for place, column in columns
        if (value := values[place]) and (value not in _BLANKS or column.name in _NEVER_BLANK)
    }


def _kind(column: Column, row: dict[str, str]) -> Kind:
    """An observation's VALUE is a number if its TYPE says so, or if it has a unit and reads as one."""
    if column.name == "VALUE":
        measured = row.get("UNITS", "{nominal}") != "{nominal}" and cells.readings(row["VALUE"])
        if measured or row.get("TYPE", "").lower().startswith("numeric"):
            return cells.number
    return column.kind or cells.text


def _normalised(values: list[str], columns: list[tuple[int, Column]], habits: cells.Habits) -> dict[str, str]:
    written, row = _present(values, columns), {}
    for _, column in columns:
        if column.name not in written:
            if column.needs_value:
                raise BadCell(f"{' or '.join(column.names)} is empty")
            continue
        kind = _kind(column, written)
        try:
            if value := kind(written[column.name], habits):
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
        self, open_: Callable[[], BinaryIO], file: str, header: Header, columns: list[tuple[int, Column]]
    ) -> None:
        self._open, self._file, self._header, self._columns = open_, file, header, columns

    def _cells(self, kinds: tuple[Kind, ...]) -> Iterator[str]:
        with self._open() as stream:
            records = Records(stream, self._file)
            records.header()
            for record in records.after(self._header):
                if not isinstance(record, Fault):
                    row = _present(record[1], self._columns)
                    yield from (row[c.name] for _, c in self._columns if c.name in row and _kind(c, row) in kinds)

    @cached_property
    def day_first(self) -> bool | None:
        orders = set(map(cells.shows_day_first, self._cells(_DATES))) - {None}
        return orders.pop() if len(orders) == 1 else None

    @cached_property
    def decimal_mark(self) -> str | None:
        marks = {mark for found in map(cells.readings, self._cells(_NUMBERS)) if len(found) == 1 for mark in found}
        return marks.pop() if len(marks) == 1 else None

    @property
    def comma_separated(self) -> bool:
        return self._header.delimiter == ","
