import environ
import pytest
from django.db import transaction

from tests.hospital import Hospital, seed, signed_in
from tests.post import PostOffice
from wardkey import signin_settings


@pytest.fixture(scope="module")
def seeded_hospital(django_db_setup, django_db_blocker):
    """Seeded once for a module, in a transaction that is then undone, as Django's `setUpTestData` does it."""
    block = transaction.atomic()
    block._from_testcase = True  # lets the gate's durable transactions nest in it
    with django_db_blocker.unblock():
        block.__enter__()
    try:
        with django_db_blocker.unblock():
            seeded = Hospital(**seed())
        yield seeded
    finally:
        with django_db_blocker.unblock():
            transaction.set_rollback(True)
            block.__exit__(None, None, None)


@pytest.fixture
def hospital(seeded_hospital, db):
    """The hospital of tests/hospital.py. What a test changes in it is undone."""
    return seeded_hospital


@pytest.fixture
def client_of(db):
    """A test client that is signed in under a user name."""
    return signed_in


@pytest.fixture
def post_office(settings, monkeypatch):
    with PostOffice().open() as office:
        for name, value in office.variables.items():
            monkeypatch.setenv(name, value)
        for name, value in signin_settings.mail(environ.Env()).items():
            setattr(settings, name, value)
        settings.WARDKEY_MAIL = True
        yield office
