"""Keeps a passage that is hidden in one version of a note from showing in another."""

from msgspec.structs import asdict, replace

from ehr.fhir.codec import Resource, decode
from ehr.gate.access import ChartAccess
from ehr.gate.changes.edits import Edit
from ehr.metadata.notes import confirmed_of, review_of, with_review
from ehr.metadata.records import RecordMetadata
from ehr.metadata.reviews import RETELLING, SHOWS_NATIONAL_ID, Marking, NoteReview
from ehr.redaction.notes.cutting import carried
from ehr.redaction.notes.texts import texts_of


def for_earlier_version(
    earlier: RecordMetadata, then: Resource, latest: RecordMetadata, now: Resource
) -> RecordMetadata:
    """The earlier version's metadata, with what has been marked in the latest."""
    own, later, old_texts, new_texts = review_of(earlier), review_of(latest), texts_of(then), texts_of(now)
    marking = later.confirmed or later.proposed or Marking()
    found = carried(marking, new_texts, old_texts)
    if later.confirmed and found.digests <= later.confirmed.digests:
        return with_review(earlier, confirmed=found, cleared_of=later.cleared_of)
    if own.confirmed:
        return with_review(earlier, confirmed=own.confirmed.adding(found)) if later.confirmed else earlier
    if earlier.is_vouched_for:  # labelled whole, by someone who missed what the review found
        return with_review(earlier, confirmed=replace(found, whole=marking.categories)) if later.confirmed else earlier
    return with_review(earlier, proposed=own.proposed.adding(found)) if own.proposed else earlier


def keep_hidden_passages(edit: Edit) -> None:
    """Carries the marked passages into a version that its writer has labelled.

    A label covers only the text that its author was shown, so it must not uncover what was hidden from them.
    """
    for id_ in edit.written.keys() - edit.copied:
        before, after = edit.before.get(id_), edit.records[id_]
        if after.corrected is None or after.withdrawn or (before and before.version == after.version):
            continue
        access = ChartAccess(edit.chain, "read", edit.store)
        # They can't have retold from the chart what they may not read in it, and must get their own words back.
        review = NoteReview(cleared_of=access.notes.care_denied(after))
        if before:
            review = _following(edit, access, before, after, review)
        if review != NoteReview():
            edit.records[id_] = with_review(after, **asdict(review))


def _following(
    edit: Edit, access: ChartAccess, before: RecordMetadata, after: RecordMetadata, review: NoteReview
) -> NoteReview:
    is_blind = access.hides_text(before, lambda: edit.body_of(before))
    is_same = before.versions[-1].digest == after.versions[-1].digest
    review = NoteReview(
        cleared_of=frozenset[bytes]().union(
            () if is_blind else review.cleared_of, review_of(before).cleared_of if is_same else ()
        ),
        labelled_blind=is_blind and not before.is_vouched_for,
    )
    if before.versions[-1].review is None:
        return review
    marking = confirmed_of(before) if is_blind or access.shows_whole(before) else access.notes.marking(before)
    if marking is None:
        return review
    marking = carried(marking, texts_of(edit.content(before)), texts_of(decode(edit.body_of(after))))
    if not is_blind:
        marking = replace(marking, whole=marking.whole & (after.chosen | {RETELLING, SHOWS_NATIONAL_ID}))
    return replace(review, confirmed=marking, by=edit.chain.actor.id, time=edit.chain.context.time)
