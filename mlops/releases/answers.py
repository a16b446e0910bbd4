"""What a release holds. Values are stored as they were drawn, so a count can be below zero; only displays clamp."""

from collections.abc import Sequence

from msgspec import Struct

from ehr.spreadsheets import csv_lines

Number = int | float  # a count stays whole when it is read back
Value = str | Number


class Cell(Struct, frozen=True):
    """`low` and `high` hold the exact answer at least 95% of the time. A rank, the value of `top`, has no interval."""

    key: dict[str, str]
    value: Number
    low: Number | None
    high: Number | None


class Answer(Struct, frozen=True):
    cells: Sequence[Cell] = ()
    rows: Sequence[dict[str, Value]] = ()  # of an extract

    def csv(self) -> str:
        if self.rows:
            return "".join(csv_lines([list(self.rows[0]), *(row.values() for row in self.rows)]))
        header = [*self.cells[0].key, "value", "low", "high"]
        rows = ([*cell.key.values(), cell.value, cell.low, cell.high] for cell in self.cells)
        return "".join(csv_lines([header, *rows]))
