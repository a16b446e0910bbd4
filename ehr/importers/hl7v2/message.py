"""Reads the bytes of one message as segments and fields. A field is split only when it is asked for."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import cache
from itertools import islice

from ehr.importers.hl7v2.encoding import CONTROLS, Encoding, codec_of
from ehr.importers.hl7v2.faults import BadMessage, Condition, Location, Notice

LARGEST_MESSAGE = 32 * 2**20  # bytes; it leaves room for a document of 24 MB in Base64
MOST_SEGMENTS = 20_000
MOST_REPETITIONS = 500  # in a segment, but for the lines of a text
MOST_PARTS = 1_000_000  # lines, fields, repetitions and components, in a whole message
MOST_NOTICES = 20
TOO_LARGE = f"a message may have {LARGEST_MESSAGE >> 20} MB"

NULL = '""'  # "delete what you hold", where an empty field means "no change"
PADDING = b"\xef\xbb\xbf\x00\x0b\x1a\x1c \t\r\n"  # before a message: a byte order mark, MLLP's frame or blank lines

_HEADER = re.compile(rb"MSH([!-/:-@\[-`{-~])([!-/:-@\[-`{-~]{1,5}?)\1")
_NAME = re.compile(r"[A-Z][A-Z0-9]{2}")
_LINE_END = re.compile(r"\r\n|\r|\n")
_FREE_TEXT = {"OBX": 5, "NTE": 3}  # the fields in which senders leave line breaks unescaped
_UNDECODED = re.compile("[\udc80-\udcff]")


class Field:
    """A field, one repetition of it, or a component. Its parts count from 1, and one that is absent is empty."""

    __slots__ = ("_encoding", "_is_component", "_parts", "raw")

    def __init__(self, raw: str, encoding: Encoding, *, is_component: bool = False) -> None:
        self.raw, self._encoding, self._is_component = raw, encoding, is_component
        self._parts: list[str] | None = None

    def __bool__(self) -> bool:
        """Whether it says anything, if only that it is null."""
        if not self.raw:
            return False
        own = self._encoding
        return bool(self.raw.strip(f" {own.component}{own.repetition}{own.subcomponent}"))

    def __getitem__(self, number: int) -> "Field":
        """A part of the first repetition."""
        return Field(raw, self._encoding, is_component=True) if self.raw and (raw := self._part(number)) else _EMPTY

    def get(self, number: int = 1) -> str:
        """A part as text. An ampersand in a component stays, since senders seldom escape it."""
        part = self.raw and self._part(number).strip()
        if self._encoding.escape in part:
            return self._encoding.unescaped(part).strip()
        return "" if part == NULL else part

    @property
    def code(self) -> str:
        return self.raw and self.get().upper()

    @property
    def is_null(self) -> bool:
        return NULL in self.raw and not Field(self.raw.replace(NULL, ""), self._encoding)

    @property
    def repetitions(self) -> list["Field"]:
        """Those that hold a value."""
        if not self.raw:
            return []
        each = [Field(raw, self._encoding) for raw in self.raw.split(self._encoding.repetition)]
        return [one for one in each if one and not one.is_null]

    @property
    def text(self) -> str:
        """All of it as free text, with a line for each repetition."""
        own = self._encoding
        return "" if self.is_null or not self else own.unescaped(self.raw.replace(own.repetition, "\n")).rstrip()

    def _part(self, number: int) -> str:
        if self._parts is None:
            own = self._encoding
            separator = own.subcomponent if self._is_component else own.component
            self._parts = self.raw.partition(own.repetition)[0].split(separator)
        return self._parts[number - 1] if number <= len(self._parts) else ""


_EMPTY = Field("", Encoding())


class Segment:
    __slots__ = ("_fields", "_location", "encoding", "name")

    def __init__(self, text: str, encoding: Encoding, location: Location) -> None:
        self.name, self.encoding, self._location = location.segment, encoding, location
        self._fields = [Field(raw, encoding) if raw else _EMPTY for raw in text.split(encoding.field)]
        if self.name == "MSH":
            self._fields.insert(1, Field(encoding.field, encoding))

    def __getitem__(self, number: int) -> Field:
        return self._fields[number] if number < len(self._fields) else _EMPTY

    def __bool__(self) -> bool:
        """Whether it holds more than its set id."""
        return any(self._fields[2:])

    def at(self, field: int = 0) -> Location:
        return self._location._replace(field=field) if field else self._location


@cache
def absent(name: str) -> Segment:
    """Stands in for an optional segment. All of its fields are empty."""
    return Segment(name, Encoding(), Location(name))


class Message:
    """Raises `BadMessage`. `codec` applies if MSH-18 is empty. If it is `certain`, it overrides MSH-18."""

    def __init__(self, data: bytes, codec: str = "utf-8", *, certain: bool = False) -> None:
        if len(data) > LARGEST_MESSAGE:
            raise BadMessage(Location(), TOO_LARGE, Condition.TOO_LONG)
        data = data.lstrip(PADDING)
        header = _header_of(data)
        self.encoding = header.encoding._replace(codec=codec if certain else _codec(header, codec, data.isascii()))
        self.notices: list[Notice] = []
        text = CONTROLS.sub(" ", data.decode(self.encoding.codec, "surrogateescape"))
        _check_size(text, self.encoding)
        joined = list(islice(self._joined(_LINE_END.split(text.rstrip())), MOST_SEGMENTS + 1))
        if len(text) > MOST_REPETITIONS:
            _check_counts(joined, self.encoding)
        self.text = "\r".join(line for line, _ in joined)  # the same whatever its line ends were
        self.segments = [Segment(line, self.encoding, location) for line, location in joined]
        self.header = self.segments[0]
        if not text.isascii():
            self._check_decoded(joined)

    def first(self, name: str) -> Segment:
        return next((one for one in self.segments if one.name == name), None) or absent(name)

    def notice(self, location: Location, reason: str) -> None:
        if len(self.notices) < MOST_NOTICES and (notice := Notice(location, reason)) not in self.notices:
            self.notices.append(notice)

    def _joined(self, lines: list[str]) -> Iterator[tuple[str, Location]]:
        """Each segment's text, with the lines that continue it."""
        separator, seen = self.encoding.field, Counter(["MSH"])
        pieces, location, fields = [lines[0]], Location(), 0
        for number, line in enumerate(lines[1:], 1):
            start = line.lstrip(" \t\ufeff")
            if start.startswith(f"ADD{separator}"):
                pieces.append(start[4:])
            elif start[3:4] == separator and _NAME.match(start):
                yield "".join(pieces).rstrip(), location
                seen[name := start[:3]] += 1
                pieces, location, fields = [start], Location(name, seen[name], 0, number), 0
                if name == "MSH":
                    raise BadMessage(location, "send each message in a frame of its own", Condition.SEGMENT)
            elif fields == _FREE_TEXT.get(location.segment):
                pieces.append(f"\n{line}")
            elif separator in line:
                reason = "the next line is no segment; a line may have been wrapped, or a line break not escaped"
                raise BadMessage(location, reason, Condition.SEGMENT)
            else:
                if start.strip() and not _NAME.fullmatch(start.strip()):
                    self.notice(location, "the next line is no segment, and was skipped")
                continue
            fields += pieces[-1].count(separator)
        yield "".join(pieces).rstrip(), location

    def _check_decoded(self, joined: list[tuple[str, Location]]) -> None:
        for line, location in joined:
            if wrong := _UNDECODED.search(line):
                field = line.count(self.encoding.field, 0, wrong.start()) + (location.segment == "MSH")
                reason = f"the text is not {self.encoding.codec.upper()}; name its character set in MSH-18"
                raise BadMessage(location._replace(field=field), reason)


