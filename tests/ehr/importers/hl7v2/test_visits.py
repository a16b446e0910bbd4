"""A visit through its ADT events, and whom it lets in."""

from itertools import permutations

import pytest

from ehr import gate
from tests import stays, ward
from tests.ehr.importers.hl7v2.feeding import Interface, chart_of, labels_of, stored, the
from tests.ehr.importers.hl7v2.messages import adt, at, message, obr, obx, oru, pid, pv1, segment

pytestmark = pytest.mark.django_db


@pytest.fixture
def feed():
    return Interface(admits=True)


def course(number="1001"):
    """The status, and each ward with its hours."""
    visit, directory = the("Encounter", number), ward.stored("org")

    def stop(place):
        [code] = directory[place["location"]["reference"].partition("/")[2]].identifiers
        return " ".join([code, "-".join(time[11:13] for time in place["period"].values())])

    return visit["status"], [stop(one) for one in visit.get("location", ())]


def reaches(actor):
    return gate.permissions(actor, chart_of()).can("search", "clinical")


@pytest.mark.parametrize(
    ("events", "status", "places"),
    [
        ("A01:4W", "in-progress", ["4W 07"]),
        ("A05:4W", "planned", ["4W 07"]),
        ("A05:4W A38:4W", "cancelled", ["4W 07"]),
        ("A05:4W A01:5E", "in-progress", ["5E 08"]),
        ("A04:ED A06:4W", "in-progress", ["ED 07-08", "4W 08"]),
        ("A01:4W A02:ICU A03:ICU", "finished", ["4W 07-08", "ICU 08-09"]),
        ("A01:4W A02:ICU A12:4W", "in-progress", ["4W 07"]),
        ("A02:ICU A12:4W", "in-progress", ["4W 07"]),
        ("A01:4W A03:4W A13:4W", "in-progress", ["4W 07"]),
        ("A01:4W A03:4W A08:5E", "finished", ["4W 07-08"]),
        ("A01:4W A03:4W A02:ICU", "finished", ["4W 07-08"]),
        ("A01:4W A11:4W", "cancelled", ["4W 07"]),
        ("A01:4W A21:4W", "onleave", ["4W 07"]),
        ("A01:4W A21:4W A22:4W", "in-progress", ["4W 07"]),
        ("A01:4W A21:4W A52:4W", "in-progress", ["4W 07"]),
        ("A01:4W A15:ICU A09:XRAY", "in-progress", ["4W 07"]),
        ("A04:ED A14:4W A27:4W", "in-progress", ["ED 07"]),
        ("A08:4W", "in-progress", ["4W 07"]),
    ],
)
def test_each_event_leaves_the_visit_as_it_says(feed, events, status, places):
    for hour, one in enumerate(events.split(), 7):
        feed.send(adt(one[:3], hour, ward=one[4:]))
    assert course() == (status, places)


def test_a_change_of_bed_is_a_move_and_a_message_with_no_bed_is_none(feed):
    feed.send(adt("A01", 7, ward="4W^12^B", _7="77^Haddad^Samir"), adt("A02", 8, ward="4W^1"), adt("A08", 9))
    visit = the("Encounter")
    assert [one["location"]["display"] for one in visit["location"]] == ["4W, room 12, bed B", "4W, room 1"]
    assert visit["participant"][0]["individual"]["display"] == "Samir Haddad"


def test_a_stay_comes_out_the_same_in_any_order(feed):
    for number, order in enumerate(permutations([("A01", 7, "4W"), ("A02", 8, "ICU"), ("A03", 9, "ICU")]), 1):
        feed.send(*(adt(event, hour, ward=code, number=number, visit=f"V{number}") for event, hour, code in order))
        status, places = course(number)
        assert (status, places[0][:5], places[-1][:3], places[-1][-2:]) == ("finished", "4W 07", "ICU", "09")
        assert [time[11:13] for time in sorted(the("Encounter", number)["period"].values())] == ["07", "09"]


def test_a_transfer_that_is_dated_back_counts_after_an_update_that_changed_nothing(feed):
    feed.send(adt("A01", 7), adt("A08", 10), adt("A02", 11, recorded=9, ward="ICU"))
    assert course() == ("in-progress", ["4W 07-09", "ICU 09"])


def test_an_expected_discharge_ends_nothing(feed):
    feed.send(adt("A01", 7, _45=at(12, day=12)), adt("A08", 8, _45=at(12, day=12)), adt("A16", 9, _45=at(9)))
    assert course() == ("in-progress", ["4W 07"])


