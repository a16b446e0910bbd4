"""Decides what one reader gets of a chart's free text: all of it, none, or what a review has left."""

from collections.abc import Callable
from functools import cached_property

from ehr.gate.matching import RecordMatcher
from ehr.gate.notes.retelling import WithheldCare, is_copy, named_by, refusals_in, withheld_by, written_by
from ehr.gate.store.records import RecordStore
from ehr.metadata.notes import choice_of, confirmed_of, review_of
from ehr.metadata.records import RecordMetadata
from ehr.metadata.reviews import RETELLING, Marking
from ehr.redaction import RedactionRules
from ehr.redaction.notes.cutting import cuts_of
from policies import ledger
from policies.engine import Verdicts, links
from policies.ledger import Permissions

_NONE: frozenset[str] = frozenset()


class NoteAccess:
    def __init__(
        self,
        permissions: Permissions,
        verdicts: Verdicts,
        store: RecordStore,
        matcher: RecordMatcher,
        patient: Callable[[], RecordMetadata],
    ) -> None:
        """`patient` gives the Patient's metadata, which has their choice about the scanner."""
        self._permissions, self._verdicts, self._store = permissions, verdicts, store
        self._matcher, self._patient = matcher, patient

    def for_free_text(self, metadata: RecordMetadata, rules: RedactionRules) -> RedactionRules:
        """The rules, with whether this reader gets the record's free text, and what is cut from it."""
        denied = rules.denied | {RETELLING} if self.is_denied_retelling(metadata) else rules.denied
        if not denied:
            return rules._replace(free_text=True)
        if self.could_retell(metadata):
            return rules._replace(free_text=False)
        if (marking := self.marking(metadata)) is None:
            return rules._replace(free_text=metadata.is_vouched_for or self.trusts_source(metadata))
        if denied.isdisjoint(marking.whole):
            return rules._replace(free_text=True, cuts=cuts_of(marking, denied))
        return rules._replace(free_text=False)

    def marking(self, note: RecordMetadata) -> Marking | None:
        """What a restricted reader's copy is cut by: a person's word, or else the scanner's where that is trusted."""
        if (review := note.versions[-1].review) is None or review.confirmed:
            return confirmed_of(note)
        if note.is_vouched_for or review.unreadable or self.scanner_refused_elsewhere:
            return None
        chosen = choice_of(self._patient())
        return review.proposed if (self._verdicts.policy.notes == "scanned" if chosen is None else chosen) else None

    @cached_property
    def scanner_refused_elsewhere(self) -> bool:
        """Whether the patient has refused the scanner's word in a chart that is linked to this one.

        A chart that was merged away is not asked. Its refusal passed to the survivor, where the patient can undo it.
        """
        names = links.linked(self._permissions.context.relationships) if self._verdicts.restricted else []
        if not names or "notes" not in self._verdicts.fields:
            return False
        linked = ledger.unlocked(self._permissions.actor, *names).values()
        in_use = (one for one in linked if one.exists and not links.merged_into(one.context.relationships))
        return any(choice_of(RecordStore(one.keys).by_id([one.name])[one.name].metadata) is False for one in in_use)

    def trusts_source(self, note: RecordMetadata) -> bool:
        """Whether it came with labels from a source that the hospital trusts. A Binary has those of its documents."""
        if note.source not in self._verdicts.policy.trusted_sources or not note.versions[-1].imported:
            return False
        if note.marks.declared or note.type != "Binary" or not note.parents:
            return note.marks.declared
        return all(self.trusts_source(parent.metadata) for parent in self._store.by_id(note.parents).values())

    def could_retell(self, metadata: RecordMetadata) -> bool:
        """Only a person who knew what the patient withholds can say no. The scanner and a source's labels can't."""
        if not (withheld := self._withheld_before(metadata)) or not self._narrows(withheld, metadata):
            return False
        review = review_of(metadata)
        doubts = frozenset(name for name in withheld if self.retellable[name].digest not in review.cleared_of)
        if confirmed := review.confirmed:
            if RETELLING in confirmed.whole:
                return True
            doubts |= {name for name, texts in self._withheld_notes if is_copy(confirmed.digests, texts)}
        return self._narrows(doubts, metadata)

    def is_denied_retelling(self, metadata: RecordMetadata) -> bool:
        """Whether a visit, record or period from before the record was last written is withheld from the reader."""
        return bool(withheld := self._withheld_before(metadata)) and self._narrows(withheld, metadata)

    def care_denied(self, metadata: RecordMetadata) -> frozenset[bytes]:
        """The digests of the withheld care that this reader would be denied, if the record retold it."""
        denied = (care for name, care in self.retellable.items() if self._narrows(frozenset({name}), metadata))
        return frozenset(care.digest for care in denied)

    @cached_property
    def care_withheld(self) -> list[WithheldCare]:
        """From anyone at all. A reviewer is told its dates, so one who is under a restriction gets none."""
        refusals = [] if self._verdicts.restricted else list(refusals_in(self._permissions, self._store.keys))
        named = self._matcher.named(_NONE.union(*map(named_by, refusals)))
        return [care for one in refusals if (care := withheld_by(one, named))]

    def _withheld_before(self, metadata: RecordMetadata) -> frozenset[str]:
        if not self.retellable:
            return _NONE
        written = written_by(metadata)
        if metadata.parents and metadata.version == 1:  # a file is undated, and as old as its documents
            parents = self._store.by_id(metadata.parents).values()
            written = max((written_by(parent.metadata) for parent in parents), default=written)
        return frozenset(name for name, care in self.retellable.items() if care.since < written)

    def _narrows(self, selectors: frozenset[str], metadata: RecordMetadata) -> bool:
        """Whether the reader would be cleared for less of the record, if it matched these selectors too."""
        matched, verdicts = self._matcher.matched(metadata), self._users_verdicts
        return bool(verdicts.permitted("note", matched) & ~verdicts.permitted("note", matched | selectors))

    @cached_property
    def _users_verdicts(self) -> Verdicts:
        """What is withheld from an app must not hide that a selector withholds something from its user."""
        request = self._verdicts.request
        return (
            Verdicts(self._verdicts.policy, request._replace(delegation=None)) if request.delegation else self._verdicts
        )

    @cached_property
    def retellable(self) -> dict[str, WithheldCare]:
        """By the name of each of the reader's selectors that withholds a visit, record or period."""
        if self._verdicts.request.action != "read" or "notes" not in self._verdicts.fields:
            return {}
        named = self._matcher.named(self._matcher.named_ids)
        return {name: care for name, one in self._matcher.terms.items() if (care := withheld_by(one, named))}

    @cached_property
    def _withheld_notes(self) -> list[tuple[str, frozenset[bytes]]]:
        """The texts of each reviewed note that one of those selectors names, since its copy has the same review."""
        named = ((name, self._matcher.named(named_by(self._matcher.terms[name]))) for name in self.retellable)
        markings = ((name, confirmed_of(record)) for name, records in named for record in records.values())
        return [(name, marking.digests) for name, marking in markings if marking]
