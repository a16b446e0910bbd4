"""A document is a note together with the Binaries that hold its text. It is scanned and reviewed as one."""

import hashlib
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from ehr.fhir.codec import Resource
from ehr.fhir.elements import text
from ehr.fhir.references import attachments_in
from ehr.gate.access import ChartAccess
from ehr.gate.notes.retelling import WithheldCare, written_by
from ehr.metadata.notes import confirmed_of, files_of, is_note, review_of, with_review
from ehr.metadata.records import RecordMetadata
from ehr.metadata.reviews import Marking
from ehr.redaction.masking import MASKED, Mask
from ehr.redaction.notes.excerpts import Change, Excerpt
from ehr.redaction.notes.texts import NoteText, texts_of

_RETURN = re.compile(r"\r\n?")


class Document(NamedTuple):
    members: tuple[RecordMetadata, ...]  # the note, then its files
    could_retell: tuple[WithheldCare, ...] = ()

    @property
    def note(self) -> RecordMetadata:
        return self.members[0]

    @property
    def token(self) -> str:
        """A hash that changes with each version, scan, review and consent, so that nobody confirms an outdated page."""
        states = [(one.id, one.version, review_of(one).scanner, review_of(one).time) for one in self.members]
        return hashlib.blake2b(repr((states, sorted(self.care))).encode(), digest_size=12).hexdigest()

    @property
    def care(self) -> frozenset[bytes]:
        return frozenset(one.digest for one in self.could_retell)

    @property
    def is_categorised(self) -> bool:
        """Whether a person has said, by a review or a label, which categories the note and each file contain."""
        return all(confirmed_of(one) or one.is_vouched_for for one in self.members)

    @property
    def waits(self) -> bool:
        """Whether it needs a review, of its categories or of whether it retells withheld care."""
        return not (self.is_categorised and all(review_of(one).cleared_of >= self.care for one in self.members))

    @property
    def proposed(self) -> Marking | None:
        return _joined(review_of(one).proposed for one in self.members)

    @property
    def confirmed(self) -> Marking | None:
        return _joined(map(confirmed_of, self.members))

    @property
    def is_unreadable(self) -> bool:
        return any(review_of(one).unreadable for one in self.members)

    @property
    def looks_clear(self) -> bool:
        """Whether the scanner has read all of it, and neither it nor a person has found anything."""
        found = any(one and one.categories for one in (self.proposed, self.confirmed))
        return self.proposed is not None and not found and not self.is_unreadable


def _joined(markings: Iterable[Marking | None]) -> Marking | None:
    given = list(markings)
    present = [one for one in given if one is not None]
    if len(present) < len(given):
        return None
    texts = {digest: passages for one in present for digest, passages in one.texts}
    return Marking(frozenset[str]().union(*(one.whole for one in present)), tuple(texts.items()))


def document_of(
    note: RecordMetadata, records: Mapping[str, RecordMetadata], withheld: Sequence[WithheldCare] = ()
) -> Document:
    files = [records[id_] for id_ in files_of(note) if id_ in records and not records[id_].shadowed]
    written = max(written_by(one) for one in (note, *files) if one is note or one.version > 1)
    return Document((note, *files), tuple(care for care in withheld if care.since < written))


def documents_in(records: Mapping[str, RecordMetadata], withheld: Sequence[WithheldCare] = ()) -> list[Document]:
    """Newest first."""
    notes = [one for one in records.values() if is_note(one) and not one.shadowed]
    files = {id_ for one in notes for id_ in files_of(one) if id_ != one.id}
    own = sorted((one for one in notes if one.id not in files), key=lambda one: (-_time(one), one.id))
    return [document_of(one, records, withheld) for one in own]


def series_in(documents: Sequence[Document]) -> dict[str, list[str]]:
    """Groups the notes that replace, add to or convert each other. Maps each one's id to the ids of its group."""
    ids, series = {one.note.id for one in documents}, dict[str, list[str]]()
    for note in (one.note for one in documents):
        for other in (link.id for link in note.links if link.element == "relatesTo" and link.id in ids):
            smaller, larger = sorted((series.setdefault(id_, [id_]) for id_ in (note.id, other)), key=len)
            if smaller is not larger:
                larger += smaller
                series |= dict.fromkeys(smaller, larger)
    return series


def _time(note: RecordMetadata) -> int:
    return (note.dates and note.dates[0]) or note.versions[0].saved


class Content(NamedTuple):
    texts: dict[str, list[NoteText]]  # by the id of the member that holds them
    is_partial: bool  # it names a file that is not in the chart

    @classmethod
    def of(cls, document: Document, content: Callable[[RecordMetadata], Resource]) -> "Content":
        resources = {one.id: content(one) for one in document.members}
        held = {link.key for link in document.note.links if link.id in resources}
        named = [text(one, "url") for one in attachments_in(resources[document.note.id]) if "data" not in one]
        return cls({id_: texts_of(one) for id_, one in resources.items()}, not held.issuperset(filter(None, named)))

    @property
    def distinct(self) -> list[NoteText]:
        """Each text once, in the order in which a reviewer is shown them."""
        return list({one.digest: one for own in self.texts.values() for one in own}.values())

    def marked(self, document: Document, **changes: object) -> dict[str, RecordMetadata]:
        """Returns the members with these changes to their review. Each member gets the marks of its own texts."""
        marked = {}
        for member in document.members:
            own = frozenset(one.digest for one in self.texts[member.id])
            parts = {name: one.of(own) for name, one in changes.items() if isinstance(one, Marking)}
            marked[member.id] = with_review(member, **changes | parts)
        return marked


def as_shown(words: str, mask: Mask | None) -> Excerpt:
    """Returns the text as a reviewer reads it: masked, and with the line endings that a browser would give it."""
    changes, end = [], 0
    for start, stop in [*(mask.spans(words) if mask else ()), (len(words), len(words))]:
        changes += [Change(*one.span(), "\n") for one in _RETURN.finditer(words, end, start)]
        changes += [Change(start, stop, MASKED)] if stop > start else []
        end = stop
    return Excerpt(words, changes)


def as_if_clear(note: RecordMetadata) -> RecordMetadata:
    return with_review(note, confirmed=Marking())


def may_review(access: ChartAccess, document: Document) -> bool:
    """A reviewer must be allowed to read all of the note, or else be its only author and reviewer."""
    context, actor = access.permissions.context, access.permissions.actor.id
    if context.role is None or "notes" not in access.fields:
        return False
    is_reviewer = context.role.clinical or "self" in context.ties or "review-notes" in context.role.powers
    if is_reviewer and all(map(access.shows_whole, document.members)):
        return True
    versions = [version for one in document.members for version in one.versions]
    is_author = all(one.by == actor and not one.imported for one in versions)
    is_unchallenged = all(one.review.by in ("", actor) for one in versions if one.review)
    return is_author and is_unchallenged and all(access.permits(as_if_clear(one)) for one in document.members)
