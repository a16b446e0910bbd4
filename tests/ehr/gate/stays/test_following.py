"""Access follows the Encounter: who gets it, when it ends, and on whose word."""

from dataclasses import replace

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from msgspec import structs

from ehr import gate
from ehr.consent.drafting import Draft, Named, build
from ehr.fhir.dates import instant
from ehr.gate.lookups import find_patient, practitioner_id
from ehr.gate.merges.merging import BY_A_SOURCE, merge, unmerge
from ehr.importers.importer import import_records
from ehr.importers.operations import Delete
from ehr.importers.source import Source
from ehr.metadata.submissions import Submission
from ehr.workflows.wards import admissions
from policies.actors import operator
from policies.editing import versions
from policies.engine import default_policy
from policies.engine.policy import ADMITTING_FEED, FEED
from policies.models import Assignment
from tests import stays, ward
from tests.ehr.importers.importing import lines
from tests.stays import DAY, HOUR, MINUTE, at, doctor, enter, member, reaches, send, stay
from tests.ward import ref, resource
from tests.wardkey.api.calling import Api

HANDOVER = 30 * MINUTE


def directory(chart, *records):
    gate.write(operator(), [gate.ChartChanges("org", [Submission(one, one["id"], chart.source) for one in records])])


def place(key, name, kind=None, within=None, **more):
    physical = kind and {"coding": [{"code": kind}]}
    return resource("Location", key, name=name, physicalType=physical, partOf=within and ref(within), **more)


def team(*numbers, **more):
    members = [{"member": doctor(number)["individual"]} for number in numbers]
    return ward.record("CareTeam", "team", **{"status": "active", "participant": members} | more)


def test_an_admission_opens_the_chart_a_transfer_moves_it_and_a_discharge_ends_it(clock, chart, adt):
    west, east, clerk = member("4W"), member("5E"), member("4W", role="billing")
    assert not reaches(west, chart)
    send(adt, chart, stay("4w"), ward.allergy("allergy"))
    assert ward.seen(west, chart) == {"p", "stay", "allergy"}
    assert not reaches(east, chart)
    assert ward.seen(clerk, chart) == {"p"}
    clock.now += DAY
    send(adt, chart, stay(at("4W", "completed"), "5E"))
    clock.now += HANDOVER - 1
    assert reaches(west, chart) and reaches(east, chart)
    clock.now += 1
    assert not reaches(west, chart)
    send(adt, chart, stay(at("4W", "completed"), "5E", status="finished"))
    assert reaches(east, chart) and not reaches(west, chart)
    clock.now += HANDOVER
    assert not reaches(east, chart)


def test_the_policy_sets_the_handover(clock, chart, adt):
    nurse = member("4W")
    versions.publish(by=operator(), policy=structs.replace(default_policy(), handover_minutes=0), base=1)
    send(adt, chart, stay("4W"))
    send(adt, chart, stay("4W", status="finished"))
    assert not reaches(nurse, chart)


def test_the_handover_runs_from_when_the_patient_left_and_not_from_when_the_news_came(clock, chart, adt):
    west, east = member("4W"), member("5E")
    send(adt, chart, stay("4W"))
    clock.now += DAY
    send(adt, chart, stay(at("4W", "completed", end=clock.now - HOUR), "5E"))
    assert not reaches(west, chart)
    send(adt, chart, stay("5E", status="finished", period={"end": instant(clock.now - HANDOVER + MINUTE)}))
    assert reaches(east, chart)
    clock.now += MINUTE
    assert not reaches(east, chart)


@pytest.mark.parametrize("status", ["cancelled", "entered-in-error"])
def test_a_stay_that_never_was_ends_with_no_handover(chart, adt, status):
    nurse = member("4W")
    send(adt, chart, stay("4W"))
    send(adt, chart, stay("4W", status=status))
    assert not reaches(nurse, chart)


def test_a_discharge_that_is_taken_back_opens_the_chart_again(clock, chart, adt):
    nurse = member("4W")
    for status in ("in-progress", "finished", "in-progress"):
        send(adt, chart, stay("4W", status=status))
        clock.now += DAY
        assert reaches(nurse, chart) == (status == "in-progress")


def test_a_ward_keeps_the_patient_while_any_of_their_encounters_is_there(clock, chart, adt):
    nurse = member("4W")
    send(adt, chart, stay("4W"), stay("4W", key="second"))
    send(adt, chart, stay("4W", status="finished"))
    clock.now += DAY
    assert reaches(nurse, chart)


