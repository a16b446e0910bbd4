"""A write is permitted, logged and stored whole, and erases nothing that its author could not see."""

import secrets

import pytest
from django.db import connection

from ehr import gate
from ehr.fhir.codec import decode
from ehr.gate import ChartChanges, writing
from ehr.gate.store import staging
from ehr.metadata.ids import new_patient_id
from ehr.metadata.submissions import Conflict, InvalidRecord, Submission
from ehr.models.records import Batch, Body
from policies.accounts.users import change_account
from tests import ward
from tests.ward import SSN, SSN_SYSTEM, admit, as_text, condition, events, read, ref, seen, user

pytestmark = pytest.mark.django_db


def write(actor, chart, *resources, **more):
    submissions = [Submission(one, secrets.token_hex(8), **more) for one in resources]
    return gate.write(actor, [ChartChanges(chart.id, submissions)])


def amend(actor, chart, resource, **more):
    return gate.write(
        actor, [ChartChanges(chart.id, [Submission(resource, "", record=resource["id"], **more)])]
    ).outcomes


def about(chart):
    return {"subject": ref(f"Patient/{chart.id}")}


def test_a_doctor_writes_in_their_own_patients_chart_and_no_other():
    own, other = admit(), admit()
    doctor = user("doctor", own)
    [id_] = write(doctor, own, condition("new", **about(own))).records
    assert gate.read(doctor, gate.Record("Condition", id_)).history[0].by == doctor.id
    assert [one[:2] for one in events(own)[-2].changes[0].records] == [(id_, 1)]
    with pytest.raises(gate.Refused):
        write(doctor, other, condition("new", **about(other)))
    assert events(other)[-1].outcome == "deny"


def test_one_forbidden_record_stops_the_whole_write():
    chart = admit()
    doctor = user("doctor", chart)
    with pytest.raises(gate.Refused):
        write(doctor, chart, condition("c", **about(chart)), ward.claim("bill", patient=about(chart)["subject"]))
    assert seen(user("patient", chart), chart) == {"p"}


def test_one_patients_record_sent_under_another_is_refused():
    ann, bob = admit(), admit(condition("asthma"))
    doctor = user("doctor", ann, bob)
    appointment = ward.resource("Appointment", "a", participant=[{"actor": about(bob)["subject"]}])
    for resource in (condition("c", **about(bob)), appointment):
        with pytest.raises(InvalidRecord, match="not about this patient"):
            write(doctor, ann, resource)
    with pytest.raises(gate.Refused):
        amend(doctor, ann, read(doctor, bob, "Condition", "asthma") | about(ann))
    with pytest.raises(InvalidRecord, match="not about this patient"):
        amend(doctor, bob, read(doctor, bob, "Condition", "asthma") | about(ann))


def test_two_filings_for_one_chart_are_both_stored():
    chart = admit()
    changes = [ChartChanges(chart.id, [Submission(condition(key), key, chart.source)]) for key in "ab"]
    assert gate.write(ward.operator(), changes).outcomes == {"created": 2}


def test_the_second_of_two_editors_gets_a_conflict():
    chart = admit(ward.observation("weight", 70))
    doctor = user("doctor", chart)
    copy = read(doctor, chart, "Observation", "weight")
    assert amend(doctor, chart, copy | {"status": "amended"}, after=1) == {"updated": 1}
    with pytest.raises(Conflict):
        amend(doctor, chart, copy | {"status": "cancelled"}, after=1)
    assert [read(doctor, chart, "Observation", "weight", n)["status"] for n in (1, 2)] == ["final", "amended"]


def test_a_withheld_record_is_refused_before_a_conflict_or_a_match_could_tell_of_it():
    chart = admit(condition("hiv", ward.HIV))
    doctor = user("doctor", chart)
    ward.consent(chart, "deny", categories=("HIV",))
    for after in (None, 1, 7):
        with pytest.raises(gate.Refused):
            amend(doctor, chart, condition(chart["hiv"], ward.HIV), after=after)
    with pytest.raises(gate.Refused):
        gate.write(doctor, [gate.CorrectLabels("Condition", chart["hiv"], [])])


def test_saving_a_redacted_patient_keeps_the_national_ids():
    chart, desk = admit(extension=[{"url": "urn:birthplace", "valueString": "Tarn"}]), user("reception")
    copy = read(desk, chart, "Patient", "p")
    assert amend(desk, chart, copy) == {"unchanged": 1}
    copy["identifier"][0]["value"] = "MRN-new"
    del copy["telecom"]
    amend(desk, chart, copy)
    text = as_text(read(user("patient", chart), chart, "Patient", "p"))
    assert all(kept in text for kept in (SSN, ward.PASSPORT, "Tarn", "MRN-new"))
    assert not any(gone in text for gone in ("555-0142", "MRN-p", "REDACTED"))


@pytest.mark.parametrize("entered", [SSN, "999-00-1111"])
def test_reception_enters_an_ssn_and_does_not_learn_whether_it_was_the_old_one(entered):
    chart, desk = admit(), user("reception")
    for _ in range(2):
        copy = read(desk, chart, "Patient", "p")
        copy["identifier"].append({"system": SSN_SYSTEM, "value": entered})
        assert amend(desk, chart, copy) == {"updated": 1}
    stored = read(user("patient", chart), chart, "Patient", "p")["identifier"]
    assert sorted(one["value"] for one in stored) == sorted(["MRN-p", entered, ward.PASSPORT])