def test_visits_with_no_number_are_told_apart_by_their_admissions(feed):
    feed.send(*(adt(event, hour, visit="") for hour, event in enumerate(["A01", "A02", "A03", "A01", "A08"], 7)))
    assert sorted(one["status"] for one in stored("Encounter")) == ["finished", "in-progress"]


@pytest.mark.parametrize(
    "numbers",
    ["V1,A1 ,A1", "V1,A1 ,", ",A1 V1,A1", ",A1 V1,A1 V1,", "V1, V2,,V1 V2,"],
    ids=["then its account alone", "then neither", "its number late", "then its number alone", "a new number"],
)
def test_a_discharge_finds_its_visit_however_it_is_numbered(feed, numbers):
    for hour, one in enumerate(steps := numbers.split(), 7):
        visit, account, *earlier = one.split(",")
        event = "A01" if hour == 7 else "A03" if one is steps[-1] else "A06"
        renumbering = [segment("MRG", _5=number) for number in earlier]
        feed.send(message(f"ADT^{event}", hour, pid(_18=account), *renumbering, pv1(visit=visit)))
    assert the("Encounter")["status"] == "finished"


def test_two_visits_on_one_account_stay_two(feed):
    feed.send(*(message("ADT^A04", 7, pid(_18="A1"), pv1(visit=number)) for number in ("V1", "V2")))
    assert len(stored("Encounter")) == 2


def test_a_deleted_visit_leaves_the_chart_and_an_older_message_does_not_bring_it_back(feed):
    feed.send(adt("A01", 7), adt("A23", 9), adt("A02", 8, ward="ICU"))
    assert stored("Encounter") == []


def test_an_admitting_feed_opens_the_chart_to_the_ward_and_the_attending_doctor(feed):
    here, there, attending = stays.member("4W"), stays.member("ICU"), stays.member(role="doctor", number="77")
    feed.send(adt("A01", 7, _7="77^Haddad^Samir"))
    assert [reaches(one) for one in (here, there, attending)] == [True, False, True]
    feed.send(adt("A02", 8, ward="ICU^1^A"))
    assert [reaches(one) for one in (here, there, attending)] == [False, True, True]
    feed.send(adt("A03", 9, ward="ICU^1^A"))
    assert not any(map(reaches, (here, there, attending)))
    assert not stays.replay_problems()


def test_no_other_source_admits_or_lends_a_name_to_an_admission(feed):
    plain, nurse, stranger = Interface("plain"), stays.member("4W"), stays.member(role="doctor", number="66")
    plain.send(adt("A01", 7, _9="66^Stranger"))
    feed.send(oru(7.5, pv1(visit="V2"), obr(), obx()))
    assert not reaches(nurse)
    feed.send(adt("A08", 8))
    assert "a feed that admits has sent this visit" in plain.send(adt("A08", 9, _9="66^Stranger"))
    feed.send(adt("A08", 10))
    assert (reaches(nurse), reaches(stranger)) == (True, False)


def test_a_result_joins_its_visit_whichever_comes_first_and_moves_nobody(feed):
    lab = Interface("lab")
    lab.send(oru(8, pv1("OLD"), obr(), obx()))
    feed.send(adt("A01", 7))
    lab.send(oru(9, pv1("OLD"), obr("F2"), obx()))
    assert course() == ("in-progress", ["4W 07"])
    assert {one["encounter"]["reference"] for one in stored("Observation")} == {f"Encounter/{the('Encounter')['id']}"}


def test_diagnoses_follow_the_latest_list_and_a_sensitive_reason_labels_the_visit(feed):
    def diagnosis(code, **fields):
        return segment("DG1", _1=1, _2="I10", _3=code, **fields)

    feed.send(adt("A01", 7, diagnosis("F10.239", _6="A"), diagnosis("I10", _6="W")))
    assert "ETH" in labels_of(the("Encounter"))
    feed.send(adt("A08", 8, diagnosis("J18.9", _6="A"), diagnosis("I10", _6="F")), adt("A08", 9))
    feed.send(adt("A08", 10, diagnosis("I10", _21="D"), diagnosis("E11.9", _21="A", _18="Y")))
    found = {one["code"]["coding"][0]["code"]: labels_of(one) for one in stored("Condition")}
    assert found == {"J18.9": set(), "E11.9": {"R"}}
    assert len(the("Encounter")["diagnosis"]) == 2


def test_an_admission_needs_its_pv1(feed):
    assert feed.offer(message("ADT^A01", 7, pid())).text.startswith("PV1: the segment is missing")
