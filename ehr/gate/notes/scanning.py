"""Storing the scanner's proposals for a chart's notes. The operator does it, and is shown none of them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from msgspec.structs import replace

from ehr.gate.changes.edits import Edit
from ehr.gate.changes.records import Change
from ehr.gate.notes.documents import Content, Document, documents_in, series_in
from ehr.gate.reading import Asked
from ehr.metadata.notes import NOTE_TYPES, review_of
from ehr.metadata.reviews import Marking, NoteReview, Proposal
from ehr.redaction.notes.cutting import carried
from ehr.redaction.notes.texts import texts_of

# Each write takes only so much, so that few notes are scanned in vain when a clinician's write gets in first.
_MOST_DOCUMENTS, _MOST_CHARACTERS = 60, 150_000
_OF_A_PERSON = ("confirmed", "by", "time", "cleared_of")  # the members of a review that a copy takes


@dataclass
class ScanNotes(Change):
    """Scans some of the notes that have no review, and that this edition of the scanner has not read."""

    patient: str
    edition: str
    propose: Callable[[str], Proposal | None]  # None for a text that it can't read

    scanned: int = field(default=0, init=False)
    unreadable: int = field(default=0, init=False)  # of the chart's notes that wait for review

    @property
    def asked(self) -> Asked:
        return Asked(self.patient, "scan-notes", (), {"scanner": self.edition})

    def apply(self, edit: Edit) -> None:
        edit.fetch(types=NOTE_TYPES)
        documents = documents_in(edit.records)
        reviewed = {digest: one for one in documents if one.confirmed for digest in one.confirmed.digests}
        series, by_id = series_in(documents), {one.note.id: one for one in documents}
        due = [one for one in documents if one.confirmed is None and not self._has_read(one)]
        self.scanned = characters = 0
        for document in due[:_MOST_DOCUMENTS]:
            if characters > _MOST_CHARACTERS:
                break
            content = Content.of(document, edit.content)
            proposed, unreadable = self._proposed(content)
            for id_ in series.get(document.note.id, [document.note.id]):
                for marks in _earlier_marks(edit, by_id[id_], content):
                    proposed = proposed.adding(marks)
            copied = _review_of_copy(content, reviewed)
            changes = {name: getattr(copied, name) for name in _OF_A_PERSON} if copied else {}
            edit.records |= content.marked(
                document, scanner=self.edition, proposed=proposed, unreadable=unreadable, **changes
            )
            self.scanned += 1
            characters += sum(len(one.words or "") for one in content.distinct)
        self.unreadable = sum(one.is_unreadable and one.waits for one in documents_in(edit.records))

    def _has_read(self, document: Document) -> bool:
        return all(review_of(one).scanner == self.edition for one in document.members)

    def _proposed(self, content: Content) -> tuple[Marking, bool]:
        found = {one.digest: None if one.words is None else self.propose(one.words) for one in content.distinct}
        whole = frozenset[str]().union(*(one.whole for one in found.values() if one))
        marking = Marking(whole, tuple((digest, one.passages if one else ()) for digest, one in found.items()))
        return marking, content.is_partial or None in found.values()


def _earlier_marks(edit: Edit, document: Document, onto: Content) -> Iterator[Marking]:
    """Finds in these texts the passages that a person last marked in any version of the document."""
    for member in document.members:
        for number, version in reversed(list(enumerate(member.versions, 1))):
            if version.review and version.review.confirmed:
                then = texts_of(edit.content(replace(member, versions=member.versions[:number])))
                yield carried(version.review.confirmed, then, onto.distinct)
                break


def _review_of_copy(content: Content, reviewed: dict[bytes, Document]) -> NoteReview | None:
    """Returns the review of another note that holds all of this note's texts, if there is one."""
    files = [one.digest for one in content.distinct if one.is_file]
    copy = reviewed.get(files[0]) if files and not content.is_partial else None
    if copy is None or copy.confirmed is None or not copy.confirmed.digests >= {one.digest for one in content.distinct}:
        return None
    return replace(review_of(copy.note), confirmed=copy.confirmed)
