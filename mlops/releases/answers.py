"""What a release holds. Values are stored as they were drawn, so a count can be below zero; only displays clamp."""

import csv
import io
from collections.abc import Iterable, Sequence

from msgspec import Struct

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
            return _csv([list(self.rows[0]), *(row.values() for row in self.rows)])
        header = [*self.cells[0].key, "value", "low", "high"]
        return _csv([header, *([*cell.key.values(), cell.value, cell.low, cell.high] for cell in self.cells)])


def _csv(lines: Iterable[Iterable[Value | None]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_as_text, line) for line in lines)
    return text.getvalue()


def _as_text(value: Value | None) -> Value | None:
    """A spreadsheet would run a name that begins like a formula."""
    return f"'{value}" if isinstance(value, str) and value.startswith(("=", "+", "-", "@")) else value
