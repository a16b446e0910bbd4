"""A text less some passages, tidied so that no gap, stray comma or skipped number shows where they were."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from difflib import SequenceMatcher
from itertools import accumulate
from typing import NamedTuple

Span = tuple[int, int]

_NEAR = 120  # characters that are looked at on either side of a cut
_MARKER = r"(?:[•·▪◦*\u2013-]|\(?#?\d{1,2}[.)])"
_CAPITALS = r"[A-Z][A-Z/&' -]{1,60}:"
_TITLE = r"(?:#{1,6} [^\r\n]{1,80}|[A-Z][A-Z /&,'-]{1,60}:?)"

_BETWEEN = re.compile(rf"(?:[\s,;.]|\b(?:and|or)\b|{_MARKER})*")
_NEXT_SEPARATOR = re.compile(r"[ \t]*[,;]\s*(?:(?:and|or)\s+)?|\s+(?:and|or)\s+")
_LAST_SEPARATOR = re.compile(r"(?:(?<![.:!?\s])[,;]\s*(?:(?:and|or)\s+)?|(?<![\s,;])\s+(?:and|or)\s+)\Z")
_SENTENCE_BEGINS = re.compile(rf"(?:\A|[\r\n]|[.!?:][\"')\]]*[\s,]|{_MARKER})[\s,]*\Z")
_OWN_MARKER = re.compile(rf"(?:\A|(?<=[\s,:])){_MARKER}[ \t]*\Z")
_OWN_LABEL = re.compile(rf"(?:{_CAPITALS}|(?:\A|(?<=[\r\n])|(?<=[.•-] ))[A-Z][\w/&' -]{{0,40}}:)[ \t,]*\Z")
_OWN_LEAD_IN = re.compile(r"(?<![^\r\n])[^\r\n]{1,100}:[ \t]*\r?\n\Z")
_OWN_TITLE = re.compile(rf"(?<![^\r\n]){_TITLE}[ \t]*\r?\n\s*\Z")
_NEXT_MARKER = re.compile(rf"\s*{_MARKER}\s")
_NEXT_HEADING = re.compile(rf"\s*(?:\Z|{_CAPITALS}|{_TITLE}[ \t]*(?:\r?\n|\Z))")
_NEXT_LABEL = re.compile(r"[A-Z][\w/&' -]{0,40}:")
_PARAGRAPH_ENDS = re.compile(r"(?<=\.),")  # in dictation that has had its line breaks turned into commas
_AFTER_A_SENTENCE = re.compile(r"(?<=[^\s,:\d]\.) +\Z|(?<=\.\d\.) +\Z")
_STOP = re.compile(r"[.!?]*[ \t,]*")
_LINE_ENDS = re.compile(r"[ \t]*(?:\r\n|[\r\n]|\Z)")
_BLANK_LINES = re.compile(r"(?:[ \t]*\r?\n)*")
_NUMBER = re.compile(r"(?:\A|(?<=[\r\n(#])|(?<=[.,:] )|(?<=[.,:]  )|(?<=[.:],))\d{1,2}(?=[.)]\s)")


class Change(NamedTuple):
    start: int
    end: int
    instead: str = ""


class Excerpt:
    """`text` is the original with some spans changed. Places and edits in it can be taken back to the original."""

    def __init__(self, original: str, changes: Iterable[Change]) -> None:
        self._original, self._changes = original, sorted(changes)
        ends = [0, *(change.end for change in self._changes)]
        kept = [original[end : change.start] for end, change in zip(ends, self._changes, strict=False)]
        parts = [piece for words, change in zip(kept, self._changes, strict=True) for piece in (words, change.instead)]
        self.text = "".join([*parts, original[ends[-1] :]])
        self._places = list(accumulate(map(len, parts)))[::2]  # where each change begins in `text`

    def in_original(self, place: int, *, is_end: bool = False) -> int:
        """Maps an offset in `text` to the original. An offset inside a change moves to the edge of that change."""
        number = bisect_right(self._places, place - is_end) - 1
        if number < 0:
            return place
        change, past = self._changes[number], place - self._places[number] - len(self._changes[number].instead)
        return change.end + past if past >= 0 else change.end if is_end else change.start

    def in_text(self, place: int, *, is_end: bool = False) -> int:
        number = bisect_right(self._changes, place - is_end, key=lambda change: change.start) - 1
        if number < 0:
            return place
        change, start = self._changes[number], self._places[number]
        if place < change.end and not is_end:
            return start
        return start + len(change.instead) + max(place - change.end, 0)

    def restored(self, edited: str) -> str:
        """An edit of `text`, with what was cut put back beside the words that it stood beside."""
        blocks, back = _common_blocks(self.text, edited), []
        for place, change in zip(self._places, self._changes, strict=True):
            old, new, size = blocks[bisect_right(blocks, place, key=lambda block: block[0]) - 1]
            at, hidden = new + min(place - old, size), self._original[change.start : change.end]
            if place + len(change.instead) <= old + size:
                back.append(Change(at, at + len(change.instead), hidden))
            elif not change.instead:
                back.append(Change(at, at, hidden))
        pieces, end = list[str](), 0
        for change in back:
            pieces += edited[end : change.start], change.instead
            end = max(end, change.end)
        return "".join([*pieces, edited[end:]])


def _common_blocks(old: str, new: str) -> list[tuple[int, int, int]]:
    """Where each run that the two share begins in each, and its length. They are compared by clause."""
    first, second = (re.findall(r"[^.,;\n]+|.", side, re.DOTALL) for side in (old, new))
    before, after = ([0, *accumulate(map(len, side))] for side in (first, second))
    shared = SequenceMatcher(None, first, second).get_matching_blocks()
    return [(0, 0, 0), *((before[a], after[b], before[a + size] - before[a]) for a, b, size in shared)]


def without(text: str, passages: Iterable[Span]) -> Excerpt:
    cuts: list[Change] = []
    capitals = []
    for start, end in _joined(text, passages):
        floor = cuts[-1].end if cuts else 0
        cut = _widened(text, max(start, floor), max(end, floor), floor)
        if text[start].isupper() and text[cut.end : cut.end + 1].islower() and _begins_sentence(text, cut.start, 0):
            capitals.append(Change(cut.end, cut.end + 1, text[cut.end].upper()))
        cuts.append(cut)
    ends = [cut.end for cut in cuts]

    def is_cut(place: int) -> bool:
        return (number := bisect_right(ends, place)) < len(cuts) and cuts[number].start <= place

    mended = [*capitals, *_renumbered(text, is_cut)] if cuts else []
    return Excerpt(
        text, [*cuts, *(change for change in mended if not is_cut(change.start) and not is_cut(change.end - 1))]
    )


def _joined(text: str, passages: Iterable[Span]) -> list[Span]:
    """Joins passages that have only punctuation or a conjunction between them."""
    joined: list[Span] = []
    for start, end in sorted((start, min(end, len(text))) for start, end in passages if start < len(text)):
        if joined and (start <= joined[-1][1] or _BETWEEN.fullmatch(text, joined[-1][1], start)):
            joined[-1] = joined[-1][0], max(end, joined[-1][1])
        else:
            joined.append((start, end))
    return joined


def _before(pattern: re.Pattern[str], text: str, place: int, floor: int) -> int | None:
    """Where a match that ends at `place` begins."""
    match = pattern.search(text, max(floor, place - _NEAR), place)
    return match.start() if match else None


def _after(pattern: re.Pattern[str], text: str, place: int) -> int | None:
    match = pattern.match(text, place)
    return match.end() if match else None


def _begins_sentence(text: str, place: int, floor: int) -> bool:
    return _before(_SENTENCE_BEGINS, text, place, floor) is not None


def _widened(text: str, start: int, end: int, floor: int) -> Change:
    """Extends a cut over the punctuation, list marker and heading that would otherwise be left alone."""
    is_closed = text[start:end].rstrip("\"')] ").endswith((".", "!", "?"))
    following = None if is_closed else _after(_NEXT_SEPARATOR, text, end)
    if (separator := _before(_LAST_SEPARATOR, text, start, floor)) is not None:
        return Change(separator, end - (text[end - 1] == "." and not _NEXT_SEPARATOR.match(text, end)))
    if following is not None:
        return Change(start, following)
    if not _begins_sentence(text, start, 0):
        return Change(start - (start > floor and text[start - 1] == " "), end - (text[end - 1] == "."))
    if _PARAGRAPH_ENDS.match(text, end) and (gap := _before(_AFTER_A_SENTENCE, text, start, floor)) is not None:
        return Change(gap, end)
    end = _after(_STOP, text, end) or end
    line_end = _after(_LINE_ENDS, text, end)
    if line_end is not None or _NEXT_LABEL.match(text, end) or _NEXT_MARKER.match(text, end):
        # A label, as in "DH: sertraline", may stand before a list's marker or after it.
        start = _or(_before(_OWN_LABEL, text, start, floor), start)
        start = _or(_before(_OWN_MARKER, text, start, floor), start)
        if not _NEXT_MARKER.match(text, end):
            start = _or(_before(_OWN_LABEL, text, start, floor), start)
    if line_end is None:
        return Change(start, end)
    start = max(floor, start - _NEAR) + len(text[max(floor, start - _NEAR) : start].rstrip(" \t,"))
    return _whole_lines(text, start, line_end, floor) if text[start - 1 : start] in "\r\n" else Change(start, end)


def _whole_lines(text: str, start: int, end: int, floor: int) -> Change:
    if not _NEXT_MARKER.match(text, end):
        start = _or(_before(_OWN_LEAD_IN, text, start, floor), start)
    if _NEXT_HEADING.match(text, end):
        start = _or(_before(_OWN_TITLE, text, start, floor), start)
    after_a_gap = not text[max(start - 3, 0) : start].removesuffix("\n").removesuffix("\r").rpartition("\n")[2]
    return Change(start, _or(_after(_BLANK_LINES, text, end), end) if after_a_gap else end)


def _or(place: int | None, otherwise: int) -> int:
    return otherwise if place is None else place


def _renumbered(text: str, is_cut: Callable[[int], bool]) -> Iterator[Change]:
    """Closes the gaps in each list of which an item went."""
    expected = lost = 0
    for match in _NUMBER.finditer(text):
        if (number := int(match[0])) == 1:
            expected, lost = 1, 0
        if number == expected:
            expected += 1
            if is_cut(match.start()):
                lost += 1
            elif lost:
                yield Change(*match.span(), str(number - lost))
