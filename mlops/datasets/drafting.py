"""Drafts a schema from a file's header and the types of its cells.

No bound and no category is taken from the file: a schema is public, and its largest value or rarest category would
belong to somebody.
"""

import io
import json
import re
from typing import Any

from ehr.sheets.cells import readings
from ehr.sheets.finding import column_names, open_sheet
from ehr.sheets.sheet import Cell, SheetError, folded
from mlops.datasets.reader import BLANKS, spelling_of
from mlops.datasets.schema import MOST_COLUMNS, DatasetError, is_column_name, listed

_ROWS_REMEMBERED = 10_000
_GAP_MARKS = frozenset({"?", ".", "-", "--", "missing", "none", "unknown"})  # in a column of numbers, or of yes and no
_BOOLEAN = frozenset({"true", "false", "yes", "no", "1", "0"})
_INTEGER = re.compile(r"-?\d+", re.ASCII)
_DATE = re.compile(r"\d{1,4}([-/.])\d{1,2}\1\d{1,4}([ t].*)?", re.ASCII)


def draft_schema(content: bytes, unit: str = "") -> tuple[str, list[str]]:
    """Returns the schema as JSON with one field on each line, and notices that say what is left to do."""
    try:
        columns = _columns(content, unit)
    except SheetError as error:
        raise DatasetError(str(error)) from None
    unusable = {
        "dates can't be columns; work out an age or a number of days": [
            n for n in columns if "date" in columns[n].types
        ],
        "a name can't have , = < or >": [name for name in columns if not is_column_name(name)],
    }
    left_out = {name for names in unusable.values() for name in names}
    fields = [column.field(name) for name, column in columns.items() if name not in left_out]
    notices = [f"Left out {listed(names)}, since {cause}." for cause, names in unusable.items() if names]
    if open_fields := [field["name"] for field in fields if "constraints" in field]:
        notices.append(
            f"Fill in the constraints of {listed(open_fields)} from what is known without the data, and delete any"
            " field that is free text, identifies somebody or is not needed."
        )
    lines = ",\n".join(f"  {json.dumps(field, ensure_ascii=False)}" for field in fields)
    return f'{{"fields": [\n{lines}\n]}}', notices


class _Column:
    """The types that every cell so far could have."""

    def __init__(self) -> None:
        self.types: set[str] = set()
        self._filled = False
        self._gap_marks: set[str] = set()

    def add(self, cell: Cell) -> None:
        if (text := spelling_of(cell)) in _GAP_MARKS:
            self._gap_marks.add(text)
        elif text not in BLANKS and (self.types or not self._filled):
            self.types = self.types & _types_of(text) if self._filled else _types_of(text)
            self._filled = True

    def field(self, name: str) -> dict[str, Any]:
        kind = next((one for one in ("boolean", "integer", "number") if one in self.types), None)
        if kind is None:
            return {"name": name, "type": "string", "constraints": {"enum": []}}
        bounds = {} if kind == "boolean" else {"constraints": {"minimum": None, "maximum": None}}
        gaps = {"missingValues": sorted(self._gap_marks)} if self._gap_marks else {}
        return {"name": name, "type": kind, **bounds, **gaps}


def _types_of(text: str) -> set[str]:
    if _DATE.fullmatch(text):
        return {"date"}
    numeric = {"integer", "number"} if _INTEGER.fullmatch(text) else {"number"} if readings(text) else set()
    return numeric | {"boolean"} if text in _BOOLEAN else numeric


def _columns(content: bytes, unit: str) -> dict[str, _Column]:
    names = column_names(io.BytesIO(content))
    if len(names) > MOST_COLUMNS + 1:
        raise DatasetError(f"the file has {len(names):,} columns, and a schema may have {MOST_COLUMNS}")
    if unit and folded(unit) not in map(folded, names):
        raise DatasetError(f"there is no column {unit[:80]!r}; the columns are {listed(names)}")
    sheet = open_sheet(io.BytesIO(content), names)
    columns = {name: _Column() for name in names if folded(name) != folded(unit)}
    readers = [(sheet.header.index(folded(name)), column) for name, column in columns.items()]
    seen: set[tuple[int, Cell]] = set()  # most cells repeat, and only a new one is looked at
    for count, row in enumerate(sheet.rows()):
        if isinstance(row, SheetError):
            raise row
        if count % _ROWS_REMEMBERED == 0:
            seen.clear()
        for place, column in readers:
            if (cell := (place, row[1][place])) not in seen:
                seen.add(cell)
                column.add(cell[1])
    return columns
