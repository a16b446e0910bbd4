import base64

import pytest

from ehr import gate
from ehr.consent.drafting import Draft, build
from ehr.consent.recording import ConsentError, give_consent, withdraw_consent
from ehr.gate.changes import quotas
from ehr.workflows import emergency
from policies import clock
from tests import ward
from tests.ehr.importers.importing import load, reasons
from tests.ward import SIGNED, admit, ref, seen, user
from tests.wardkey.api.calling import api, issue

pytestmark = pytest.mark.django_db
REFUSAL = Draft(effect="deny", signed=SIGNED, categories=("HIV",))


def scan(size, media_type="application/pdf"):
    return {"contentType": media_type, "data": base64.b64encode(b"%PDF-".ljust(size, b"x")).decode()}


def choice(chart, size=0, **more):
    return build(REFUSAL, chart.id) | ({"sourceAttachment": scan(size)} if size else {}) | more


def document(patient, attachment):
    return ward.note("n", subject=ref(f"Patient/{patient}"), content=[{"attachment": attachment}])


def fill(caller, name, record):
    """Sends it until it is refused, and returns how often it was stored."""
    statuses = (caller.post(name, record).status_code for _ in range(100))
    return next(number for number, status in enumerate(statuses) if status == 413)


@pytest.fixture
def small(monkeypatch):
    for name in ("STAFF", "PERSONAL", "RESERVE"):
        monkeypatch.setattr(quotas, name, getattr(quotas, name)._replace(megabytes=1))


def test_a_patients_inactive_consents_stop_at_the_quota():
    chart = admit()
    patient, heavy = api("patient", chart), choice(chart, 10 * 2**20, status="inactive")
    assert [patient.post("Consent", heavy).status_code for _ in range(7)] == [201] * 7
    assert "100 MB" in issue(patient.post("Consent", heavy), 413)["diagnostics"]
    assert len(seen(patient.actor, chart, ["Consent"])) == 7


def test_a_full_account_can_still_refuse_and_withdraw(small):
    chart = admit()
    patient = api("patient", chart)
    scanned = patient.post("Consent", choice(chart, 700_000)).body
    fill(patient, "Consent", choice(chart, status="inactive"))
    issue(patient.post("Consent", choice(chart, 100_000)), 413)
    issue(patient.put(scanned | {"status": "inactive", "sourceAttachment": scan(900_000)}), 413)
    refusal = give_consent(by=patient.actor, patient=chart.id, draft=REFUSAL)
    with pytest.raises(ConsentError, match="1 MB"):  # the reserve ends too, or it would be no quota
        for _ in range(100):
            withdraw_consent(by=patient.actor, consent=refusal, after=1, signed=SIGNED)
            refusal = give_consent(by=patient.actor, patient=chart.id, draft=REFUSAL)
    assert patient.put(scanned | {"status": "inactive"}).status_code == 200


def test_a_quota_is_one_accounts_and_is_renewed(small, monkeypatch):
    chart = admit()
    doctor, heavy = api("doctor", chart), document(chart.id, scan(300_000))
    assert (fill(doctor, "DocumentReference", heavy), fill(api("nurse", chart), "DocumentReference", heavy)) == (2, 2)
    tomorrow = clock.now() + 86_400_000
    monkeypatch.setattr(clock, "now", lambda: tomorrow)
    for number in range(2):
        gate.write(doctor.actor, [ward.ChartChanges(chart.id, [ward.Submission(heavy, f"next-{number}")])])
    assert len(seen(doctor.actor, chart, ["DocumentReference"])) == 6


def test_no_quota_holds_up_an_emergency_or_an_import(small):
    chart, stranger = admit(), admit()
    doctor = api("doctor", chart)
    fill(doctor, "Condition", ward.condition("c", subject=ref(f"Patient/{chart.id}")))
    emergency.break_glass(by=doctor.actor, patient=stranger.id, reason="Collapse")
    assert doctor.post("DocumentReference", document(stranger.id, scan(900_000))).status_code == 201
    assert seen(doctor.actor, ward.Chart(emergency.register_unidentified(by=doctor.actor, reason="Crash").patient, ""))
    assert reasons(load(document("p", scan(2_000_000)), source=chart.source)) == []
    assert len(seen(user("patient", chart), chart, ["DocumentReference"])) == 1
