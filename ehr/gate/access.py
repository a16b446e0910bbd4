"""Applies one request's verdicts to records: which of them the reader may see, and what is left of each."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from msgspec.structs import replace

from audit import sql
from ehr.fhir.codec import Resource, decode, encode
from ehr.fhir.types import KINDS_OF
from ehr.gate.consent_terms import category_tokens
from ehr.gate.filters import unread_contained
from ehr.gate.matching import RecordMatcher
from ehr.gate.notes.access import NoteAccess
from ehr.gate.notes.pictures import waits_for_pictures
from ehr.gate.store.directory import Directory
from ehr.gate.store.records import RecordStore, Stored
from ehr.metadata.ids import in_directory
from ehr.metadata.notes import choice_of, confirmed_of, is_note
from ehr.metadata.records import EVERY_CATEGORY, Link, RecordMetadata
from ehr.redaction import Mask, RedactionRules, redact, restore
from ehr.redaction.obligations import oblige
from ehr.redaction.stamp import stamp
from policies.engine.events import HOME
from policies.engine.grid import EVERY_LABEL, mask
from policies.engine.terms import NORMAL, Action, Field, Kind
from policies.ledger import Permissions

_NONE: frozenset[str] = frozenset()


class _Target(NamedTuple):
    """What a record's redaction depends on, of another that it links to or is a part of."""

    permitted: bool = False
    unreleased: bool = False


def as_judged(record: RecordMetadata) -> tuple[object, ...]:
    """All that `ChartAccess.permits` reads of a record. When it changes, so can what is shown of those that cite it."""
    labels = record.kind, record.marks.level, record.categories, record.unlabelled, record.unknown, record.unreleased
    cites = {link.id for link in record.links if not in_directory(link.id)}
    ties = record.encounters, record.authors, record.addressees, record.duplicates, cites
    return labels, record.versions[-1].review, record.dates, ties


def as_all_depend_on(patient: RecordMetadata) -> tuple[object, ...]:
    """What the redaction of every record reads of the Patient."""
    return patient.person and patient.person.secrets, patient.unreleased, choice_of(patient)


