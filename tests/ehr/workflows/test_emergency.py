"""Emergency access gives one patient's clinical record at once, for a while, and never quietly."""

import pytest

from ehr import gate
from ehr.models import Notification, Review
from ehr.notifications import read_notifications
from ehr.oversight.reviews import read_review
from ehr.workflows import emergency
from ehr.workflows.emergency import BadReason, break_glass, end_emergency, register_unidentified
from policies import clock
from tests.ward import CHARGE, HIV, PASSPORT, SSN, admit, as_text, claim, condition, consent, events, note, seen, user

pytestmark = pytest.mark.django_db
REASON = "Suspected ectopic pregnancy"


@pytest.fixture
def chart():
    return admit(condition("hiv", HIV), note("note", f"SSN {SSN}"), claim("bill"))


def told(actor):
    return [notice.text for notice in read_notifications(by=actor)]


def test_it_lifts_a_refusal_for_one_patient_and_one_clinician(chart):
    doctor, colleague, other = user("doctor"), user("nurse"), admit(condition("asthma"))
    consent(chart, "deny")
    break_glass(by=doctor, patient=chart.id, reason=REASON)
    assert seen(doctor, chart) == {"p", "hiv", "note"}
    assert seen(doctor, other) == seen(colleague, chart) == set()


def test_it_shows_no_national_id_and_no_money(chart):
    break_glass(by=(doctor := user("doctor")), patient=chart.id, reason=REASON)
    text = as_text(list(gate.read(doctor, gate.Search(chart.id)).resources))
    assert "Quennell" in text
    assert not [secret for secret in (SSN, PASSPORT, str(CHARGE)) if secret in text]


def test_it_ends_by_itself_at_the_time_that_it_returns(chart, monkeypatch):
    end = break_glass(by=(doctor := user("doctor")), patient=chart.id, reason=REASON)
    assert end - events(chart)[-1].time == 240 * 60_000
    monkeypatch.setattr(clock, "now", lambda: end - 1)
    assert seen(doctor, chart)
    monkeypatch.setattr(clock, "now", lambda: end)
    assert not seen(doctor, chart)
    assert emergency.running_grants(doctor) == []


def test_a_clinician_ends_their_own_early_and_nobody_elses(chart):
    doctor, nurse = user("doctor"), user("nurse")
    break_glass(by=doctor, patient=chart.id, reason=REASON)
    with pytest.raises(gate.Refused):
        end_emergency(by=nurse, patient=chart.id)
    assert seen(doctor, chart)
    end_emergency(by=doctor, patient=chart.id)
    assert not seen(doctor, chart)


@pytest.mark.parametrize("role", ["reception", "billing", "partner", "pharmacist", "privacy-officer", "admin"])
def test_only_the_hospitals_clinicians_get_it_and_a_refusal_is_logged(chart, role):
    with pytest.raises(gate.Refused):
        break_glass(by=user(role), patient=chart.id, reason=REASON)
    assert (events(chart)[-1].act, events(chart)[-1].outcome) == ("break-glass", "deny")
    assert not Review.objects.filter(owner=chart.id).exists()
    with pytest.raises(gate.Refused):
        register_unidentified(by=user(role), reason=REASON)


@pytest.mark.parametrize("patient", ["0" * 16, "org", "no\0such", ""])
def test_an_id_that_is_no_patients_is_refused(patient):
    with pytest.raises(gate.Refused):
        break_glass(by=user("doctor"), patient=patient, reason=REASON)


@pytest.mark.parametrize("reason", ["", " \n", "...", "x" * 1001])
def test_it_needs_a_reason(chart, reason):
    with pytest.raises(BadReason):
        break_glass(by=(doctor := user("doctor")), patient=chart.id, reason=reason)
    assert not seen(doctor, chart)


def test_the_review_records_recipient_affiliation_time_and_nature(chart):
    break_glass(by=user("doctor", name="Ines Varga"), patient=chart.id, reason=REASON)
    case = read_review(by=user("privacy-officer"), review=Review.objects.get(owner=chart.id).id)
    recorded = [case.about[key] for key in ("recipient", "affiliation", "reason")]
    assert recorded == ["Ines Varga", "Synthetic General Hospital", REASON]
    assert case.review.opened == events(chart)[case.about["seq"]].time


def test_a_button_pressed_twice_makes_one_review(chart, monkeypatch):
    doctor, patient, moment = user("doctor"), user("patient", chart), clock.now()
    monkeypatch.setattr(clock, "now", lambda: moment)
    for _ in range(2):
        break_glass(by=doctor, patient=chart.id, reason=REASON)
    assert Review.objects.filter(owner=chart.id).count() == len(told(patient)) == 1


def test_patient_and_officer_are_told_who_and_never_why(chart):
    patient, officer = user("patient", chart), user("privacy-officer")
    break_glass(by=user("doctor", name="Ines Varga"), patient=chart.id, reason=REASON)
    [to_patient], [to_officer] = told(patient), told(officer)
    assert "Ines Varga" in to_patient and "Ines Varga" in to_officer
    assert "ectopic" not in to_patient + to_officer and "Quennell" not in to_patient + to_officer
    assert not any(b"Varga" in bytes(row.sealed) for row in Notification.objects.all())


def test_a_proxy_is_not_told_since_the_emergency_may_be_withheld_care(chart):
    parent = user("proxy", chart)
    break_glass(by=user("doctor"), patient=chart.id, reason=REASON)
    assert told(parent) == []


def test_an_unidentified_patient_gets_a_chart_that_colleagues_can_find():
    doctor = user("doctor")
    grant = register_unidentified(by=doctor, reason="Found unconscious", sex="male")
    release = gate.read(doctor, gate.Search(grant.patient))
    assert (release.resources[0]["gender"], release.emergency_until) == ("male", grant.end)
    assert [one["id"] for one in gate.read(user("nurse"), gate.LookUp(gate.Criteria("unidentified"))).patients] == [
        grant.patient
    ]
    assert Review.objects.get(owner=grant.patient).kind == "emergency"
