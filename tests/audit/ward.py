"""Acts on a ward, logged straight through the ledger."""

import secrets

from audit.tlog.entry import ORGANISATION
from policies import ledger
from policies.actors import Actor, operator
from policies.engine.events import HOME, AccountSet, ConsentSet, RecordsWritten, RelationshipSet
from privacy.keys.cipher import Keys
from privacy.models import store_keys


def admit():
    """A new patient's id."""
    patient = secrets.token_hex(8)
    with ledger.transaction(operator(), patient) as chains:
        chains[patient].begin(keys := Keys.generate(patient))
        store_keys(keys)
        chains[patient].record("write", kinds=["identity"], changes=[RecordsWritten((("r1", 1, "0" * 64),))])
    return patient


def hire(role, id_=None, **settings):
    """Opens an account, or changes the one with this id."""
    id_ = id_ or secrets.token_hex(8)
    with ledger.organisation(operator(), change=True) as home:
        home.record("administer", changes=[AccountSet(id_, role, HOME, **settings)])
    return id_


def act(actor, chain, name, *changes, **more):
    """Whether it was permitted."""
    try:
        with ledger.transaction(Actor(actor, "test"), chain, change_organisation=chain == ORGANISATION) as chains:
            chains[chain].record(name, changes=changes, **more)
    except ledger.Refused:
        return False
    return True


def relate(doctor, patient, **period):
    assert act("operator", patient, "relate", RelationshipSet("care", f"user:{doctor}", **period))


def consent(patient, provision, id_="c1"):
    assert act("operator", patient, "write", ConsentSet(id_, provision, b""), kinds=["consent"])


def read(actor, patient):
    return act(actor, patient, "read", kinds=["clinical"], released=b"r1/1")
