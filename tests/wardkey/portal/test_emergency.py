"""The ways into emergency access, and the pages of reviews that the browser stories don't reach."""

import pytest

from ehr.gate.queries import patients
from ehr.metadata.submissions import InvalidRecord
from ehr.models import Review
from tests.ward import HIV, account_of, admit, condition, consent, resource, seen, user

REASON = {"nature": "Major trauma or bleeding"}


@pytest.fixture
def chart(db):
    return admit(condition("hiv", HIV))


@pytest.fixture
def signed_in(client_of):
    return lambda actor: client_of(account_of(actor).username)


@pytest.mark.parametrize("withheld", [{"categories": ("HIV",)}, {}])
def test_a_restriction_notice_leads_to_emergency_access(chart, signed_in, withheld):
    doctor = user("doctor", chart)
    consent(chart, "deny", **withheld)
    browser, way_in = signed_in(doctor), f"/patients/{chart.id}/emergency/"
    assert way_in in browser.get(f"/patients/{chart.id}/problems/").text
    assert "hiv" not in seen(doctor, chart)
    assert "Emergency access</strong> until" in browser.post(way_in, REASON, follow=True).text
    assert "hiv" in seen(doctor, chart)


def test_a_partner_is_not_offered_it(chart, signed_in):
    text = signed_in(user("partner", chart)).get(f"/patients/{chart.id}/").text
    assert "restriction applies" in text and "/emergency/" not in text


def test_the_reason_page_names_nobody_to_a_stranger(chart, signed_in):
    browser = signed_in(user("doctor"))
    pages = [browser.get(f"/patients/{id_}/emergency/") for id_ in (chart.id, "0" * 16)]
    assert [(page.status_code, "Quennell" in page.text) for page in pages] == [(200, False)] * 2


def test_a_missing_reason_is_asked_for_without_another_look_up(chart, signed_in):
    doctor = user("doctor")
    page = signed_in(doctor).post("/emergency/", {"patient": chart.id, "words": " "})
    assert "Choose one" in page.text and f'action="/patients/{chart.id}/emergency/"' in page.text
    assert not seen(doctor, chart)


def test_past_the_limit_of_look_ups_a_new_chart_can_still_be_started(chart, signed_in, monkeypatch):
    monkeypatch.setattr(patients, "LOOK_UPS_AN_HOUR", 1)
    browser = signed_in(user("nurse"))
    first, second = (browser.post("/emergency/", {"name": "quenn"}) for _ in range(2))
    assert "Quennell" in first.text and "Quennell" not in second.text and second.status_code == 429
    assert "Unidentified" in browser.post("/emergency/unidentified/", REASON | {"sex": "male"}, follow=True).text


def test_a_refused_consent_is_shown_with_its_cause_its_terms_and_the_way_to_a_paper_one(chart, signed_in):
    ambiguous = resource(
        "Consent", "c", status="active", patient={"reference": "Patient/p"},
        scope={"coding": [{"system": "http://terminology.hl7.org/CodeSystem/consentscope", "code": "patient-privacy"}]},
        provision={"actor": [{"reference": {"display": "Dr <b>Not-Him</b>"}}]},
    )  # fmt: skip
    with pytest.raises(InvalidRecord):
        chart.add(ambiguous)
    browser, address = signed_in(user("privacy-officer")), f"/reviews/{Review.objects.get(owner=chart.id).id}/"
    text = browser.get(address).text
    assert "has no effect" in text and "enforced" in text and "Dr &lt;b&gt;Not-Him" in text
    assert "Record a paper consent" in text
    assert "needs a note" in browser.post(address, {"finding": "needless"}).text
    browser.post(address, {"finding": "recorded"})
    assert "Quennell" in browser.get("/reviews/?show=closed").text
