"""One normal spelling for each kind of cell, or a refusal that names the cause and never the value."""

import re
from collections.abc import Callable
from datetime import UTC, date, datetime, time
from decimal import Decimal
from typing import Protocol

from ehr.importers.synthea.codes import is_snomed
from ehr.sheets.cells import BadCell, plain_text, readings


class Conventions(Protocol):
    """How the file as a whole writes dates and numbers. A value is None if the file shows neither way, or both."""

    @property
    def day_first(self) -> bool | None: ...
    @property
    def decimal_mark(self) -> str | None: ...
    @property
    def comma_separated(self) -> bool: ...


Kind = Callable[[str, Conventions], str]

_ID = re.compile(r"[A-Za-z0-9.-]{1,64}")
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_ROUNDED = re.compile(r"\d([.,]\d+)?E\+?\d\d?", re.IGNORECASE)
_INTEGER_WITH_POINT = re.compile(r"(\d+)[.,]0+")
_GROUPED = re.compile(r"\d{1,3}([.,' ]\d{3})+")
_MONTHS = "january february march april may june july august september october november december"
_MONTH = {name[:length]: n for n, name in enumerate(_MONTHS.split(), 1) for length in (3, 4, 9)}
_CODE_AS_DATE = re.compile(r"\d+([-/.])\d\d?\1\d+( .*)?|[A-Z][a-z]{2}[- ]\d+|\d+[- ][A-Z][a-z]{2}(-\d+)?")

_CLOCK = re.compile(
    r"(?P<day>.+?)(?:T|,? )(?P<h>\d\d?):(?P<m>\d\d)(?::(?P<s>\d\d)(?:[.,]\d+)?)?"
    r" ?(?P<half>[AP]M)? ?(?P<zone>Z|UTC|GMT|[+-]\d\d(?::?\d\d)?)?",
    re.IGNORECASE,
)
_YEAR_FIRST = re.compile(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)|(\d{4})(\d\d)(\d\d)")
_YEAR_LAST = re.compile(r"(\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{4})(?!\d)")
_MONTH_NAMED = (
    re.compile(r"(?P<day>\d\d?)\.?[ -](?P<month>[a-z]+)\.?,?[ -](?P<year>\d{4})"),
    re.compile(r"(?P<month>[a-z]+)\.? (?P<day>\d\d?),? (?P<year>\d{4})"),
)


def text(cell: str, _: Conventions) -> str:
    return cell


def word(cell: str, _: Conventions) -> str:
    return plain_text(cell).lower().rstrip(". ")


def one_of(*words: str, **synonyms: str) -> Kind:
    meanings = {each: each for each in words} | synonyms

    def choose(cell: str, conventions: Conventions) -> str:
        if meaning := meanings.get(word(cell, conventions)):
            return meaning
        raise BadCell(f"is none of {', '.join(meanings)}")

    return choose


def digits(cell: str, _: Conventions) -> str:
    """Text that a spreadsheet may have taken for a number, such as a postcode."""
    cell = plain_text(cell)
    if _ROUNDED.fullmatch(cell):
        raise BadCell("is in scientific notation, so digits may be lost; export the column as text")
    integer = _INTEGER_WITH_POINT.fullmatch(cell)
    return integer[1] if integer else cell


def key(cell: str, conventions: Conventions) -> str:
    if _UUID.fullmatch(cell):
        return cell.lower()
    cell = digits(cell, conventions)
    if not _ID.fullmatch(cell):
        raise BadCell("is not an id (at most 64 letters, digits, hyphens and points)")
    return cell


def code(cell: str, conventions: Conventions) -> str:
    cell = digits(cell, conventions)
    if _CODE_AS_DATE.fullmatch(cell):
        raise BadCell("is a code that was turned into a date; export the column as text")
    if _GROUPED.fullmatch(cell):  # 86.406.008 would pass for a code, and get none of the labels of 86406008
        raise BadCell("is a code that was given thousands separators; export the column as text")
    if not _ID.fullmatch(cell):
        raise BadCell("is not a code (at most 64 letters, digits, hyphens and points)")
    if len(cell) > 15 and cell.isdigit() and not cell[15:].strip("0") and not is_snomed(cell):
        raise BadCell("is a code that was rounded to 15 digits; export the column as text")
    return cell


def vaccine_code(cell: str, conventions: Conventions) -> str:
    """CVX codes have at least two digits, so a zero that a spreadsheet dropped can be put back."""
    return code(cell, conventions).zfill(2)


