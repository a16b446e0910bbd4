"""Splits a note into headings and sentences, and a sentence that is a list into its items.

It reads typed notes, Markdown, text that was wrapped at a margin, and dictation that arrives as one long line.
"""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

Span = tuple[int, int]

_LINE = re.compile(r"[^\r\n\f\v\u2028]+")
_BLANK_LINE = re.compile(r"\n[ \t\r]*\n|\r[ \t]*\r|\f")
_MARKER = re.compile(r"(?:[•·▪◦*]\s*|[-\u2013]\s*(?![\d-])|(?P<number>\(?#?\d{1,2}[.)])(?:\s+|(?=[A-Za-z])))")
_HEADING_LINE = re.compile(r"\s*(?:#{1,6} +[A-Z].{0,80}|[A-Z][A-Z /&,'-]{1,60}:?)\s*")
_CAPITALS = r"[A-Z][A-Z/&'-]{1,24}(?: (?:[A-Z][A-Z/&'-]{0,24}|[&/])){0,6} ?:"
_SECTION = re.compile(_CAPITALS)
_LABEL = re.compile(r"[A-Za-z][A-Za-z/&'-]{0,24}(?: [A-Za-z/&'-]{1,24}){0,3} ?:(?!\S*//)")
_ANSWER = re.compile(rf"\d+\.\s*(?:$|{_LABEL.pattern})")
_BREAK = re.compile(rf"""(?P<stop>(?<![.!?])[.!?]+["')\]]*)(?=\s|,\S|, ,|$)|(?=•)|(?<=[\s,.])(?={_CAPITALS})""")
_PADDING = re.compile(r"[\s,]*")
_TITLE = re.compile(r"\b(?:Dr|Drs|Mr|Mrs|Ms|St|Prof|[vV]s|approx|e\.g|i\.e|incl|esp)$")
_DOTTED = re.compile(r"(?:\b[A-Za-z]|\b(?:mg|tab|tabs|etc|hr|hrs|min|oz|lbs?|No))$")
_WRAPPED_AT = range(55, 135)  # the longest line of a text that was wrapped at a margin

_LEAD_IN = re.compile(
    r"^[^,;]*\b(?:history of|hx of|h/o|(?:significant|notable|remarkable|positive|pertinent|strong) for"
    r"|includ(?:es?|ing)|consists? of|takes|taking|has(?: had)?|are|endorses|reports|allergic to"
    r"|(?:is|was|currently|maintained|presenting|diagnosed) (?:on|with)"
    r"|(?:dis)?continue[sd]?|stop(?:ped)?|start(?:ed)?|hold|tried|given|prescribed)\s+",
    re.IGNORECASE,
)
_SEPARATOR = re.compile(r"\([^()]*\)|\[[^][]*\]|(?P<by>(?:;|,(?!\d{3}\b))\s*(?:and\s+)?|(?<!\s)\s+and\s+)")
_TAIL = re.compile(r"\s+who\s", re.IGNORECASE)
_CLAUSE = re.compile(
    r"\b(?:he|she|they|we|it|i(?!\.)|you|him|them|patient(?! health)|is|was|are|were|has|had|have|been|will|would"
    r"|can|could|should|does|did|but|because|when|where|while|if|so|then|that"
    r"|feels|felt|says|states|sees|needs|wants|lives|works|remains)\b",
    re.IGNORECASE,
)
# Words that may govern the items after their own. Without them, "no HIV, diabetes" would read as a diagnosis.
_SUBJECT = re.compile(r"(?:His|Her|Their|The) ")  # of a story, whose "and" joins no list
_GOVERNS = re.compile(
    r"\b(?:no|nil|denies|denied|negative|without|family|mother|father|parents?|sister|brother|allerg\w+|avoid|stop\w*"
    r"|discontinu\w+|previous\w*|former\w*|rule out|r/o|consider|exclude|increase\w*|decrease\w*)\b",
    re.IGNORECASE,
)
# An item that begins so goes on with the one before it.
_DEPENDENT = re.compile(
    r"[\d.]+\s*(?:mg|mcg|ml|g|units?|tab\w*|times|x)\b|\(|(?:which|for|on|with|without|since|in|at|from|until|after"
    r"|due|secondary|per|as|now|currently|recently|previously|not(?! in )|well|poorly|one|two|once|twice|daily|nightly"
    r"|stable|controlled|treated|untreated|managed|followed|diagnosed|resolved|improv\w+|last|started|stopped|quit"
    r"|prn|[pbtq]\.[a-z])\b|(?:mild|moderate|severe|recurrent|chronic|unspecified|uncomplicated)(?=\s*(?:[,;(]|$))",
    re.IGNORECASE,
)
_MOST_WORDS_IN_AN_ITEM = 24


class Piece(NamedTuple):
    """A heading or a sentence. A `label` is a lesser heading, such as "Psychiatric:" in a review of systems."""

    start: int
    end: int
    role: Literal["section", "label", "sentence"]
    marker: Literal["", "bullet", "number"]  # of the list item that it begins
    line: int
    paragraph: int


