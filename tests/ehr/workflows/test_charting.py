from dataclasses import replace
from datetime import date, timedelta
from decimal import Decimal

import pytest
from django.utils.timezone import localdate

from ehr import gate
from ehr.fhir.clinical.analytes import BLOOD_PRESSURE
from ehr.workflows import charting, referring, saving, team
from ehr.workflows.entries.clinical import Allergy, Diagnosis, Document, Note, Result, words_of
from ehr.workflows.entries.measures import TESTS, value_elements
from ehr.workflows.saving import CareError, Changed
from policies import clock
from tests import desks, ward
from tests.ehr.workflows.states.watching import put, waiting


def of_type(actor, patient, name):
    return gate.read(actor, gate.Search(patient, [name])).resources


def test_of_two_who_correct_one_version_the_second_gets_a_conflict_and_the_history_keeps_both_earlier(at):
    nurse, first = ward.user("nurse", at.patient), Allergy(substance="Penicillin", reaction="Rash")
    record = charting.record(by=at.doctor, patient=at.patient, entry=first)
    saving.correct(by=nurse, record=record, after=1, entry=replace(first, reaction="Anaphylaxis"))
    with pytest.raises(Changed):
        saving.correct(by=at.doctor, record=record, after=1, entry=replace(first, risk="low"))
    with pytest.raises(Changed):
        charting.mark_in_error(by=at.doctor, name=first.TYPE, record=record, after=1, reason="A duplicate")
    release = gate.read(at.doctor, gate.Record(first.TYPE, record))
    assert Allergy.of(release.resources[0]) == replace(first, reaction="Anaphylaxis")
    assert [one.by for one in release.history] == [at.doctor.id, nurse.id]
    assert Allergy.of(gate.read(at.doctor, gate.Record(first.TYPE, record, 1)).resources[0]) == first


def test_a_doctors_save_leaves_the_hidden_ssn_intact(db):
    subject = ward.ref("Patient/p", identifier={"system": ward.SSN_SYSTEM, "value": ward.SSN})
    at = desks.staffed(
        ward.note("n", f"Card {ward.SSN} seen.", description="Intake"), ward.condition("c", subject=subject)
    )
    [note], [condition] = (of_type(at.doctor, at.patient, name) for name in ("DocumentReference", "Condition"))
    assert ward.SSN not in ward.as_text([note, condition])
    retitled = replace(Note.of(note), title="First visit", categories=frozenset())
    saving.correct(by=at.doctor, record=note["id"], after=1, entry=retitled)
    saving.correct(
        by=at.doctor, record=condition["id"], after=1, entry=replace(Diagnosis.of(condition), state="resolved")
    )

    owner = ward.user("patient", at.patient)
    [note], [condition] = (of_type(owner, at.patient, name) for name in ("DocumentReference", "Condition"))
    assert (note["description"], words_of(note)) == ("First visit", f"Card {ward.SSN} seen.")
    assert (Diagnosis.of(condition).state, condition["subject"]["identifier"]["value"]) == ("resolved", ward.SSN)


def test_rewording_a_note_around_a_masked_ssn_keeps_the_ssn(db):
    at = desks.staffed(ward.note("n", f"Card {ward.SSN} seen.\nLeft knee.", description="Intake"))
    [note] = of_type(at.doctor, at.patient, "DocumentReference")
    reworded = replace(Note.of(note), words=words_of(note).replace("Left", "Right"), categories=frozenset())
    saving.correct(by=at.doctor, record=note["id"], after=1, entry=reworded)
    [whole] = of_type(ward.user("patient", at.patient), at.patient, "DocumentReference")
    assert words_of(whole) == f"Card {ward.SSN} seen.\nRight knee."


@pytest.mark.parametrize("status", ["arrived", "triaged", "onleave"])
def test_every_encounter_that_waits_as_open_can_be_closed(at, status):
    put(at.doctor, encounter := at.open(), status=status)
    assert waiting(at.doctor, "encounters") == [encounter]
    charting.close_encounter(by=at.doctor, encounter=encounter, after=2)
    assert (waiting(at.doctor, "encounters"), waiting(at.billing, "unbilled")) == ([], [encounter])


@pytest.mark.parametrize(
    ("test", "typed", "code", "corrected", "corrected_code"),
    [
        ("Glucose", "5.4 mmol/L", "14749-6", "97 mg/dL", "2345-7"),
        ("Hemoglobin A1c", "6.5", "4548-4", "48 mmol/mol", "59261-8"),
        ("Lactate", "18 mg/dL", "14118-4", "2 mmol/L", "2524-7"),
    ],
)
def test_a_result_has_the_loinc_code_that_fits_its_unit(at, test, typed, code, corrected, corrected_code):
    id_ = charting.record(by=at.doctor, patient=at.patient, entry=Result(test=test, value=typed))
    [first] = of_type(at.doctor, at.patient, "Observation")
    saving.correct(by=at.doctor, record=id_, after=1, entry=replace(Result.of(first), value=corrected))
    [second] = of_type(at.doctor, at.patient, "Observation")
    assert [one["code"]["coding"][0]["code"] for one in (first, second)] == [code, corrected_code]