def uid(cell: str, _: Conventions) -> str:
    cell = cell.removeprefix("urn:oid:")
    if not _ID.fullmatch(cell):
        raise BadCell("is not a DICOM UID (at most 64 digits and points)")
    return cell


def _decimal(cell: str, conventions: Conventions) -> Decimal:
    found = readings(cell)
    if not found:
        raise BadCell("is not a number")
    if len(set(found.values())) == 1:
        value = found.popitem()[1]
    elif conventions.decimal_mark:
        value = found[conventions.decimal_mark]
    elif conventions.comma_separated and "," not in cell:  # Synthea's own spelling
        value = found["."]
    else:
        raise BadCell("has a mark that could be decimal or thousands; save numbers without thousands separators")
    if abs(value) >= 10**15:
        raise BadCell("has more than 15 whole digits")
    return value


def number(cell: str, conventions: Conventions) -> str:
    return f"{_decimal(cell, conventions):f}"


def amount(cell: str, conventions: Conventions) -> str:
    """Money has at least cents, so 431.40 is the same after a spreadsheet has made it 431.4."""
    integer, _, fraction = number(cell, conventions).partition(".")
    return f"{integer}.{fraction.rstrip('0'):0<2}"


def count(cell: str, conventions: Conventions) -> str:
    value = _decimal(cell, conventions)
    if value != int(value) or not 0 <= value < 2**31:
        raise BadCell("is not a whole number from 0 to 2,147,483,647")
    return str(int(value))


def shows_day_first(cell: str) -> bool | None:
    """The order of day and month, if this cell can be read only one way."""
    parts = _YEAR_LAST.match(plain_text(cell))
    if not parts or (int(parts[1]) > 12) == (int(parts[3]) > 12):
        return None
    return int(parts[1]) > 12


def _date(cell: str, conventions: Conventions) -> date:
    if parts := _YEAR_FIRST.fullmatch(cell):
        return date(*(int(part) for part in parts.groups() if part))
    if parts := _YEAR_LAST.fullmatch(cell):
        first, second, year = int(parts[1]), int(parts[3]), int(parts[4])
        if parts[2] == "." or first == second or first > 12:
            return date(year, second, first)
        day_first = second <= 12 and conventions.day_first
        if day_first is None:
            raise BadCell("could be day first or month first, and the file doesn't settle it; write YYYY-MM-DD")
        return date(year, second, first) if day_first else date(year, first, second)
    for shape in _MONTH_NAMED:
        if (parts := shape.fullmatch(cell.lower())) and parts["month"] in _MONTH:
            return date(int(parts["year"]), _MONTH[parts["month"]], int(parts["day"]))
    if readings(cell):
        raise BadCell("is a number, such as a spreadsheet's day count, and not a date; write YYYY-MM-DD")
    raise BadCell("is not a date with a four-digit year; write YYYY-MM-DD")


def moment(cell: str, conventions: Conventions) -> str:
    """A date, or an instant in UTC. Synthea's times are UTC, so one that has lost its zone is read as that."""
    cell = plain_text(cell)
    try:
        clock = _CLOCK.fullmatch(cell) if len(cell) <= 64 else None
        if not clock:
            return _date(cell, conventions).isoformat()
        hour = int(clock["h"])
        if clock["half"]:
            hour = hour % 12 + 12 * (clock["half"].upper() == "PM")
        on, at = _date(clock["day"], conventions), time(hour, int(clock["m"]), int(clock["s"] or 0))
        if not clock["zone"] and at == time.min:  # how a spreadsheet writes a bare date
            return on.isoformat()
        zone = clock["zone"] if clock["zone"] and clock["zone"][0] in "+-" else "Z"
        return datetime.fromisoformat(f"{on}T{at}{zone}").astimezone(UTC).isoformat().replace("+00:00", "Z")
    except (ValueError, OverflowError):
        raise BadCell("is a date or time that doesn't exist") from None


def day(cell: str, conventions: Conventions) -> str:
    """The date as written: moving a birthday to UTC could change it."""
    clock = _CLOCK.fullmatch(cell) if len(cell) <= 64 else None
    return moment(clock["day"] if clock else cell, conventions)[:10]


def year_or_moment(cell: str, conventions: Conventions) -> str:
    year = re.fullmatch(r"([12][0-9]{3})([.,]0+)?", plain_text(cell))
    return year[1] if year else moment(cell, conventions)
