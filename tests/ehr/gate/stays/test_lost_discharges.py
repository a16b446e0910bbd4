"""A stay whose discharge never comes still ends, and one that is going on does not."""

import pytest

from ehr.notifications import read_notifications
from ehr.workflows.wards import admissions
from ehr.workflows.wards.lapsing import end_silent_stays
from tests import stays, ward
from tests.ehr.gate.stays.test_following import HANDOVER
from tests.ehr.importers.hl7v2.feeding import chart_of
from tests.ehr.importers.hl7v2.messages import obr, obx, oru, pv1
from tests.stays import DAY, HOUR, member, reaches


def wait(clock, days):
    """The scheduler looks once a day."""
    for _ in range(days):
        clock.now += DAY
        end_silent_stays()
    clock.now += HANDOVER


def notices(actor):
    return [one.text for one in reversed(read_notifications(by=actor))]


def test_reception_is_asked_once_and_a_week_later_the_stay_ends(clock, hospital):
    desk = ward.user("reception")
    hospital.send("A01", "4W", _7="77^Haddad")
    for days, told in ((22, 0), (2, 1), (5, 1)):
        wait(clock, days)
        assert hospital.reading() == {"4W", "77"} and len(notices(desk)) == told
    wait(clock, 1)
    asked, ended = notices(desk)
    assert hospital.reading() == set() and "for 23 days" in asked and "ended after 30 days" in ended
    hospital.send("A02", "ICU")
    assert hospital.reading() == {"ICU", "77"}


@pytest.mark.parametrize(
    ("news", "is_kept"),
    [("result", True), ("charting", True), ("confirmation", True), ("other visit", False), ("attending", False)],
)
def test_only_news_of_the_stay_itself_keeps_it_open(clock, hospital, news, is_kept):
    hospital.send("A01", "4W", _7="77^Haddad")
    chart = ward.Chart(id_ := chart_of(), "", {"p": id_})
    wait(clock, 20)
    if news == "confirmation":
        admissions.confirm_stay(by=ward.user("reception"), patient=chart.id)
    elif news in ("charting", "attending"):
        stays.enter(hospital.staff["4W" if news == "charting" else "77"], chart, ward.observation("pulse"))
    else:
        hospital.feed.send(oru(9, pv1(visit="V1" if news == "result" else "V2"), obr(), obx()))
    wait(clock, 20)
    assert bool(hospital.reading()) == is_kept
    wait(clock, 10)
    assert hospital.reading() == set()


def test_receptions_own_admission_ends_too(clock, chart):
    nurse = member("4W")
    admissions.admit(by=ward.user("reception"), patient=chart.id, ward=stays.add("4W")[0])
    wait(clock, 31)
    assert not reaches(nurse, chart)


@pytest.mark.parametrize("is_confirmed", [False, True])
def test_a_stay_that_is_found_long_overdue_as_after_an_upgrade_still_gets_its_week(clock, hospital, is_confirmed):
    desk = ward.user("reception")
    hospital.send("A01", "4W")
    clock.now += 200 * DAY
    wait(clock, 7)
    assert hospital.reading() == {"4W"} and len(notices(desk)) == 1
    if is_confirmed:  # the next silence needs a warning of its own
        admissions.confirm_stay(by=desk, patient=chart_of())
        clock.now += 40 * DAY
        wait(clock, 7)
        assert hospital.reading() == {"4W"} and len(notices(desk)) == 2
    wait(clock, 1)
    assert hospital.reading() == set()


def test_the_next_admission_ends_the_stay_unless_it_is_cancelled(clock, hospital):
    hospital.send("A01", "4W", _7="77^Haddad")
    clock.now += 5 * DAY
    hospital.send("A01", "ICU", visit="V2")
    assert hospital.reading(after=HOUR) == {"ICU"}
    hospital.send("A11", "ICU", visit="V2")
    assert hospital.reading() == {"4W", "77"}


def test_cancelling_an_admission_reopens_no_stay_that_was_discharged(clock, hospital):
    hospital.send("A01", "4W")
    clock.now += DAY
    hospital.send("A03", "4W")
    hospital.send("A01", "ICU", visit="V2")
    hospital.send("A11", "ICU", visit="V2")
    assert hospital.reading(after=HOUR) == set()


@pytest.mark.parametrize("visit", [{"_2": "O"}, {"_2": "E"}, {"_44": "21310501"}])
def test_a_visit_elsewhere_or_an_older_admission_leaves_the_stay_open(clock, hospital, visit):
    hospital.send("A01", "4W")
    clock.now += DAY
    hospital.send("A01", "ICU", visit="V2", **visit)
    assert "4W" in hospital.reading(after=HOUR)
