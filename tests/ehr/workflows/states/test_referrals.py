from datetime import timedelta

import pytest
from django.core.management import call_command
from django.utils.timezone import localdate

from ehr import gate
from ehr.gate.dependents.catching_up import catch_up_due
from ehr.gate.merges import merging
from ehr.metadata.submissions import InvalidRecord
from ehr.oversight import access_review
from ehr.workflows import referring, team
from ehr.workflows.saving import CareError
from policies import ledger
from policies.engine.events import RelationshipEnded, RelationshipSet
from policies.wards import referrals
from tests import desks, stays, ward
from tests.ehr.workflows.states.watching import latest, news, put, reaches, retract, status, version


@pytest.fixture
def line(calendar, at):
    """The doctor refers to a second, who refers to a third, who refers to a partner hospital."""
    people = [ward.user("doctor"), ward.user("doctor"), ward.user("partner")]
    letters = [at.refer(to, by=by) for by, to in zip([at.doctor, *people], people, strict=False)]
    assert all(reaches(one, at.patient) for one in people)
    return people, letters


def withdraw(at, letter, by=None):
    referring.withdraw(by=by or at.doctor, referral=letter, after=version(at.doctor, letter))


ENDINGS = {
    "withdrawn": lambda at, people, letters: withdraw(at, letters[0]),
    "withdrawn by its recipient": lambda at, people, letters: withdraw(at, letters[0], people[0]),
    "retracted": lambda at, people, letters: retract(at.doctor, letters[0]),
    "revoked by the API": lambda at, people, letters: put(at.doctor, letters[0], status="revoked"),
    "removed by reception": lambda at, people, _: team.release(
        by=at.reception, patient=at.patient, holder=f"user:{people[0].id}"
    ),
    "removed by command": lambda at, people, _: call_command(
        "relate", ward.account_of(people[0]).username, at.patient, "--end"
    ),
}


@pytest.mark.parametrize("how", ENDINGS)
def test_when_a_referral_ends_so_do_those_that_came_from_it(at, line, how):
    people, letters = line
    owner = ward.user("patient", at.patient)
    ENDINGS[how](at, people, letters)
    assert [reaches(one, at.patient) for one in (at.doctor, *people)] == [True, False, False, False]
    assert [status(at.doctor, one) for one in letters] == [
        "entered-in-error" if how == "retracted" else "revoked",
        "revoked",
        "revoked",
    ]
    assert all("has been withdrawn" in news(one) for one in (*people[1:], owner))
    assert stays.replay_problems() == ""


def test_access_for_another_reason_outlasts_a_referral(calendar, at):
    colleague, other = ward.user("doctor"), ward.user("doctor", at.patient)
    team.assign(by=at.reception, patient=at.patient, clinician=colleague.id, until=localdate() + timedelta(5))
    at.refer(colleague, 10, by=other)
    longest, partner = at.refer(colleague, 30), ward.user("partner")
    onward = at.refer(partner, 20, by=colleague)
    withdraw(at, longest)
    assert latest(at.doctor, onward)["occurrencePeriod"]["end"] == str(localdate() + timedelta(10))
    calendar.advance(10)
    assert [reaches(one, at.patient) for one in (colleague, partner)] == [True, True]
    calendar.advance(1)
    assert [reaches(one, at.patient) for one in (colleague, partner)] == [False, False]


def test_two_doctors_do_not_hold_each_other_up(at, line):
    (second, third, _), letters = line
    at.refer(second, by=third)
    withdraw(at, letters[0])
    assert [reaches(one, at.patient) for one in (second, third)] == [False, False]


def test_a_referral_that_has_run_its_time_says_so_and_is_not_withdrawn_or_renewed(calendar, at, line):
    _, [letter, *_] = line
    with pytest.raises(InvalidRecord, match="make another"):
        put(at.doctor, letter, occurrencePeriod={"end": str(localdate() + timedelta(31))})
    calendar.advance(31)
    with pytest.raises(CareError, match="ended already"):
        withdraw(at, letter)
    catch_up_due()
    assert status(at.doctor, letter) == "completed"
    with pytest.raises(InvalidRecord, match="make another"):
        put(at.doctor, letter, status="active")


