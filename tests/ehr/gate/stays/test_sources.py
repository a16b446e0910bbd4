"""Whose stays grant access, and for how long: files, mirrors, HL7 feeds, and what was written in an emergency."""

import io
import json

import pytest
from django.core.management import call_command

from ehr.feeds.register import set_feed
from ehr.fhir.dates import instant
from ehr.gate.merges.merging import BY_A_SOURCE, NeedsOfficer, merge
from ehr.importers.importer import import_records
from ehr.models import Review
from ehr.notifications import unread_count
from ehr.oversight import reviews
from ehr.workflows.wards import admissions
from ehr.workflows.wards.lapsing import end_silent_stays
from policies.actors import operator
from policies.engine.policy import FEED
from tests import stays, ward
from tests.ehr.gate.stays.test_following import HANDOVER, team
from tests.ehr.importers.hl7v2.feeding import Interface
from tests.ehr.importers.importing import lines
from tests.stays import DAY, HOUR, at, doctor, enter, member, reaches, send, stay
from wardkey.portal.reviews.sources import merge_page


def since(clock, days):
    return {"period": {"start": instant(clock.now - days * DAY)}}


@pytest.fixture
def load(tmp_path):
    def run(visit, *options):
        (path := tmp_path / "stays.ndjson").write_bytes(lines(ward.patient(), visit))
        output, errors = io.StringIO(), io.StringIO()
        call_command("import", path, "--json", "--source", "his", *options, stdout=output, stderr=errors)
        report = json.loads(output.getvalue())
        assert all(advice in errors.getvalue() for advice in report.get("advice", ()))
        return ward.Chart(report["patients"][0], "his", {"p": report["patients"][0]}), "".join(report.get("advice", ()))

    return run


def test_a_file_under_an_admitting_feeds_name_grants_access_and_any_other_says_how_to(clock, load, tmp_path):
    staff = member("4W"), member(role="doctor", number="77")
    visit = stay("4W", participant=[doctor("77")], **since(clock, 2))
    Interface("his")
    chart, advice = load(visit)
    assert advice.startswith("1 open stay lets no ward in") and "--admits" in advice
    Interface("his", admits=True)
    import_records(operator(), [tmp_path / "stays.ndjson"], source="his")  # as an administrator's upload does
    assert not any(reaches(one, chart) for one in staff)
    assert load(visit)[1] == "" and all(reaches(one, chart) for one in staff)


def test_history_under_that_name_grants_nothing_unless_it_is_the_census(clock, load):
    nurse, _ = member("4W"), Interface("his", admits=True)
    assert load(stay("4W", status="finished"))[1] == ""
    chart, advice = load(visit := stay("4W", key="long", **since(clock, 200)))
    assert "never closed" in advice and not reaches(nurse, chart)
    assert load(visit, "--admits")[1] == "" and reaches(nurse, chart)


def test_an_import_says_that_a_ward_is_missing(load):
    assert "wardkey ward add" in load(stay("4W"), "--admits")[1]


@pytest.mark.parametrize(
    ("days", "is_revised", "has_moved", "grants"),
    [(80, 0, 0, True), (100, 0, 0, False), (100, 1, 0, True), (2000, 1, 0, False), (2000, 0, 1, True)],
)
def test_a_stay_that_is_first_heard_of_long_after_it_began(clock, chart, adt, days, is_revised, has_moved, grants):
    meta = {"meta": {"lastUpdated": instant(clock.now)}} if is_revised else {}
    send(adt, chart, stay(at("4W", start=has_moved and clock.now - DAY), **since(clock, days), **meta))
    assert reaches(member("4W"), chart) == grants


def test_a_long_stay_that_has_counted_still_takes_a_new_doctor(clock, chart, adt):
    period = since(clock, 1)
    send(adt, chart, stay("4W", **period))
    clock.now += 500 * DAY
    send(adt, chart, stay("4W", participant=[doctor("77")], **period))
    assert reaches(member(role="doctor", number="77"), chart)


