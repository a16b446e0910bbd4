"""Each attempt to sign in or out is logged, and only an active account gets in."""

from datetime import timedelta

import pytest
from django.contrib.sessions.models import Session
from django.test import Client
from django.utils import timezone

from audit.models import Event
from policies.accounts.users import change_account
from policies.actors import operator
from tests.hospital import PASSWORD
from tests.wardkey.portal.signin.door import is_signed_in, last_details, last_event, sign_in
from wardkey.serving import chores

NEW_PASSWORD = "another synthetic passphrase"


@pytest.mark.parametrize("typed", ["ada", " Ada "])
def test_signing_in_and_out_is_logged(ada, client, typed):
    assert sign_in(client, typed)["Location"] == "/"
    assert last_event() == ("sign-in", "permit", ada.id)
    assert "Sign out now" in client.get("/sign-out/").text
    assert is_signed_in(client)
    client.post("/sign-out/")
    assert last_event() == ("sign-out", "permit", ada.id)
    assert not is_signed_in(client)


def test_a_wrong_password_and_an_unknown_user_get_one_answer_and_are_logged(ada, client):
    wrong = sign_in(client, password="wrong")
    assert last_event() == ("sign-in", "deny", ada.id)
    unknown = sign_in(client, "nobody")
    assert last_event() == ("sign-in", "deny", "")
    assert wrong.context["form"].errors == unknown.context["form"].errors != {}
    assert not is_signed_in(client)


def test_guessing_is_cut_off_however_the_name_is_spelt(ada, client):
    for typed in ("ada", "Ada", "ADA", "aDa", "adA"):
        sign_in(client, typed, "wrong")
    assert "Too many failed" in sign_in(client).text
    assert not is_signed_in(client)


def test_deactivation_ends_the_session_and_bars_the_next(ada, client):
    sign_in(client)
    change_account(by=operator(), account=ada, active=False)
    assert not is_signed_in(client)
    answer = sign_in(client)
    assert last_event() == ("sign-in", "deny", ada.id)
    assert "This account is not active" in client.get(answer["Location"]).text
    assert not is_signed_in(client)


@pytest.mark.parametrize(("asked", "reached"), [("/password/", "/password/"), ("https://elsewhere.example/", "/")])
def test_signing_in_leads_back_to_this_site_only(ada, client, asked, reached):
    assert sign_in(client, next=asked)["Location"] == reached


def change_password(client, old, new):
    return client.post("/password/", {"oldpassword": old, "password1": new, "password2": new})


def test_a_new_password_is_logged_and_ends_other_sessions(ada, client):
    sign_in(client)
    sign_in(elsewhere := Client())
    assert change_password(client, PASSWORD, NEW_PASSWORD).status_code == 302
    assert last_event() == ("change-password", "permit", ada.id)
    assert (is_signed_in(client), is_signed_in(elsewhere)) == (True, False)
    sign_in(elsewhere, password=NEW_PASSWORD)
    assert is_signed_in(elsewhere)


@pytest.mark.parametrize(("old", "new"), [("wrong", NEW_PASSWORD), (PASSWORD, "too short")])
def test_a_change_needs_the_old_password_and_a_long_new_one(ada, client, old, new):
    sign_in(client)
    assert "There is a problem" in change_password(client, old, new).text
    ada.refresh_from_db()
    assert ada.check_password(PASSWORD)


def test_a_form_from_another_site_is_refused(ada):
    assert sign_in(Client(enforce_csrf_checks=True)).status_code == 403


def test_a_pause_is_logged_once(ada, client):
    for _ in range(8):
        sign_in(client, password="wrong")
    assert last_details()["refused"] == "too many attempts"
    assert Event.objects.filter(act="sign-in", outcome="deny").count() == 5 + 1


def test_behind_a_proxy_the_client_is_the_address_that_the_proxy_saw(ada, settings):
    settings.ALLAUTH_TRUSTED_PROXY_COUNT = 1
    sign_in(Client(headers={"X-Forwarded-For": "192.0.2.1, 192.0.2.2"}))
    assert last_details()["address"] == "192.0.2.2"


def test_reactivation_brings_no_session_back(ada, client):
    sign_in(client)
    for active in (False, True):
        change_account(by=operator(), account=ada, active=active)
    assert not is_signed_in(client)


def test_an_idle_session_ends_and_that_is_logged(ada, client):
    sign_in(client)
    assert Session.objects.get().expire_date <= timezone.now() + timedelta(minutes=30)
    chores.end_idle_sessions()
    assert is_signed_in(client)
    Session.objects.update(expire_date=timezone.now())
    chores.end_idle_sessions()
    assert (last_event(), last_details()["idle"]) == (("sign-out", "permit", ada.id), True)
    assert not is_signed_in(client)
