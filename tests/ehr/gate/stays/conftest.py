from datetime import datetime

import pytest

from tests import stays, ward
from tests.ehr.gate.stays.hospital import NEW_YORK, Hospital


@pytest.fixture(autouse=True)
def clock(db, monkeypatch):
    """Whatever a test here does must also replay."""
    yield stays.Clock(monkeypatch)
    assert stays.replay_problems() == ""


@pytest.fixture
def chart(db, clock):
    return ward.admit()


@pytest.fixture
def adt(db, clock):
    return stays.feed()


@pytest.fixture
def hospital(clock):
    clock.now = int(datetime(2131, 6, 1, tzinfo=NEW_YORK).timestamp()) * 1000  # far from any change of the clocks
    return Hospital(clock)
