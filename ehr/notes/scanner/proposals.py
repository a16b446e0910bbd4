"""Puts wording, the classifier's scores and a note's layout together into proposed passages."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

from ehr.metadata.labels import CATEGORIES
from ehr.metadata.labels.systems import Role
from ehr.metadata.reviews import MOST_PASSAGES, Passage, Proposal
from ehr.notes.scanner.layout import Piece, Span, governs_the_rest, items_of, pieces_of
from ehr.notes.scanner.routine import is_normal_finding, without_routine
from ehr.notes.scanner.wording import named_in, named_in_heading, role_under

Score = Callable[[str], Mapping[str, float]]

# The score at which a sentence is proposed: by itself, in a note that tells of the category elsewhere, and next to a
# sentence that does.
_ALONE, _IN_THE_NOTE, _BESIDE = 0.4, 0.26, 0.15
_SURELY = 0.55  # for a denial, or a few words. Both mislead the classifier more often than a statement.
_FEW = 3  # words
_LONG_LIST = 4  # items, among which one that tells would hardly move the score of the sentence
_MOST_WORDS_IN_A_TITLE = 8
_GOES_ON = re.compile(r"(?:This|That|These|It|Take|Dose|Continue|Refill\w*|\d)\b|[a-z]")
_REASON_FOR_VISIT = re.compile(
    r"chief complaint|^CC\b|^PC\b|reason for|diagnos[ie]s|procedure|operation", re.IGNORECASE
)
_SEMANTIC_TAG = re.compile(r" \((?:finding|disorder|procedure|situation|regime/therapy)\)")  # of SNOMED CT
_LETTERS = re.compile(r"[^\W\d_]")


class _Item(NamedTuple):
    span: Span
    told: frozenset[str]
    scores: Mapping[str, float]


@dataclass
class _Reading:
    """What one piece says by itself."""

    piece: Piece
    told: frozenset[str] = frozenset()  # by the piece as a whole
    scores: Mapping[str, float] = field(default_factory=dict)
    denied: frozenset[str] = frozenset()  # named only in a routine answer
    items: Sequence[_Item] = ()  # of a list that is judged by item


def propose(text: str, score: Score | None) -> Proposal:
    """Without `score` it goes by wording and layout alone, which misses what is only implied."""
    note = _Note(text, score)
    passages, whole = [], set()
    for category in CATEGORIES:
        if (chosen := note.pieces_about(category)) is None:
            continue
        passages += [Passage(start, end, category) for start, end in note.spans(chosen, category)]
        if note.is_mainly_about(category, chosen):
            whole.add(category)
    if len(passages) > MOST_PASSAGES:
        return Proposal(frozenset(one.category for one in passages), ())
    return Proposal(frozenset(whole), tuple(sorted(passages)))


class _Note:
    def __init__(self, text: str, score: Score | None) -> None:
        self._text, self._classify = text, score
        self._role: Role = ""  # of the entries under the last heading that was read
        self._among_allergies = False
        self._readings = [self._read(piece) for piece in pieces_of(text)]

    def pieces_about(self, category: str) -> set[int] | None:
        """Returns the indexes of the pieces to mark whole, or None if nothing in the note has the category."""
        readings = self._readings
        chosen = {place for place, one in enumerate(readings) if category in one.told}
        for place in sorted(chosen):
            under = list(self._under(place))
            if readings[place].piece.role != "sentence" and self._says_nothing(under, category):
                chosen.remove(place)
            else:
                chosen.update(under)
        if not chosen and not any(category in item.told for one in readings for item in one.items):
            return None
        # Once a note tells of a category, what it denies of it is part of the story.
        for place, one in enumerate(readings):
            if not one.items and (category in one.denied or one.scores.get(category, 0) >= _IN_THE_NOTE):
                chosen.add(place)
        for place in range(1, len(readings)):
            if place - 1 in chosen and self._carries_on(place, category, chosen):
                chosen.add(place)
        return chosen

    def spans(self, chosen: set[int], category: str) -> Iterator[Span]:
        """Yields the passages to mark. Neighbouring pieces of one paragraph make one passage."""
        start = None
        for place, one in enumerate(self._readings):
            if place not in chosen:
                yield from _sensitive_items(one.items, category)
                continue
            start = one.piece.start if start is None else start
            following = self._readings[place + 1].piece if place + 1 in chosen else None
            if not following or following.paragraph != one.piece.paragraph:
                yield start, one.piece.end
                start = None

    def is_mainly_about(self, category: str, chosen: set[int]) -> bool:
        """Whether so much of the note concerns the category that cutting passages would not hide it."""
        sentences = [(place, one) for place, one in enumerate(self._readings) if one.piece.role == "sentence"]
        sizes = {place: one.piece.end - one.piece.start for place, one in sentences}
        share = sum(size for place, size in sizes.items() if place in chosen) / max(sum(sizes.values()), 1)
        # An item of a checklist, such as a screening that was done, says less about a note than a sentence does.
        outright = sum(category in one.told and one.piece.marker != "bullet" for _, one in sentences)
        return share >= 0.6 or outright >= 8 or (outright >= 3 and share >= 0.25) or self._is_the_reason(chosen)

    def _is_the_reason(self, chosen: set[int]) -> bool:
        """Whether the note opens with a heading such as "Chief complaint", and the category is all that follows it."""
        first = next((place for place, one in enumerate(self._readings[:4]) if one.piece.role != "sentence"), None)
        if first is None or not _REASON_FOR_VISIT.search(self._words(first)):
            return False
        return first + 1 in chosen and chosen.issuperset(self._under(first))

    def _read(self, piece: Piece) -> _Reading:
        words = self._text[piece.start : piece.end]
        if piece.role != "sentence":
            told, self._role = named_in_heading(words), role_under(words)
            self._among_allergies = "allerg" in words.lower()
            # A sentence that was typed in capitals looks like a heading.
            return _Reading(
                piece, told | (_above(self._scores(words), _SURELY) if len(words.split()) > _FEW else set())
            )
        telling = without_routine(words)
        named, scores = named_in(telling, self._role), self._scores(telling)
        denied = named_in(words) - named if telling != words else frozenset()
        told = named | _above(scores, _SURELY if _is_denial(words) or len(words.split()) <= _FEW else _ALONE)
        spans = [] if telling != words or _is_denial(words) else items_of(self._text, piece.start, piece.end)
        names_one = any(named_in(self._text[start:end], self._role) for start, end in spans)
        if not spans or not (told or names_one or len(spans) >= _LONG_LIST):
            return _Reading(piece, told, scores, denied)
        items = [self._read_item(span, told) for span in spans]
        entire = frozenset[str]().union(
            frozenset.intersection(*(item.told for item in items)),
            (told if len(items) < _LONG_LIST else named).difference(*(item.told for item in items)),
            *(
                self._read_item(rest, frozenset()).told
                for rest in ((piece.start, spans[0][0]), (spans[-1][1], piece.end))
            ),
            *(item.told for item in items[:-1] if governs_the_rest(self._text[slice(*item.span)])),
        )
        return _Reading(piece, entire, scores, denied, items)

    def _read_item(self, span: Span, told_by_the_list: frozenset[str]) -> _Item:
        words = self._text[span[0] : span[1]]
        scores = self._scores(words)
        suspected = _above(scores, _IN_THE_NOTE) & told_by_the_list
        return _Item(span, named_in(words, self._role) | _above(scores, _SURELY) | suspected, scores)

    def _scores(self, words: str) -> Mapping[str, float]:
        # The name of an allergen is never cut on a mere likeness, as penicillin's is to the treatment of syphilis.
        if not self._classify or not _LETTERS.search(words) or (self._among_allergies and len(words.split()) <= _FEW):
            return {}
        return self._classify(_SEMANTIC_TAG.sub("", words))

    def _words(self, place: int) -> str:
        piece = self._readings[place].piece
        return self._text[piece.start : piece.end]

    def _says_nothing(self, under: list[int], category: str) -> bool:
        """Whether a section only reports normal findings, as "PSYCHIATRIC: Normal mood and affect." does."""
        return category in ("ETH", "PSY") and bool(under) and all(is_normal_finding(self._words(at)) for at in under)

    def _under(self, place: int) -> Iterator[int]:
        """The pieces that a heading governs, or that say more of a problem which a short title names."""
        head = self._readings[place].piece
        rest = range(place + 1, len(self._readings))
        runs_in = bool(rest) and self._readings[place + 1].piece.line == head.line
        opens_line = place == 0 or self._readings[place - 1].piece.line != head.line
        is_title = len(self._words(place).split()) <= _MOST_WORDS_IN_A_TITLE
        for later in rest:
            piece = self._readings[later].piece
            same_line, same_paragraph = piece.line == head.line, piece.paragraph == head.paragraph
            if head.role == "section":
                holds = same_paragraph or not runs_in
            elif head.role == "label":
                holds = piece.role == "sentence" and (same_line if runs_in else same_paragraph)
            elif head.marker == "number":
                holds = same_paragraph and piece.marker != "number" and (same_line or self._is_in_a_bullet(later))
            elif head.marker:
                holds = same_line and not piece.marker
            else:
                holds = is_title and opens_line and not runs_in and same_paragraph and self._is_in_a_bullet(later)
            if piece.role == "section" or not holds:
                return
            yield later

    def _is_in_a_bullet(self, place: int) -> bool:
        """Whether the piece begins a bullet, or continues the line of the piece before it."""
        piece = self._readings[place].piece
        return piece.marker == "bullet" or self._readings[place - 1].piece.line == piece.line

    def _carries_on(self, place: int, category: str, chosen: set[int]) -> bool:
        one, before = self._readings[place], self._readings[place - 1].piece
        if one.piece.role != "sentence" or one.piece.marker or one.items or one.piece.paragraph != before.paragraph:
            return False
        same_line = one.piece.line == before.line
        between = place + 1 in chosen and self._readings[place + 1].piece.line == before.line
        return (
            between or one.scores.get(category, 0) >= _BESIDE or bool(same_line and _GOES_ON.match(self._words(place)))
        )


def _sensitive_items(items: Sequence[_Item], category: str) -> Iterator[Span]:
    for tells, run in groupby(items, lambda item: category in item.told or item.scores.get(category, 0) >= _ALONE):
        spans = [item.span for item in run]
        if tells:
            yield spans[0][0], spans[-1][1]


def _above(scores: Mapping[str, float], least: float) -> frozenset[str]:
    return frozenset(category for category, score in scores.items() if score >= least)


def _is_denial(sentence: str) -> bool:
    return (
        re.match(r"(?:(?:he|she|the|patient|also) )*(?:no|denie[sd]|negative)\b", sentence, re.IGNORECASE) is not None
    )