@pytest.mark.parametrize(
    "encounter",
    [
        stay("4W", status="planned"),
        stay("4W", status="finished"),
        stay("4W", period={"start": "2019-01-01", "end": "2019-01-05"}),
        stay("4W", meta={"lastUpdated": "2019-01-01T00:00:00Z"}),
        stay(at("4W", "planned")),
        stay(at("4W", "", start=1_000), at("5E", "", start=2_000)),
    ],
)
def test_what_is_past_or_yet_to_come_grants_nothing(chart, adt, encounter):
    send(adt, chart, encounter)
    assert not reaches(member("4W"), chart)


def test_an_expected_discharge_ends_nothing(clock, chart, adt):
    send(adt, chart, stay("4W", period={"end": instant(clock.now + HOUR)}))
    clock.now += DAY
    assert reaches(member("4W"), chart)


def test_an_outpatients_visit_that_nobody_closes_runs_out(clock, chart, adt):
    nurse = member("Clinic")
    send(adt, chart, stay("Clinic", **{"class": {"code": "AMB"}}))
    clock.now += DAY
    assert reaches(nurse, chart)
    clock.now += HANDOVER
    assert not reaches(nurse, chart)


def test_history_and_a_plain_feed_grant_nothing_and_can_still_end_a_stay(clock, chart, adt):
    nurse, attending, plain = member("4W"), member(role="doctor", number="77"), stays.feed(FEED)
    send(operator(), chart, stay("4W", participant=[doctor("77")]))
    send(plain, chart, stay("4W", key="other", participant=[doctor("77")]), team("77"))
    send(adt, chart, ward.observation("pulse"))
    gate.write(ward.user("doctor", chart), [gate.CorrectLabels("Encounter", chart["stay"], [])])
    assert not Assignment.objects.filter(patient=chart.id)
    send(adt, chart, stay("4W"))
    assert reaches(nurse, chart) and not reaches(attending, chart)
    send(plain, chart, stay("4W", status="finished"))
    clock.now += HANDOVER
    assert not reaches(nurse, chart)


def test_the_operator_can_say_that_a_file_is_todays_census_even_after_importing_it(tmp_path):
    visit = stay({"location": ref("Location/w9")}, participant=[{"individual": ref("Practitioner/lund")}])
    people = resource("Practitioner", "lund", name=[{"family": "Lund"}]), ward.patient()
    (path := tmp_path / "census.ndjson").write_bytes(lines(place("w9", "Ward 9"), visit, *people))
    [patient] = import_records(operator(), [path], source="census").patients
    chart, nurse = ward.Chart(patient, "census", {"p": patient}), member("Ward 9")
    attending = ward.user("doctor", practitioner=practitioner_id("census", "lund"))
    assert not reaches(nurse, chart) and not reaches(attending, chart)
    import_records(replace(operator(), admits=True), [path], source="census")
    assert reaches(nurse, chart) and reaches(attending, chart)


def test_a_ward_that_is_added_after_the_admission_gets_the_patient(chart, adt):
    directory(chart, place("w", "Oak Ward", identifier=[{"value": "OAK"}]))
    send(adt, chart, stay({"location": ref("Location/w")}))
    assert reaches(member("OAK"), chart)


def test_a_bed_leads_to_its_ward_and_its_number_to_no_other(chart, adt):
    third, oak, wing = member("3"), member("Oak"), member("North")
    bed, room = place("bed", "3", "bd", "Location/room"), place("room", "3", within="Location/oak")
    directory(chart, bed, room, place("oak", "Oak", "wa", "Location/wing"), place("wing", "North"))
    send(adt, chart, stay({"location": ref("Location/bed")}))
    assert [reaches(one, chart) for one in (third, oak, wing)] == [False, True, False]


def test_a_place_that_arrives_after_its_encounter_counts_once_it_has(chart, adt):
    nurse = member("Oak")
    send(adt, chart, stay({"location": ref("Location/12")}))
    directory(chart, place("12", "Oak"))
    gate.write(adt, [gate.ResolveAgain(chart.id, "write")])
    assert reaches(nurse, chart)


def test_the_attending_the_consultant_and_the_team_have_the_patient_for_the_stay(clock, chart, adt):
    staff = {number: member(role="doctor", number=number) for number in ("A1", "C2", "R3", "T4", "T5")}

    def reaching():
        return {number for number, actor in staff.items() if reaches(actor, chart)}

    send(adt, chart, team("T4"))
    assert reaching() == set()
    send(adt, chart, stay("4W", participant=[doctor("A1"), doctor("C2", "CON"), doctor("R3", "REF")]))
    assert reaching() == {"A1", "C2", "T4"}
    send(adt, chart, team("T5"))
    clock.now += HANDOVER
    assert reaching() == {"A1", "C2", "T5"}
    send(adt, chart, stay("4W", status="finished", participant=[doctor("A1")]))
    clock.now += HANDOVER
    assert reaching() == set()


