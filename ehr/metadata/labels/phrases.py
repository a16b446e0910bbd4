"""Find listed phrases in a text, as whole words and in time linear in the text."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from ehr.metadata.labels.marks import bit

# Letters and digits are split, so that "HIV1", "HIV-1" and "hiv 1" read alike.
_WORD = re.compile(r"[A-Za-z]+|[0-9]+")
_STEMMED_WORD = re.compile(r"[A-Za-z]+\*?|[0-9]+")
_ACCENT = re.compile("[\u0300-\u036f]")
_INDEXED_LETTERS = 3  # so a stem that opens a phrase has at least as many
_NEAR = 8  # words

Effect = Literal["label", "screen", "except"]
Words = tuple[str, ...]


class Phrase(NamedTuple):
    words: Words
    category: str
    effect: Effect
    beside: Words  # if any, these must be nearby


def parse(listing: str, category: str, effect: Effect) -> Iterator[Phrase]:
    """Read a comma-separated listing. `word*` is a stem; `a + b` is a, near b; capitals match exactly."""
    for entry in filter(str.strip, listing.split(",")):
        words, _, beside = entry.partition("+")
        yield Phrase(tuple(_STEMMED_WORD.findall(words)), category, effect, tuple(_STEMMED_WORD.findall(beside)))


class PhraseBook:
    """A screening or an exception takes its own words out of play for its category, and no others.

    So "hearing aids" is nothing, while "hearing aids, AIDS" is still found.
    """

    def __init__(self, phrases: Iterable[Phrase]) -> None:
        self._by_start: dict[str, list[Phrase]] = defaultdict(list)
        for phrase in phrases:
            self._by_start[phrase.words[0][:_INDEXED_LETTERS].lower()].append(phrase)

    def find(self, text: str) -> int:
        written = _WORD.findall(_ACCENT.sub("", unicodedata.normalize("NFKD", text)))
        hits = [
            (phrase, range(start, start + len(phrase.words)))
            for start, word in enumerate(written)
            for phrase in self._by_start.get(word[:_INDEXED_LETTERS].lower(), ())
            if _is_at(phrase.words, written, start) and _has_neighbour(phrase, written, start)
        ]
        found = 0
        taken: set[tuple[str, int]] = set()
        for effect in ("except", "screen", "label"):
            spans = [
                (phrase.category, span)
                for phrase, span in hits
                if phrase.effect == effect and not all((phrase.category, place) in taken for place in span)
            ]
            for category, span in spans:
                taken.update((category, place) for place in span)
                if effect != "except":
                    found |= bit(category, screen=effect == "screen")
        return found


def _has_neighbour(phrase: Phrase, written: list[str], start: int) -> bool:
    nearby = range(max(0, start - _NEAR), start + len(phrase.words) + _NEAR)
    return not phrase.beside or any(_is_at(phrase.beside, written, place) for place in nearby)


def _is_at(phrase: Words, written: list[str], start: int) -> bool:
    if start + len(phrase) > len(written):
        return False
    for place, wanted in enumerate(phrase, start):
        word = written[place].lower() if wanted.islower() else written[place]
        if word != wanted and not (wanted[-1] == "*" and word.startswith(wanted[:-1])):
            return False
    return True
