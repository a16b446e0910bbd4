"""The first event of the log: the hospital, its operator and the default policy."""

import msgspec
from django.db.transaction import atomic

from audit import chains
from audit.tlog.entry import ORGANISATION
from policies.clock import now
from policies.engine import VERSION, default_policy
from policies.engine.acts import FOUNDING
from policies.engine.events import HOME, AccountSet, Event, OrganisationSet, PolicySet
from policies.engine.policy import OPERATOR
from policies.ledger.projection import project
from policies.models import seal_name
from privacy.keys import masters
from privacy.keys.cipher import Keys
from privacy.models import DataKey


def is_founded() -> bool:
    return DataKey.objects.filter(owner=ORGANISATION).exists()


def found(hospital: str) -> None:
    """Does nothing to a database that is founded already; above all, it never makes a new master key for one."""
    with atomic(durable=True):
        chains.lock([ORGANISATION], change_organisation=True)
        if is_founded():
            return
        masters.create(1)
        DataKey.objects.create(owner=ORGANISATION, master=1, wrapped=masters.wrap(Keys.generate(ORGANISATION), 1))
        event = Event(
            v=VERSION, chain=ORGANISATION, seq=0, prev="", time=now(), act=FOUNDING, outcome="permit",
            actor=OPERATOR, role=OPERATOR, purpose="HOPERAT",
            changes=(
                OrganisationSet(HOME, "hospital", seal_name(hospital, HOME)),
                AccountSet(OPERATOR, OPERATOR, HOME),
                PolicySet(1, default_policy().text()),
            ),
        )  # fmt: skip
        chains.append(event, msgspec.json.encode(event))
        project(event)