def test_a_consultants_part_ends_when_the_record_says_and_can_be_prolonged(clock, chart, adt):
    consultant, start = member(role="doctor", number="C2"), clock.now
    for days in (3, 1, 2):
        until = {"period": {"end": instant(start + days * DAY)}}
        send(adt, chart, stay("4W", participant=[doctor("C2", "CON") | until]))
    clock.now += 2 * DAY
    assert reaches(consultant, chart)
    clock.now += HANDOVER
    assert not reaches(consultant, chart)


@pytest.mark.parametrize("junk", [7, "text", [None, 7, {"location": 7, "individual": [], "period": 7}], {"status": 7}])
def test_a_misshapen_encounter_is_stored_and_grants_nothing(chart, adt, junk):
    send(adt, chart, stay() | dict.fromkeys(("location", "participant", "contained", "class"), junk))
    assert not Assignment.objects.filter(patient=chart.id)


def test_an_admission_by_the_api_opens_the_chart_to_the_ward(chart):
    nurse, api = member("Oak"), Api(ward.user("doctor", chart))
    directory(chart, place("w", "Oak"))
    [location] = api.found("Location?name=Oak")
    sent = stay({"location": ref(f"Location/{location['id']}")}, subject=ref(f"Patient/{chart.id}"))
    created = api.post("Encounter", sent)
    assert created.status_code == 201 and reaches(nurse, chart)
    assert api.put(created.body | {"status": "cancelled"}).status_code == 200 and not reaches(nurse, chart)


def test_a_practitioner_is_found_through_a_role_and_never_by_a_servers_serial_number(chart, adt):
    right, wrong = member(role="doctor", number="5550001"), member(role="doctor", number="17")
    person = resource("Practitioner", "17", identifier=[{"system": "urn:npi", "value": "5550001"}])
    directory(chart, person, resource("PractitionerRole", "role", practitioner=ref("Practitioner/17")))
    send(adt, chart, stay(participant=[{"individual": ref("PractitionerRole/role")}]))
    assert reaches(right, chart) and not reaches(wrong, chart)


def test_a_clinicians_admission_opens_the_chart_to_the_ward_and_not_to_themselves(clock, chart):
    admitter, colleague = member("4W", role="doctor", number="77"), member("4W")
    relating = {"by": operator(), "account": ward.account_of(admitter), "patients": [chart.id]}
    ward.relate(**relating, until=clock.now + HOUR)
    enter(admitter, chart, stay("4W", participant=[doctor("77")]))
    copy = ward.read(colleague, chart, "Encounter", "stay")
    ward.amend(colleague, copy | {"priority": {"text": "Urgent"}}, 1)
    clock.now += HOUR
    assert reaches(colleague, chart) and not reaches(admitter, chart)


def test_emergency_access_admits_nobody_even_if_the_feed_then_repeats_itself(clock, chart, adt):
    intruder, colleague = member("4W", number="77"), member("4W")
    send(adt, chart, stay("5E"))
    ward.break_glass(intruder, chart)
    enter(intruder, chart, stay("4W", key="own", participant=[doctor("77")]))
    enter(intruder, chart, team("77"))
    ward.amend(intruder, ward.read(intruder, chart, "Encounter", "stay") | {"location": [at("4W")]}, 1)
    send(adt, chart, stay("5E"))
    send(adt, chart, stay("ICU", key="next"))
    clock.now += HOUR
    assert not reaches(intruder, chart) and not reaches(colleague, chart)


@pytest.mark.parametrize("role", ["operator", ADMITTING_FEED])
def test_a_stay_follows_a_merge_and_its_undoing_and_nothing_that_had_lapsed_comes_back(clock, chart, adt, role):
    survivor = ward.admit(identifier=[{"value": "K-2"}])
    nurse, attending, clinic = member("4W"), member(role="doctor", number="77"), member("Clinic")
    send(adt, chart, stay("Clinic", key="visit", **{"class": {"code": "AMB"}}))
    clock.now += 5 * DAY
    send(adt, chart, stay("4W", participant=[doctor("77")]))

    def reached():
        return [[reaches(actor, one) for actor in (nurse, attending, clinic)] for one in (chart, survivor)]

    merge(adt if role == ADMITTING_FEED else operator(), chart.id, survivor.id, act=BY_A_SOURCE, details={})
    assert reached() == [[False, False, False], [True, True, False]]
    assert find_patient("MRN-p") == survivor.id
    unmerge(ward.user("privacy-officer"), chart.id, details={})
    assert reached() == [[True, True, False], [False, False, False]]


