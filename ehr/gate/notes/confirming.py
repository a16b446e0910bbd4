"""Storing a person's decision on notes, and a patient's choice to trust the scanner."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec.structs import replace

from ehr.gate.access import ChartAccess
from ehr.gate.changes.edits import Edit
from ehr.gate.changes.records import Change
from ehr.gate.notes.documents import (
    Content,
    Document,
    as_if_clear,
    as_shown,
    document_of,
    documents_in,
    may_review,
    series_in,
)
from ehr.gate.reading import Asked
from ehr.metadata.notes import NOTE_TYPES, review_of, with_choice
from ehr.metadata.records import EVERY_CATEGORY
from ehr.metadata.reviews import MOST_PASSAGES, RETELLING, SHOWS_NATIONAL_ID, Marking, Passage
from ehr.redaction.notes.cutting import carried
from policies.engine import links

MARKS = EVERY_CATEGORY | {RETELLING}


class NotConfirmed(ValueError):
    """Nothing was stored. The message says why, and quotes no note."""


class NoteChanged(NotConfirmed):
    def __init__(self) -> None:
        super().__init__("The note has been changed, scanned or reviewed since you opened it. Read it again first.")


class ChartRetired(ValueError):
    def __init__(self) -> None:
        super().__init__("This record has been merged into your other record. Make the choice in that one.")


class Decision(NamedTuple):
    """With no `passages` and nothing in `whole`, the note is clear."""

    id: str
    token: str  # as the note was opened with
    whole: frozenset[str] = frozenset()
    passages: Mapping[int, Sequence[Passage]] = {}  # by the number of the text, with offsets in it as it was shown


@dataclass
class ConfirmNotes(Change):
    """Stores a reviewer's decisions. Each applies to the versions that were shown, and to copies of the note."""

    patient: str
    decisions: Sequence[Decision]
    together: bool = False  # which only notes that the scanner found clear can be

    # For each note that the scanner had read and that nobody had reviewed: what it proposed, and what was decided.
    compared: list[tuple[Marking, Marking]] = field(default_factory=list, init=False)

    @property
    def asked(self) -> Asked:
        details = {"records": [one.id[:64] for one in self.decisions], "together": self.together}
        return Asked(self.patient, "review-note", ["note"], details)

    def apply(self, edit: Edit) -> None:
        edit.fetch(types=NOTE_TYPES)
        access, self.compared = ChartAccess(edit.chain, "read", edit.store), []
        documents = {one.note.id: one for one in documents_in(edit.before, access.notes.care_withheld)}
        series = series_in(list(documents.values()))
        for decision in self.decisions:
            document = documents.get(decision.id)
            if document is None or not may_review(access, document):
                edit.chain.refuse("review-note", "no such note, or the actor may not review it", kinds=["note"])
            if document.token != decision.token or (self.together and not (document.looks_clear and document.waits)):
                raise NoteChanged
            content = Content.of(document, edit.content)
            marking = _marking(decision, content, access)
            if document.proposed and document.confirmed is None and not document.is_unreadable:
                self.compared.append((document.proposed, marking))
            for id_ in series.get(decision.id, ()) if marking.categories else ():
                _extend(edit, document_of(edit.records[id_], edit.records), content, marking)
            _confirm(edit, document, content, marking, document.care)
            for other in documents.values():
                if other is not document and _may_be_copy(other, document, content) and may_review(access, other):
                    copy = document_of(edit.records[other.note.id], edit.records)
                    _follow(edit, copy, content, marking, document.care)
            edit.answered = as_if_clear(document.note)


def _marking(decision: Decision, content: Content, access: ChartAccess) -> Marking:
    texts = content.distinct
    given = [passage for own in decision.passages.values() for passage in own]
    if not MARKS.issuperset([*decision.whole - {SHOWS_NATIONAL_ID}, *(one.category for one in given)]):
        raise NotConfirmed("There is no such category.")
    if any(len(own) > MOST_PASSAGES for own in decision.passages.values()):
        raise NotConfirmed(f"A text takes at most {MOST_PASSAGES:,} passages. Withhold the whole note instead.")
    marked: dict[bytes, tuple[Passage, ...]] = {one.digest: () for one in texts}
    for number, passages in decision.passages.items():
        shown = as_shown((texts[number].words or "") if 0 <= number < len(texts) else "", access.mask)
        if not all(0 <= one.start < one.end <= len(shown.text) for one in passages):
            raise NotConfirmed("A passage lies outside the note.")
        own = {Passage(shown.in_original(p.start), shown.in_original(p.end, is_end=True), p.category) for p in passages}
        marked |= {texts[number].digest: tuple(sorted(own))} if own else {}
    return Marking(decision.whole, tuple(marked.items()))


def _confirm(
    edit: Edit, document: Document, content: Content, marking: Marking, care: frozenset[bytes] = frozenset()
) -> None:
    """`care` is the withheld care that the reviewer was told of."""
    by, time = edit.chain.actor.id, edit.chain.context.time
    cleared = care | frozenset.intersection(*(review_of(one).cleared_of for one in document.members))
    edit.records |= content.marked(document, confirmed=marking, by=by, time=time, cleared_of=cleared)


def _extend(edit: Edit, other: Document, reviewed: Content, marking: Marking) -> None:
    """Marks the same words in another note of the series, so that a cut passage can't be read in the next note."""
    content = Content.of(other, edit.content)
    found = carried(marking, reviewed.distinct, content.distinct)
    if other.is_categorised:
        if (passages := replace(found, whole=frozenset())).categories:
            _confirm(edit, other, content, (other.confirmed or passages).adding(passages))
    elif other.proposed:
        edit.records |= content.marked(other, proposed=other.proposed.adding(found))


def _may_be_copy(other: Document, document: Document, content: Content) -> bool:
    """Judges by metadata alone.

    A note that nobody has scanned or reviewed is a candidate if its visit or date is the same.
    """
    if known := other.confirmed or other.proposed:
        return any(one.is_file and one.digest in known.digests for one in content.distinct)
    return (
        not set(other.note.encounters).isdisjoint(document.note.encounters) or other.note.dates == document.note.dates
    )


def _follow(edit: Edit, copy: Document, reviewed: Content, marking: Marking, care: frozenset[bytes]) -> None:
    """Applies the review to another note, if that note holds one of the same files."""
    content = Content.of(copy, edit.content)
    digests = {one.digest for one in content.distinct}
    if digests.isdisjoint(one.digest for one in reviewed.distinct if one.is_file):
        return
    if digests <= marking.digests and not content.is_partial:
        _confirm(edit, copy, content, marking, care)
    elif copy.confirmed:  # it says more, so it keeps its own marks too
        _confirm(edit, copy, content, copy.confirmed.adding(marking))
    elif copy.proposed:
        edit.records |= content.marked(copy, proposed=copy.proposed.adding(marking))


@dataclass
class TrustScanner(Change):
    """Stores whether the patient shares notes on the scanner's proposal. It overrides the hospital's setting."""

    patient: str
    trusted: bool

    @property
    def asked(self) -> Asked:
        return Asked(self.patient, "trust-scanner", (), {"trusted": self.trusted})

    def apply(self, edit: Edit) -> None:
        if links.merged_into(edit.chain.context.relationships):
            raise ChartRetired
        edit.fetch([self.patient])
        edit.records[self.patient] = with_choice(edit.records[self.patient], trusted=self.trusted)
