"""Files that the portal hands out. No file's name says whose it is."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

from django.http import HttpRequest, StreamingHttpResponse
from django.utils.http import content_disposition_header
from django.utils.timezone import localdate

from wardkey import disclosing

Cell = str | int

# What a spreadsheet would run as a formula, in full-width signs too, or would take for a number and round or strip.
_NOT_TAKEN_AS_TEXT = re.compile(r"\s*(?:[=+\-@\uff1d\uff0b\uff0d\uff20]|[\d.,]+(?:[eE][+-]?\d+)?\s*\Z)")


def download(content: Iterable[bytes], content_type: str, name: str, extension: str) -> StreamingHttpResponse:
    saved_as = content_disposition_header(True, f"{name}-{localdate()}.{extension}")
    return StreamingHttpResponse(content, content_type=content_type, headers={"Content-Disposition": saved_as})


def csv_download(
    request: HttpRequest, name: str, header: Sequence[str], rows: Iterable[Sequence[Cell]]
) -> StreamingHttpResponse:
    """The one way out for a report's CSV. It streams, so the caller has asked the gate before it calls this.

    Every row has the disclosure reference, so that an excerpt has it too.
    """
    reference = disclosing.reference(request)
    marked = ([*row, reference] for row in rows)
    return download(_lines(chain([[*header, "Disclosure reference"]], marked)), "text/csv; charset=utf-8", name, "csv")


def _lines(rows: Iterable[Sequence[Cell]]) -> Iterator[bytes]:
    yield "\ufeff".encode()  # without it, Excel reads UTF-8 as another encoding
    for row in rows:
        line = io.StringIO()
        csv.writer(line, quoting=csv.QUOTE_NONNUMERIC).writerow(map(_as_text, row))
        yield line.getvalue().encode()


def _as_text(cell: Cell) -> Cell:
    return f"'{cell}" if isinstance(cell, str) and _NOT_TAKEN_AS_TEXT.match(cell) else cell