class ChartAccess:
    """What one actor may do with one chart's records, under the rules as they stood when `permissions` was read."""

    def __init__(
        self, permissions: Permissions, action: Action, store: RecordStore, *, any_addressee: bool = False
    ) -> None:
        self._any_addressee = any_addressee
        self.permissions, self.verdicts = permissions, permissions.verdicts(action)
        self.fields, self._policy = self.verdicts.fields, self.verdicts.policy
        self._store, self._awaits_release = store, self.verdicts.request.awaits_release
        self._patient: RecordMetadata | None = None
        self.matcher = RecordMatcher(permissions, self.verdicts, store, any_addressee=any_addressee)
        self.notes = NoteAccess(permissions, self.verdicts, store, self.matcher, lambda: self._patient_record)
        self._withholds_pictures = waits_for_pictures(permissions, self.fields)
        self._targets: dict[str, _Target] = {}
        self._verdict_on_type: dict[str, bool | None] = {}
        self._masks: dict[object, int] = {}
        self._rules: dict[tuple[int, bool], RedactionRules] = {}

    def of(self, other: Permissions, action: Action = "read", *, any_addressee: bool = False) -> "ChartAccess":
        """The same chart, for someone else or under other rules."""
        return ChartAccess(other, action, self._store, any_addressee=any_addressee)

    @property
    def fingerprint(self) -> object:
        """All that shapes what is shown, apart from the records. Most readers in one role have the same."""
        verdicts, request = self.verdicts, self.verdicts.request
        shape: list[object] = [
            verdicts.digest,
            self._awaits_release,
            self._of_another_organisation and request.purpose,
            self._any_addressee,
            self._withholds_pictures,
            self.notes.scanner_refused_elsewhere,
            self._policy.notes,
            sorted(self._policy.trusted_sources),
        ]
        if verdicts.minds_addressee:  # a consent is addressed to a user, a test to a role, all else to an organisation
            sorts = ("org:", "role:", "user:") if "consent" in verdicts.kinds else ("org:", "role:")
            shape.append(sorted(handle for handle in request.handles if handle.startswith(sorts)))
        if verdicts.selectors:  # the digest leaves out records that match several, so what decides those is added
            named = _NONE.union(*(part.recipients for _, root in request.consents for part in root.walk()))
            asked = request._replace(handles=request.handles & named)
            shape += self.permissions.context.policy_version, asked, self.matcher.terms, self.matcher.cited_by
        return shape

    def permits(self, metadata: RecordMetadata) -> bool:
        cleared = self._cleared(metadata)
        if metadata.kind == "note" and cleared and self.notes.could_retell(metadata):
            return False
        return cleared == EVERY_LABEL or (cleared != 0 and self._labels(metadata) & ~cleared == 0)

    def denied_categories(self, kind: Kind) -> frozenset[str]:
        """Returns the categories that are withheld in records of this kind. It reads no record."""
        return self._denied(self.verdicts.permitted(kind, _NONE))

    def shows_whole(self, note: RecordMetadata) -> bool:
        """Whether nothing in the note could be withheld from this reader, whatever it says."""
        rules = self._redaction_rules(note)
        is_open = not (rules.denied or rules.cites_unreleased or self.notes.is_denied_retelling(note))
        return is_open and "notes" in self.fields and self.shows(note)

    def hides_text(self, metadata: RecordMetadata, body: Callable[[], bytes]) -> bool:
        """Whether the record has free text that is kept from this reader altogether."""
        rules = self._redaction_rules(metadata)
        if rules.gives_free_text(metadata):
            return False
        rules = rules._replace(sees=lambda link: True)  # its links have no bearing on that
        opened = rules._replace(free_text=True, cuts=None, fields=rules.fields | {"notes"})
        return redact(stored := body(), metadata, rules) != redact(stored, metadata, opened)

    def shows(self, metadata: RecordMetadata) -> bool:
        """A duplicate is never shown, and a document's Binary or a prescription's Medication only with its parent."""
        if metadata.shadowed or not self.permits(metadata):
            return False
        if not metadata.parents or not self.verdicts.restricted:
            return True
        self._judge(metadata.parents)
        return any(self._targets[id_].permitted for id_ in metadata.parents)

    def fetch(self, ids: Collection[str], *, bodies: bool) -> list[Stored]:
        """The Patient comes in the same statement, for the ids to mask, and so do the records that a consent names."""
        owner, named = self._store.owner, self.matcher.worth_fetching()
        found = self._store.by_id([*ids, *named, *([owner] if bodies and not self._patient else [])], bodies=bodies)
        self.matcher.keep(named, found)
        self._patient = found[owner].metadata if owner in found else self._patient
        return [found[id_] for id_ in dict.fromkeys(ids) if id_ in found]

    def visible(self, records: Iterable[Stored]) -> list[Stored]:
        return [record for record in records if self.shows(record.metadata)]

    def redact(self, visible: Sequence[Stored], only: Collection[str] | None = None) -> Iterator[Resource]:
        """The one way from a stored record to what a reader gets of it. `only` names the elements that are needed."""
        self._judge_links(visible)
        return (self._redacted(one.metadata, _narrowed(self._store.content(one), only)) for one in visible)

    def restore(self, record: Stored, edited: Resource) -> Resource | None:
        """The reverse of `redact`: the whole record, with the reader's changes. None if they have changed nothing."""
        self._judge_links([record])
        shown = self._redacted(record.metadata, body := self._store.content(record))
        rules = self._redaction_rules(record.metadata)
        is_unread = unread_contained(self.permissions.actor, edited)
        return restore(body, record.metadata, rules, edited, shown["meta"], is_unread)

    def _redacted(self, metadata: RecordMetadata, body: bytes) -> Resource:
        # A label is itself a fact about the patient, and an allergy is shown whatever its label.
        shown = metadata.categories - self._denied_elsewhere if metadata.kind == "allergy" else metadata.categories
        rules = self._redaction_rules(metadata)
        if (confirmed := confirmed_of(metadata)) and rules.free_text and "notes" in self.fields:
            shown |= confirmed.categories & EVERY_CATEGORY - rules.denied
        stamped = stamp(redact(body, metadata, rules), metadata, self.fields, shown)
        return oblige(stamped, self.verdicts.request.purpose) if self._of_another_organisation else stamped

    def _redaction_rules(self, metadata: RecordMetadata) -> RedactionRules:
        verdicts, cleared = self.verdicts, self._cleared(metadata)
        # A narrative can retell an unreleased record that this one cites.
        linked = (self._targets.get(link.id) for link in metadata.links if link.found)
        waits = self._awaits_release and any(target and target.unreleased for target in linked)
        if (cleared, waits) not in self._rules:
            restricted, denied = verdicts.restricted or waits, self._denied(cleared)
            self._rules[cleared, waits] = RedactionRules(
                verdicts.fields,
                verdicts.kinds,
                self._sees,
                restricted,
                denied,
                self.mask,
                waits,
                self._withholds_pictures,
            )
        rules = self._rules[cleared, waits]
        return self.notes.for_free_text(metadata, rules) if is_note(metadata) or self.notes.retellable else rules

    def _judge_links(self, records: Sequence[Stored]) -> None:
        links = (link for record in records for link in record.metadata.links if link.found)
        wanted = {link.id for link in links if self._awaits_release or self._by_type(link) is None}
        self._judge(wanted, {metadata.id: metadata for metadata, _ in records if metadata.id in wanted})

    def _judge(self, ids: Iterable[str], at_hand: Mapping[str, RecordMetadata] = {}) -> None:
        """Keeps only the verdicts, since one Provenance can cite a whole chart."""
        for some in sql.chunks((id_ for id_ in ids if id_ not in self._targets), 500):
            fetched = self._store.by_id(id_ for id_ in some if id_ not in at_hand)
            for id_ in some:
                found = fetched[id_].metadata if id_ in fetched else at_hand.get(id_)
                self._targets[id_] = _Target(self.permits(found), found.unreleased) if found else _Target()

    def _sees(self, link: Link) -> bool:
        verdict = self._by_type(link)
        return self._targets[link.id].permitted if verdict is None else verdict

    def _by_type(self, link: Link) -> bool | None:
        """Whether the reader sees a link's target, where its type alone decides that."""
        if link.type == "Patient" or in_directory(link.id):
            return True
        if link.type not in self._verdict_on_type:
            verdicts, kinds = self.verdicts, KINDS_OF[link.type]
            alike = not (verdicts.selectors or self._awaits_release)
            all_of_them = alike and all(verdicts.permitted(kind, _NONE) == EVERY_LABEL for kind in kinds)
            self._verdict_on_type[link.type] = False if verdicts.kinds.isdisjoint(kinds) else all_of_them or None
        return self._verdict_on_type[link.type]

    def _labels(self, metadata: RecordMetadata) -> int:
        """A category stands for the level R, so a record that came with both needs only its category cleared."""
        categories, unlabelled = metadata.categories, metadata.unlabelled
        if metadata.kind == "note":
            if marking := self.notes.marking(metadata):
                categories |= marking.whole & EVERY_CATEGORY
            unlabelled = unlabelled and not (marking or self.notes.trusts_source(metadata))
        unlabelled = unlabelled or bool(metadata.unknown)  # either may hold any category
        level, _, _ = key = metadata.marks.level, categories, unlabelled
        if key not in self._masks:
            labels = [self.tokens[category] for category in (EVERY_CATEGORY if unlabelled else categories)]
            self._masks[key] = mask([*labels, level or NORMAL] if level == "V" or not categories else labels)
        return self._masks[key]

    def _cleared(self, metadata: RecordMetadata) -> int:
        return self.verdicts.permitted(metadata.kind, self.matcher.matched(metadata))

    def _denied(self, cleared: int) -> frozenset[str]:
        if cleared == EVERY_LABEL:
            return _NONE
        return frozenset(category for category, token in self.tokens.items() if not mask([token]) & cleared)

    @cached_property
    def tokens(self) -> dict[str, str]:
        return category_tokens(self._store.keys)

    @cached_property
    def _denied_elsewhere(self) -> frozenset[str]:
        return self._denied(self.verdicts.permitted("medicine", _NONE))

    @cached_property
    def _patient_record(self) -> RecordMetadata:
        return self._patient or self._store.by_id([self._store.owner])[self._store.owner].metadata

    @cached_property
    def mask(self) -> Mask | None:
        person = self._patient_record.person
        secrets = (value for field, value in (person.secrets if person else ()) if field not in self.fields)
        return Mask.of(secrets, money="money" not in self.fields)

    @cached_property
    def _of_another_organisation(self) -> bool:
        account = self.permissions.context.actor
        return account is not None and account.organisation not in (None, HOME)


