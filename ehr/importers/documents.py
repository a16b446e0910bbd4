"""Reads the JSON documents in a file: a single one, an array, or one on each line. The content decides which."""

import io
import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any, NamedTuple

import msgspec

from ehr.fhir.codec import TOO_DENSE, decode, is_too_dense
from ehr.fhir.references import TooDeep
from ehr.importers.files import File, Unpackable
from ehr.importers.report import Remark
from ehr.metadata.submissions import Place

LARGEST_DOCUMENT = 512 * 2**20
MOST_EMPTY_LINES = 100_000  # in a row
_LINES_TO_TELL = 1000  # a file whose first lines hold no resource is not a file of resources

_BY_LINE = (".ndjson", ".jsonl", ".ldjson")
_NO_RESOURCE = "not a FHIR resource: it has no resourceType"
_TOO_LARGE = f"a single document may have {LARGEST_DOCUMENT >> 20} MB; split it, or export NDJSON"


class NoRecords(Exception):
    """The file is readable, but holds something other than FHIR JSON."""


class JsonDocument(NamedTuple):
    place: Place
    resource: dict[str, Any]


def looks_like_json(file: File) -> bool:
    with file.text() as stream:
        start = stream.read(4096).lstrip()
    return bool(start) and (file.suffix in (".json", *_BY_LINE) or start[0] == "{" or bool(re.match(r"\[\s*\{", start)))


def documents_in(file: File) -> Iterator[JsonDocument | Remark]:
    """Raises `NoRecords` at once if the file's first lines hold no resource."""
    found = _parsed(file)
    first = list(islice(_through_first_document(found), _LINES_TO_TELL))
    if all(isinstance(one, Remark) and one.reason.endswith(_NO_RESOURCE) for one in first):
        raise NoRecords
    return chain(first, found)


def _through_first_document(found: Iterator[JsonDocument | Remark]) -> Iterator[JsonDocument | Remark]:
    for one in found:
        yield one
        if isinstance(one, JsonDocument):
            return


def _parsed(file: File) -> Iterator[JsonDocument | Remark]:
    with file.text() as stream:
        filled = _filled_lines(stream)
        number, line = next(filled, (1, ""))
        if len(line) > LARGEST_DOCUMENT:
            yield Remark(file.name, number, _TOO_LARGE)
            return
        # Pretty-printed JSON opens with a bare bracket; no line of NDJSON is one.
        if line.strip() in ("{", "[") or (file.suffix not in _BY_LINE and not _is_complete_json(line)):
            yield from documents_of(Place(file.name, number), _with_the_rest(line, stream))
            return
        for number, line in chain([(number, line)], filled):  # noqa: B020
            # Files that were joined end to end keep each one's byte-order mark.
            yield from documents_of(Place(file.name, number), line.removeprefix("\ufeff"))
            if len(line) > LARGEST_DOCUMENT:
                return


def _filled_lines(stream: io.TextIOWrapper) -> Iterator[tuple[int, str]]:
    last = 0
    for number, line in enumerate(iter(lambda: stream.readline(LARGEST_DOCUMENT + 1), ""), 1):
        if not line.isspace():
            yield (last := number), line
        elif number - last > MOST_EMPTY_LINES:
            raise Unpackable(f"it has over {MOST_EMPTY_LINES:,} empty lines in a row")


def _with_the_rest(line: str, stream: io.TextIOWrapper) -> str:
    """Reads in pieces, because one large read would allocate its full size however small the file is."""
    pieces, size = [line], len(line)
    while size <= LARGEST_DOCUMENT and (piece := stream.read(2**20)):
        pieces.append(piece)
        size += len(piece)
    return "".join(pieces)


def _is_complete_json(line: str) -> bool:
    try:
        msgspec.json.decode(line.encode(errors="replace"), type=msgspec.Raw)
    except (msgspec.DecodeError, RecursionError):
        return False
    return True


def documents_of(place: Place, text: str) -> Iterator[JsonDocument | Remark]:
    """The resource in one JSON value, or those in an array. It yields at least one thing."""
    if len(text) > LARGEST_DOCUMENT:
        yield Remark.at(place, _TOO_LARGE)
        return
    try:
        if is_too_dense(data := text.encode()):
            yield Remark.at(place, TOO_DENSE)
            return
        value = decode(data)
    except UnicodeError as error:
        before = text[: getattr(error, "start", 0)]
        yield Remark(place.file, place.line + before.count("\n"), "not UTF-8 text, which FHIR JSON must be")
    except msgspec.DecodeError as error:
        cause, _, offset = str(error).removeprefix("JSON is malformed: ").partition(" (byte ")
        if cause == "trailing characters":
            cause = "more follows the first value; put each resource on a line of its own, or all in an array"
        before_fault = data[: int(offset.rstrip(")"))] if offset else data.rstrip()
        column = len(before_fault.rpartition(b"\n")[2].decode(errors="ignore")) + 1
        yield Remark(place.file, place.line + before_fault.count(b"\n"), f"not valid JSON at column {column}: {cause}")
    except RecursionError:
        yield Remark.at(place, TooDeep.reason)
    except ArithmeticError:
        yield Remark.at(place, "it holds a number that is out of range")
    else:
        is_array = type(value) is list and bool(value)
        for number, item in enumerate(value if is_array else [value]):
            at = place._replace(entry=f"[{number}]") if is_array else place
            if type(item) is dict and "resourceType" in item:
                yield JsonDocument(at, item)
            else:
                yield Remark.at(at, _NO_RESOURCE)
