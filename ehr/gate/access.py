"""Applies one request's verdicts to records, and turns those that pass into what the reader gets."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from datetime import UTC, datetime
from functools import cached_property
from typing import NamedTuple

import msgspec

from ehr.fhir.codec import Resource
from ehr.fhir.dates import Span
from ehr.fhir.types import KINDS_OF
from ehr.gate import vault
from ehr.metadata.labels import CATEGORIES
from ehr.metadata.records import EVERY_CATEGORY, Link, RecordMetadata
from ehr.provisions.selectors import Selector, Selectors
from ehr.redaction import Mask, RedactionRules, redact, restore
from ehr.redaction.obligations import oblige
from ehr.redaction.stamp import stamp
from policies.engine.events import HOME
from policies.engine.grid import EVERY_LABEL, mask
from policies.engine.terms import ADDRESSED, CATEGORY_TOKENS, NORMAL, UNRELEASED, Action
from policies.ledger import Chain
from privacy.keys.cipher import Keys

_NONE: frozenset[str] = frozenset()
_decode_terms = msgspec.json.Decoder(dict[str, Selector]).decode


def category_tokens(keys: Keys) -> dict[str, str]:
    """The names under which this patient's categories appear in consents and in the log."""
    shuffled = sorted(CATEGORIES, key=lambda category: keys.pseudonym("category", category))
    return dict(zip(shuffled, CATEGORY_TOKENS, strict=True))


def seal_terms(keys: Keys, consent: str, selectors: dict[str, Selector]) -> bytes:
    """Padded, so that the length in the log says little of how much a consent names."""
    text = msgspec.json.encode(selectors)
    return keys.details.seal(text + b" " * (-len(text) % 256), f"consent/{consent}")


class _Subject(NamedTuple):
    id: str
    type: str
    dates: Span | None
    encounters: Collection[str]
    authors: Collection[str]
    cites: Collection[str]
    cited_by: Collection[str]


