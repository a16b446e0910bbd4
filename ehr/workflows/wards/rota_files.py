"""Reads a rota from a CSV or xlsx file: a row for each shift, with its user, ward, start and end."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta, tzinfo
from functools import cache
from itertools import islice
from typing import IO, NamedTuple

from django.utils.timezone import get_default_timezone

from ehr.importers.synthea import cells
from ehr.periods import day_of, midnight
from ehr.sheets.cells import BadCell
from ehr.sheets.finding import open_sheet
from ehr.sheets.sheet import SheetError, as_text, tidy
from policies import ledger
from policies.actors import Actor
from policies.models import Account
from policies.wards.rotas import Outcome, Replacing, Shift, check_shift, set_shifts, unfit
from policies.wards.wards import WardError, WardFinder

COLUMNS = ("user", "ward", "start", "end")
MOST_ROWS = 250_000  # half a year for 2,000 staff

_MOMENT = re.compile(
    r"(?:(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?(?P<day>.+?)(?:T|,? ))??"
    r"(?P<h>\d\d?)(?:[:.h]?(?P<m>\d\d)(?::(?P<s>\d\d(?:[.,]\d+)?))?|(?= ?[AP]M))"
    r" ?(?P<half>[AP]M)? ?(?P<zone>Z|UTC|GMT|[+-]\d\d(?::?\d\d)?)?",
    re.IGNORECASE,
)
_DAY_COUNT = re.compile(r"\d{5}([.,]\d+)?")


class Remark(NamedTuple):
    line: int
    reason: str

    def __str__(self) -> str:
        return f"line {self.line}: {self.reason}"


@dataclass
class RotaReport:
    outcomes: Counter[Outcome] = field(default_factory=Counter)
    people: int = 0
    rejected: list[Remark] = field(default_factory=list)
    notices: list[Remark] = field(default_factory=list)

    @property
    def summary(self) -> str:
        counts = ", ".join(f"{self.outcomes[name]:,} {name}" for name in ("created", "unchanged", "removed", "past"))
        return f"Shifts: {counts}, {len(self.rejected):,} rejected. Staff: {self.people:,}."


class _Row(NamedTuple):
    line: int
    user: str
    ward: str
    start: str
    end: str
    day: str  # from the optional column `date`, for a start that is a time alone


def import_rota(*, by: Actor, file: IO[bytes], add: bool = False) -> RotaReport:
    """Raises `SheetError` or `WardError`, and then stores nothing. A row that is wrong is rejected by itself.

    For each person in it, the file replaces their shifts on its wards and its days, unless `add` is set. Someone with a
    rejected row loses none, since that row may be one that they have.
    """
    home = ledger.permissions(by)
    ledger.require(home, "set-rota")
    report = RotaReport()
    rows = _rows(file, report)
    clock = _TimeReader(cell for row in rows for cell in (row.start, row.end, row.day))
    accounts = Account.objects.in_bulk({row.user for row in rows}, field_name="username")
    faults = {name: unfit(account, home.context.policy) for name, account in accounts.items()}
    ward_of, shifts, doubtful = cache(WardFinder().require), [], set()
    unread = bool(report.rejected)  # nobody can tell whose those rows were
    for row in rows:
        try:
            if empty := [name for name in COLUMNS if not getattr(row, name)]:
                raise WardError(f"the {empty[0]} is empty")
            if fault := faults.get(row.user, f"there is no user {row.user[:150]!r}"):
                raise WardError(fault)
            (start, end), twice = clock.shift(row)
            check_shift(start, end)
            shifts.append(Shift(accounts[row.user].id, ward_of(row.ward), start, end))
            if twice:
                report.notices.append(
                    Remark(row.line, "that time comes twice as the clocks go back; the shift has both")
                )
        except WardError as error:
            report.rejected.append(Remark(row.line, str(error)))
            doubtful.add(row.user)
    if shifts:
        starts = [shift.start for shift in shifts]
        days = midnight(day_of(min(starts))), midnight(day_of(max(starts)) + timedelta(1))
        sure = {one.id for name, one in accounts.items() if name not in doubtful and not (add or unread)}
        report.outcomes = set_shifts(
            by=by, shifts=shifts, replacing=Replacing(sure, {one.ward for one in shifts}, days)
        )
        report.people = len({shift.account for shift in shifts})
    report.rejected.sort()
    return report


def _rows(file: IO[bytes], report: RotaReport) -> list[_Row]:
    sheet = open_sheet(file, COLUMNS)
    places = [sheet.header.index(name) if name in sheet.header else None for name in (*COLUMNS, "date")]
    found = list(islice(sheet.rows(), MOST_ROWS + 1))
    if not 0 < len(found) <= MOST_ROWS:
        raise SheetError(f"a rota has between 1 and {MOST_ROWS:,} rows below its header")
    rows = []
    for one in found:
        if isinstance(one, SheetError):
            report.rejected.append(Remark(one.line, one.cause))
        else:
            user, *rest = ("" if place is None else tidy(as_text(one[1][place])) for place in places)
            rows.append(_Row(one[0], user.lower(), *rest))
    return rows


class _TimeReader:
    """Reads a file's dates and times. They are in the hospital's time zone, unless they give an offset."""

    decimal_mark, comma_separated = None, False  # as `cells.Conventions` asks

    def __init__(self, written: Iterable[str]) -> None:
        days = (found["day"] or "" if (found := _MOMENT.fullmatch(cell[:64])) else cell for cell in set(written))
        orders = set(map(cells.shows_day_first, days)) - {None}
        self.day_first = orders.pop() if len(orders) == 1 else None
        self._read = cache(self._read_once)

    def shift(self, row: _Row) -> tuple[tuple[int, int], bool]:
        """Also says whether either time is one that the clocks show twice. The shift is then the longer."""
        start = self._read("start", row.start, self._day("date", row.day) if row.day else None)
        end = self._read("end", row.end, start.date())
        if end <= start and not _has_day(row.end):
            end += timedelta(days=1)  # on the wall clock, so a night in which the clocks change is 11 or 13 hours
        first, last = ([_milliseconds(one.replace(fold=fold)) for fold in (0, 1)] for one in (start, end))
        # A time that the clocks skip is read by the clock as it stood before: half past two is then half past three.
        return (first[0], max(last)), first[0] < first[1] or last[0] < last[1]

    def _read_once(self, column: str, cell: str, otherwise: date | None) -> datetime:
        parts = _MOMENT.fullmatch(cell) if len(cell) <= 64 else None
        if _DAY_COUNT.fullmatch(cell):
            raise WardError(f"the {column} is a spreadsheet's count of days; format the column as a date and time")
        if parts is None or not (day := self._day(column, parts["day"]) if parts["day"] else otherwise):
            raise WardError(f"the {column} is not a date with a time; write it like 2031-03-14 07:00")
        hour, minute, seconds = int(parts["h"]), int(parts["m"] or 0), float((parts["s"] or "0").replace(",", "."))
        if minute > 59 or seconds >= 60 or (hour, minute) > ((12, 59) if parts["half"] else (24, 0)):
            raise WardError(f"the {column} is a time that doesn't exist")
        if parts["half"]:
            hour = hour % 12 + 12 * (parts["half"].upper() == "PM")
        # A workbook keeps a time as a fraction of a day, which can fall just short of the second.
        since_midnight = timedelta(hours=hour, minutes=minute, seconds=round(seconds))
        return datetime(day.year, day.month, day.day, tzinfo=_zone(column, parts["zone"])) + since_midnight

    def _day(self, column: str, cell: str) -> date:
        try:
            day = date.fromisoformat(cells.day(cell, self))
        except BadCell as error:
            raise WardError(f"the {column} {error}") from None
        if not 2000 <= day.year < 2200:
            raise WardError(f"the {column} is in the year {day.year}")
        return day


def _has_day(cell: str) -> bool:
    return bool((parts := _MOMENT.fullmatch(cell)) and parts["day"])


def _zone(column: str, offset: str | None) -> tzinfo:
    if not offset:
        return get_default_timezone()
    try:
        return datetime.fromisoformat(f"2000-01-01T00:00{offset if offset[0] in '+-' else 'Z'}").tzinfo or UTC
    except ValueError:
        raise WardError(f"the {column} has an offset that doesn't exist") from None


def _milliseconds(moment: datetime) -> int:
    return int(moment.timestamp()) * 1000
