"""Which chart a message reaches: padded record numbers, reversed merges, and merges by a feed that does not admit."""

import pytest

from ehr import gate
from ehr.feeds.models import Failure
from ehr.gate.store.comparing import compare_with_log
from ehr.models import Review
from ehr.notifications import unread_count
from ehr.oversight.erasure.requests import readmit
from ehr.workflows import duplicates
from policies.actors import operator
from policies.wards.relationships import relate
from tests import stays, ward
from tests.ehr.importers.hl7v2.feeding import Interface, chart_of, stored, the, values
from tests.ehr.importers.hl7v2.messages import adt, message, obr, obx, oru, pid, pv1, segment
from tests.ehr.importers.hl7v2.test_hospital_systems import merge
from tests.ehr.importers.importing import load
from tests.ehr.oversight.erasure.test_moved_history import erased

pytestmark = pytest.mark.django_db


def result(hour, number, value, **person):
    return message("ORU^R01", hour, pid(number, **person), obr(f"F{value}"), obx(value))


def reads(actor, number):
    return gate.permissions(actor, chart_of(number)).can("read", "clinical")


def open_reviews():
    return sorted(Review.objects.filter(closed=None).values_list("kind", flat=True))


@pytest.mark.parametrize("numbers", [("1001", "0001001", "01001"), ("0001001", "1001", "01001")])
def test_leading_zeros_make_no_second_patient(numbers):
    first, *others = numbers
    Interface().send(adt("A04", 7, number=first))
    assert Interface("lab").send(*(result(8, number, len(number)) for number in others)) == ""
    assert (len(values(first)), open_reviews()) == (2, [])
    assert {chart_of(number) for number in numbers} == {chart_of(first)}


def test_a_padded_number_joins_a_backloaded_chart_and_doubles_no_allergy():
    number = {"system": "urn:oid:2.999.1", "value": "1001"}
    [chart] = load(ward.patient(identifier=[number], birthDate="1971-03-04")).patients
    people = (pid(_3=f"{value}^^^GENERAL&2.999.1&ISO^MR") for value in ("001001", "1001", "01001"))
    Interface().send(*(message("ADT^A31", 7, one, segment("AL1", _1=1, _3="Latex")) for one in people))
    assert len(stored("AllergyIntolerance", chart=chart)) == 1 and chart_of("001001") == chart


@pytest.mark.parametrize(("born", "reviews"), [("19800101", []), ("", ["link"])], ids=["another date", "no date"])
def test_a_padded_number_needs_the_same_birth_date(born, reviews):
    feed = Interface()
    notice = feed.send(adt("A04", 7), result(8, "0001001", 5, _7=born))
    assert (values(), len(values("0001001"))) == ([], 1)
    assert (open_reviews(), "leading zeros" in notice) == (reviews, bool(reviews))


@pytest.fixture
def merged():
    """A feed that admits has merged the chart numbered 1, which is on a ward, into the one numbered 2."""
    stays.add("4W")
    feed = Interface(admits=True)
    feed.send(adt("A01", 7, number="1"), result(7, "1", 1), result(7, "2", 2), merge(9, "2", "1"))
    return feed


def test_a_reversed_merge_makes_the_other_chart_the_survivor(merged):
    nurse, doctor = stays.member("4W"), ward.user("doctor", chart_of("2"))
    assert merged.send(merge(9.5, "2", "1")) == ""
    assert "have been merged" in merged.send(merge(10, "1", "2"))
    merged.send(message("ADT^A31", 11, pid("1", _11="2 Second St")), result(11, "2", 3))
    assert ([value for value, _ in values("1")], values("2")) == (["1", "2", "3"], [])
    assert the("Patient", "1")["address"] == [{"line": ["2 Second St"]}]
    assert (the("Patient", "1")["active"], the("Patient", "2")["active"]) == (True, False)
    assert reads(nurse, "1") and reads(doctor, "1") and not reads(nurse, "2")
    duplicates.unlink(by=ward.user("privacy-officer"), patient=chart_of("2"), reason="Two people")
    assert [[value for value, _ in values(number)] for number in "12"] == [["1"], ["2", "3"]]
    assert reads(doctor, "2") and not reads(doctor, "1")
    assert not stays.replay_problems() and not list(compare_with_log(operator(), lambda *_: None))


def test_a_late_merge_reverses_no_newer_one(merged):
    assert "a newer merge" in merged.send(merge(8, "1", "2"))
    assert (values("1"), len(values("2"))) == ([], 2)