def test_a_stay_ends_at_once_when_its_source_deletes_the_encounter(chart, adt):
    nurse = member("4W")
    send(adt, chart, stay("4W"))
    Source(stays.feed(FEED), chart.source, live=True).deliver([Delete("Encounter/stay")])
    assert not reaches(nurse, chart)


def bar(chart, target):
    made = build(Draft(effect="deny", signed=ward.SIGNED, recipients=(Named(target),)), chart.id)
    gate.write(operator(), [gate.ChartChanges(chart.id, [Submission(made, "bar")])])


def test_a_patient_can_bar_one_person_or_a_whole_ward(chart, adt):
    neighbour, other, east = member("4W"), member("4W"), member("5E")
    send(adt, chart, stay("4W", "5E"))
    ward.consent(chart, "deny", neighbour)
    assert not reaches(neighbour, chart) and reaches(other, chart)
    bar(chart, f"ward:{stays.add('4W')[0]}")
    assert not reaches(other, chart) and reaches(east, chart)


def test_barring_a_practitioner_bars_the_account_that_has_their_number(chart, adt):
    attending = member(role="doctor", number="77")
    directory(chart, resource("Practitioner", "lund", identifier=[{"value": "77"}]))
    send(adt, chart, stay(participant=[doctor("77")]))
    assert reaches(attending, chart)
    bar(chart, "Practitioner/lund")
    assert not reaches(attending, chart)


def test_a_transfer_costs_the_same_for_a_ward_of_200_as_for_one_of_2(adt):
    def transfer(size):
        codes, chart = [f"From {size}", f"To {size}"], ward.admit()
        stays.hire(size, *codes)
        send(adt, chart, stay(codes[0]))
        with CaptureQueriesContext(connection) as statements:
            send(adt, chart, stay(at(codes[0], "completed"), codes[1]))
        changes = [len(event.changes) for event in ward.events(chart)]
        return len(statements), changes, Assignment.objects.filter(patient=chart.id).count()

    transfer(1)  # fills the caches
    assert transfer(200) == transfer(2)


def test_assignments_that_are_long_over_leave_the_table(clock, chart, adt):
    stays.add("4W")
    for visit in range(5):
        send(adt, chart, stay("4W", key=f"v{visit}"))
        send(adt, chart, stay("4W", key=f"v{visit}", status="finished"))
        clock.now += 30 * DAY
    assert Assignment.objects.filter(patient=chart.id).count() == 1


def test_reception_admits_transfers_and_discharges_and_reads_none_of_it(clock, chart):
    desk = {"by": ward.user("reception"), "patient": chart.id}
    west, east, attending = member("4W"), member("5E"), ward.user("doctor")
    ids = stays.add("4W", "5E")
    admissions.admit(**desk, ward=ids[0], attending=attending.id)
    with pytest.raises(admissions.CareError, match="on a ward already"):
        admissions.admit(**desk, ward=ids[1])
    [present] = admissions.stays_of(**desk)
    assert present.name == "4W" and ward.seen(desk["by"], chart) == {"p"}
    admissions.transfer(**desk, stay=present.record, ward=ids[1])
    clock.now += HANDOVER
    assert [reaches(one, chart) for one in (west, east, attending)] == [False, True, True]
    admissions.discharge(**desk, stay=present.record)
    [visit] = gate.read(east, gate.Search(chart.id, ["Encounter"])).resources
    assert (visit["status"], [one["status"] for one in visit["location"]]) == ("finished", ["completed"] * 2)
    clock.now += HANDOVER
    assert not reaches(east, chart) and not reaches(attending, chart)
    with pytest.raises(admissions.CareError, match="just been ended"):
        admissions.discharge(**desk, stay=present.record)


def test_reception_can_discharge_a_feeds_patient_and_nobody_else_can_use_the_desk(chart, adt):
    nurse = member("4W")
    send(adt, chart, stay("4W"))
    with pytest.raises(gate.Refused):
        admissions.discharge(by=nurse, patient=chart.id, stay=chart["stay"])
    admissions.discharge(by=ward.user("reception"), patient=chart.id, stay=chart["stay"], mistake=True)
    assert not reaches(nurse, chart)
