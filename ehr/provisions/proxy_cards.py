"""A proxy's card: the Consent that says until when a proxy reads a chart, and which sensitive categories they see."""

from ehr.fhir.codec import Resource
from ehr.fhir.elements import elements, text
from policies.engine import Provision
from policies.engine.terms import CATEGORY_TOKENS

SYSTEM = "urn:wardkey:proxy"  # of a card's identifier, whose value is the proxy's account
KEY_PREFIX = "proxy-"  # a card is stored under this and the account, and keeps that key whatever is done to its text
ENDED = 0  # as the end of a proxy's access


def proxy_of(consent: Resource) -> str:
    """The account whose card this consent says that it is, or an empty string."""
    return next((text(one, "value") for one in elements(consent, "identifier") if one.get("system") == SYSTEM), "")


def access_ends(card: Provision | None, account: str, now: int) -> int | None:
    """Returns when the proxy's access ends, or None if it has no end. Pass None for a card that is not active."""
    if card is None or card.effect == "deny" or card.at(now) is None:
        return ENDED
    return card.end if not card.recipients or f"user:{account}" in card.recipients else ENDED


def is_plain(card: Provision, account: str) -> bool:
    """Whether the card opens or withholds each category outright, for this proxy alone, and says nothing else.

    With any further condition it could stop withholding while the access goes on, and the form that changes a proxy's
    terms would drop what it can't show.
    """
    parts = tuple(Provision(one.effect, labels=one.labels) for one in card.exceptions if one.labels)
    plain = Provision(
        "permit", card.start, card.end, frozenset({f"user:{account}"}), actions=card.actions, exceptions=parts
    )
    labels = {label for one in parts for label in one.labels}
    return card == plain and labels == set(CATEGORY_TOKENS) and (not card.actions or "read" in card.actions)
