"""ADT messages decide who reads the chart."""

from datetime import datetime

import pytest

from tests.ehr.gate.stays.hospital import NEW_YORK
from tests.ehr.gate.stays.test_following import HANDOVER
from tests.stays import DAY, HOUR, MINUTE


def test_access_follows_each_event_and_its_cancellation(hospital):
    for event, place, reading in [
        ("A05", "4W", set()),
        ("A01", "4W", {"4W", "77"}),
        ("A02", "ICU", {"ICU", "77"}),
        ("A12", "4W", {"4W", "77"}),
        ("A21", "4W", {"4W", "77"}),
        ("A22", "4W", {"4W", "77"}),
        ("A03", "4W", set()),
        ("A08", "4W", set()),
        ("A13", "4W", {"4W", "77"}),
    ]:
        hospital.send(event, place, _7="77^Haddad")
        assert hospital.reading(after=HOUR) == reading, event
    hospital.send("A11", "4W")
    assert hospital.reading() == set()


def test_an_update_of_a_stay_from_years_ago_admits_nobody(hospital):
    hospital.send("A08", "4W", _7="77^Haddad", _44="20190101")
    assert hospital.reading() == set()
    hospital.send("A02", "ICU", _44="20190101")
    assert hospital.reading() == {"ICU", "77"}


def test_an_outpatients_visit_counts_once_however_often_it_is_updated(hospital):
    hospital.send("A04", "4W", _2="O")
    assert hospital.reading() == {"4W"}
    assert hospital.reading(after=14 * DAY) == set()
    hospital.send("A08", "4W", _2="O", _7="77^Haddad")
    assert hospital.reading() == set()


@pytest.mark.parametrize("fold", [0, 1])
def test_the_handover_is_whole_in_the_hour_that_comes_twice(clock, hospital, fold):
    moved = int(datetime(2131, 11, 4, 1, 15, fold=fold, tzinfo=NEW_YORK).timestamp()) * 1000
    clock.now = moved - DAY
    hospital.send("A01", "4W")
    clock.now = moved
    hospital.send("A02", "ICU")
    assert hospital.reading(after=HANDOVER - MINUTE) == {"4W", "ICU"}
    assert hospital.reading(after=MINUTE) == {"ICU"}


def test_a_ward_gets_no_handover_from_a_transfer_that_is_cancelled(clock, hospital):
    hospital.send("A01", "4W")
    clock.now += DAY
    hospital.send("A02", "ICU")
    clock.now += MINUTE
    hospital.send("A12", "4W")
    assert hospital.reading() == {"4W"}