@pytest.mark.parametrize("is_dated", [True, False])
def test_an_outpatients_visit_that_is_sent_again_later_does_not_open_the_chart_again(clock, chart, adt, is_dated):
    nurse, visit = member("Clinic"), stay("Clinic", **{"class": {"code": "AMB"}}, **since(clock, 0) if is_dated else {})
    send(adt, chart, visit)
    assert reaches(nurse, chart)
    clock.now += 14 * DAY
    send(adt, chart, visit | {"priority": {"text": "Coded"}})
    assert not reaches(nurse, chart)


def test_a_mirrors_stay_ends_after_months_with_no_news(clock, chart):
    mirror = set_feed(by=operator(), name="epic", settings={"url": "https://ehr.test"}, admits=True).actor
    west, desk = member("4W"), ward.user("reception")
    send(mirror, chart, stay("4W"))
    clock.now += 60 * DAY
    send(mirror, chart, latest := stay("4W", priority={"text": "Urgent"}))
    for days, is_open in ((60, True), (24, True), (7, False)):
        clock.now += days * DAY
        send(mirror, chart, latest, ward.observation(f"pulse{days}"))
        end_silent_stays()
        clock.now += HANDOVER
        assert reaches(west, chart) == is_open
    send(mirror, chart, latest)
    end_silent_stays()
    assert not reaches(west, chart) and unread_count(desk.id) == 2  # the warning, and the end


def test_a_care_team_from_an_emergency_gives_no_tie_in_a_later_stay(clock, chart, adt):
    intruder, own = ward.user("doctor"), ward.user("doctor", chart)
    friend, chosen = (member(role="doctor", number=number) for number in ("77", "88"))
    ward.break_glass(intruder, chart)
    enter(intruder, chart, team("77"))
    enter(own, chart, team("88") | {"id": "proper"})
    clock.now += DAY
    send(adt, chart, stay("4W"))
    assert reaches(chosen, chart) and not reaches(friend, chart)
    ward.amend(own, ward.read(own, chart, "CareTeam", "team") | {"name": "Renamed"}, 1)
    assert not reaches(friend, chart)


def test_receptions_transfer_does_not_vouch_for_a_name_that_was_added_in_an_emergency(clock, chart, adt):
    intruder, friend = ward.user("doctor"), member(role="doctor", number="77")
    send(adt, chart, stay("4W"))
    ward.break_glass(intruder, chart)
    ward.amend(intruder, ward.read(intruder, chart, "Encounter", "stay") | {"participant": [doctor("77")]}, 1)
    admissions.transfer(by=ward.user("reception"), patient=chart.id, stay=chart["stay"], ward=stays.add("5E")[0])
    assert reaches(member("5E"), chart) and not reaches(friend, chart)


def test_trusting_a_feed_does_not_reach_back_to_the_care_teams_that_it_sent_before(chart):
    send(Interface().feed.actor, chart, team("77"))
    send(Interface(admits=True).feed.actor, chart, stay("4W"))
    assert not reaches(member(role="doctor", number="77"), chart)


def test_only_a_feed_that_admits_widens_access_by_a_merge_and_the_officer_is_shown_whose(clock, chart, adt):
    survivor, officer = ward.admit(identifier=[{"value": "K-2"}]), ward.user("privacy-officer")
    gaining = member("4W", role="doctor", number="77"), ward.user("doctor", survivor)
    ward.user("doctor", chart, survivor)
    send(adt, chart, stay("4W", participant=[doctor("77")]))
    clock.now += HOUR
    with pytest.raises(NeedsOfficer):
        merge(stays.feed(FEED), chart.id, survivor.id, act=BY_A_SOURCE, details={})
    merge(adt, chart.id, survivor.id, act=BY_A_SOURCE, details={})
    case = reviews.read_review(by=officer, review=Review.objects.get(kind="merge").id)
    names = {f"{ward.account_of(one).display_name} (doctor)" for one in gaining}
    assert len(case.about["gaining"]) == 3
    assert set(merge_page(officer, case)["gaining"]) == {"The staff of 4W", *names}
    assert unread_count(officer.id) == 0
