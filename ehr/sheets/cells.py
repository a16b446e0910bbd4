"""Reads the number in a cell, whichever decimal mark and thousands separator its file uses."""

import re
import unicodedata
from decimal import Decimal

_NUMBER = {
    mark: re.compile(
        rf"[+-]?(?:\d{{1,20}}|[1-9]\d{{0,2}}(?:[{group} ']\d{{3}}){{1,6}}|(?=[{mark}]\d))"
        rf"(?:[{mark}]\d{{1,30}})?(?:[eE][+-]?0?\d\d?)?",
        re.ASCII,
    )
    for mark, group in (".,", ",.")
}


class BadCell(Exception):
    """The message continues a sentence that opens with the column's name."""


def plain_text(cell: str) -> str:
    """Replaces typographic forms of digits, spaces and the minus sign."""
    return unicodedata.normalize("NFKC", cell).replace("\N{MINUS SIGN}", "-")


def readings(cell: str) -> dict[str, Decimal]:
    """Returns the cell's value under each decimal mark that fits it."""
    cell = plain_text(cell).removeprefix("$")
    return {
        mark: Decimal(re.sub(rf"[^\deE+\-{mark}]", "", cell).replace(",", "."))
        for mark, shape in _NUMBER.items()
        if shape.fullmatch(cell)
    }
