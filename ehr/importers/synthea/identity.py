"""Gives each row of a chart its resource id: its own, or one derived from what the row is about."""

import json
import uuid
from collections import Counter
from collections.abc import Iterator, Sequence
from decimal import Decimal

from ehr.importers.synthea.codes import SYNTHEA
from ehr.importers.synthea.rows import Row

_NAMESPACE = uuid.uuid5(uuid.NAMESPACE_URL, SYNTHEA)

# Columns that a later export never changes. STOP, refills and costs grow as a life goes on, so they are not here.
# Changing this list, or the namespace, would double every record that is imported again.
_IDENTIFYING = ("PATIENT", "START", "DATE", "ENCOUNTER", "CODE", "REASONCODE", "VALUE", "UNITS", "QUANTITY", "UDI")


def derived_id(*parts: str | int) -> str:
    return str(uuid.uuid5(_NAMESPACE, json.dumps(parts)))


def _subject(row: Row) -> str:
    cells = row.cells
    if "VALUE" in cells and cells.get("TYPE") == "numeric":  # a spreadsheet saves 3.0 as 3
        cells = cells | {"VALUE": f"{Decimal(cells['VALUE']).normalize():f}"}
    payer = cells["PAYER"] if row.table == "payer_transitions" else ""
    return json.dumps([row.table, payer, *(cells.get(column, "") for column in _IDENTIFYING)])


def _content(row: Row) -> list[tuple[str, str]]:
    return sorted(row.cells.items())


def identified(rows: Sequence[Row]) -> Iterator[tuple[str, Row]]:
    """Each row with its id. Neither depends on the order of the rows.

    Rows of one file that are about the same thing are numbered, so even identical ones stay apart. A row that
    repeats one with the same id and content, as in a second copy of a file, is left out.
    """
    repeats: Counter[tuple[str, str]] = Counter()
    seen = set()
    for row in sorted(rows, key=lambda row: (row.file, row.cells.get("STOP", "~"), _content(row), row.line)):
        id_ = row.cells.get("ID")
        if id_ is None:
            subject = _subject(row)
            id_ = derived_id(subject, repeats[row.file, subject])
            repeats[row.file, subject] += 1
        content = (row.table, id_, *_content(row))
        if content not in seen:
            seen.add(content)
            yield id_, row
