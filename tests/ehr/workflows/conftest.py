import pytest

from tests import desks


@pytest.fixture
def at(db):
    return desks.staffed()