@pytest.fixture
def laboratory():
    """A feed that does not admit. Another feed has written the charts numbered 1 and 2."""
    Interface(admits=True).send(result(7, "1", 1), result(7, "2", 2))
    return Interface("lab")


@pytest.mark.parametrize(("role", "number"), [("doctor", "1"), ("doctor", "2"), ("patient", "2")])
def test_a_merge_that_would_widen_access_waits_for_the_officer_if_the_feed_does_not_admit(laboratory, role, number):
    reader, officer = ward.user(role, chart_of(number)), ward.user("privacy-officer")
    for hour in (8, 9):
        assert "is left to the privacy officer" in laboratory.send(merge(hour, "2", "1"))
    assert (len(values("1")), len(values("2")), open_reviews(), unread_count(officer.id)) == (1, 1, ["link"], 1)
    assert [one for one in "12" if reads(reader, one)] == [number]
    duplicates.decide(by=officer, review=Review.objects.get().id, same=True, survivor=chart_of("2"))
    laboratory.send(result(10, "1", 3))
    assert len(values("2")) == 3 and reads(reader, "2") and not stays.replay_problems()


@pytest.mark.parametrize("numbers", ["21", "12"])
def test_a_held_merge_stops_waiting_when_an_admitting_feed_merges_the_pair(laboratory, numbers):
    ward.user("doctor", chart_of("1"))
    laboratory.send(merge(8, "2", "1"))
    assert open_reviews() == ["link"]
    Interface(admits=True).send(merge(9, *numbers))
    assert open_reviews() == ["merge"] and not stays.replay_problems()


@pytest.mark.parametrize(
    "returning",
    [
        result(9, "001001", 2),
        message("ADT^A28", 9, pid(_3="77^^^CLINIC^MR~01001^^^GENERAL^MR")),
        message("ADT^A47", 9, pid("2002"), segment("MRG", _1="1001^^^GENERAL^MR")),
    ],
    ids=["other leading zeros", "a second number", "a change of number"],
)
def test_an_erased_patient_does_not_return_under_another_form_of_their_number(returning):
    (feed := Interface()).send(result(7, "1001", 1))
    erased(chart_of())
    assert "this patient has been erased" in feed.offer(returning).text
    assert feed.offer(result(9, "01001", 2, _7="never")).code == "AE" and not Failure.objects.exists()
    feed.send(result(9, "10010", 2), message("ADT^A28", 9, pid(_3="1001^^^CLINIC^MR")))
    readmit(by=operator(), source="hl7v2", key="001001@GENERAL")
    feed.send(returning)


def test_charts_that_the_officer_has_kept_apart_stay_apart(laboratory):
    doctor = ward.user("doctor", chart_of("1"))
    laboratory.send(merge(8, "2", "1"))
    duplicates.decide(by=ward.user("privacy-officer"), review=Review.objects.get().id, same=False, note="Twins")
    relate(by=operator(), account=ward.account_of(doctor), patients=[chart_of("2")])  # now it would widen nothing
    laboratory.send(merge(9, "1", "2"))
    assert (len(values("1")), len(values("2")), open_reviews()) == (1, 1, [])


@pytest.mark.parametrize("case", ["the reader has both", "the feed wrote the retired chart"])
def test_such_a_feed_merges_at_once_if_nobody_gains_another_writers_records(laboratory, case):
    retired = "1" if case == "the reader has both" else "3"
    laboratory.send(oru(7, obr("F3"), obx("3"), number="3"))
    ward.user("doctor", chart_of("1"), chart_of("2"))
    assert "have been merged" in laboratory.send(merge(8, "2", retired))
    assert (values(retired), len(values("2")), open_reviews()) == ([], 2, ["merge"])


@pytest.fixture
def backload():
    """Returns the charts by record number. A FHIR import has opened the one numbered 1, and no message has come."""
    number = {"system": "urn:wardkey:authority:GENERAL", "value": "1"}
    person = ward.patient("p", "Ada", "Okafor", identifier=[number], birthDate="1971-03-04")
    [imported] = load(person, ward.allergy("a"), source="ehr").patients
    return lambda number: imported if number == "1" else chart_of(number)


