"""What all reports share. A report's page and its CSV are made from the same rows."""

from collections.abc import Iterable, Sequence
from datetime import date, datetime
from typing import Any, NamedTuple

from django.http import HttpRequest, StreamingHttpResponse
from django.utils.timezone import get_current_timezone, localtime

from wardkey.portal.downloads import Cell, csv_download

Value = str | int | date | datetime
Row = Sequence[Value]


def wants_csv(request: HttpRequest) -> bool:
    return request.GET.get("as") == "csv"


class Sheet(NamedTuple):
    title: str
    file: str
    columns: Sequence[str]

    def csv(self, request: HttpRequest, rows: Iterable[Row]) -> StreamingHttpResponse:
        return csv_download(request, self.file, self.columns, ([_saved(one) for one in row] for row in rows))

    def context(self, rows: Iterable[Row]) -> dict[str, Any]:
        cells = [
            [(column, _shown(one), isinstance(one, date)) for column, one in zip(self.columns, row, strict=True)]
            for row in rows
        ]
        return {"sheet": self, "rows": cells, "made": _shown(localtime()), "zone": get_current_timezone()}


def _saved(value: Value) -> Cell:
    if isinstance(value, datetime):
        return value.isoformat(timespec="seconds")
    return value.isoformat() if isinstance(value, date) else value


def _shown(value: Value) -> Cell:
    if isinstance(value, datetime):
        return f"{value.day} {value:%b %Y, %H:%M}"
    return f"{value.day} {value:%b %Y}" if isinstance(value, date) else value
