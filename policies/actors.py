"""Who asks, and by what way."""

import getpass
from dataclasses import dataclass, field

from policies.engine.policy import OPERATOR


@dataclass(frozen=True, slots=True)
class Actor:
    """Only names an account. Its role is read afresh, under the lock, for each act."""

    id: str
    via: str  # sealed into each event: the portal, a token and its issuer, a job, a system user
    purpose: str | None = None  # the role's default if None
    # The account's organisation, where it came with a token. It spares the marking a query, and decides nothing.
    employer: str | None = field(default=None, compare=False)


NOBODY = ""


def operator() -> Actor:
    """Whoever runs a command."""
    return Actor(OPERATOR, f"command line, system user {getpass.getuser()}")
