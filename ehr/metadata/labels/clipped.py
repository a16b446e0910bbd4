"""Tell when a short title has been cut off so far that it could stand for something sensitive.

"PATIE HEALT QUEST" may be a screening for depression, and "MEDRO" a contraceptive or a steroid. That is too little for
a label, and too much to call ordinary. So such a title counts as no words, and a person classifies its code.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

from ehr.metadata.labels.phrases import NEAR, Phrase, counts_in, words_in
from ehr.metadata.labels.systems import Role

_LATIN = re.compile("[a-z]")
_SHORTEST_FIRST, _SHORTEST_LATER = 4, 3  # letters that are left of a phrase's first word, and of any other
_SHORTEST_ALONE = 5  # outside a medicine's name, a shorter one is more often a word of its own, such as "rest"


def _beginnings(words: Iterable[str]) -> set[str]:
    return {word[:length] for word in words for length in range(_SHORTEST_ALONE, len(word))}


class ClippedTitles:
    """`ordinary` words are in no category, and `empty` words name nothing. The start of a `common` word is harmless."""

    def __init__(
        self, phrases: Iterable[Phrase], ordinary: Collection[str], common: Collection[str], empty: Collection[str]
    ) -> None:
        self._ordinary, self._common = frozenset(ordinary), _beginnings(common)
        self._empty = _beginnings(empty).union(empty) - self._ordinary - self._common
        self._by_start: dict[str, list[Phrase]] = defaultdict(list)
        for phrase in phrases:
            if phrase.effect != "except" and not phrase.alone and phrase.words[0].islower():
                self._by_start[phrase.words[0][:_SHORTEST_FIRST]].append(phrase)

    def may_hide_something(self, title: str, role: Role) -> bool:
        """Whether the title could be a sensitive one cut short, names nothing, or has no word in the Latin alphabet."""
        words = [word.lower() for word in words_in(title)]
        naming = [word for word in words if word not in self._empty and _LATIN.search(word)]
        if role == "medicine" and self._ordinary.isdisjoint(naming):
            naming = naming[:1]  # what follows a drug's name is its salt or its form
        if all(self._begins_a_word(word, role) for word in naming):
            return True
        # Several words of the greatest length have probably been cut to it, as in "COCAI URINE".
        width = max(map(len, words))
        widest = [word for word in words if len(word) == width]
        is_cut = len(widest) > 1 and self._common.isdisjoint(words)
        if is_cut and any(self._begins_a_word(word, role) for word in widest if word in naming):
            return True
        return any(
            _is_clipped(phrase, words, place)
            for place, word in enumerate(words)
            for phrase in self._opening_with(word, role)
            if len(phrase.words) > 1 or phrase.beside
        )

    def _opening_with(self, word: str, role: Role) -> list[Phrase]:
        return [one for one in self._by_start.get(word[:_SHORTEST_FIRST], ()) if counts_in(one, role)]

    def _begins_a_word(self, word: str, role: Role) -> bool:
        if word in self._ordinary or (role != "medicine" and (len(word) < _SHORTEST_ALONE or word in self._common)):
            return False
        single = (one.words[0] for one in self._opening_with(word, role) if len(one.words) == 1 and not one.beside)
        return any(listed.startswith(word) and listed != word for listed in single)


def _is_clipped(phrase: Phrase, words: Sequence[str], start: int) -> bool:
    """Whether the words could be the phrase with its words shortened, or with its end cut off as well."""
    own = words[start : start + len(phrase.words)]
    if not all(map(_could_be, own, phrase.words)):
        return False
    if phrase.beside:
        nearby = range(max(0, start - NEAR), min(start + NEAR, len(words) - len(phrase.beside) + 1))
        neighbours = (words[at : at + len(phrase.beside)] for at in nearby if at != start)
        return len(own) == len(phrase.words) and any(all(map(_could_be, one, phrase.beside)) for one in neighbours)
    return len(own) > 1 and any(
        len(word) < len(listed.rstrip("*")) for word, listed in zip(own, phrase.words, strict=False)
    )


def _could_be(word: str, listed: str) -> bool:
    stem = listed.lower().rstrip("*")
    is_whole = word.startswith(stem) if listed.endswith("*") else word == stem
    return is_whole or (len(word) >= _SHORTEST_LATER and stem.startswith(word))
