"""Files that the portal hands out. No file's name says whose it is."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

from django.http import HttpRequest, StreamingHttpResponse
from django.utils.http import content_disposition_header
from django.utils.timezone import localdate

from ehr.spreadsheets import csv_lines
from wardkey.web import disclosing

Cell = str | int


def download(content: Iterable[bytes], content_type: str, name: str, extension: str) -> StreamingHttpResponse:
    saved_as = content_disposition_header(True, f"{name}-{localdate()}.{extension}")
    return StreamingHttpResponse(content, content_type=content_type, headers={"Content-Disposition": saved_as})


def csv_download(
    request: HttpRequest, name: str, header: Sequence[str], rows: Iterable[Sequence[Cell]]
) -> StreamingHttpResponse:
    """Streams a report as CSV. The caller must have asked the gate already.

    Every row has the disclosure reference, so that an excerpt has it too.
    """
    reference = disclosing.reference(request)
    marked = ([*row, reference] for row in rows)
    return download(_lines(chain([[*header, "Disclosure reference"]], marked)), "text/csv; charset=utf-8", name, "csv")


def _lines(rows: Iterable[Sequence[Cell]]) -> Iterator[bytes]:
    yield "\ufeff".encode()  # without it, Excel reads UTF-8 as another encoding
    for line in csv_lines(rows, for_people=True):
        yield line.encode()
