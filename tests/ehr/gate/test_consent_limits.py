"""The gate holds a chart's consents to one set of limits, and never passes over a purpose that a patient refused."""

import secrets
from base64 import b64encode

import pytest

from ehr import gate
from ehr.consent.drafting import Draft, build, research
from ehr.gate import ChartChanges
from ehr.metadata.submissions import InvalidRecord, Submission
from ehr.models import Review
from ehr.provisions import codes, limits
from ehr.workflows import emergency
from policies import ledger
from policies.actors import operator
from policies.engine import cohorts
from policies.engine import consent as engine
from tests import ward
from tests.wardkey.verifier.logs import check, exported

pytestmark = pytest.mark.django_db


@pytest.fixture
def chart():
    return ward.admit(ward.condition("asthma"))


def consent(chart, **provision):
    return build(Draft(effect="deny", signed=ward.SIGNED), chart.id) | {"provision": provision}


def post(by, chart, *consents, source=""):
    return gate.write(by, [ChartChanges(chart.id, [Submission(one, secrets.token_hex(8), source) for one in consents])])


def years_denied(chart, count, first=1800):
    periods = ({"start": str(year), "end": str(year + count)} for year in range(first, first + count))
    return consent(chart, type="permit", provision=[{"type": "deny", "dataPeriod": one} for one in periods])


def waiting(chart):
    return Review.objects.filter(kind="consent", owner=chart.id)


def test_a_chart_at_the_limit_is_read_in_an_emergency_and_its_log_replays(chart):
    patient, doctor = ward.user("patient", chart), ward.user("doctor", chart)
    post(patient, chart, years_denied(chart, 99), years_denied(chart, 99, 1850), years_denied(chart, 49, 1950))
    with pytest.raises(InvalidRecord, match="250 provisions in all"):
        post(patient, chart, years_denied(chart, 1))
    assert ward.seen(doctor, chart) == {"p"}
    emergency.break_glass(by=doctor, patient=chart.id, reason="collapsed")
    assert ward.seen(doctor, chart) == {"p", "asthma"}
    assert check(exported()).ok


def test_a_table_of_verdicts_visits_each_provision_at_most_twice(chart, monkeypatch):
    post(operator(), chart, years_denied(chart, 99), years_denied(chart, 99))
    visits, addresses = [], engine._addresses
    monkeypatch.setattr(engine, "_addresses", lambda *both: visits.append(both) or addresses(*both))
    assert ledger.unlocked(ward.user("doctor", chart), chart.id)[chart.id].verdicts("read").kinds
    assert 200 <= len(visits) <= 400


def test_an_import_past_the_limit_waits_for_the_officer_and_a_withdrawal_makes_room(chart):
    held = post(operator(), chart, *(consent(chart, type="permit") for _ in range(50)), source="ward").records
    refusal = consent(chart, type="deny")
    with pytest.raises(InvalidRecord, match="room for 50 consents"):
        post(operator(), chart, refusal, source="ward")
    assert waiting(chart).count() == 1
    ward.withdraw(held[0])
    post(operator(), chart, refusal, source="ward")


def test_a_chart_that_is_over_the_limit_can_be_brought_under_it(chart, monkeypatch):
    held = post(operator(), chart, *(years_denied(chart, 3) for _ in range(3))).records
    monkeypatch.setattr(limits, "IN_A_CHART", limits.Room(1, 1))
    ward.withdraw(held[0])
    assert len(ledger.unlocked(operator(), chart.id)[chart.id].context.consents) == 2


def test_a_scan_has_the_same_limit_as_in_the_portal_whatever_the_status(chart):
    def scanned(size):
        scan = {"contentType": "application/pdf", "data": b64encode(bytes(size)).decode()}
        return consent(chart, type="deny") | {"status": "inactive", "sourceAttachment": scan}

    patient = ward.user("patient", chart)
    post(patient, chart, scanned(limits.LARGEST_SCAN))
    with pytest.raises(InvalidRecord, match="at most 10 MB"):
        post(patient, chart, scanned(limits.LARGEST_SCAN + 1))


