from datetime import timedelta

import pytest
from django.core.management import CommandError, call_command
from django.utils.timezone import localdate

from audit import sequencer
from audit.models import Bookmark
from ehr import gate
from ehr.jobs import attempts
from ehr.jobs.models import Job
from ehr.models import Opening, Review
from ehr.notifications import read_notifications
from ehr.oversight.alerts import flags, rules, screening
from ehr.oversight.erasure.requests import ask_erasure, erase
from ehr.oversight.reviews import close_review, read_review
from ehr.workflows.emergency import break_glass
from policies import clock, ledger
from policies.accounts.users import AccountError, set_home_address
from policies.actors import operator
from tests import desks
from tests.hospital import sign_in_fully
from tests.ward import account_of, admit, events, observation, seen, user
from tests.wardkey.verifier.logs import check, exported, messages

HOME = "12 Larkspur Row, Springfield"


@pytest.fixture
def officer(db):
    return user("privacy-officer")


def screen():
    sequencer.sequence()
    return screening.screen_log(operator(), lambda done, total: None)


def alerts(officer):
    screen()
    waiting = Review.objects.filter(kind="alert").order_by("opened")
    return [read_review(by=officer, review=one.id) for one in waiting]


def raised(officer):
    return sorted((one.about["rule"], one.review.subject) for one in alerts(officer))


def worked(actor, *charts_on_each_day):
    Opening.objects.bulk_create(
        Opening(account=actor.id, day=localdate() - timedelta(ago), patient=f"p{number}")
        for ago, charts in enumerate(charts_on_each_day)
        for number in range(charts)
    )


def test_a_nurses_ordinary_day_raises_nothing(officer):
    ward = [admit(observation("weight"), family=f"Family{number}") for number in range(12)]
    nurse, namesake = user("nurse", *ward, name="Tomas Reyes"), admit(family="Reyes")
    set_home_address(by=operator(), account=account_of(nurse), address="14 Larkspur Row, Springfield")
    worked(nurse, 0, 9, 11, 8, 14, 10, 12)
    for _ in range(4):
        gate.read(nurse, gate.Patients(gate.Criteria()))
        assert all(seen(nurse, chart) for chart in ward)
    for chart in ward[:3]:
        assert not seen(nurse, chart, ["Claim"])
    gate.read(nurse, gate.LookUp(gate.Criteria(name="Reyes")))
    break_glass(by=nurse, patient=admit().id, reason="Collapsed in the corridor")
    assert events(namesake)[-1].actor == nurse.id
    assert raised(officer) == []


def test_ten_refusals_in_an_hour_raise_one_alert_and_tell_the_officer(officer):
    chart, doctor = admit(), user("doctor")
    for _ in range(9):
        seen(doctor, chart)
    assert screen() == 0
    seen(doctor, chart)
    assert screen() == 1
    seen(doctor, chart)
    [alert] = alerts(officer)
    assert (alert.review.subject, alert.about["reason"]) == (
        doctor.id, "10 of this user's requests were refused within an hour.",
    )  # fmt: skip
    [notice] = read_notifications(by=officer)
    assert notice.link.arguments == (alert.review.id,)
    close_review(by=officer, review=alert.review.id, finding="proper")
    seen(doctor, chart)
    assert screen() == 0


def test_the_queue_names_an_alerts_rule(officer, client):
    chart, doctor = admit(), user("doctor")
    for _ in range(10):
        seen(doctor, chart)
    screen()
    sign_in_fully(client, account_of(officer))
    assert "Alert: many refusals" in client.get("/reviews/").text


def test_refusals_spread_over_more_than_an_hour_raise_nothing(officer, monkeypatch):
    chart, doctor, start = admit(), user("doctor"), clock.now()
    for step in range(12):
        monkeypatch.setattr(clock, "now", lambda step=step: start + step * 7 * 60_000)
        seen(doctor, chart)
    assert raised(officer) == []


@pytest.mark.parametrize(
    ("today", "past", "unusual"),
    [
        (30, [10] * 5, True),
        (29, [2] * 5, False),
        (100, [90] * 5, False),
        (44, [10, 10, 10, 10, 40], False),
        (100, [], False),
        (150, [], True),
    ],
)
def test_volume_is_judged_against_the_users_own_past(officer, today, past, unusual):
    chart = admit()
    nurse = user("nurse", chart)
    worked(nurse, today, *past)
    seen(nurse, chart)
    assert [f"{today + 1} patients' charts" in one.about["reason"] for one in alerts(officer)] == [True] * unusual


def test_openings_are_forgotten_after_sixty_days(officer):
    chart = admit()
    nurse = user("nurse", chart)
    worked(nurse, 0, *[1] * 70)
    seen(nurse, chart)
    screen()
    assert Opening.objects.filter(account=nurse.id).count() == rules.DAYS_KEPT + 1


def test_a_third_emergency_in_a_day_raises_an_alert(officer):
    doctor = user("doctor")
    for chart in (admit(), admit()):
        break_glass(by=doctor, patient=chart.id, reason="Unconscious")
    assert raised(officer) == []
    break_glass(by=doctor, patient=admit().id, reason="Unconscious")
    assert raised(officer) == [("emergencies", doctor.id)]


