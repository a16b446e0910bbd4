"""What a repeat gets when something has happened since the form was first sent."""

import copy
import re
from unittest.mock import Mock

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.urls import reverse

from audit.models import Event
from ehr.administration import staffing
from ehr.jobs.models import Job
from ehr.oversight.erasure.requests import ask_erasure, erase
from policies import clock
from policies.actors import operator
from policies.models import Account
from tests import desks, ward
from tests.hospital import PASSWORD
from tests.post import code_in
from tests.wardkey.portal.sending.browsing import browser_of, forms_on, opened
from wardkey.portal import posting
from wardkey.portal.sending import once
from wardkey.portal.sending.models import SentForm

pytestmark = pytest.mark.django_db


@pytest.fixture
def later(monkeypatch):
    now = clock.now
    return lambda milliseconds: monkeypatch.setattr(clock, "now", lambda: now() + milliseconds)


@pytest.fixture
def inviting():
    """Reception's window, a patient, and the form whose answer shows that patient's code."""
    client, chart = browser_of(ward.user("reception").id), ward.admit()
    return client, chart, opened(client, reverse("invite-patient", args=[chart.id]), checked="on")


def invitations(chart):
    return Event.objects.filter(chain=chart.id, act="invite-patient", outcome="permit").count()


def test_a_reload_shows_the_same_code_and_the_database_holds_none_of_it(inviting):
    _, chart, send = inviting
    first, again = send(), send()
    assert (again.status_code, again.content, invitations(chart)) == (200, first.content, 1)
    [row] = SentForm.objects.all()
    assert not any(secret.encode() in bytes(row.sealed_answer) for secret in (first.context["code"], chart.id, "<html"))


def test_a_dispensing_that_is_sent_twice_says_only_that_it_was_dispensed():
    at = desks.staffed()
    client = browser_of(at.pharmacist.id)
    send = opened(client, reverse("dispense", args=[at.patient, at.prescribe()]), answer="yes")
    first, again = send(), send()
    assert (first.status_code, again["Location"]) == (302, first.url)
    assert [message.level_tag for message in client.get(again["Location"]).context["messages"]] == ["success"]


def test_the_same_words_on_a_page_that_was_opened_again_are_another_form():
    client = browser_of(ward.user("doctor").id)
    typed = {"reason": "Found unconscious in the street", "sex": "unknown"}
    form = forms_on(client.get("/emergency/unidentified/"))[0]
    typed = {name: choices[0] for name, (_, choices) in form.controls.items() if choices} | typed
    assert len({opened(client, "/emergency/unidentified/", **typed)().url for _ in range(2)}) == 2


def test_a_form_that_did_not_act_leaves_nothing_and_is_decided_again():
    client = browser_of(ward.user("reception").id)
    send = opened(client, reverse("invite-patient", args=[ward.admit().id]))
    assert send().context["form"].errors and send().context["form"].errors
    assert not SentForm.objects.exists()


def test_a_code_is_not_shown_again_to_whoever_finds_the_screen_later(inviting, later):
    _, chart, send = inviting
    code = send().context["code"]
    later(once.PAGE_SHOWN_AGAIN)
    again = send()
    assert (again.status_code, code in again.text, invitations(chart)) == (409, False, 1)


def test_a_kept_page_is_not_shown_once_its_patient_is_erased(inviting):
    _, chart, send = inviting
    send()
    ask_erasure(by=operator(), patient=chart.id)
    erase(by=ward.user("privacy-officer"), patient=chart.id)
    assert "It was processed the first time" in send().text


@pytest.mark.parametrize("how", ["signs out", "is deactivated"])
def test_a_kept_page_is_not_shown_once_its_reader(inviting, how):
    client, _, send = inviting
    reader = send().wsgi_request.user
    if how == "signs out":
        client.session.flush()
    else:
        Account.objects.filter(id=reader.id).update(is_active=False)
    assert send().status_code == 409


