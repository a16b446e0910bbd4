"""Which readers must wait for a review before they get a scan or another picture."""

from policies.engine.events import HOME
from policies.engine.terms import Field
from policies.ledger import Permissions


def waits_for_pictures(permissions: Permissions, fields: frozenset[Field]) -> bool:
    """Whether the reader gets a scan only after a review, because a national id in it can't be masked.

    The hospital's own staff never wait: they need a scan for care, and someone has to see it to review it.
    """
    account = permissions.context.actor
    is_outsider = account is None or account.organisation != HOME
    return is_outsider and "notes" in fields and not fields >= {"ssn", "national-ids"}
