"""Opening notes for review, with what has been proposed or confirmed for them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ehr.fhir.codec import Resource
from ehr.fhir.dates import Span
from ehr.gate.notes.documents import Document, as_shown, documents_in, may_review
from ehr.gate.reader import ChartReader
from ehr.gate.reading import Asked, ChartQuery
from ehr.metadata.ids import owner_of
from ehr.metadata.notes import NOTE_TYPES, choice_of, review_of
from ehr.metadata.reviews import Marking, Passage

CLEAR_AT_ONCE, OTHERS_AT_ONCE = 25, 25


class ShownText(NamedTuple):
    words: str | None  # masked for the reviewer. None for a file that can't be read.
    passages: tuple[Passage, ...]


@dataclass(frozen=True)
class OpenNote:
    resource: Resource
    token: str  # to be given back with the decision
    texts: tuple[ShownText, ...]
    whole: frozenset[str]
    labels: frozenset[str]  # what it is withheld for anyway, because of its codes, its visit or a clinician's label
    is_scanned: bool
    is_unreadable: bool  # to the scanner
    is_partial: bool  # it names a file that is not in the chart
    reviewed: tuple[str, int] | None  # by which account, and when
    could_retell: frozenset[Span | None]  # the dates of the earlier care that the patient withholds from someone

    @property
    def id(self) -> str:
        id_: str = self.resource["id"]
        return id_


class ReviewQueue(NamedTuple):
    """The first of the notes that wait for this reviewer, and how many there are."""

    clear: Sequence[OpenNote]
    clear_count: int
    others: Sequence[OpenNote]
    others_count: int


@dataclass
class WaitingNotes(ChartQuery[ReviewQueue]):
    patient: str
    start: int = 0  # among those that must be read one by one
    opening: bool = True  # False only counts them

    @property
    def asked(self) -> Asked:
        return Asked(self.patient, "read-for-review", ["note"], {})

    def answer(self, chart: ChartReader) -> ReviewQueue:
        waiting = _waiting(chart, documents_in(chart.metadata(NOTE_TYPES), chart.access.notes.care_withheld))
        clear, others = [one for one in waiting if one.looks_clear], [one for one in waiting if not one.looks_clear]
        start = min(self.start, max(len(others) - 1, 0) // OTHERS_AT_ONCE * OTHERS_AT_ONCE)  # the last page, at most
        pages = (clear[:CLEAR_AT_ONCE], others[start:][:OTHERS_AT_ONCE]) if self.opening else ((), ())
        first, second = ([note for one in page if (note := _open(chart, one))] for page in pages)
        return ReviewQueue(first, len(clear), second, len(others))


class QueuedNote(NamedTuple):
    note: OpenNote
    following: str  # the id of the next note that must be read by itself, if there is one
    left: int  # of those, beside this one


@dataclass
class NoteForReview(ChartQuery[QueuedNote]):
    id: str

    @property
    def asked(self) -> Asked:
        return Asked(owner_of(self.id), "read-for-review", ["note"], {"record": self.id[:64]})

    def answer(self, chart: ChartReader) -> QueuedNote:
        documents = documents_in(chart.metadata(NOTE_TYPES), chart.access.notes.care_withheld)
        place = next((at for at, one in enumerate(documents) if any(self.id == m.id for m in one.members)), None)
        note = None if place is None else _open(chart, documents[place])
        if place is None or note is None:
            self.refuse(chart.permissions, "no such note, or the actor may not review it")
        order = {one.note.id: (at - place) % len(documents) for at, one in enumerate(documents)}
        others = [one.note.id for one in _waiting(chart, documents) if not one.looks_clear and one.note.id != note.id]
        return QueuedNote(note, min(others, key=order.__getitem__, default=""), len(others))


def _waiting(chart: ChartReader, documents: Sequence[Document]) -> list[Document]:
    """Returns the notes that wait for this reviewer, without copies that will take another note's review."""
    own = [one for one in documents if one.waits and not one.note.void and may_review(chart.access, one)]
    holders: dict[bytes, list[frozenset[bytes]]] = {}
    visits = {one.note.encounters for one in own if one.note.type == "DocumentReference" and one.note.encounters}
    copies = set()
    for one in sorted(
        own, key=lambda one: (-len((one.proposed or Marking()).texts), one.note.type != "DocumentReference")
    ):
        digests = (one.proposed or Marking()).digests
        if not digests:  # until it is scanned, a report is taken for a copy. If it is none, its turn comes afterwards.
            is_copy = one.note.type == "DiagnosticReport" and one.note.encounters in visits
        else:
            is_copy = any(digests <= other for other in holders.get(min(digests), ()))
        if is_copy:
            copies.add(one.note.id)
            continue
        for digest in digests:
            holders.setdefault(digest, []).append(digests)
    return [one for one in own if one.note.id not in copies]


def _open(chart: ChartReader, document: Document) -> OpenNote | None:
    if (opened := chart.open_for_review(document)) is None:
        return None
    record, content = opened
    digests = {one.digest for one in content.distinct}
    confirmed, proposed = (
        one if one and one.digests >= digests else None for one in (document.confirmed, document.proposed)
    )
    marking, review = confirmed or proposed or Marking(), review_of(document.note)
    marked, texts = dict(marking.texts), []
    for one in content.distinct:
        shown = as_shown(one.words or "", chart.access.mask)
        passages = (
            Passage(shown.in_text(own.start), shown.in_text(own.end, is_end=True), own.category)
            for own in marked.get(one.digest, ())
        )
        texts.append(ShownText(None if one.words is None else shown.text, tuple(passages)))
    return OpenNote(
        resource=record.resource,
        token=document.token,
        texts=tuple(texts),
        whole=marking.whole,
        labels=document.note.categories,
        is_scanned=proposed is not None,
        is_unreadable=document.is_unreadable,
        is_partial=content.is_partial,
        reviewed=(review.by, review.time) if confirmed else None,
        could_retell=frozenset(dates for care in document.could_retell for dates in care.dates),
    )


@dataclass
class ScannerChoice(ChartQuery[bool | None]):
    """Whether the patient shares their notes on the scanner's word. None if they have left that to the hospital."""

    patient: str
    releases = False

    @property
    def asked(self) -> Asked:
        return Asked(self.patient, "search", ["consent"], {"types": ["Consent"]})

    def answer(self, chart: ChartReader) -> bool | None:
        identity = chart.metadata_of(self.patient)
        return choice_of(identity) if identity and chart.access.verdicts.oversees else None
