"""Find listed phrases in a text, as whole words and in time linear in the text."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from ehr.labels.marks import bit

_WORD = re.compile(r"[a-z]+|[0-9]+")
_STEMMED_WORD = re.compile(r"[a-z]+\*?|[0-9]+")
_ACCENT = re.compile("[\u0300-\u036f]")
_INDEXED_LETTERS = 3

Effect = Literal["label", "screen", "except"]
Words = tuple[str, ...]


class Phrase(NamedTuple):
    words: Words
    category: str
    effect: Effect
    beside: Words  # if any, these must be somewhere in the same text


def parse(listing: str, category: str, effect: Effect) -> Iterator[Phrase]:
    """Read a comma-separated listing. `word*` is a stem; `a + b` is a, in a text that also has b."""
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
            self._by_start[phrase.words[0][:_INDEXED_LETTERS]].append(phrase)

    def find(self, text: str) -> int:
        words = _words(text)
        hits = [
            (phrase, range(start, start + len(phrase.words)))
            for start, word in enumerate(words)
            for phrase in self._by_start.get(word[:_INDEXED_LETTERS], ())
            if _is_at(phrase.words, words, start)
        ]
        absent = {
            beside
            for beside in {phrase.beside for phrase, _ in hits if phrase.beside}
            if not any(_is_at(beside, words, start) for start in range(len(words)))
        }
        found = 0
        taken: set[tuple[str, int]] = set()
        for effect in ("except", "screen", "label"):
            spans = [
                (phrase.category, span)
                for phrase, span in hits
                if phrase.effect == effect
                and phrase.beside not in absent
                and not all((phrase.category, place) in taken for place in span)
            ]
            for category, span in spans:
                taken.update((category, place) for place in span)
                if effect != "except":
                    found |= bit(category, screen=effect == "screen")
        return found


def _words(text: str) -> list[str]:
    """Letters and digits are split, so that "HIV1", "HIV-1" and "hiv 1" read alike."""
    return _WORD.findall(_ACCENT.sub("", unicodedata.normalize("NFKD", text).casefold()))


def _is_at(phrase: Words, words: list[str], start: int) -> bool:
    if start + len(phrase) > len(words):
        return False
    for place, wanted in enumerate(phrase, start):
        if words[place] != wanted and not (wanted[-1] == "*" and words[place].startswith(wanted[:-1])):
            return False
    return True
