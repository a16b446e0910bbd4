"""Keeping a proxy's tie in step with their card. This only takes access away: `ehr.consent.proxies` alone grants it."""

from collections.abc import Mapping

from msgspec.structs import replace

from ehr.gate import reviews, vault
from ehr.gate.consents import consent_name, stored_consent
from ehr.metadata.records import PORTAL
from ehr.notifications import Link, notify, own_accounts
from ehr.provisions import proxy_cards
from ehr.provisions.proxy_cards import ENDED
from policies import ledger
from policies.actors import Actor
from policies.engine import links
from policies.engine.events import ConsentEnded, RelationshipEnded, RelationshipSet
from policies.ledger import Chain, history, linked_charts

_UPGRADE = "upgrade-chart"
_OUTLASTED = "a proxy kept their access after this consent was withdrawn or had ended; that access has ended now"
_NOT_PLAIN = "this proxy's consent was edited, and may not withhold what the patient meant; set it again under Proxies"


def follow_cards(chain: Chain, locked: Mapping[str, Chain], ends: Mapping[str, int], act: str = "name-proxy") -> None:
    """A step of the transaction that has changed these accounts' cards. `ends` says when each one's access stops.

    Access that ends now ends in the linked charts too, since what the card withheld is no longer withheld there.
    `locked` holds each of them that has not been erased.
    """
    for account, end in sorted(ends.items()):
        tie = _tie_of(chain, account)
        if end > chain.context.time:
            if tie and (tie.end is None or end < tie.end):
                chain.record(act, changes=[replace(tie, end=end)], kinds=["consent"])
            continue
        ended = RelationshipEnded("proxy", f"user:{account}")
        if tie:
            chain.record(act, changes=[ended], kinds=["consent"])
        for name in links.linked(chain.context.relationships):
            if name in locked and _tie_of(locked[name], account):
                locked[name].record("end-linked-proxy", changes=[ended])


def end_proxy_access(actor: Actor, patient: str, account: str) -> None:
    """In this chart and in those that are linked to it, whether or not the proxy has a card."""
    with linked_charts.transaction(actor, patient) as chains:
        chain = chains[patient]
        if not _tie_of(chain, account):  # otherwise, ending the tie is the act that is judged
            chain.record("name-proxy", kinds=["consent"])
        follow_cards(chain, chains, {account: ENDED})


def upgrade_proxies(actor: Actor, patient: str) -> None:
    """0.1.0 left a proxy's tie as it was when their card changed. Safe to repeat."""
    if not any(one.tie == "proxy" for one in ledger.unlocked(actor, patient)[patient].context.relationships):
        return
    with linked_charts.transaction(actor, patient) as chains:
        chain = chains[patient]
        for tie in list(chain.context.relationships):
            if tie.tie == "proxy" and tie.holds_at(chain.context.time):
                _upgrade_tie(chain, chains, tie.holder.removeprefix("user:"))


def _upgrade_tie(chain: Chain, locked: Mapping[str, Chain], account: str) -> None:
    id_ = vault.record_id(chain.keys, PORTAL, "Consent", proxy_cards.KEY_PREFIX + account)
    card = chain.context.consents.get(consent_name(id_))
    changes = (change for event in history.changes_to(chain.name) for change in event.changes)
    if card is None and ConsentEnded(consent_name(id_)) not in changes:  # by the log: a restore can lose the record
        return  # a proxy whom the operator named has no card
    if (end := proxy_cards.access_ends(card, account, chain.context.time)) is not None:
        follow_cards(chain, locked, {account: end}, _UPGRADE)
    if end == ENDED:
        news = "A proxy could still read your record after the choice that named them had ended. Now they can't."
        notify(chain, own_accounts(chain), news, Link("access-log", (chain.name,)))
    elif card and proxy_cards.is_plain(card, account):
        return
    consent = stored_consent(chain, consent_name(id_))
    if reviews.queue_stored_consent(chain, consent, _OUTLASTED if end == ENDED else _NOT_PLAIN):
        chain.record(_UPGRADE, details={"queued for review": consent_name(id_)})


def _tie_of(chain: Chain, account: str) -> RelationshipSet | None:
    return next(
        (one for one in chain.context.relationships if (one.tie, one.holder) == ("proxy", f"user:{account}")), None
    )