class DirectoryAccess:
    """The directory is the same for every role. Practitioners' national ids and all money stay out."""

    fields: frozenset[Field] = frozenset({"name", "identity", "contact", "notes", "unnamed"})
    fingerprint = "directory"

    def __init__(self, store: RecordStore) -> None:
        self._store = store

    def fetch(self, ids: Collection[str], *, bodies: bool) -> list[Stored]:
        found = self._store.by_id(ids, bodies=bodies)
        return [found[id_] for id_ in dict.fromkeys(ids) if id_ in found]

    def visible(self, records: Iterable[Stored]) -> list[Stored]:
        return list(records)

    def redact(self, visible: Sequence[Stored]) -> Iterator[Resource]:
        rules = RedactionRules(self.fields, frozenset(), lambda link: True)
        resolved = Directory(store=self._store).links([one.metadata for one in visible])
        for record, links in zip(visible, resolved, strict=True):
            redacted = redact(self._store.content(record), replace(record.metadata, links=links), rules)
            yield stamp(redacted, record.metadata, self.fields, _NONE)


Access = ChartAccess | DirectoryAccess


def _narrowed(body: bytes, only: Collection[str] | None) -> bytes:
    if only is None:
        return body
    return encode({name: value for name, value in decode(body).items() if name in only or name == "resourceType"})