def header_if_any(data: bytes) -> Segment:
    """The MSH segment alone, which is enough to answer even a message that can't be read."""
    try:
        return _header_of(data)
    except BadMessage:
        return absent("MSH")


def _header_of(data: bytes) -> Segment:
    """It is read byte for byte, since it names the character set."""
    line = re.match(rb"[^\r\n]{0,8192}", data[: 2**16].lstrip(PADDING))[0]  # type: ignore[index]
    if not line.startswith(b"MSH"):
        advice = "; send a batch's messages one by one, or import it" if line.startswith((b"FHS", b"BHS")) else ""
        raise BadMessage(Location(), f"a message begins with an MSH segment{advice}", Condition.SEGMENT)
    delimiters = b"".join(found.groups()).decode() if (found := _HEADER.match(line)) else ""
    if not delimiters or len(set(delimiters)) < len(delimiters):
        raise BadMessage(Location(field=2), "the delimiters must be distinct punctuation marks, as in |^~\\&|")
    encoding = Encoding._make([*delimiters.ljust(6, "\0"), "latin-1"])
    return Segment(CONTROLS.sub(" ", line.decode("latin-1")), encoding, Location())


def _codec(header: Segment, default: str, is_ascii: bool) -> str:
    """The first repetition is the main character set, and a later one is what its escape sequences switch to."""
    codecs = [codec_of(one.get()) for one in header[18].repetitions]
    if None in codecs and not is_ascii:
        raise BadMessage(header.at(18), "this character set is not known; send UNICODE UTF-8", Condition.TABLE_VALUE)
    return "iso2022_jp_ext" if "iso2022_jp_ext" in codecs else next(filter(None, codecs), default)


def _check_size(text: str, encoding: Encoding) -> None:
    separators = ("\r", "\n", *encoding[:3], encoding.subcomponent)
    if len(text) > MOST_PARTS and sum(map(text.count, separators)) > MOST_PARTS:
        reason = f"a message may have {MOST_PARTS:,} lines, fields and components"
        raise BadMessage(Location(), reason, Condition.TOO_LONG)


def _check_counts(joined: list[tuple[str, Location]], encoding: Encoding) -> None:
    if len(joined) > MOST_SEGMENTS:
        raise BadMessage(Location(), f"a message may have {MOST_SEGMENTS:,} segments", Condition.TOO_LONG)
    for line, location in joined:
        repetitions, text = line.count(encoding.repetition), _FREE_TEXT.get(location.segment)
        if repetitions > MOST_REPETITIONS and text:
            segment = Segment(line, encoding, location)
            if location.segment == "NTE" or segment[2].code in ("TX", "FT", "ST", "ED"):
                repetitions -= segment[text].raw.count(encoding.repetition)
        if repetitions > MOST_REPETITIONS:
            raise BadMessage(location, f"a segment may have {MOST_REPETITIONS} repetitions", Condition.TOO_LONG)
