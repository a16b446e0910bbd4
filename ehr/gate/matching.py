"""Finds the class of a record for the engine: which of the reader's consents pick it, and whom it is addressed to."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from functools import cached_property
from typing import NamedTuple

from ehr.fhir.dates import Span
from ehr.gate.consent_terms import open_terms
from ehr.gate.notes.retelling import named_by
from ehr.gate.store.records import RecordStore, Stored
from ehr.metadata.records import RecordMetadata
from ehr.provisions.selectors import Selector, Selectors
from policies.engine import Verdicts
from policies.engine.terms import ADDRESSED, UNRELEASED
from policies.ledger import Permissions

_NONE: frozenset[str] = frozenset()
_FEW_NAMED = 20  # records. More get a statement of their own, which fetches no bodies.


class _Subject(NamedTuple):
    id: str
    type: str
    dates: Span | None
    encounters: Collection[str]
    authors: Collection[str]
    cites: Collection[str]
    cited_by: Collection[str]


class RecordMatcher:
    def __init__(
        self, permissions: Permissions, verdicts: Verdicts, store: RecordStore, *, any_addressee: bool
    ) -> None:
        self._permissions, self._verdicts, self._store = permissions, verdicts, store
        self._any_addressee = any_addressee
        self._named_at_hand: dict[str, RecordMetadata | None] = {}

    def matched(self, metadata: RecordMetadata) -> frozenset[str]:
        """The names of the selectors that pick the record, with ADDRESSED and UNRELEASED where they apply."""
        verdicts, matched, id_ = self._verdicts, _NONE, metadata.id
        if verdicts.selectors:
            cites, cited_by = [link.id for link in metadata.links if link.id], self.cited_by.get(id_, ())
            subject = _Subject(
                id_, metadata.type, metadata.dates, metadata.encounters, metadata.authors, cites, cited_by
            )
            matched = self._selectors.matched(subject)
            for duplicate in metadata.duplicates:  # a consent that names one holds for the record that stands in for it
                matched |= self._selectors.matched(subject._replace(id=duplicate))
        if verdicts.minds_addressee and (
            self._any_addressee or not verdicts.request.handles.isdisjoint(metadata.addressees)
        ):
            matched |= {ADDRESSED}
        if metadata.unreleased and verdicts.request.awaits_release:
            matched |= {UNRELEASED}
        return matched

    @cached_property
    def terms(self) -> dict[str, Selector]:
        terms: dict[str, Selector] = {}
        for consent, _ in self._verdicts.request.consents if self._verdicts.selectors else ():
            terms |= open_terms(self._store.keys, consent, self._permissions.sealed_terms[consent])
        return {name: terms[name] for name in self._verdicts.selectors}

    @cached_property
    def cited_by(self) -> dict[str, set[str]]:
        """For each record, which of those that a consent names "with related records" cite it."""
        citing = defaultdict(set)
        for id_, record in self.named(_NONE.union(*(one.related for one in self.terms.values()))).items():
            for link in record.links:
                citing[link.id].add(id_)
        return dict(citing)

    @cached_property
    def named_ids(self) -> frozenset[str]:
        return _NONE.union(*map(named_by, self.terms.values()))

    def named(self, ids: frozenset[str]) -> dict[str, RecordMetadata]:
        """Records that the reader's consents name."""
        found = self._store.by_id(missing := ids - self._named_at_hand.keys())
        self.keep(missing, found)
        return {id_: record for id_ in ids if (record := self._named_at_hand[id_])}

    def worth_fetching(self) -> frozenset[str]:
        """The named records that are not at hand, if they are few enough to come with a statement that runs anyway."""
        return self.named_ids.difference(self._named_at_hand) if len(self.named_ids) <= _FEW_NAMED else _NONE

    def keep(self, ids: Collection[str], found: Mapping[str, Stored]) -> None:
        self._named_at_hand |= {id_: found[id_].metadata if id_ in found else None for id_ in ids}

    @cached_property
    def _selectors(self) -> Selectors:
        return Selectors(self.terms)