def test_a_form_that_met_a_fault_after_it_was_saved_is_not_run_again(inviting, monkeypatch):
    client, chart, send = inviting
    client.raise_request_exception = False
    monkeypatch.setattr(posting, "render", Mock(side_effect=MemoryError))
    assert send().status_code == 500
    assert ("Check whether it was saved" in send().text, invitations(chart)) == (True, 1)


def test_a_form_whose_process_died_is_not_run_again(inviting, later):
    _, chart, send = inviting
    send()
    SentForm.objects.update(sealed_answer=None)
    later(once.WAITED_FOR)
    assert ("is still processing it" in send().text, invitations(chart)) == (True, 1)


def test_a_double_click_that_changes_the_session_is_handed_the_new_one_for_a_moment(hospital, later):
    client, new = browser_of(hospital.accounts["nurse"]), "another long synthetic passphrase"
    send = opened(client, "/password/", oldpassword=PASSWORD, password1=new, password2=new)
    before = copy.deepcopy(client.cookies)
    first = send()
    client.cookies = copy.deepcopy(before)  # the browser threw the first answer away
    assert (send()["Location"], client.get("/security/").status_code) == (first.url, 200)
    later(once.SESSION_HANDED_OVER)
    client.cookies = before
    assert (send().status_code, client.get("/security/").status_code) == (409, 302)


def test_the_forms_for_those_who_are_not_signed_in_act_once_too(post_office):
    ward.user("doctor", password=PASSWORD, email="ada@example.org")
    code = staffing.invite(by=operator(), name="Ada Byron", role="verifier").code
    client, new = browser_of(), {"password": PASSWORD, "again": PASSWORD}

    def twice(url, **typed):
        send = opened(client, url, **typed)
        first, logged = send(), Event.objects.count()
        again = send()
        assert (again.get("Location"), again.content) == (first.get("Location"), first.content)
        assert Event.objects.count() == logged
        return first

    assert twice("/first-sign-in/", code=code, username="ada", **new).url == "/sign-in/"
    twice("/password/forgotten/", email="ada@example.org")
    assert "password is set" in twice("/password/reset/", code=code_in(post_office.collect()[-1]), **new).text


def test_an_upload_is_a_repeat_only_if_its_content_is_the_same():
    client = browser_of(ward.user("admin").id)
    form = forms_on(client.get(reverse("imports")))[0]
    for content in (b"{}", b"{}", b"[]"):
        client.post(form.action, form.values | {"uploads": SimpleUploadedFile("a.json", content)})
    assert Job.objects.count() == 2


def test_what_was_sent_is_forgotten_after_a_day(inviting, later):
    inviting[2]()
    once.forget_old()
    assert SentForm.objects.exists()
    later(once.REMEMBERED + 1)
    once.forget_old()
    assert not SentForm.objects.exists()


def test_the_address_of_a_search_hides_it_and_serves_no_other_session(hospital):
    client, other = (browser_of(hospital.accounts["doctor"]) for _ in range(2))
    form = forms_on(client.get("/patients/"))[0]
    url = client.post("/patients/", form.values | {"name": "Hartley"}, headers={"Accept": "text/html"}).url
    assert re.fullmatch(r"/patients/\?search=[\w%-]+", url) and "Hartley" not in url
    assert [len(one.get(url).context["patients"]) for one in (client, other)] == [1, 3]
    assert len(client.get(url[:-8]).context["patients"]) == 3


def test_an_upload_past_the_limit_says_so(settings):
    settings.FILE_UPLOAD_MAX_MEMORY_SIZE = 2**20
    client = browser_of(ward.user("privacy-officer").id)
    answer = opened(client, "/research/upload/", table=SimpleUploadedFile("a.csv", b"a" * 2**20))()
    assert (answer.status_code, "At most 1 MB" in answer.text) == (413, True)


def test_a_form_that_is_sent_after_a_sign_out_says_that_it_was_not_saved(inviting):
    client, _, send = inviting
    client.session.flush()
    assert "that form was not saved" in client.get(send().url).text