def test_one_implausible_vital_sign_stores_none(at):
    with pytest.raises(CareError, match="not plausible") as refused:
        charting.record_vitals(by=at.doctor, patient=at.patient, readings={BLOOD_PRESSURE: "120/80", "8310-5": "98.6"})
    assert refused.value.field == "8310-5"
    assert of_type(at.doctor, at.patient, "Observation") == []


@pytest.mark.parametrize(
    ("test", "typed", "number", "unit"),
    [
        ("Body temperature", "37,20", "37.20", "°C"),
        ("body TEMPERATURE", "98.6 f", "98.6", "°F"),
        ("Body weight", "154lbs", "154", "lb"),
        ("C-reactive protein", "<0.5", "0.5", "mg/L"),
        ("Glucose", "5.4 mmol/l", "5.4", "mmol/L"),
        ("Creatinine", "88 umol/L", "88", "µmol/L"),
        ("Hemoglobin A1c", "48 mmol/mol", "48", "mmol/mol"),
        ("Platelets", "250 x10^9/L", "250", "10^9/L"),
        ("Potassium", "4.1 mEq/L", "4.1", "mEq/L"),
        ("Body weight", "3400 g", "3400", "g"),
        ("Ferritin", "41 ng/mL", "41", "ng/mL"),
    ],
)
def test_a_value_keeps_its_digits_and_its_unit(test, typed, number, unit):
    quantity = value_elements(TESTS.code(test), typed, "value")["valueQuantity"]
    assert (quantity["value"].as_tuple(), quantity["unit"]) == (Decimal(number).as_tuple(), unit)


@pytest.mark.parametrize(
    ("test", "typed", "cause"),
    [
        ("Platelets", "1,200", "thousands or decimals"),
        ("Glucose", "5.4 g", "is in mg/dL or mmol/L"),
        ("Glucose", "22", "could be in mg/dL or mmol/L"),
        ("Calcium", "2.3", "could be in"),
        ("Glucose", "540 mmol/L", "between 0.278 and 150 mmol/L"),
        ("Blood pressure", "80/120", "higher pressure over the lower"),
        ("Sodium", "normal", "Enter a number"),
    ],
)
def test_a_value_that_could_be_misread_is_refused(test, typed, cause):
    with pytest.raises(CareError, match=cause):
        value_elements(TESTS.code(test), typed, "value")


@pytest.mark.parametrize("typed", ["20/40", "5\u201310", "5-10", "1:160", "5'10\""])
def test_a_ratio_or_a_range_is_kept_whole_and_never_as_its_first_number(typed):
    assert value_elements(None, typed, "value") == {"valueString": typed}


def test_a_notes_own_labels_decide_who_reads_it(at):
    for title, categories in (("Plain", frozenset()), ("Mood", frozenset({"PSY"}))):
        charting.record(by=at.doctor, patient=at.patient, entry=Note(title=title, words="Seen.", categories=categories))
    notes = of_type(ward.user("partner", at.patient), at.patient, "DocumentReference")
    assert [one["description"] for one in notes] == ["Plain"]


def test_an_attachments_type_is_read_from_its_content(at):
    upload = {"by": at.doctor, "patient": at.patient, "document": Document(title="Letter", categories=frozenset())}
    with pytest.raises(CareError, match="not a PDF"):
        charting.attach(**upload, content=b"<html>")
    charting.attach(**upload, content=b"%PDF-1.4 synthetic")
    [stored] = of_type(at.doctor, at.patient, "DocumentReference")
    assert stored["content"][0]["attachment"]["contentType"] == "application/pdf"


def test_nothing_is_filed_in_another_patients_encounter(at):
    other = ward.admit()
    doctor = ward.user("doctor", at.patient, other)
    with pytest.raises(CareError, match="this patient's encounters"):
        charting.record(by=doctor, patient=other.id, entry=Diagnosis(diagnosis="Asthma"), encounter=at.open())


def test_a_referral_opens_the_chart_until_its_last_day_and_never_past_the_referrers_own_care(at, monkeypatch):
    partner, last = ward.user("partner"), localdate() + timedelta(10)
    team.assign(by=at.reception, patient=at.patient, clinician=at.doctor.id, until=last)
    letter = {"by": at.doctor, "patient": at.patient, "to": f"org:{ward.account_of(partner).organisation_id}"}
    for until, cause in ((last + timedelta(1), "Your own care"), (date(2020, 1, 1), "between today")):
        with pytest.raises(CareError, match=cause):
            referring.refer(**letter, until=until, reason="Second opinion")
    with pytest.raises(gate.Refused):
        of_type(partner, at.patient, "ServiceRequest")
    referring.refer(**letter, until=last, reason="Second opinion")
    assert "Second opinion" in ward.as_text(of_type(partner, at.patient, "ServiceRequest"))
    monkeypatch.setattr(clock, "now", lambda: team.end_of(last))
    with pytest.raises(gate.Refused):
        of_type(partner, at.patient, "ServiceRequest")
