"""Every account has a rate limit, in the portal and the APIs alike, which never stands in the way of an emergency."""

import pytest

from audit.models import Event
from policies import clock as time_source
from tests.ward import account_of, admit, user
from tests.wardkey.api.calling import Api, issue

REASON = {"resourceType": "Parameters", "parameter": [{"name": "reason", "valueString": "Found unconscious"}]}


@pytest.fixture
def clock(db, settings, monkeypatch):
    """Stands still, so that no test straddles two minutes."""
    settings.WARDKEY_REQUESTS_PER_MINUTE = 6
    now = [time_source.now()]
    monkeypatch.setattr(time_source, "now", lambda: now[0])
    return now


def test_refused_requests_count_in_every_interface_and_then_stop_growing_the_log(clock, client_of):
    other, looper = admit().id, user("patient", admit())
    api, browser = Api(looper), client_of(account_of(looper).username)

    def loop():
        return [
            api.get(f"Patient/{other}"),
            browser.get(f"/patients/{other}/"),
            api.client.get("/api/research/datasets"),
        ]

    assert [one.status_code for one in loop() + loop()] == [404, 404, 403] * 2
    logged, answers = Event.objects.count(), loop()
    assert issue(answers[0], 429)["code"] == "throttled"
    for answer in answers:
        assert (answer.status_code, 1 <= int(answer["Retry-After"]) <= 60) == (429, True)
        assert b"6 requests a minute" in answer.content
    assert Event.objects.count() == logged
    assert Api(user("doctor", other)).get(f"Patient/{other}").status_code == 200
    clock[0] += 60_000
    assert api.get(f"Patient/{other}").status_code == 404


@pytest.mark.parametrize(("role", "last"), [("patient", 429), ("proxy", 429), ("doctor", 200)])
def test_patients_and_proxies_have_a_daily_allowance_too(clock, monkeypatch, role, last):
    monkeypatch.setattr("wardkey.web.rates.PERSONAL_PER_DAY", 8)
    clock[0] += 86_400_000 - clock[0] % 86_400_000
    chart = admit()
    api, statuses = Api(user(role, chart)), []
    for _ in range(9):
        clock[0] += 60_000
        statuses.append(api.get(f"Patient/{chart.id}").status_code)
    assert statuses == [200] * 8 + [last]


def test_a_clinician_past_the_limit_breaks_the_glass_and_reads_that_chart_alone(clock, client_of):
    own, first, second = admit().id, admit().id, admit().id
    doctor = user("doctor", own)
    api, browser = Api(doctor), client_of(account_of(doctor).username)
    assert [api.get(f"Patient/{own}").status_code for _ in range(7)][-1] == 429
    assert api.post(f"Patient/{first}/$break-glass", REASON).status_code == 200
    assert api.get(f"Patient/{first}/$everything").status_code == 200
    assert 'href="/emergency/"' in browser.get("/").text
    assert browser.get("/emergency/").status_code == 200
    opened = browser.post(f"/patients/{second}/emergency/", {"nature": "Major trauma or bleeding"}, follow=True)
    assert "Emergency access</strong> until" in opened.text
    assert api.get(f"Patient/{own}").status_code == 429


def test_a_patient_has_no_emergency_reserve(clock):
    chart = admit()
    api = Api(user("patient", chart))
    assert [api.post(f"Patient/{chart.id}/$break-glass", REASON).status_code for _ in range(7)][-1] == 429
