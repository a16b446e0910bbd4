import secrets

import pytest

from audit.models import Event
from policies import ledger
from policies.accounts.users import add_account
from policies.actors import Actor, operator
from privacy.keys.cipher import Keys
from privacy.models import store_keys
from tests.ward import new_username


@pytest.fixture
def user(db):
    def add(role, username=None, **more):
        return add_account(by=operator(), username=username or new_username(role), role=role, **more)

    return add


@pytest.fixture
def new_patient(db):
    """A patient with a key and no records, which is all that `policies` knows of one."""

    def add():
        store_keys(keys := Keys.generate(secrets.token_hex(8)))
        return keys.owner

    return add


@pytest.fixture
def ties(db):
    return lambda account, patient: ledger.unlocked(Actor(account.id, "test"), patient)[patient].context.ties


@pytest.fixture
def last_event(db):
    return lambda: Event.objects.order_by("id").values_list("act", "outcome", "actor").last()
