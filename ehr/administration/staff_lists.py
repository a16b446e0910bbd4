"""Reads a list of staff from CSV or xlsx, one member for each user name."""

import re
from typing import IO, NamedTuple

from ehr.sheets.finding import open_sheet
from ehr.sheets.sheet import Line, SheetError, as_text, folded, tidy

MOST_ROWS = 50_000

_HEADINGS = {  # without spaces, dashes and underscores
    "user": ("user", "username"),
    "role": ("role",),
    "name": ("fullname", "name"),
    "email": ("email", "emailaddress", "mail"),
    "wards": ("wards", "ward"),
    "practitioner": ("practitioner",),
    "organisation": ("org", "organisation", "organization"),
}
_COLUMN_OF = {heading: column for column, headings in _HEADINGS.items() for heading in headings}
_BETWEEN_WARDS = re.compile(r"[;|,\r\n]")  # not a space, which codes such as "4 West" hold
_NOTHING = {"-", "n/a", "#n/a", "nan", "none", "null"}  # as people and programs fill an empty cell
# A number that was rounded or given separators, or an error such as #REF!.
_REFORMATTED = re.compile(r"\d([.,]\d+)?e\+\d+|\d{1,3}([,. ]\d{3})+|#[a-z/0]+[!?]", re.IGNORECASE)


class StaffRow(NamedTuple):
    """One member of staff. An empty text says nothing."""

    line: int
    user: str
    role: str
    name: str
    email: str
    practitioner: str
    organisation: str
    wards: tuple[str, ...] | None  # None if the file has no such column


class StaffList(NamedTuple):
    members: list[StaffRow]
    rejected: list[SheetError]
    ignored: list[str]  # the headings of columns that mean nothing to Wardkey


def read_staff(file: IO[bytes]) -> StaffList:
    """Rows with one user name are one person, in the wards of them all. Raises `SheetError` if nothing can be read."""
    sheet = open_sheet(file, ["role"])
    columns = [_COLUMN_OF.get(re.sub(r"[\s_-]", "", heading)) for heading in sheet.header]
    if "user" not in columns:
        raise SheetError("the header has no column named user", sheet.line)
    if twice := [one for one in _HEADINGS if columns.count(one) > 1]:
        raise SheetError(f"the header has more than one column for the {twice[0]}", sheet.line)
    by_user, rejected = dict[str, list[StaffRow]](), list[SheetError]()
    for count, row in enumerate(sheet.rows(strict=True), 1):
        if count > MOST_ROWS:
            raise SheetError(f"a list of staff has at most {MOST_ROWS:,} rows")
        if isinstance(row, SheetError):
            rejected.append(row)
        else:
            listed = _staff_row(row, columns)
            by_user.setdefault(listed.user or f"line {listed.line}", []).append(listed)
    members, owners = [], dict[tuple[str, str], int]()
    for rows in by_user.values():
        try:
            members.append(_checked(_merged(rows), owners))
        except ValueError as error:
            rejected += [SheetError(str(error), one.line) for one in rows]
    ignored = [heading for heading, column in zip(sheet.header, columns, strict=True) if heading and not column]
    return StaffList(members, rejected, ignored)


def _staff_row(row: Line, columns: list[str | None]) -> StaffRow:
    line, cells = row
    texts = {column: as_text(cell) for column, cell in zip(columns, cells, strict=False) if column}
    user, role, name = (tidy(texts.get(column, "")) for column in ("user", "role", "name"))
    email, practitioner, organisation = (_code(texts.get(one, "")) for one in ("email", "practitioner", "organisation"))
    wards = tuple(filter(None, map(_code, _BETWEEN_WARDS.split(texts["wards"])))) if "wards" in texts else None
    role = re.sub(r"[\s_]", "-", folded(role))
    return StaffRow(line, user.lower(), role, name, email, practitioner, organisation, wards)


def _code(cell: str) -> str:
    """A column of whole numbers with a gap in it is often saved as 1234.0."""
    text = tidy(cell)
    return "" if text.lower() in _NOTHING else re.sub(r"^(\d{4,})[.,]00?$", r"\1", text)


def _merged(rows: list[StaffRow]) -> StaffRow:
    merged = rows[0]
    for column in StaffRow._fields[2:-1]:
        said = {folded(text): text for row in rows if (text := getattr(row, column))}
        if len(said) > 1:
            raise ValueError(f"lines {rows[0].line} and {rows[-1].line} are about one user, and differ in the {column}")
        merged = merged._replace(**{column: next(iter(said.values()), "")})  # type: ignore[arg-type]
    wards = None if merged.wards is None else tuple(ward for row in rows for ward in row.wards or ())
    return merged._replace(wards=wards)


def _checked(member: StaffRow, owners: dict[tuple[str, str], int]) -> StaffRow:
    """`owners` has the line on which each address and each practitioner was first seen."""
    if not (member.user and member.role):
        raise ValueError(f"the {'role' if member.user else 'user'} is empty")
    for what, text in (("user", member.user), ("practitioner", member.practitioner)):
        if _REFORMATTED.fullmatch(text):
            raise ValueError(f"a spreadsheet has reformatted the {what}; format that column as text, and type it again")
    for what, text in (("e-mail address", member.email), ("practitioner", member.practitioner)):
        if text and (first := owners.setdefault((what, folded(text)), member.line)) != member.line:
            raise ValueError(f"line {first} gives another user the same {what}")
    return member
