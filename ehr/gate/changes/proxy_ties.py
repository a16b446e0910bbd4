"""Keeping a proxy's tie in step with their card. This only takes access away: `ehr.consent.proxies` alone grants it."""

from collections.abc import Mapping

from msgspec.structs import replace

from ehr.gate.reader import ChartReader
from ehr.provisions.proxy_cards import ENDED
from policies.actors import Actor
from policies.engine import links
from policies.engine.events import RelationshipEnded, RelationshipSet
from policies.ledger import Chain, linked_charts


def follow_cards(chain: Chain, locked: Mapping[str, Chain], ends: Mapping[str, int], act: str = "name-proxy") -> None:
    """A step of the transaction that has changed these accounts' cards. `ends` says when each one's access stops.

    Access that ends now ends in the linked charts too, since what the card withheld is no longer withheld there.
    `locked` holds each of them that has not been erased.
    """
    for account, end in sorted(ends.items()):
        tie = tie_of(chain, account)
        if end > chain.context.time:
            if tie and (tie.end is None or end < tie.end):
                chain.record(act, changes=[replace(tie, end=end)], kinds=["consent"])
            continue
        ended = RelationshipEnded("proxy", f"user:{account}")
        if tie:
            chain.record(act, changes=[ended], kinds=["consent"])
        for name in links.linked(chain.context.relationships):
            if name in locked and tie_of(locked[name], account):
                locked[name].record("end-linked-proxy", changes=[ended])


def end_proxy_access(actor: Actor, patient: str, account: str) -> None:
    """In this chart and in those that are linked to it, whether or not the proxy has a card."""
    with linked_charts.transaction(actor, patient) as chains:
        chain = chains[patient]
        if not tie_of(chain, account):  # otherwise, ending the tie is the act that is judged
            chain.record("name-proxy", kinds=["consent"])
        follow_cards(chain, chains, {account: ENDED})


def birth_date_for_proxy(chain: Chain) -> str:
    """A step of naming a proxy, for one who may do that and reads no chart. Raises `Refused`."""
    chain.record("name-proxy", details={"read": "birth date"}, kinds=["consent"])
    patient = ChartReader(chain, "read").metadata_of(chain.name)
    return patient.person.birth if patient and patient.person else ""


def tie_of(chain: Chain, account: str) -> RelationshipSet | None:
    return next(
        (one for one in chain.context.relationships if (one.tie, one.holder) == ("proxy", f"user:{account}")), None
    )