def test_a_doctors_save_keeps_masked_text_money_and_links_to_what_is_withheld():
    noted = [{"condition": ref(f"Condition/{key}")} for key in ("hiv", "asthma")]
    fee = [{"url": "urn:fee", "valueMoney": {"value": ward.CHARGE}}]
    visit = ward.encounter("visit", diagnosis=noted, extension=fee, priority={"text": f"ask for {SSN}"})
    chart = admit(condition("hiv", ward.HIV), condition("asthma"), visit)
    doctor, patient = user("doctor", chart), user("patient", chart)
    ward.consent(chart, "deny", categories=("HIV",))
    before = read(patient, chart, "Encounter", "visit")
    amend(doctor, chart, read(doctor, chart, "Encounter", "visit") | {"status": "cancelled"})
    after = read(patient, chart, "Encounter", "visit")
    assert after == before | {"status": "cancelled", "meta": after["meta"]}


def test_an_import_of_the_same_file_undoes_no_correction():
    chart = admit(ward.observation("weight", 70))
    doctor = user("doctor", chart)
    amend(doctor, chart, read(doctor, chart, "Observation", "weight") | {"valueQuantity": decode('{"value":70.50}')})
    chart.add(ward.observation("weight", 70))
    assert '"value":70.50' in as_text(read(doctor, chart, "Observation", "weight"))


def test_a_clinicians_label_replaces_what_was_found_and_spreads():
    cause = [ref("Condition/asthma")]
    chart = admit(condition("asthma"), ward.prescription("inhaler", reasonReference=cause), ward.note("note"))
    doctor, partner = user("doctor", chart), user("partner", chart)
    gate.write(doctor, [gate.CorrectLabels("Condition", chart["asthma"], ["PSY"])])
    gate.write(doctor, [gate.CorrectLabels("DocumentReference", chart["note"], [])])
    assert seen(partner, chart) == {"p", "note"}
    chart.add(condition("asthma", onsetDateTime="2020"), ward.note("note", "Rewritten at its source."))
    assert seen(partner, chart) == {"p"}
    for actor in (partner, user("billing"), user("patient", chart)):
        with pytest.raises(gate.Refused):
            gate.write(actor, [gate.CorrectLabels("Condition", chart["asthma"], [])])


def test_a_staged_write_that_fails_at_the_last_moment_leaves_nothing(monkeypatch):
    monkeypatch.setattr(staging, "_SLICE", 1000)
    chart, staged = admit(), []
    changes = [ChartChanges(chart.id, [Submission(condition(f"c{n}"), f"c{n}", chart.source) for n in range(30)])]
    before = Body.inside_the_gate.count()

    def fail(chains, ids):
        staged.append(Body.inside_the_gate.count() - before)
        raise OSError

    with pytest.raises(OSError):
        gate.write(ward.operator(), changes, then=fail)
    assert (staged, Body.inside_the_gate.count(), Batch.inside_the_gate.count()) == ([30], before, 0)
    assert gate.write(ward.operator(), changes).outcomes == {"created": 30}
    assert len(seen(user("doctor", chart), chart)) == 31


@pytest.fixture
def meanwhile(monkeypatch):
    """Runs an action after the next write has been worked out, and before it takes its locks."""

    def arrange(action):
        staged = staging.staged

        def overtaken(*arguments):
            monkeypatch.undo()
            action()
            return staged(*arguments)

        monkeypatch.setattr(writing.staging, "staged", overtaken)

    return arrange


def test_a_write_that_is_overtaken_is_worked_out_again(meanwhile):
    chart = admit()
    meanwhile(lambda: chart.add(condition("hiv", ward.HIV)))
    chart.add(ward.prescription("pills", reasonReference=[ref("Condition/hiv")]))
    assert seen(user("partner", chart), chart) == {"p"}


def test_a_medication_that_arrives_during_a_write_still_labels_it(meanwhile):
    chart = admit()
    drug = Submission(ward.resource("Medication", "drug", code=ward.DOLUTEGRAVIR), "drug", chart.source)
    meanwhile(lambda: gate.write(ward.operator(), [gate.ChartChanges("org", [drug])]))
    chart.add(ward.prescription("pills", None, medicationReference=ref("Medication/drug")))
    assert seen(user("partner", chart), chart) == {"p"}


def test_a_write_is_decided_on_the_rules_at_its_commit(meanwhile):
    chart = admit()
    doctor = user("doctor", chart)
    meanwhile(lambda: change_account(by=ward.operator(), account=ward.account_of(doctor), active=False))
    with pytest.raises(gate.Refused):
        write(doctor, chart, condition("late", **about(chart)))
    assert seen(user("patient", chart), chart) == {"p"}


@pytest.mark.skipif(connection.vendor != "postgresql", reason="SQLite has one writer at a time")
def test_opening_hundreds_of_charts_at_once_takes_no_lock_that_others_wait_for():
    held = []

    def look(chains, ids):
        with connection.cursor() as cursor:
            cursor.execute("SELECT mode FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()")
            held.extend(mode for (mode,) in cursor.fetchall())

    people = (Submission({"resourceType": "Patient"}, f"p{number}", "many") for number in range(260))
    gate.write(ward.operator(), [ChartChanges(new_patient_id(), [one], new=True) for one in people], then=look)
    assert set(held) == {"ShareLock"}
