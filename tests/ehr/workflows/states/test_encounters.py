from dataclasses import replace
from decimal import Decimal

import pytest

from ehr import gate
from ehr.metadata.submissions import InvalidRecord, Submission
from ehr.workflows import charting, insurer, pharmacy, saving
from ehr.workflows.entries.clinical import Allergy, Diagnosis, Note
from policies.actors import operator
from tests import stays, ward
from tests.ehr.workflows.states.watching import DUPLICATE, latest, news, put, reaches, retract, status, waiting

IN_ERROR = "entered-in-error"


@pytest.fixture
def visit(at):
    """The ids of a billed encounter and of what was recorded in it, by name."""
    within = {"by": at.doctor, "patient": at.patient, "encounter": (encounter := at.open())}
    charting.record_vitals(**within, readings={"8867-4": "72"})
    ids = {
        "vitals": gate.read(at.doctor, gate.Search(at.patient, ["Observation"])).resources[0]["id"],
        "diagnosis": charting.record(**within, entry=Diagnosis(diagnosis="Asthma")),
        "note": charting.record(**within, entry=Note(title="Visit", words="Seen.", categories=frozenset())),
        "allergy": charting.record(**within, entry=Allergy(substance="Latex")),
        "order": charting.order(**within, department="laboratory", test="Glucose"),
        "prescription": at.prescribe(encounter=encounter),
    }
    charting.close_encounter(by=at.doctor, encounter=encounter, after=1)
    return ids | {"encounter": encounter, "claim": at.claim(encounter)}


def retracted(at, visit):
    return {name for name, id_ in visit.items() if name != "claim" and status(at.doctor, id_) == IN_ERROR}


def test_what_was_recorded_for_the_wrong_patient_is_retracted_together_and_the_desks_are_told(at, visit):
    laboratory, elsewhere = ward.user("laboratory"), at.visit("Migraine")
    assert reaches(laboratory, at.patient)
    retract(ward.user("nurse", at.patient), visit["encounter"])
    assert retracted(at, visit) == visit.keys() - {"claim"}
    assert status(at.billing, visit["claim"]) == "cancelled"
    with pytest.raises(gate.Refused):
        insurer.approve(by=at.insurer, claim=visit["claim"], after=2, paid=Decimal(1))
    assert (waiting(at.insurer, "claims"), waiting(at.billing, "unbilled")) == ([], [elsewhere])
    assert [reaches(one, at.patient) for one in (at.pharmacist, laboratory)] == [False, False]
    assert "withdrawn as a mistake. Don't dispense it" in news(at.pharmacist)
    assert "cancelled, since its encounter" in news(at.billing)
    assert "Don't pay it" in news(at.insurer)
    assert "retracted with its encounter" in news(at.doctor)
    assert ward.stored(at.patient)[visit["note"]].corrected == frozenset()
    assert stays.replay_problems() == ""


def test_those_who_have_dispensed_and_paid_are_told_that_they_have(at, visit):
    handed_over = pharmacy.dispense(by=at.pharmacist, prescription=visit["prescription"], after=1)
    insurer.approve(by=at.insurer, claim=visit["claim"], after=1, paid=Decimal(120))
    retract(at.doctor, visit["encounter"])
    assert status(at.doctor, handed_over) == IN_ERROR
    assert "You have dispensed it" in news(at.pharmacist)
    assert "may be owed a refund" in news(at.insurer)
    assert "Its insurer had answered it" in news(at.billing)


def test_a_duplicate_keeps_what_was_found_in_it_and_is_not_charged(at, visit):
    retract(at.doctor, visit["encounter"], DUPLICATE)
    assert (retracted(at, visit), status(at.billing, visit["claim"])) == ({"encounter"}, "cancelled")
    assert waiting(at.pharmacist, "prescriptions") == [visit["prescription"]]


def test_with_no_reason_given_all_but_an_allergy_is_retracted(at, visit):
    put(at.doctor, visit["encounter"], status=IN_ERROR)
    assert retracted(at, visit) == visit.keys() - {"claim", "allergy"}


def test_a_token_for_encounters_alone_retracts_nothing_else_and_still_stops_the_claim(at, visit):
    put(replace(at.doctor, scopes={"Encounter": "ru"}), visit["encounter"], status=IN_ERROR)
    assert (retracted(at, visit), status(at.billing, visit["claim"])) == ({"encounter"}, "cancelled")


