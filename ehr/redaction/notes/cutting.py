"""Applies a marking to a note: cuts the denied passages for a reader, and follows passages into another version."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence

from ehr.fhir.codec import Resource
from ehr.metadata.reviews import Marking, Passage
from ehr.redaction.notes.excerpts import Span, without
from ehr.redaction.notes.texts import NoteText, texts_of

Cuts = Mapping[bytes, Sequence[Span]]  # for each text that was reviewed, by its digest: what the reader may not see


def cuts_of(marking: Marking, denied: Collection[str]) -> Cuts:
    return {digest: [(one.start, one.end) for one in own if one.category in denied] for digest, own in marking.texts}


def cut(resource: Resource, cuts: Cuts) -> None:
    """Cuts the passages in place, and removes any text that was not reviewed."""
    for one in texts_of(resource):
        if one.digest not in cuts:
            one.drop()
        elif one.words is not None:
            one.replace(without(one.words, cuts[one.digest]).text)


def hidden_words(resource: Resource, cuts: Cuts) -> Iterator[str]:
    for one in texts_of(resource):
        words = one.words or ""
        yield from (words[start:end] for start, end in cuts.get(one.digest, [(0, len(words))]))


def carried(marking: Marking, marked: Sequence[NoteText], onto: Sequence[NoteText]) -> Marking:
    """Carries a marking over to other texts, by searching them for the words of each marked passage."""
    own = dict(marking.texts)
    quotes = {(one.words[p.start : p.end], p.category) for one in marked if one.words for p in own.get(one.digest, ())}
    for one in onto:
        if one.digest not in own:
            own[one.digest] = tuple(sorted(found for quote in quotes for found in _places(one.words or "", *quote)))
    return Marking(marking.whole, tuple({one.digest: own[one.digest] for one in onto}.items()))


def _places(words: str, quote: str, category: str) -> Iterator[Passage]:
    """Finds the quote, ignoring differences in white space."""
    if pattern := r"\s+".join(map(re.escape, quote.split())):
        yield from (Passage(*found.span(), category) for found in re.finditer(pattern, words))
