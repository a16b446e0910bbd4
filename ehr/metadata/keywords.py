"""Finding a record by what a person would type: words of its name, and parts of its date in any usual spelling."""

import re
from calendar import month_name
from collections.abc import Callable, Sequence
from datetime import tzinfo
from functools import cache
from itertools import combinations, permutations

from ehr.fhir.codec import Resource
from ehr.fhir.dates import date_elements
from ehr.fhir.elements import text, values
from ehr.fhir.identifiers import folded

Keywords = tuple[str, str]  # the words of its names, each between spaces, and its day as recorded

_NAMING = (
    "title", "code", "vaccineCode", "medicationCodeableConcept", "medicationReference", "contained.code", "description",
    "type", "item.productOrService",
)  # fmt: skip
_DAY = re.compile(r"(\d{4})(?:-(0[1-9]|1[0-2])(?:-(\d\d))?)?", re.ASCII)
_SMALL_NUMBER = re.compile(r"(\d\d?)(?:st|nd|rd|th)?", re.ASCII)


def keywords_of(resource: Resource, zone: tzinfo) -> Keywords:
    concepts = (one for path in _NAMING for one in values(resource, path))
    names = " ".join(text(one, "text", "coding.display", "display", "coding.code", "") for one in concepts)
    dates = (text(resource, name, f"{name}.start") for name in (*date_elements(resource), "context.period"))
    return " ".join(["", *dict.fromkeys(folded(names)), ""]), next(filter(None, dates), "")[:10]


def matching(words: Sequence[str]) -> Callable[[Keywords], bool]:
    """Each folded word must begin a word of the name, or be a part of the date. "4" is not the start of "400"."""
    in_name = {word: f" {word} " if _SMALL_NUMBER.fullmatch(word) else f" {word}" for word in words}
    of_dates = {word for word in words if word[0].isdigit() or f" {word}" in " ".join(month_name).casefold()}
    is_date = cache(_is_date)

    @cache
    def not_in(names: str) -> tuple[str, ...]:
        return tuple(word for word in words if in_name[word] not in names)

    def matches(keywords: Keywords) -> bool:
        rest = not_in(keywords[0])
        return not rest or (of_dates.issuperset(rest) and is_date(rest, keywords[1]))

    return matches


def _is_date(words: Sequence[str], day: str) -> bool:
    """Whether each word is another part of the day. Only after a year is it known that the month comes first."""
    if not (found := _DAY.match(day)):
        return False
    year, month, number = (int(part or 0) for part in found.groups())
    parts = [(-1, str(year)), (month or -1, month_name[month].casefold()), (number or -1, "")]

    def names(word: str, part: tuple[int, str]) -> bool:
        small = _SMALL_NUMBER.fullmatch(word)
        return int(small[1]) == part[0] if small else part[1].startswith(word)

    orders = combinations if len(words) == len(parts) and words[0] == str(year) else permutations
    return any(all(map(names, words, order)) for order in orders(parts, len(words)))