@pytest.mark.parametrize(("old", "new"), ["21", "12"], ids=["into the imported chart", "out of it"])
def test_a_visit_goes_on_after_a_merge_between_an_imported_chart_and_one_that_messages_opened(backload, old, new):
    def results(hour, number, *segments):
        return oru(hour, pv1(), *segments, number=number)

    west, east, feed = stays.member("4W"), stays.member("5E"), Interface(admits=True)
    feed.send(message("ADT^A28", 6, pid(new)), adt("A01", 7, number=old))
    feed.send(results(8, old, obr(), obx("1", "P"), obx("9", "P", "2951-2^Sodium^LN")))
    assert "have been merged" in feed.send(merge(9, new, old))
    feed.send(adt("A02", 10, number=new, ward="5E"), results(11, new, obr("F2"), obx("3")))
    feed.send(
        results(12, new, obr(), obx("2"), obx("9", "D", "2951-2^Sodium^LN")), results(13, old, obr("F2"), obx("4"))
    )
    survivor = backload(new)
    [visit], found = stored("Encounter", chart=survivor), stored("Observation", chart=survivor)
    assert sorted(one["valueQuantity"]["value"] for one in found) == [2, 4]
    assert {one["encounter"]["reference"] for one in found} == {f"Encounter/{visit['id']}"}
    assert (len(stored("AllergyIntolerance", chart=survivor)), len(stored("DiagnosticReport", chart=survivor))) == (
        1,
        2,
    )
    assert [gate.permissions(one, survivor).can("read", "clinical") for one in (west, east)] == [False, True]
    feed.send(adt("A03", 14, number=new, ward="5E"))
    assert [one["status"] for one in stored("Encounter", chart=survivor)] == ["finished"]
    assert not gate.permissions(east, survivor).can("read", "clinical")
    duplicates.unlink(by=ward.user("privacy-officer"), patient=backload(old), reason="Two people")
    assert len(stored("Encounter", chart=backload(old))) == 1
    assert not stays.replay_problems() and not list(compare_with_log(operator(), lambda *_: None))


@pytest.mark.parametrize(("wrong", "right"), ["21", "12"])
def test_a_misfiled_result_moves_between_an_imported_chart_and_one_that_messages_opened(backload, wrong, right):
    order = obr(), obx(), segment("SPM", _1=1, _2="^S9", _4="119364003^Serum^SCT")
    Interface().send(oru(8, *order, number=wrong), oru(9, *order, number=right))
    for name in ("DiagnosticReport", "Observation", "Specimen"):
        assert [len(stored(name, chart=backload(number))) for number in (wrong, right)] == [0, 1]


def test_an_imported_patient_and_one_whom_messages_brought_can_swap_beds(backload):
    west, east, feed = stays.member("4W"), stays.member("5E"), Interface(admits=True)
    feed.send(adt("A01", 7, number="1"), adt("A01", 7, number="2", ward="5E", visit="V2"))
    swap = message("ADT^A17", 8, pid("1"), pv1("5E"), pid("2"), pv1("4W", "V2"))
    feed.send(swap, swap)
    for number, nurse in (("1", east), ("2", west)):
        readers = [one for one in (west, east) if gate.permissions(one, backload(number)).can("read", "clinical")]
        [visit] = stored("Encounter", chart=backload(number))
        assert (readers, visit["meta"]["versionId"]) == ([nurse], "2")


@pytest.mark.parametrize("numbers", ["12", "21"])
def test_a_message_about_patients_of_two_sources_is_stored_whole_or_not_at_all(backload, numbers, monkeypatch):
    (feed := Interface()).send(adt("A04", 7, number="1"), adt("A04", 7, number="2", visit="V2"))
    monkeypatch.setattr("ehr.gate.changes.edits.LARGEST_RESOURCE", 5000)
    first, second = numbers
    both = message("ORU^R01", 8, pid(first), obr("F1"), obx("1"), pid(second), obr("F2"), obx("x" * 9000, type_="ST"))
    assert feed.offer(both).code == "AE"
    assert [stored("Observation", chart=backload(number)) for number in numbers] == [[], []]
    monkeypatch.undo()
    feed.send(both)
    assert [len(stored("Observation", chart=backload(number))) for number in numbers] == [1, 1]


def test_one_message_can_name_both_numbers_of_a_merged_patient(backload):
    feed = Interface(admits=True)
    feed.send(*(adt("A04", 7, number=one, visit=f"V{one}") for one in "123"), result(7, "3", 2), merge(8, "1", "2"))
    feed.send(message("ORU^R01", 9, pid("1"), obr("F1"), obx("1"), pid("2"), obr("F2"), obx("2")))
    assert (len(stored("Observation", chart=backload("1"))), values("3")) == (2, [])