def test_a_referral_ends_when_the_access_review_ends_its_referrers_care(calendar, at):
    letter, officer = at.refer(partner := ward.user("partner"), 300), ward.user("privacy-officer")
    calendar.advance(100)
    gate.read(partner, gate.Search(at.patient, ["Condition"]))
    assert access_review.end_unused_ties(by=officer) == 1
    assert not reaches(partner, at.patient)
    catch_up_due()
    assert status(ward.user("patient", at.patient), letter) == "revoked"


def test_a_nurse_withdraws_no_referral(at, line):
    with pytest.raises(gate.Refused):
        withdraw(at, line[1][0], ward.user("nurse", at.patient))


@pytest.mark.parametrize(("ending", "lasts"), [("finished", True), ("cancelled", False), ("entered-in-error", False)])
def test_a_referral_from_a_stay_outlasts_the_discharge_but_not_a_stay_that_never_was(calendar, db, ending, lasts):
    chart, adt, partner = ward.admit(), stays.feed(), ward.user("partner")
    at = desks.Desks(chart.id, None, stays.member("4W", role="doctor"), None, None, None)
    stays.send(adt, chart, stays.stay("4W"))
    with pytest.raises(CareError, match=f"stay or cover, so the last day is {localdate() + timedelta(89):%-d %b %Y}"):
        at.refer(partner, 90)
    letter = at.refer(partner, 89)
    stays.send(adt, chart, stays.stay("4W", status=ending))
    calendar.advance(1)
    assert (reaches(at.doctor, chart), reaches(partner, chart)) == (False, lasts)
    assert status(ward.user("patient", chart), letter) == ("active" if lasts else "revoked")
    assert stays.replay_problems() == ""


def test_a_referral_goes_with_a_merge_and_can_be_withdrawn_in_either_chart(at, line):
    (second, third, partner), _ = line
    survivor, officer = ward.admit().id, ward.user("privacy-officer")
    merging.merge(officer, at.patient, survivor, act=merging.BY_AN_OFFICER, details={})
    catch_up_due()
    assert [reaches(one, survivor) for one in (second, third, partner)] == [True, True, False]
    letters = gate.read(at.doctor, gate.Search(survivor, ["ServiceRequest"])).resources
    assert sorted(one["status"] for one in letters) == ["active", "active", "revoked"]
    withdraw(at, next(one["id"] for one in letters if ward.account_of(second).display_name in one["code"]["text"]))
    assert [reaches(one, survivor) for one in (at.doctor, second, third)] == [True, False, False]
    merging.unmerge(officer, at.patient, details={})
    assert [reaches(one, at.patient) for one in (at.doctor, second, third, partner)] == [True, False, False, False]
    assert stays.replay_problems() == ""


def test_a_referral_that_an_earlier_version_logged_can_be_withdrawn(calendar, at, monkeypatch):
    def as_before(chain, letter, to, end):
        chain.record("refer", changes=[RelationshipSet(referrals.tie_of(to), to, end=end)])

    monkeypatch.setattr(referrals, "grant", as_before)
    second, partner = ward.user("doctor"), ward.user("partner")
    letter, onward = at.refer(second), at.refer(partner, by=second)
    withdraw(at, letter)
    assert (reaches(second, at.patient), reaches(partner, at.patient), status(at.doctor, onward)) == (
        False,
        False,
        "revoked",
    )


def test_the_act_that_ends_referrals_gives_nobody_access(at, line):
    holder, stranger = f"user:{line[0][0].id}", ward.user("doctor")
    attempts = [
        (at.doctor, RelationshipSet("care", holder)),
        (at.doctor, RelationshipSet("care", f"user:{stranger.id}", end=1)),
        (stranger, RelationshipEnded("care", holder)),
    ]
    for actor, change in attempts:
        with pytest.raises(gate.Refused), ledger.transaction(actor, at.patient) as chains:
            chains[at.patient].record("end-referral", changes=[change])
