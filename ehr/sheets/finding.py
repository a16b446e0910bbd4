"""Finds the table that has certain columns in a CSV or xlsx file."""

import io
from collections.abc import Sequence
from typing import IO

from ehr.sheets.delimited import delimited_sheets
from ehr.sheets.sheet import LAST_HEADER_LINE, Sheet, SheetError, folded
from ehr.sheets.workbooks import worksheets

LARGEST_FILE = 512 * 2**20  # also of a workbook, unpacked


def open_sheet(file: IO[bytes], wanted: Sequence[str]) -> Sheet:
    """The header is the first line that has all the wanted names. Raises `SheetError` if there is none."""
    if file.seek(0, io.SEEK_END) > LARGEST_FILE:
        raise SheetError(f"a table has at most {LARGEST_FILE >> 20} MiB")
    file.seek(0)
    signature = file.read(4)
    file.seek(0)
    if signature == b"\xd0\xcf\x11\xe0":
        raise SheetError("this is an .xls or password-protected workbook; save it as .xlsx or CSV UTF-8")
    closest: Sequence[str] = wanted
    for sheet in worksheets(file, LARGEST_FILE) if signature == b"PK\x03\x04" else delimited_sheets(file):
        lacking = [name for name in wanted if folded(name) not in sheet.header]
        if not lacking:
            if twice := [name for name in wanted if sheet.header.count(folded(name)) > 1]:
                raise SheetError(f"the header has more than one column named {', '.join(twice)}")
            return sheet
        closest = min(closest, lacking, key=len)
    raise SheetError(f"no header in the first {LAST_HEADER_LINE} lines has the column {', '.join(closest)}")
