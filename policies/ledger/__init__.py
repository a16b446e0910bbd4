"""The log as the source of truth: transactions that append events, and the tables that are projected from them."""

from policies.ledger.transactions import (
    Chain,
    CommitUnknown,
    Details,
    Permissions,
    Refused,
    has_changed,
    log_refusal,
    logging_refusals,
    noted,
    noting,
    open_details,
    organisation,
    permissions,
    transaction,
    unlocked,
)

__all__ = [
    "Chain",
    "CommitUnknown",
    "Details",
    "Permissions",
    "Refused",
    "has_changed",
    "log_refusal",
    "logging_refusals",
    "noted",
    "noting",
    "open_details",
    "organisation",
    "permissions",
    "transaction",
    "unlocked",
]