def test_what_the_doctor_is_not_shown_is_retracted_too(at):
    encounter = at.open()
    hidden = charting.record(
        by=at.doctor, patient=at.patient, entry=Diagnosis(diagnosis="HIV disease"), encounter=encounter
    )
    colleague = ward.user("doctor", at.patient)
    ward.consent(at.patient, "deny", colleague, categories=("HIV",))
    retract(colleague, encounter)
    assert status(at.doctor, hidden) == IN_ERROR
    with pytest.raises(gate.Refused):
        latest(colleague, hidden)


def test_nothing_more_is_recorded_in_a_retracted_encounter(at):
    retract(at.doctor, encounter := at.open())
    late = ward.condition("c", subject=ward.ref(f"Patient/{at.patient}"), encounter=ward.ref(f"Encounter/{encounter}"))
    with pytest.raises(InvalidRecord, match="its encounter has been marked"):
        gate.write(at.doctor, [gate.ChartChanges(at.patient, [Submission(late, "c")])])


@pytest.mark.parametrize(("said", "diagnosis"), [(IN_ERROR, IN_ERROR), ("cancelled", "active")])
def test_a_source_that_takes_a_visit_back_stops_its_claim_and_speaks_for_its_own_records(db, said, diagnosis):
    theirs = ward.condition("c", encounter=ward.ref("Encounter/v"))
    chart = ward.admit(ward.encounter("v"), theirs, ward.claim("bill", visit="v"))
    doctor, payer = ward.user("doctor", chart), ward.user("insurer")
    ours = charting.record(by=doctor, patient=chart.id, entry=Diagnosis(diagnosis="Migraine"), encounter=chart["v"])
    assert waiting(payer, "claims") == [chart["bill"]]
    for _ in range(2):  # the same file again undoes nothing
        chart.add(ward.encounter("v", status=said), theirs, ward.claim("bill", visit="v"))
        assert (status(doctor, ours), status(doctor, chart["c"]), waiting(payer, "claims")) == (diagnosis, "active", [])


def twins(**more):
    report = {"status": "final", "code": {"text": "Note"}, "presentedForm": [ward.attachment("Left knee.")]}
    other = ward.record("DiagnosticReport", "other", **report | {"presentedForm": [ward.attachment("Other words.")]})
    chart = ward.admit(ward.note("n", "Left knee."), ward.record("DiagnosticReport", "r", **report | more), other)
    return chart, ward.user("doctor", chart)


@pytest.mark.parametrize("first", ["n", "r"])
def test_a_note_that_came_twice_is_retracted_once(db, first):
    chart, doctor = twins()
    retract(doctor, chart[first])
    assert [status(doctor, chart[key]) for key in ("n", "r", "other")] == [IN_ERROR, IN_ERROR, "final"]


@pytest.mark.parametrize("more", [{}, {"conclusion": "Arthritis"}])
def test_the_old_words_of_a_corrected_note_are_in_no_current_record(db, more):
    chart, doctor = twins(**more)
    note = latest(doctor, chart["n"])
    saving.correct(
        by=doctor, record=note["id"], after=1, entry=Note(title="Knee", words="Right knee.", categories=frozenset())
    )
    shown = ward.as_text(gate.read(doctor, gate.Search(chart.id, None)).resources)
    assert (shown.count("Left knee"), shown.count("Right knee")) == (0, 2)
    # Whoever labelled the note has not vouched for a conclusion.
    assert ward.seen(ward.user("partner", chart), chart, ["DiagnosticReport"]) == (set() if more else {"r"})


def test_the_same_words_on_another_day_are_another_note(db):
    chart, doctor = twins(effectiveDateTime="2021-01-04")
    retract(doctor, chart["n"])
    assert status(doctor, chart["r"]) == "final"


def test_a_report_that_says_more_than_a_retracted_note_keeps_the_rest(db):
    chart, doctor = twins(conclusion="Arthritis")
    retract(doctor, chart["n"])
    report = latest(doctor, chart["r"])
    assert (report["status"], report["conclusion"], "presentedForm" in report) == ("final", "Arthritis", False)


def test_a_retracted_diagnosis_does_not_come_back_from_its_copy_in_another_format(db):
    chart = ward.admit(ward.condition("c"))
    gate.write(
        operator(),
        [gate.ChartChanges(chart.id, [Submission(ward.condition("csv"), "csv", chart.source, derived=True)])],
    )
    retract(doctor := ward.user("doctor", chart), chart["c"])
    assert ward.seen(doctor, chart, ["Condition"]) == {"c"}
