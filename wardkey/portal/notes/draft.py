"""A review in progress. It lives in the page's form, and nothing is stored until it is confirmed."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple, Self

from django.http import QueryDict

from ehr.gate.notes.confirming import Decision
from ehr.gate.notes.reading import OpenNote
from ehr.metadata.labels.marks import CATEGORY_NAMES
from ehr.metadata.reviews import MOST_PASSAGES, RETELLING, SHOWS_NATIONAL_ID, Passage

MARK_NAMES = CATEGORY_NAMES | {RETELLING: "Other care that the patient withholds"}

_PLACE = re.compile(r"(\d{1,4}):(\d{1,9}):(\d{1,9})", re.ASCII)
_MARK = re.compile(rf"{_PLACE.pattern}:({'|'.join(MARK_NAMES)})", re.ASCII)


class NothingChosen(ValueError):
    pass


class Mark(NamedTuple):
    text: int
    start: int
    end: int
    category: str

    def __str__(self) -> str:
        return ":".join(map(str, self))


class Run(NamedTuple):
    """A stretch of a text with the same marks throughout."""

    words: str
    names: str


@dataclass
class Draft:
    note: OpenNote
    whole: frozenset[str]
    marks: set[Mark]

    @classmethod
    def of(cls, note: OpenNote) -> Self:
        marks = {Mark(at, p.start, p.end, p.category) for at, one in enumerate(note.texts) for p in one.passages}
        return cls(note, note.whole, marks)

    @classmethod
    def sent(cls, note: OpenNote, form: QueryDict) -> Self:
        marks = {Mark(int(at), int(a), int(b), name) for at, a, b, name in _MARK.findall(form.get("marks", ""))}
        return cls(note, frozenset(form.getlist("whole")) & {*MARK_NAMES, SHOWS_NATIONAL_ID}, marks)

    def decision(self) -> Decision:
        passages: dict[int, list[Passage]] = {}
        for one in self.marks:
            passages.setdefault(one.text, []).append(Passage(one.start, one.end, one.category))
        return Decision(self.note.id, self.note.token, self.whole, passages)

    def mark(self, form: QueryDict, category: str) -> None:
        """Marks the chosen words with the category. Any other value of `category` unmarks them."""
        for at, start, end in list(self._chosen(form))[:MOST_PASSAGES]:
            touched = {one for one in self.marks if one.text == at and one.start <= end and start <= one.end}
            if category in MARK_NAMES:
                same = [one for one in touched if one.category == category]
                joined = Mark(
                    at, min([start, *(one.start for one in same)]), max([end, *(one.end for one in same)]), category
                )
                self.marks = self.marks.difference(same) | {joined}
            else:
                rests = [rest for one in touched for rest in (one._replace(end=start), one._replace(start=end))]
                self.marks = self.marks - touched | {one for one in rests if self._words(one).strip()}

    def remove(self, mark: str) -> None:
        self.marks = {one for one in self.marks if str(one) != mark}

    def _chosen(self, form: QueryDict) -> Iterator[tuple[int, int, int]]:
        """The selection, or else each place that has the words which were typed."""
        found = [(int(at), int(start), int(end)) for at, start, end in _PLACE.findall(form.get("selection", ""))]
        if not found and (typed := form.get("words", "")[:1000].split()):
            pattern = re.compile(r"\s+".join(map(re.escape, typed)), re.IGNORECASE)
            texts = enumerate(self.note.texts)
            found = [(at, *match.span()) for at, one in texts for match in pattern.finditer(one.words or "")]
            if not found:
                raise NothingChosen("The note does not have those words.")
        if not found:
            raise NothingChosen("Select some of the note first, or type the words to mark.")
        for at, start, end in found:
            words = self._words(Mark(at, start, end, ""))
            if words.strip():
                yield at, start + len(words) - len(words.lstrip()), start + len(words.rstrip())

    def _words(self, mark: Mark) -> str:
        words = self.note.texts[mark.text].words if mark.text < len(self.note.texts) else None
        return (words or "")[mark.start : mark.end]

    @property
    def field(self) -> str:
        return " ".join(map(str, sorted(self.marks)))

    @property
    def listed(self) -> list[tuple[str, str, str]]:
        """Each mark's value in the form, the name of its category, and its words."""
        return [(str(one), MARK_NAMES[one.category], self._words(one)) for one in sorted(self.marks)]

    @property
    def summary(self) -> list[str]:
        named = self.whole | {one.category for one in self.marks}
        return [name for category, name in MARK_NAMES.items() if category in named]

    @property
    def texts(self) -> list[list[Run] | None]:
        """None for a file that can't be read."""
        return [None if one.words is None else self._runs(at, one.words) for at, one in enumerate(self.note.texts)]

    def _runs(self, at: int, words: str) -> list[Run]:
        starting: dict[int, list[Mark]] = {0: [], len(words): []}
        for one in (one for one in self.marks if one.text == at and one.start < one.end <= len(words)):
            starting.setdefault(one.start, []).append(one)
            starting.setdefault(one.end, [])
        runs, ends = [], dict[str, int]()
        for start, end in pairwise(sorted(starting)):
            for one in starting[start]:
                ends[one.category] = max(one.end, ends.get(one.category, 0))
            names = (name for category, name in MARK_NAMES.items() if ends.get(category, 0) > start)
            runs.append(Run(words[start:end], ", ".join(names)))
        return runs
