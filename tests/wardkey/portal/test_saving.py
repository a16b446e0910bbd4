import pytest
from django.urls import reverse

from ehr.gate.changes import quotas
from tests import desks
from tests.faults import database_lost
from tests.ward import account_of, admit, seen, user
from tests.wardkey.portal.test_workflows import filled

pytestmark = pytest.mark.django_db


@pytest.fixture
def form_of(client_of):
    """Opens a page as this actor, and gives a function that sends its form."""

    def opened(actor, url, **typed):
        client = client_of(account_of(actor).username)
        values = filled(client.get(url), **typed)
        return lambda: client.post(url, values)

    return opened


def test_a_saved_form_leads_on_though_its_session_cannot_be_renewed(form_of):
    chart = admit()
    doctor = user("doctor", chart)
    send = form_of(doctor, reverse("add-diagnosis", args=[chart.id]), diagnosis="Asthma")
    with database_lost("write"):
        answer = send()
    assert (answer.status_code, len(seen(doctor, chart, ["Condition"]))) == (302, 1)


def test_a_saved_form_says_so_though_its_next_page_cannot_be_drawn(form_of):
    send = form_of(user("reception"), reverse("invite-patient", args=[admit().id]), checked="on")
    with database_lost("invite-patient"):
        answer = send()
    assert (answer.status_code, "Your change was saved" in answer.text) == (200, True)


def test_a_form_whose_commit_has_an_unknown_outcome_tells_its_user_to_check(client_of):
    client, url = client_of(account_of(user("reception")).username), reverse("invite-patient", args=[admit().id])
    client.raise_request_exception = False
    with database_lost("invite-patient", acknowledged=False):
        answer = client.post(url, {"checked": "on"})
    assert (answer.status_code, "check whether it was saved" in answer.text) == (500, True)


def test_a_form_past_its_authors_quota_says_why_nothing_was_saved(form_of, monkeypatch):
    at = desks.staffed()
    send = form_of(at.pharmacist, reverse("dispense", args=[at.patient, at.prescribe()]), answer="yes")
    monkeypatch.setattr(quotas, "STAFF", quotas.STAFF._replace(megabytes=0))
    answer = send()
    assert (answer.status_code, "may store in a day" in answer.text) == (413, True)
