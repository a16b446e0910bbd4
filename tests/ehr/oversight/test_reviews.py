"""The officer's queue: what a review shows, and who may close it."""

from typing import get_args

import pytest
from django.template.loader import get_template

from ehr import gate
from ehr.models import Review
from ehr.oversight import reviews
from ehr.oversight.emergency_use import use_of
from ehr.oversight.reviews import ReviewError, close_review, queue, read_review
from ehr.review_queue import ReviewKind
from ehr.workflows.emergency import break_glass, end_emergency
from policies.accounts.users import change_account
from policies.actors import operator
from tests.ward import account_of, admit, condition, events, seen, user
from wardkey.portal.reviews.kinds import PAGES

pytestmark = pytest.mark.django_db


@pytest.fixture
def chart():
    return admit(condition("asthma"))


@pytest.fixture
def doctor():
    return user("doctor")


@pytest.fixture
def officer():
    return user("privacy-officer")


@pytest.fixture
def review(chart, doctor):
    break_glass(by=doctor, patient=chart.id, reason="Collapse")
    return Review.objects.get(owner=chart.id).id


def test_every_kind_has_its_findings_and_its_page():
    assert set(get_args(ReviewKind)) == set(reviews.KINDS) == set(PAGES)
    assert all(get_template(f"reviews/kinds/{kind}.html") for kind in PAGES)


def test_closing_is_logged_and_happens_once(chart, officer, review):
    assert [one.id for one in queue(by=officer).reviews] == [review]
    close_review(by=officer, review=review, finding="justified", note="Confirmed with the ward.")
    assert (events(chart)[-1].act, events(chart)[-1].actor) == ("review", officer.id)
    assert (queue(by=officer).total, queue(by=officer, closed=True).total) == (0, 1)
    with pytest.raises(ReviewError, match="closed already"):
        close_review(by=officer, review=review, finding="unjustified", note="Second thoughts")
    assert read_review(by=officer, review=review).conclusion.note == "Confirmed with the ward."


@pytest.mark.parametrize(("finding", "cause"), [("unjustified", "needs a note"), ("recorded", "no such finding")])
def test_a_finding_that_does_not_fit_closes_nothing(officer, review, finding, cause):
    with pytest.raises(ReviewError, match=cause):
        close_review(by=officer, review=review, finding=finding)
    assert queue(by=officer).total == 1


def test_nobody_reviews_their_own_act_even_in_a_new_role(chart, doctor, review):
    change_account(by=operator(), account=account_of(doctor), role="privacy-officer")
    with pytest.raises(gate.Refused, match="their own act"):
        close_review(by=doctor, review=review, finding="justified")
    assert events(chart)[-1].outcome == "deny"


def test_only_an_officer_reads_or_closes(doctor, officer, review):
    for attempt in (
        lambda: queue(by=doctor),
        lambda: read_review(by=doctor, review=review),
        lambda: close_review(by=user("nurse"), review=review, finding="justified"),
        lambda: read_review(by=officer, review="no\0such"),
    ):
        with pytest.raises(gate.Refused):
            attempt()


def test_finding_it_unjustified_ends_the_access(chart, doctor, officer, review):
    close_review(by=officer, review=review, finding="unjustified", note="Not on duty")
    assert not seen(doctor, chart)
    assert use_of(by=officer, case=read_review(by=officer, review=review)).end == next(
        event.time for event in events(chart) if event.act == "revoke-emergency"
    )


def test_a_review_lists_what_was_opened_under_its_own_grant(chart, doctor, officer, review):
    gate.read(doctor, gate.Record("Condition", chart["asthma"]))
    gate.read(user("nurse", chart), gate.Search(chart.id))
    end_emergency(by=doctor, patient=chart.id)
    break_glass(by=doctor, patient=chart.id, reason="Seizure")
    gate.read(doctor, gate.Search(chart.id, ["Observation"]))
    second = Review.objects.exclude(id=review).get(owner=chart.id).id
    opened = [
        [step.details["types"] for step in use_of(by=officer, case=read_review(by=officer, review=one)).steps]
        for one in (review, second)
    ]
    assert opened == [[["Condition"]], [["Observation"]]]


def test_reviews_that_are_closed_between_pages_hide_none(chart, officer, monkeypatch):
    monkeypatch.setattr(reviews, "PAGE", 2)
    for _ in range(5):
        break_glass(by=user("doctor"), patient=chart.id, reason="Collapse")

    def walk(closed):
        found, after = [], ""
        while after or not found:
            page = queue(by=officer, closed=closed, after=after)
            found, after = found + [one.id for one in page.reviews], page.following
            for one in () if closed else page.reviews:
                close_review(by=officer, review=one.id, finding="justified")
        return found

    assert sorted(walk(False)) == sorted(walk(True)) == sorted(Review.objects.values_list("id", flat=True))
