"""A client that polls for what has changed misses no write that was under way during its last poll."""

from itertools import count
from urllib.parse import quote

import pytest

from ehr.fhir.dates import instant
from ehr.gate.store import staging
from policies import clock
from tests import stays
from tests.ward import admit, observation
from tests.wardkey.api.calling import api

pytestmark = pytest.mark.django_db


@pytest.fixture
def meanwhile(monkeypatch):
    """Runs a step after the next write has been prepared, and before it takes its locks. The clock never stands."""
    ticks, staged, steps = count(clock.now()), staging.staged, []

    def slowly(*arguments):
        while steps:
            steps.pop()()
        return staged(*arguments)

    monkeypatch.setattr(clock, "now", lambda: next(ticks))
    monkeypatch.setattr(staging, "staged", slowly)
    return steps.append


@pytest.mark.parametrize(
    "poll",
    [
        "Patient/{chart}/$everything?_since={since}",
        "Observation?patient={chart}&_lastUpdated=gt{since}",
        "Observation?_lastUpdated=gt{since}",
    ],
)
def test_a_write_that_a_poll_overtakes_is_in_the_next_poll(meanwhile, poll):
    chart = admit(observation("old"), observation("corrected"))
    doctor, began = api("doctor", chart), [clock.now()]

    def changed():
        began.append(clock.now())
        return chart.keys_of(doctor.found(poll.format(chart=chart.id, since=quote(instant(began[-2])))))

    first = []
    meanwhile(lambda: first.append(changed()))
    chart.add(observation("new"), observation("corrected", 80))
    assert (first, changed(), changed()) == ([set()], {"new", "corrected"}, set())
    assert stays.replay_problems() == ""


def test_a_slow_write_of_a_new_chart_is_dated_when_it_is_stored(meanwhile):
    clerk, began = api("reception"), []
    meanwhile(lambda: began.append(max(clock.now() for _ in range(6000))))  # six seconds pass
    chart = admit()
    assert chart.keys_of(clerk.found(f"Patient?_lastUpdated=gt{quote(instant(began[0]))}")) == {"p"}
