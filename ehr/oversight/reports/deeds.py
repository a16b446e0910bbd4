"""A more specific name for an event whose act covers many things. Only reports use these names."""

from collections.abc import Mapping
from typing import Any

from policies.engine.events import AccountSet, CredentialsSet, Event, OrganisationSet, WardSet

# By a key of the event's details. The first that it has decides.
_BY_DETAIL = {
    "feed removed": "remove-feed",
    "looked at feed": "see-feed",
    "feed": "handle-messages",
    "client": "set-client",
    "looked at": "see-account",
    "account": "prepare-account",
    "list of staff, line": "import-staff",
    "SCIM": "call-scim",
    "address set for": "set-postal-address",
    "organisation": "set-organisation",
    "witness added": "set-witness",
    "witness removed": "set-witness",
    "log watched": "set-watched-log",
    "log unwatched": "set-watched-log",
    "log restarted": "restart-log",
    "key replaced": "replace-signing-key",
    "SIEM stream moved": "move-stream",
}


def deed_of(event: Event, details: Mapping[str, Any]) -> str:
    """`details` is empty for a reader who may not open them, who then gets only what an export would tell."""
    if event.act == "search" and event.decided and event.decided.kinds == ("identity",):
        return "see-listed"  # any page of a chart asks for more than the patient's identity
    if event.act == "read-log" and "verification" in details:
        return "verify-log"
    if event.act != "administer":
        return event.act
    if "listed" in details:
        return f"list-{details['listed'].replace(' ', '-')}"
    if "feed" in details and event.changes:
        return "set-feed"
    by_detail = next((deed for key, deed in _BY_DETAIL.items() if key in details), event.act)
    return by_detail if by_detail == "remove-feed" else _by_change(event) or by_detail


def _by_change(event: Event) -> str | None:
    """The last change is the event's purpose. Those before it make what it needs, such as the user's organisation."""
    match event.changes:
        case [*_, CredentialsSet(kind=kind)]:
            return f"set-{kind}"
        case [*_, AccountSet(active=active)]:
            return "set-account" if active else "close-account"
        case [*_, WardSet()]:
            return "set-ward"
        case [*_, OrganisationSet()]:
            return "set-organisation"
    return None
