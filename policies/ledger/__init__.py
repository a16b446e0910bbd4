"""The log as the source of truth: transactions that append events, and the tables that are projected from them."""

from policies.ledger.transactions import (
    Chain,
    CommitUnknown,
    Details,
    Refused,
    has_changed,
    log_refusal,
    noted,
    noting,
    open_details,
    organisation,
    transaction,
    unlocked,
)

__all__ = [
    "Chain",
    "CommitUnknown",
    "Details",
    "Refused",
    "has_changed",
    "log_refusal",
    "noted",
    "noting",
    "open_details",
    "organisation",
    "transaction",
    "unlocked",
]
