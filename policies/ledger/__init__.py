"""The log as the source of truth: transactions that append events, and the tables that are projected from them."""

from policies.ledger.chain import Chain, open_details
from policies.ledger.notes import has_changed, noted, noting
from policies.ledger.permitting import Details, Permissions, Refused
from policies.ledger.transactions import (
    CommitUnknown,
    log_refusal,
    logging_refusals,
    organisation,
    permissions,
    require,
    transaction,
    unlocked,
)

__all__ = [
    "Chain", "CommitUnknown", "Details", "Permissions", "Refused", "has_changed", "log_refusal", "logging_refusals",
    "noted", "noting", "open_details", "organisation", "permissions", "require", "transaction", "unlocked",
]  # fmt: skip
