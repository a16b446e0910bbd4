"""The clock runs a day fast for a while, and is corrected."""

from contextlib import contextmanager
from datetime import timedelta

import pytest
from django.contrib.sessions.models import Session
from django.utils import timezone

from audit import sequencer
from ehr.consent.drafting import Days
from ehr.jobs.models import DONE, QUEUED, Job
from ehr.models import Review
from ehr.oversight.alerts import screening
from ehr.oversight.reviews import close_review
from ehr.workflows import emergency
from policies import clock as time_source
from policies.actors import operator
from policies.ledger.past_access import who_could_see
from policies.oauth import tokens
from tests import ward
from tests.wardkey.api.calling import api, issue
from tests.wardkey.verifier.logs import check, exported
from wardkey.operations.diagnosis import _SUBJECTS
from wardkey.serving.deadlines import correct_deadlines

HOUR = 3_600_000


@pytest.fixture
def clock(db, monkeypatch):
    @contextmanager
    def ahead(hours):
        true = time_source.now
        with monkeypatch.context() as patch:
            patch.setattr(time_source, "now", lambda: true() + int(hours * HOUR))
            yield

    return ahead


@pytest.fixture
def chart(db):
    return ward.admit(ward.condition("asthma"))


def test_an_opt_out_holds_to_its_end_by_the_corrected_clock_and_the_log_replays(clock, chart):
    doctor = ward.user("doctor", chart)
    ward.consent(chart, "deny", doctor, validity=Days(last=timezone.localdate() + timedelta(1)))
    with clock(72):
        assert ward.seen(doctor, chart)
    assert not ward.seen(doctor, chart)
    report = check(exported())
    assert report.ok
    assert any(one.chain == chart.id and "time goes back" in one.message for one in report.notices.listed)


def test_an_opt_out_that_has_begun_holds_under_a_clock_that_is_slow(clock, chart):
    doctor = ward.user("doctor", chart)
    ward.consent(chart, "deny", doctor, validity=Days(first=timezone.localdate()))
    with clock(-72):
        assert not ward.seen(doctor, chart)


def test_a_machine_whose_clock_is_seconds_behind_keeps_a_chain_in_order(clock, chart):
    doctor = ward.user("doctor", chart)
    with clock(4 / 3600):
        ward.seen(doctor, chart)
    ward.seen(doctor, chart)
    times = [event.time for event in ward.events(chart)]
    assert times == sorted(times)


def test_emergency_access_lasts_its_four_hours_by_the_corrected_clock(clock, chart):
    doctor = ward.user("doctor")
    with clock(24):
        ward.seen(doctor, chart)
    emergency.break_glass(by=doctor, patient=chart.id, reason="collapsed")
    assert ward.seen(doctor, chart)
    with clock(4.1):
        assert not ward.seen(doctor, chart)


def test_emergency_access_and_tokens_from_the_fast_clock_do_not_hold_once_it_is_corrected(clock, chart):
    doctor = ward.user("doctor")
    with clock(24):
        emergency.break_glass(by=doctor, patient=chart.id, reason="collapsed")
        token = tokens.issue_token(by=operator(), account=ward.account_of(doctor), minutes=1)
        assert ward.seen(doctor, chart) and tokens.bearer_of(token)
    assert not (ward.seen(doctor, chart) or tokens.bearer_of(token) or emergency.running_grants(doctor))
    emergency.break_glass(by=doctor, patient=chart.id, reason="collapsed")
    assert ward.seen(doctor, chart)
    assert check(exported()).ok


def test_a_one_minute_token_lasts_one_minute(clock):
    with clock(10):
        account = ward.account_of(ward.user("doctor"))
    token = tokens.issue_token(by=operator(), account=account, minutes=1)
    assert tokens.bearer_of(token)
    with clock(2 / 60):
        assert not tokens.bearer_of(token)


def test_a_change_from_the_fast_clock_counts_when_asking_who_could_see(clock, chart):
    with clock(24):
        early = ward.user("doctor", chart)
    late, officer = ward.user("doctor", chart), ward.user("privacy-officer")
    spells = who_could_see(by=officer, patient=chart.id, start=0, end=time_source.now() + HOUR)
    assert {early.id, late.id} <= {spell.account for spell in spells}


def test_alerts_go_on_and_idle_sessions_end(chart, settings, monkeypatch):
    now, true = timezone.now(), time_source.now
    Job.objects.create(id="early", kind=screening.KIND, state=DONE, created=true(), due=true() + 24 * HOUR)
    Session.objects.create(session_key="early", expire_date=now + timedelta(1))
    sequencer.sequence()
    correct_deadlines()
    monkeypatch.setattr(time_source, "now", lambda: true() + screening.INTERVAL_MS + 1)
    screening.schedule()
    assert Job.objects.filter(kind=screening.KIND, state=QUEUED).exists()
    assert Session.objects.get().expire_date < now + timedelta(seconds=settings.SESSION_COOKIE_AGE + 60)


def test_doctor_says_what_happened(clock, chart):
    doctor = ward.user("doctor", chart)
    assert not list(_SUBJECTS["clock"]())
    with clock(24):
        ward.seen(doctor, chart)
    [(level, text)] = _SUBJECTS["clock"]()
    assert level == "warning"
    assert "24.0 hours ahead of this machine's clock (1, in 1 of its chains)" in text


def test_a_write_under_the_fast_clock_moves_no_insurers_cover(clock):
    today = timezone.localdate()
    old = ward.coverage("old", "Old Mutual", period={"start": "2020-01-01", "end": str(today + timedelta(1))})
    new = ward.coverage("new", "New Mutual", period={"start": str(today + timedelta(2))})
    with clock(72):
        chart = ward.admit(old, new)
    assert [bool(ward.seen(ward.user("insurer", org=f"{one} Mutual"), chart)) for one in ("Old", "New")] == [
        True,
        False,
    ]


def test_emergency_access_from_the_fast_clock_never_opens_once_its_review_is_closed(clock, chart):
    doctor, officer = ward.user("doctor"), ward.user("privacy-officer")
    with clock(24):
        emergency.break_glass(by=doctor, patient=chart.id, reason="collapsed")
    close_review(by=officer, review=Review.objects.get(kind="emergency").id, finding="justified")
    with clock(25):
        assert not ward.seen(doctor, chart)


def test_an_export_since_a_time_from_the_fast_clock_is_refused(chart):
    tomorrow = f"{timezone.now() + timedelta(1):%Y-%m-%dT%H:%M:%SZ}"
    answer = api("partner", chart).get(f"Patient/$export?_since={tomorrow}", Prefer="respond-async")
    assert "in the future" in issue(answer, 400)["diagnostics"]