def test_a_shared_surname_or_address_raises_an_alert_for_staff_and_not_for_the_family(officer):
    chart = admit()
    sister, lodger = user("nurse", chart, name="Ida Quennell"), user("reception", username="lodger")
    call_command("user", "set", "lodger", "--address", HOME)
    family = [user(role, chart, name="Odalys Quennell") for role in ("patient", "proxy")]
    assert all(seen(one, chart) for one in (sister, lodger, *family, sister))
    assert raised(officer) == [("address", lodger.id), ("surname", sister.id)]
    assert b"Larkspur" not in bytes(account_of(lodger).sealed_address)
    keys = ledger.unlocked(operator(), "org")["org"].keys
    assert not any("Larkspur" in str(ledger.open_details(one, keys)) for one in events("org"))


def test_a_comparison_with_staff_is_in_the_patients_log_once_a_day(officer):
    chart = admit()
    nurse = user("nurse", chart, name="Ida Marlowe")
    for _ in range(2):
        seen(nurse, chart)
        assert raised(officer) == []
    assert [event.actor for event in events(chart) if event.act == "compare-household"] == [operator().id]
    assert messages(check(exported())) == ""


def test_an_address_is_for_staff_and_needs_a_street_and_a_place(officer):
    with pytest.raises(AccountError, match="only staff"):
        set_home_address(by=operator(), account=account_of(user("patient", admit())), address=HOME)
    with pytest.raises(gate.Refused):
        set_home_address(by=officer, account=account_of(officer), address="")
    nurse = user("nurse", username="mover")
    with pytest.raises((AccountError, CommandError), match="a street and a town"):
        call_command("user", "set", "mover", "--role", "doctor", "--address", "Springfield")
    assert account_of(nurse).role == "nurse"


def test_a_flag_counts_as_it_stood_when_the_chart_was_opened(officer):
    chart = admit()
    before, during, after = (user("nurse", chart) for _ in range(3))
    stranger, patient, clerk = user("doctor"), user("patient", chart), user("reception")
    seen(before, chart)
    flags.flag(by=officer, patient=chart.id, reason="In the news")
    assert [one for one, _ in flags.flagged(by=officer)] == [chart.id]
    for actor in (during, during, stranger, patient, officer):
        seen(actor, chart)
    gate.read(clerk, gate.Patients(gate.Criteria()))
    flags.unflag(by=officer, patient=chart.id)
    seen(after, chart)
    assert raised(officer) == sorted([("flagged", during.id), ("flagged", stranger.id)])
    assert flags.flagged(by=officer) == []
    assert (report := check(exported())).ok, messages(report)


def test_a_flag_covers_the_charts_that_are_linked_to_it(officer):
    chart, other = admit(), admit()
    desks.link(user("reception"), officer, chart.id, other.id)
    flags.flag(by=officer, patient=chart.id, reason="In the news")
    seen(nurse := user("nurse", other), other)
    assert raised(officer) == [("flagged", nurse.id)]


def test_only_an_officer_flags_and_only_with_a_reason(officer):
    chart = admit()
    with pytest.raises(gate.Refused):
        flags.flag(by=user("doctor", chart), patient=chart.id, reason="Mine")
    with pytest.raises(flags.FlagError, match="needs a reason"):
        flags.flag(by=officer, patient=chart.id, reason=" ")
    assert flags.read_flag(by=officer, patient=chart.id) is None


def test_a_run_that_is_repeated_after_a_crash_raises_nothing_twice(officer):
    chart = admit()
    seen(user("nurse", chart, name="Ida Quennell"), chart)
    assert screen() == 1
    Bookmark.objects.filter(follower=screening.FOLLOWER).delete()
    assert screen() == 0
    assert len(read_notifications(by=officer)) == 1


def test_a_patient_who_is_erased_meanwhile_stops_nothing_and_leaves_nothing(officer):
    chart = admit()
    flags.flag(by=officer, patient=chart.id, reason="In the news")
    seen(user("nurse", chart, name="Ida Quennell"), chart)
    ask_erasure(by=operator(), patient=chart.id)
    erase(by=officer, patient=chart.id)
    assert (raised(officer), flags.flagged(by=officer)) == ([], [])


def test_the_job_is_queued_once_an_interval_and_comes_to_rest_when_the_log_does(officer):
    chart = admit()
    seen(user("nurse", chart, name="Ida Quennell"), chart)
    runs = 0
    for _ in range(5):
        sequencer.sequence()
        screening.schedule()
        screening.schedule()
        for job in Job.objects.filter(state="queued"):
            attempts.perform(attempts.claim(job.id))
            runs += 1
        sequencer.sequence()
        screening.schedule()
        assert not Job.objects.filter(state="queued").exists()
        Job.objects.update(due=clock.now() - screening.INTERVAL_MS)
    assert runs == 2  # the second reads what the first logged
    assert Review.objects.filter(kind="alert").count() == 1