def pieces_of(text: str) -> list[Piece]:
    found: list[Piece] = []
    paragraph = previous_end = 0
    for line, (start, end) in enumerate(_lines(text)):
        paragraph += bool(_BLANK_LINE.search(text, previous_end, start))
        previous_end = end
        if _HEADING_LINE.fullmatch(text, start, end):
            found.append(Piece(*_trimmed(text, start, end), "section", "", line, paragraph))
        else:
            found += _pieces_in(text, start, end, line, paragraph)
    return found


def _lines(text: str) -> Iterator[Span]:
    """A line that was only wrapped is joined to the next."""
    lines = [match.span() for match in _LINE.finditer(text) if not match[0].isspace()]
    margin = max((end - start for start, end in lines), default=0)
    first = None
    for (start, end), following in zip(lines, [*lines[1:], None], strict=False):
        first = start if first is None else first
        if not (following and margin in _WRAPPED_AT and _runs_on(text, (start, end), following, margin)):
            yield first, end
            first = None


def _runs_on(text: str, line: Span, following: Span, margin: int) -> bool:
    start, end = _trimmed(text, *following)
    next_word = len(text[start:end].partition(" ")[0])
    is_full = line[1] - line[0] + next_word >= 0.85 * margin
    begins_anew = _MARKER.match(text, start) or _LABEL.match(text, start) or _HEADING_LINE.fullmatch(text, start, end)
    return is_full and not begins_anew and not _BLANK_LINE.search(text, line[1], start)


def _pieces_in(text: str, at: int, end: int, line: int, paragraph: int) -> Iterator[Piece]:
    after_label = False
    while (at := _after_padding(text, at, end)) < end:
        marker: Literal["", "bullet", "number"] = ""
        # In "Gravida: 1. Para: 1." the numbers are answers.
        is_answer = after_label and _ANSWER.match(text, at, end)
        if not is_answer and (match := _MARKER.match(text, at, end)):
            marker, at = "number" if match["number"] else "bullet", match.end()
        if match := _SECTION.match(text, at, end) or _LABEL.match(text, at, end):
            yield Piece(at, match.end(), "section" if match.re is _SECTION else "label", marker, line, paragraph)
            at, after_label = match.end(), True
        elif at < end:
            stop = _end_of_sentence(text, at, end)
            yield Piece(*_trimmed(text, at, stop), "sentence", marker, line, paragraph)
            at, after_label = stop, False


def _end_of_sentence(text: str, start: int, end: int) -> int:
    for match in _BREAK.finditer(text, start + 1, end):
        if match["stop"] != ".":
            return match.end()
        before, following = text[max(start, match.start() - 8) : match.start()], _after_padding(text, match.end(), end)
        if not (_TITLE.search(before) or (_DOTTED.search(before) and not _begins_sentence(text, following))):
            return match.end()
    return end


def _begins_sentence(text: str, at: int) -> bool:
    return text[at : at + 1].isupper() or _MARKER.match(text, at) is not None


def _after_padding(text: str, at: int, end: int) -> int:
    match = _PADDING.match(text, at, end)
    return match.end() if match else at


def _trimmed(text: str, start: int, end: int) -> Span:
    words = text[start:end]
    start += len(words) - len(words.lstrip())
    return start, max(start, end - len(words) + len(words.rstrip(" \t\r\n\xa0,")))


def items_of(text: str, start: int, end: int) -> list[Span]:
    """Returns the items of a list such as "She takes A, B and C.", or nothing if the sentence is no list."""
    sentence = text[start:end].rstrip(".!?")
    at = lead_in.end() if (lead_in := _LEAD_IN.match(sentence)) else 0
    if not lead_in and _SUBJECT.match(sentence):
        return []
    stop = tail.start() if (tail := _TAIL.search(sentence, at)) else len(sentence)
    stop = len(sentence[:stop].rstrip(", "))
    separators = [match for match in _SEPARATOR.finditer(sentence, at, stop) if match["by"]]
    if any(";" in match[0] for match in separators):
        separators = [match for match in separators if ";" in match[0]]
    elif commas := [match.start() for match in separators if "," in match[0]]:  # "and" joins only the last two items
        separators = [match for match in separators if "," in match[0] or match.start() > commas[-1]]
    items: list[Span] = []
    starts, ends = [at, *(one.end() for one in separators)], [*(one.start() for one in separators), stop]
    for first, last in zip(starts, ends, strict=True):
        if items and _DEPENDENT.match(sentence, first):
            first = items.pop()[0]
        items.append((first, last))
    words = [_SEPARATOR.sub(" ", sentence[first:last]) for first, last in items]
    if len(items) < 2 or any(len(one.split()) > _MOST_WORDS_IN_AN_ITEM or _CLAUSE.search(one) for one in words):
        return []
    return [(start + first, start + last) for first, last in items if first < last]


def governs_the_rest(item: str) -> bool:
    return _GOVERNS.search(item) is not None
