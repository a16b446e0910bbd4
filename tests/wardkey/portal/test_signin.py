"""Each attempt to sign in or out is logged, and only an active account gets in."""

import pytest
from django.test import Client

from audit.models import Event
from policies.accounts import add_account, change_account
from policies.actors import operator
from tests.hospital import PASSWORD

NEW_PASSWORD = "another synthetic passphrase"


@pytest.fixture
def ada(db):
    return add_account(by=operator(), username="ada", role="doctor", password=PASSWORD)


def sign_in(client, login="ada", password=PASSWORD, **more):
    return client.post("/sign-in/", {"login": login, "password": password, **more})


def is_signed_in(client):
    return client.get("/patients/").status_code == 200


def last_event():
    return Event.objects.order_by("id").values_list("act", "outcome", "actor").last()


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