def test_refused_consents_cannot_fill_the_disk_through_the_officers_queue(chart):
    patient, scan = ward.user("patient", chart), {"data": b64encode(bytes(2**20)).decode()}
    for number in range(15):
        with pytest.raises(InvalidRecord, match="clinical code"):
            post(patient, chart, consent(chart, type="deny", code=[{"text": str(number)}]) | {"sourceAttachment": scan})
    sizes = [len(one.sealed) for one in waiting(chart)]
    assert len(sizes) == 10 and max(sizes) < 2000


def research_uses(chart):
    context = ledger.unlocked(operator(), chart.id)[chart.id].context
    form = tuple(context.consents.values())
    return {purpose for purpose in ("STATISTICS", "TRAINING") if cohorts.admits(context, form, purpose)}


@pytest.mark.parametrize(
    ("system", "code", "left", "reviewed"),
    [
        (codes.ACT_REASON, "MLTRAINING", {"STATISTICS"}, False),
        ("urn:oid:2.16.840.1.113883.5.8", "mltraining", {"STATISTICS"}, False),
        (codes.ACT_REASON, "BIORCH", set(), True),
        (codes.ACT_REASON, "HMARKT", {"STATISTICS", "TRAINING"}, True),
        ("urn:example:purposes", "newsletter", {"STATISTICS", "TRAINING"}, False),
    ],
)
@pytest.mark.parametrize("nested", [False, True])
def test_a_refused_purpose_is_enforced_or_goes_to_review(chart, system, code, left, reviewed, nested):
    post(operator(), chart, build(research(statistics=True, training=True, signed=ward.SIGNED), chart.id))
    use = [codes.concept(codes.CONSENT_ACTION, "use")]
    refusal = {"type": "deny", "purpose": [codes.coding(system, code)], "action": use}
    root = {"type": "permit", "provision": [refusal]} if nested else refusal
    filed = post(operator(), chart, consent(chart, **root))
    assert research_uses(chart) == left
    assert waiting(chart).exists() == bool(filed.doubts) == reviewed


@pytest.mark.parametrize(
    ("root", "refusal", "left", "reviewed"),
    [
        ({}, {}, {"STATISTICS"}, False),
        ({}, {"action": [codes.concept(codes.CONSENT_ACTION, "use")]}, {"STATISTICS"}, False),
        ({}, {"action": [codes.concept(codes.CONSENT_ACTION, "collect")]}, {"STATISTICS", "TRAINING"}, True),
        ({"action": [codes.concept(codes.CONSENT_ACTION, "access")]}, {}, {"STATISTICS", "TRAINING"}, True),
    ],
)
def test_a_refusal_of_training_inside_a_permit_of_treatment_is_not_passed_over(chart, root, refusal, left, reviewed):
    treatment, training = ([codes.coding(codes.ACT_REASON, code)] for code in ("TREAT", "MLTRAINING"))
    nested = [{"type": "deny", "purpose": training} | refusal]
    post(operator(), chart, consent(chart, type="permit", purpose=treatment, provision=nested, **root))
    assert research_uses(chart) == set()
    post(operator(), chart, build(research(statistics=True, training=True, signed=ward.SIGNED), chart.id))
    assert (research_uses(chart), waiting(chart).exists()) == (left, reviewed)
    assert ward.seen(ward.user("doctor", chart), chart) >= {"p", "asthma"}


def test_consents_that_have_run_out_have_a_stated_limit_too(chart):
    def ended():
        return consent(chart, **years_denied(chart, 99)["provision"], period={"end": "2020-01-01"})

    post(operator(), chart, *(ended() for _ in range(10)))
    with pytest.raises(InvalidRecord, match="counting those that have run out"):
        post(operator(), chart, ended())
