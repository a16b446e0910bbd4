import pytest

from policies.accounts.users import add_account
from policies.actors import operator
from tests.hospital import PASSWORD


@pytest.fixture
def ada(db):
    return add_account(by=operator(), username="ada", role="doctor", password=PASSWORD, email="ada@example.org")
