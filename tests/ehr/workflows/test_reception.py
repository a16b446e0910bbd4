from dataclasses import replace
from datetime import date, timedelta

import pytest
from django.utils.timezone import localdate

from ehr import gate
from ehr.workflows import duplicates, reception, saving, team
from ehr.workflows.entries.demographics import Demographics
from ehr.workflows.saving import CareError
from tests import desks, ward
from tests.wardkey.verifier.logs import check, exported, messages

ODALYS = Demographics(given="Odalys", family="Quennell", born=date(1980, 2, 29), sex="female")


@pytest.mark.parametrize(
    ("typed", "warned"),
    [
        ({"given": "ODÁLYS", "family": "quennell", "born": date(1908, 2, 29)}, True),
        ({"given": "Dolly", "family": "Quenell"}, True),
        ({"given": "Quennell", "family": "Odalys"}, True),
        ({"given": "Bruno", "family": "Tarrant", "ssn": ward.SSN}, False),
    ],
)
def test_a_likely_duplicate_is_found_by_name_and_birth_date_and_never_by_ssn(db, typed, warned):
    chart = ward.admit()
    found = reception.likely_duplicates(by=ward.user("reception"), particulars=replace(ODALYS, **typed))
    assert [one["id"] for one in found] == [chart.id] * warned


def test_reception_enters_an_ssn_that_it_never_sees_and_a_later_save_keeps_it(db):
    clerk = ward.user("reception")
    patient = reception.register(by=clerk, particulars=replace(ODALYS, ssn="999 41 7258"))
    [seen] = gate.read(clerk, gate.Record("Patient", patient)).resources
    assert "7258" not in ward.as_text(seen["identifier"][1:])
    saving.correct(by=clerk, record=patient, after=1, entry=replace(Demographics.of(seen), phone="555-0100"))
    [whole] = gate.read(ward.user("patient", patient), gate.Record("Patient", patient)).resources
    assert Demographics.of(whole) == replace(ODALYS, phone="555-0100")
    assert ward.SSN in ward.as_text(whole)


def test_a_word_is_no_passport_number_since_it_would_be_masked_in_every_note():
    with pytest.raises(CareError, match="or leave it empty"):
        replace(ODALYS, passport="unknown").into({})


def test_a_corrected_ssn_replaces_the_old_one_and_keeps_the_unseen_passport(db):
    clerk = ward.user("reception")
    patient = reception.register(by=clerk, particulars=replace(ODALYS, ssn=ward.SSN, passport="X4471902"))
    saving.correct(by=clerk, record=patient, after=1, entry=replace(ODALYS, ssn="999-11-2222"))
    [whole] = gate.read(ward.user("patient", patient), gate.Record("Patient", patient)).resources
    assert {one["value"] for one in whole["identifier"][1:]} == {"999-11-2222", "X4471902"}


def test_a_new_patient_waits_for_a_care_team_which_alone_opens_the_chart(db):
    clerk, doctor = ward.user("reception"), ward.user("doctor")
    ward.admit()  # an imported chart is not new
    patient = reception.register(by=clerk, particulars=ODALYS)
    assert list(team.unassigned(clerk)) == [patient]
    team.assign(by=clerk, patient=patient, clinician=doctor.id)
    assert (team.unassigned(clerk), gate.read(doctor, gate.Search(patient)).total) == ({}, 1)
    team.release(by=clerk, patient=patient, holder=f"user:{doctor.id}")
    with pytest.raises(gate.Refused):
        gate.read(doctor, gate.Search(patient))


def test_an_insurer_knows_the_patient_only_while_the_coverage_lasts(at):
    [cover] = gate.read(at.insurer, gate.Search(at.patient, ["Coverage"])).resources
    reception.end_coverage(by=at.reception, coverage=cover["id"], after=1, end=localdate() - timedelta(1))
    with pytest.raises(gate.Refused):
        gate.read(at.insurer, gate.Record("Patient", at.patient))


def test_the_stricter_consent_holds_on_linked_charts_and_the_log_replays(db):
    one, other = (ward.admit(ward.condition("hiv", ward.HIV), ward.condition("mood", ward.DEPRESSION)) for _ in "ab")
    clerk, officer, partner = ward.user("reception"), ward.user("privacy-officer"), ward.user("partner", one, other)
    doctor = ward.user("doctor", one, other)

    def problems(actor):
        return [ward.seen(actor, chart, ["Condition"]) for chart in (one, other)]

    hidden = ward.consent(one, "deny", categories=("HIV",))
    ward.consent(other, "permit", partner, categories=("HIV", "PSY"))
    review = desks.report_duplicate(clerk, one.id, other.id)
    with pytest.raises(gate.Refused):
        duplicates.decide(by=clerk, review=review, same=True)
    assert (problems(doctor), problems(partner)) == ([{"mood"}, {"hiv", "mood"}], [set(), {"hiv", "mood"}])

    duplicates.decide(by=officer, review=review, same=True)
    assert (problems(doctor), problems(partner)) == ([{"mood"}, {"mood"}], [set(), {"mood"}])
    ward.consent(other, "deny", categories=("PSY",))
    ward.withdraw(hidden, by=officer)
    assert problems(doctor) == [{"hiv"}, {"hiv"}]

    duplicates.unlink(by=officer, patient=one.id, reason="They are twins")
    assert problems(doctor) == [{"hiv", "mood"}, {"hiv"}]
    assert messages(check(exported())) == ""


def test_two_charts_are_reported_once_and_a_link_lets_nobody_new_in(at):
    other = ward.admit()
    review = desks.report_duplicate(at.reception, at.patient, other.id)
    with pytest.raises(CareError, match="asked about these two already"):
        desks.report_duplicate(at.reception, other.id, at.patient)
    duplicates.decide(by=ward.user("privacy-officer"), review=review, same=True)
    assert ward.seen(at.doctor, other) == ward.seen(at.insurer, other) == set()
