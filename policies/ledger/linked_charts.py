"""Finding and locking all of one person's charts."""

from collections.abc import Iterator
from contextlib import contextmanager

from audit.tlog.entry import ORGANISATION
from policies import ledger
from policies.actors import Actor
from policies.engine import links
from policies.ledger import Chain


def charts_of(actor: Actor, patient: str) -> dict[str, Chain]:
    """This chart, then each that a run of links leads to and that has not been erased. It takes no lock."""
    found = reached = ledger.unlocked(actor, patient)
    while names := {name for one in reached.values() for name in links.linked(one.context.relationships)} - {*found}:
        reached = ledger.unlocked(actor, *sorted(names))
        found = found | reached
    return {name: chain for name, chain in found.items() if chain.exists or name == patient}


@contextmanager
def transaction(actor: Actor, patient: str, *, change_organisation: bool = False) -> Iterator[dict[str, Chain]]:
    """Like `ledger.transaction`, on the charts that are the person's once the locks are held.

    With `change_organisation`, the organisation's chain is among them.
    """
    home = [ORGANISATION] if change_organisation else []
    while True:
        names = list(charts_of(actor, patient))
        with ledger.transaction(actor, *names, *home, change_organisation=change_organisation) as chains:
            # A link changes only under the locks of both its charts, so this holds until the commit.
            if list(charts_of(actor, patient)) == names:
                yield chains
                return
