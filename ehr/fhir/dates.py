"""Which element dates a record, and FHIR dates as spans of time.

A value stands for all of its year, month, day, second or millisecond.
"""

import re
from calendar import monthrange
from datetime import UTC, datetime, timedelta, tzinfo
from functools import lru_cache
from typing import Any

from ehr.fhir.codec import Resource

# Milliseconds since 1970. The start is inclusive, the end exclusive, and None leaves that side open.
Span = tuple[int | None, int | None]

# When it happened comes before when it was written down. Consents for a period go by the first that a record has.
_DATE_ELEMENTS = (
    *("effectiveDateTime", "effectivePeriod", "effectiveInstant", "performedDateTime", "performedPeriod"),
    *("occurrenceDateTime", "occurrencePeriod", "occurredDateTime", "occurredPeriod", "onsetDateTime", "onsetPeriod"),
    *("billablePeriod", "period", "authoredOn", "whenHandedOver", "date", "dateTime", "started", "start", "startDate"),
    *("createdDateTime", "recordedDate", "recorded", "dateAsserted", "authored", "issued", "sent", "created"),
)
_RANK = {name: rank for rank, name in enumerate(_DATE_ELEMENTS)}

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)
_DATE = re.compile(r"(\d{4})(?:-(\d\d)(?:-(\d\d))?)?", re.ASCII)
_TIME = re.compile(r"(\d{4}-\d\d-\d\dT\d\d:\d\d)(?::([0-5]\d|60)(?:\.(\d{1,9}))?)?(Z|[+-]\d\d:[0-5]\d)?", re.ASCII)
_MALFORMED = "not a FHIR date, such as 2024, 2024-05, 2024-05-17 or 2024-05-17T09:30:00Z"


def date_elements(resource: Resource) -> list[str]:
    """The names of the elements that can date this record, best first. Each holds a date or a Period."""
    return sorted(filter(_RANK.__contains__, resource), key=_RANK.__getitem__)


def record_span(resource: Resource, zone: tzinfo) -> Span | None:
    """The record's date, or None if it has none or the best one can't be read."""
    value = resource[names[0]] if (names := date_elements(resource)) else None
    try:
        if type(value) is str:
            return span(value, zone)
        return period(value, zone) if type(value) is dict else None
    except ValueError:
        return None


@lru_cache(maxsize=1024)  # the records of one visit share their dates
def span(text: str, zone: tzinfo = UTC) -> tuple[int, int]:
    """A value with no offset is in `zone`. The ValueError for a malformed one doesn't quote it."""
    try:
        if match := _TIME.fullmatch(text):
            return _time_span(match, zone)
        if match := _DATE.fullmatch(text):
            return _date_span(match, zone)
    except ValueError:
        pass  # well formed, but no such day or hour
    raise ValueError(_MALFORMED)


@lru_cache(maxsize=256)  # the records of one write share their time
def instant(milliseconds: int) -> str:
    return (_EPOCH + milliseconds * _MILLISECOND).isoformat("T", "milliseconds")


def period(element: dict[str, Any], zone: tzinfo = UTC) -> Span:
    """A FHIR Period, whose end is inclusive: one that ends on 2022-12-31 lasts until that day is over."""
    first, last = element.get("start"), element.get("end")
    if not isinstance(first, str | None) or not isinstance(last, str | None):
        raise ValueError(_MALFORMED)
    start = None if first is None else span(first, zone)[0]
    end = None if last is None else span(last, zone)[1]
    if start is not None and end is not None and end <= start:
        raise ValueError("the period ends before it starts")
    return start, end


def _date_span(match: re.Match[str], zone: tzinfo) -> tuple[int, int]:
    year, month, day = int(match[1]), match[2], match[3]
    first = datetime(year, int(month or 1), int(day or 1), tzinfo=zone)
    last_month = int(month or 12)
    # Counted from the last second, as there is no day after 9999-12-31, which many systems write for "never".
    last = datetime(year, last_month, int(day or monthrange(year, last_month)[1]), 23, 59, 59, tzinfo=zone, fold=1)
    return _milliseconds(first), _milliseconds(last) + 1000


def _time_span(match: re.Match[str], zone: tzinfo) -> tuple[int, int]:
    minute, second, fraction, offset = match.groups("")
    moment = datetime.fromisoformat(minute + offset)
    start = _milliseconds(moment if offset else moment.replace(tzinfo=zone))
    if not second:
        return start, start + 60_000
    start += int(second) * 1000 + int(fraction[:3].ljust(3, "0"))
    return start, start + 10 ** (3 - len(fraction[:3]))


def _milliseconds(moment: datetime) -> int:
    return (moment - _EPOCH) // _MILLISECOND
