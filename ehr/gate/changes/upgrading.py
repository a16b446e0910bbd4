"""Reading again a chart that 0.1.0 stored, for what that version passed over. No record's content changes."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

from msgspec.structs import replace

from ehr import review_queue
from ehr.fhir.codec import Resource, decode
from ehr.fhir.modifiers import is_modified_medicine
from ehr.fhir.types import kinds_of
from ehr.gate.changes.consents import doubtful_purpose
from ehr.gate.changes.edits import Edit
from ehr.gate.changes.proxy_ties import follow_cards
from ehr.gate.changes.records import Change
from ehr.gate.consent_terms import consent_name
from ehr.gate.merges import linking
from ehr.gate.reading import Asked
from ehr.gate.store.records import RecordStore
from ehr.gate.writing import write
from ehr.metadata.ids import record_id
from ehr.metadata.labels.handling import has_nopat
from ehr.metadata.records import PORTAL
from ehr.notifications import Link, notify, own_accounts
from ehr.provisions import proxy_cards, purposes
from ehr.provisions.proxy_cards import ENDED
from policies import ledger
from policies.actors import Actor
from policies.engine import Provision, links
from policies.engine.events import ConsentEnded, ConsentSet, RelationshipEnded
from policies.ledger import Chain, history, linked_charts
from privacy.keys.cipher import Unreadable

_ACT = "upgrade-chart"
_OUTLASTED = "a proxy kept their access after this consent was withdrawn or had ended; that access has ended now"
_NOT_PLAIN = "this proxy's consent was edited, and may not withhold what the patient meant; set it again under Proxies"


def upgrade_chart(actor: Actor, patient: str) -> None:
    """Safe to repeat. A chart in which nothing changes gets no event."""
    _end_overlong_emergencies(actor, patient)
    _upgrade_consents(actor, patient)
    write(actor, [_Reread(patient)])


@dataclass
class _Reread(Change):
    """Finds the label NOPAT, and medicines with a modifier."""

    patient: str

    @property
    def asked(self) -> Asked:
        return Asked(self.patient, _ACT, kinds_of(["Patient"]), {"types": ["Patient"]})

    def apply(self, edit: Edit) -> None:
        edit.fetch_all()
        for record in edit.store.stream(bodies=True):
            with suppress(Unreadable):  # nobody can read that record, and it must not stop the others
                metadata, body = record.metadata, edit.store.content(record)
                if b"nopat" in body.lower() and has_nopat(decode(body)):
                    metadata = replace(metadata, marks=replace(metadata.marks, nopat=True))
                if metadata.type == "Medication" and is_modified_medicine(decode(body)):
                    metadata = replace(metadata, modified=True)
                edit.records[metadata.id] = metadata


def _end_overlong_emergencies(actor: Actor, patient: str) -> None:
    """After a fast clock, 0.1.0 gave emergency access for as much longer as the clock had been ahead."""
    with ledger.transaction(actor, patient) as chains:
        context = chains[patient].context
        latest = context.time + context.policy.emergency_minutes * 60_000
        grants = (one for one in context.relationships if one.tie == "emergency" and (one.end or 0) > latest)
        if ended := [RelationshipEnded(one.tie, one.holder) for one in grants]:
            chains[patient].record(_ACT, changes=ended)


def _upgrade_consents(actor: Actor, patient: str) -> None:
    """Goes by the log, and not by the Consent's text, which can be older after a restore."""
    early = ledger.permissions(actor, patient).context
    if not early.consents:
        return
    with ledger.transaction(actor, patient, *links.linked(early.relationships)) as chains:
        chain = chains[patient]
        stored = {name: root for name, root in chain.context.consents.items() if not root.borrowed}
        own = {name: purposes.with_research_refused(_as_now_read(root)) for name, root in stored.items()}
        changed = sorted(name for name, root in own.items() if root != chain.context.consents[name])
        if changed:
            chain.record(_ACT, changes=[ConsentSet(name, own[name], chain.sealed_terms[name]) for name in changed])
            linking.lend(chain, chains)
        for name, root in own.items():
            reason = doubtful_purpose(root, chain.context.policy)
            if reason and review_queue.queue_stored_consent(chain, _stored_consent(chain, name), reason):
                chain.record(_ACT, details={"queued for review": name})


def _as_now_read(provision: Provision) -> Provision:
    meant = purposes.enforced(provision.purposes, provision.effect)
    return replace(
        provision,
        purposes=frozenset(meant),
        actions=purposes.actions(provision.actions, meant),
        exceptions=tuple(map(_as_now_read, provision.exceptions)),
    )


def upgrade_proxies(actor: Actor, patient: str) -> None:
    """0.1.0 left a proxy's tie as it was when their card changed. Safe to repeat."""
    if not any(one.tie == "proxy" for one in ledger.permissions(actor, patient).context.relationships):
        return
    with linked_charts.transaction(actor, patient) as chains:
        chain = chains[patient]
        for tie in list(chain.context.relationships):
            if tie.tie == "proxy" and tie.holds_at(chain.context.time):
                _upgrade_tie(chain, chains, tie.holder.removeprefix("user:"))


def _upgrade_tie(chain: Chain, locked: Mapping[str, Chain], account: str) -> None:
    id_ = record_id(chain.keys, PORTAL, "Consent", proxy_cards.KEY_PREFIX + account)
    card = chain.context.consents.get(consent_name(id_))
    changes = (change for event in history.changes_to(chain.name) for change in event.changes)
    if card is None and ConsentEnded(consent_name(id_)) not in changes:  # by the log: a restore can lose the record
        return  # a proxy whom the operator named has no card
    if (end := proxy_cards.access_ends(card, account, chain.context.time)) is not None:
        follow_cards(chain, locked, {account: end}, _ACT)
    if end == ENDED:
        news = "A proxy could still read your record after the choice that named them had ended. Now they can't."
        notify(chain, own_accounts(chain), news, Link("access-log", (chain.name,)))
    elif card and proxy_cards.is_plain(card, account):
        return
    consent = _stored_consent(chain, consent_name(id_))
    if review_queue.queue_stored_consent(chain, consent, _OUTLASTED if end == ENDED else _NOT_PLAIN):
        chain.record(_ACT, details={"queued for review": consent_name(id_)})


def _stored_consent(chain: Chain, name: str) -> Resource:
    """Its text, for an officer's review. A restore can have lost it."""
    store = RecordStore(chain.keys)
    found = store.by_id([f"{chain.name}-{name}"], bodies=True).values()
    return next((decode(store.content(record)) for record in found), {"resourceType": "Consent", "id": name})