class ChartAccess:
    """What one actor may do with one chart, as the chain stands."""

    def __init__(self, chain: Chain, action: Action) -> None:
        self.chain, self.verdicts = chain, chain.verdicts(action)
        self._known: dict[str, RecordMetadata] = {}
        self._verdict_on_type: dict[str, bool | None] = {}
        self._lenses: dict[tuple[int, bool], RedactionRules] = {}
        self._awaits_release = self.verdicts.request.awaits_release

    def labels(self, metadata: RecordMetadata) -> set[str]:
        """A category stands for the level R, so a record that came with both needs only its category cleared."""
        level = metadata.marks.level
        categories = EVERY_CATEGORY if metadata.unlabelled else metadata.categories
        labels = {self._tokens[category] for category in categories}
        if level == "V" or not metadata.categories:
            labels.add(level or NORMAL)
        return labels

    def matched(self, metadata: RecordMetadata) -> frozenset[str]:
        verdicts, matched = self.verdicts, _NONE
        if verdicts.selectors:
            cites = [link.id for link in metadata.links if link.id]
            cited_by = self._cited_by.get(metadata.id, ()) if self._selectors.needs_cited_by else ()
            subject = _Subject(
                metadata.id, metadata.type, metadata.dates, metadata.encounters, metadata.authors, cites, cited_by
            )
            matched = self._selectors.matched(subject)
            for (
                duplicate
            ) in metadata.duplicates:  # a consent that names a derived record holds for the one that stands in for it
                matched |= self._selectors.matched(subject._replace(id=duplicate))
        if verdicts.minds_addressee and not verdicts.request.handles.isdisjoint(metadata.addressees):
            matched |= {ADDRESSED}
        if metadata.unreleased and self._awaits_release:
            matched |= {UNRELEASED}
        return matched

    def permits(self, metadata: RecordMetadata) -> bool:
        cleared = self._cleared(metadata)
        return cleared == EVERY_LABEL or (cleared != 0 and mask(self.labels(metadata)) & ~cleared == 0)

    def shows(self, metadata: RecordMetadata) -> bool:
        return not metadata.shadowed and self.permits(metadata) and self._permits_a_whole(metadata)

    def know(self, records: Iterable[RecordMetadata]) -> None:
        """Facts that are at hand, which need not be fetched to judge a link to them."""
        self._known.update((metadata.id, metadata) for metadata in records)

    def follow(self, records: Iterable[RecordMetadata]) -> None:
        """Fetches, in one statement, what must be known to judge these records' links."""
        wanted = {
            link.id
            for metadata in records
            for link in metadata.links
            if link.found and link.id not in self._known and self._by_type(link) is None
        }
        if len(wanted) > vault.MOST_IDS:
            self.know(self._whole_chart.values())
        elif wanted:
            self.know(record.metadata for record in vault.by_id(self.chain.keys, wanted).values())

    def show(self, metadata: RecordMetadata, body: bytes) -> Resource:
        """The caller has checked `shows`, and has called `know` with the Patient and `follow` with this record."""
        rules = self._redaction_rules(metadata)
        # A label is itself a fact about the patient, and an allergy is shown whatever its label.
        shown = metadata.categories - self._denied_elsewhere if metadata.kind == "allergy" else metadata.categories
        saved = datetime.fromtimestamp(metadata.versions[-1].saved / 1000, UTC)
        stamped = stamp(redact(body, metadata, rules), metadata, rules.fields, shown, saved)
        return oblige(stamped, self.verdicts.request.purpose) if self._outside else stamped

    def restore(self, metadata: RecordMetadata, body: bytes, edited: Resource) -> Resource | None:
        """The reverse of `show`, on the same terms. None if the reader has changed nothing."""
        return restore(body, metadata, self._redaction_rules(metadata), edited, self.show(metadata, body)["meta"])

    def _permits_a_whole(self, metadata: RecordMetadata) -> bool:
        """A document's Binary and a prescription's Medication are withheld with it."""
        if not metadata.parents or not self.verdicts.restricted:
            return True
        return any(self.permits(self._known.get(id_) or self._whole_chart[id_]) for id_ in metadata.parents)

    def _cleared(self, metadata: RecordMetadata) -> int:
        return self.verdicts.permitted(metadata.kind, self.matched(metadata))

    def _denied(self, cleared: int) -> frozenset[str]:
        if cleared == EVERY_LABEL:
            return _NONE
        return frozenset(category for category, token in self._tokens.items() if not mask([token]) & cleared)

    @cached_property
    def _denied_elsewhere(self) -> frozenset[str]:
        return self._denied(self.verdicts.permitted("medicine", _NONE))

    def _redaction_rules(self, metadata: RecordMetadata) -> RedactionRules:
        verdicts, cleared = self.verdicts, self._cleared(metadata)
        # A narrative can retell an unreleased record that this one cites.
        waits = self._awaits_release and any(self._is_unreleased(link) for link in metadata.links if link.found)
        if (cleared, waits) not in self._lenses:
            restricted, denied = verdicts.restricted or waits, self._denied(cleared)
            self._lenses[cleared, waits] = RedactionRules(
                verdicts.fields, verdicts.kinds, self._sees, restricted, denied, self._mask, waits
            )
        return self._lenses[cleared, waits]

    def _is_unreleased(self, link: Link) -> bool:
        return link.id in self._known and self._known[link.id].unreleased

    def _sees(self, link: Link) -> bool:
        verdict = self._by_type(link)
        if verdict is None:
            target = self._known.get(link.id)
            return target is not None and self.permits(target)
        return verdict

    def _by_type(self, link: Link) -> bool | None:
        """Whether the reader sees a link's target, where its type alone decides that."""
        if link.type == "Patient" or vault.in_directory(link.id):
            return True
        if link.type not in self._verdict_on_type:
            verdicts, kinds = self.verdicts, KINDS_OF[link.type]
            alike = not (verdicts.selectors or self._awaits_release)
            all_of_them = alike and all(verdicts.permitted(kind, _NONE) == EVERY_LABEL for kind in kinds)
            self._verdict_on_type[link.type] = False if verdicts.kinds.isdisjoint(kinds) else all_of_them or None
        return self._verdict_on_type[link.type]

    @cached_property
    def _mask(self) -> Mask | None:
        person = self._known[self.chain.name].person
        secrets = person.secrets if person else ()
        return Mask.of(value for field, value in secrets if field not in self.verdicts.fields)

    @cached_property
    def _outside(self) -> bool:
        """Whether the reader works for another organisation."""
        account = self.chain.context.actor
        return account is not None and account.organisation not in (None, HOME)

    @cached_property
    def _tokens(self) -> dict[str, str]:
        return category_tokens(self.chain.keys)

    @cached_property
    def _selectors(self) -> Selectors:
        terms: dict[str, Selector] = {}
        for consent, _ in self.verdicts.request.consents:
            text = self.chain.keys.details.open(self.chain.sealed_terms[consent], f"consent/{consent}")
            terms |= _decode_terms(text)
        return Selectors({name: terms[name] for name in self.verdicts.selectors})

    @cached_property
    def _whole_chart(self) -> dict[str, RecordMetadata]:
        chart = vault.whole_chart(self.chain.keys)
        self.know(chart.values())
        return chart

    @cached_property
    def _cited_by(self) -> Mapping[str, list[str]]:
        citing = defaultdict(list)
        for metadata in self._whole_chart.values():
            for link in metadata.links:
                citing[link.id].append(metadata.id)
        return citing
