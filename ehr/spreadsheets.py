"""Writes every CSV file that Wardkey hands out, so that no text in one runs as a formula in a spreadsheet."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from typing import Literal

Cell = str | int | float | None

_FORMULA = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")  # the signs in full width too
_DIGITS = re.compile(r"\s*[\d.,]+(?:[eE][+-]?\d+)?\s*")
_OTHER_SEPARATORS = re.compile(r"[;\t]")  # at which some spreadsheets split text that is not in quotes


def csv_lines(rows: Iterable[Iterable[Cell]], *, for_people: bool = False) -> Iterator[str]:
    """One line for each row. An apostrophe goes before text that looks like a formula. Numbers stay as they are.

    A file `for_people` is made to be opened in a spreadsheet rather than read by a program. There, text that consists
    of digits gets an apostrophe too, or a record number would be rounded and lose its leading zeros.
    """
    for row in rows:
        cells = [f"'{cell}" if _misread(cell, for_people) else cell for cell in row]
        quoted = for_people or any(isinstance(cell, str) and _OTHER_SEPARATORS.search(cell) for cell in cells)
        quoting: Literal[0, 1, 2, 3] = csv.QUOTE_NONNUMERIC if quoted else csv.QUOTE_MINIMAL
        line = io.StringIO()
        csv.writer(line, quoting=quoting, lineterminator="\r\n" if for_people else "\n").writerow(cells)
        yield line.getvalue()


def _misread(cell: Cell, for_people: bool) -> bool:
    return isinstance(cell, str) and bool(_FORMULA.match(cell) or (for_people and _DIGITS.fullmatch(cell)))
