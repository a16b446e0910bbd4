from datetime import date

import pytest

from ehr.gate.merges import merging
from ehr.models import Review
from ehr.oversight import reviews
from ehr.workflows import emergency, reception
from policies.accounts import invitations
from policies.accounts.invitations import InvitationError
from tests import ward
from tests.ehr.workflows.states.watching import put, reaches

BORN, CORRECTED = date(1980, 2, 29), date(1981, 2, 28)


@pytest.mark.parametrize("days", [0, 1])
def test_a_finding_ends_only_the_emergency_access_that_it_is_about(calendar, db, days):
    chart, doctor, officer = ward.admit(), ward.user("doctor"), ward.user("privacy-officer")
    emergency.break_glass(by=doctor, patient=chart.id, reason="Curious")
    first = Review.objects.get(owner=chart.id).id
    calendar.advance(days)
    emergency.break_glass(by=doctor, patient=chart.id, reason="Cardiac arrest")
    reviews.close_review(by=officer, review=first, finding="unjustified", note="No emergency")
    assert reaches(doctor, chart)
    second = Review.objects.get(owner=chart.id, closed=None).id
    reviews.close_review(by=officer, review=second, finding="unjustified", note="No emergency")
    assert not reaches(doctor, chart)


def redeem(code, born):
    return invitations.redeem(code=code, username="odalys", password="a long enough password", born=born)


@pytest.mark.parametrize("by", ["reception", "source"])
def test_an_invitation_goes_with_the_corrected_birth_date_though_the_patient_has_tried_too_often(db, by):
    chart, clerk = ward.admit(), ward.user("reception")
    code = reception.invite(by=clerk, patient=chart.id)
    for _ in range(invitations.MOST_TRIES):
        with pytest.raises(InvitationError):
            redeem(code, CORRECTED)
    if by == "reception":
        put(clerk, chart.id, birthDate=str(CORRECTED))
    else:
        chart.add(ward.patient(birthDate=str(CORRECTED)))
    with pytest.raises(InvitationError):
        redeem(code, BORN)
    assert invitations.state_of(redeem(code, CORRECTED).id) == "taken-up"


@pytest.mark.parametrize("why", ["the day of birth is no longer known", "the chart is merged", "a week has passed"])
def test_an_invitation_whose_reason_has_ended_lets_nobody_in(calendar, db, why):
    chart = ward.admit()
    code = reception.invite(by=ward.user("reception"), patient=chart.id)
    if "birth" in why:
        chart.add(ward.patient(birthDate="1980"))
    elif "merged" in why:
        merging.merge(ward.user("privacy-officer"), chart.id, ward.admit().id, act=merging.BY_AN_OFFICER, details={})
    else:
        calendar.advance(8)
    with pytest.raises(InvitationError):
        redeem(code, BORN)
