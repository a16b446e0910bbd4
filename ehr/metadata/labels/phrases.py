"""Find listed phrases in a text, as whole words and in time linear in the text."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

from ehr.metadata.labels.marks import bit
from ehr.metadata.labels.systems import Role

_UNSEEN = "\u0300-\u036f\u00ad\u200b-\u200d"  # accents, and characters that have no width
# Letters and digits are split, so that "HIV1", "HIV-1" and "hiv 1" read alike.
_WORD = re.compile(rf"[^\W\d_]+(?:[{_UNSEEN}]+[^\W\d_]*)*|\d+")
_STEMMED_WORD = re.compile(r"\*?[A-Za-z]+\*?|[0-9]+")
_ACCENT = re.compile(f"[{_UNSEEN}]")
_INDEXED_LETTERS = 3  # so a stem that opens a phrase has at least as many
NEAR = 8  # words

Effect = Literal["label", "screen", "except"]
Words = tuple[str, ...]
Respelling = Callable[[list[str], Role], list[str]]


class Phrase(NamedTuple):
    words: Words
    category: str
    effect: Effect
    beside: Words  # if any, these must be nearby
    only: Role = ""  # if given, it counts only in the name of a medicine, a test or the like
    alone: bool = False  # it counts only as the whole text


def parse(listing: str, category: str, effect: Effect, only: Role = "") -> Iterator[Phrase]:
    """Reads a comma-separated listing, in the notation that docs/reference/labels.md gives."""
    for entry in filter(None, map(str.strip, listing.split(","))):
        words, beside = (tuple(_STEMMED_WORD.findall(part)) for part in entry.partition("+")[::2])
        yield Phrase(words, category, effect, beside, only, alone=entry.startswith("="))


def words_in(text: str) -> list[str]:
    """Without their accents, and in the case in which they were written."""
    words: list[str] = _WORD.findall(text)
    return words if text.isascii() else [_ACCENT.sub("", unicodedata.normalize("NFKD", word)) for word in words]


class PhraseBook:
    """Finds phrases. A screening or an exception excludes only its own words, and only for its own category.

    So "hearing aids" gets no label, while "hearing aids, AIDS" does.
    """

    def __init__(self, phrases: Iterable[Phrase], respell: Respelling = lambda words, role: words) -> None:
        self._respell = respell
        self._by_word: dict[str, list[Phrase]] = defaultdict(list)
        self._by_start: dict[str, list[Phrase]] = defaultdict(list)
        self._by_end: dict[str, list[Phrase]] = defaultdict(list)
        for phrase in phrases:
            first = phrase.words[0].lower()
            if first.startswith("*"):
                self._by_end[first[-_INDEXED_LETTERS:]].append(phrase)
            elif first.endswith("*"):
                self._by_start[first[:_INDEXED_LETTERS]].append(phrase)
            else:
                self._by_word[first].append(phrase)

    def find(self, text: str, role: Role = "") -> int:
        """The bits of the categories that the text names."""
        found = 0
        for phrase in self._matches(text, role):
            found |= bit(phrase.category, screen=phrase.effect == "screen")
        return found

    def _matches(self, text: str, role: Role) -> Iterator[Phrase]:
        written = self._respell(words_in(text), role)
        hits = [
            (phrase, range(start, start + len(phrase.words)))
            for start, word in enumerate(written)
            for phrase in self._opening_with(word.lower())
            if counts_in(phrase, role)
            if not phrase.alone or len(phrase.words) == len(written)
            if _is_at(phrase.words, written, start) and _has_neighbour(phrase, written, start)
        ]
        taken: set[tuple[str, int]] = set()
        for effect in ("except", "screen", "label") if hits else ():
            spans = [
                (phrase, span)
                for phrase, span in hits
                if phrase.effect == effect and not all((phrase.category, place) in taken for place in span)
            ]
            taken.update((phrase.category, place) for phrase, span in spans for place in span)
            if effect != "except":
                yield from (phrase for phrase, _ in spans)

    def _opening_with(self, word: str) -> Sequence[Phrase]:
        start, end = word[:_INDEXED_LETTERS], word[-_INDEXED_LETTERS:]
        return (*self._by_word.get(word, ()), *self._by_start.get(start, ()), *self._by_end.get(end, ()))


def counts_in(phrase: Phrase, role: Role) -> bool:
    return phrase.only in ("", role) or (role == "item" and phrase.only in ("medicine", "test"))


def _has_neighbour(phrase: Phrase, written: list[str], start: int) -> bool:
    nearby = range(max(0, start - NEAR), start + len(phrase.words) + NEAR)
    return not phrase.beside or any(_is_at(phrase.beside, written, place) for place in nearby)


def _is_at(phrase: Words, written: list[str], start: int) -> bool:
    if start + len(phrase) > len(written):
        return False
    for place, wanted in enumerate(phrase, start):
        word = written[place].lower() if wanted.islower() else written[place]
        if not (
            word == wanted
            or (wanted[-1] == "*" and word.startswith(wanted[:-1]))
            or (wanted[0] == "*" and word.endswith(wanted[1:]))
        ):
            return False
    return True
