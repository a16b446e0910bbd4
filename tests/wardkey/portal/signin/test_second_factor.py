"""Staff get nowhere on a password alone, and the secrets of a second factor are never stored in clear."""

import pytest
from allauth.mfa.models import Authenticator
from django.contrib.sessions.models import Session
from django.test import Client

from policies.accounts import second_factor
from policies.accounts.users import add_account, change_account
from policies.actors import operator
from tests.hospital import PASSWORD, app_code
from tests.wardkey.portal.signin.door import SET_UP, enrol, is_signed_in, last_details, last_event, sign_in
from wardkey.portal.signin import guard


@pytest.fixture(autouse=True)
def required(settings):
    settings.WARDKEY_REQUIRE_SECOND_FACTOR = True


@pytest.fixture
def app(ada, client):
    sign_in(client)
    return enrol(client)


def enters(code):
    sign_in(client := Client())
    client.post("/sign-in/code/", {"code": code})
    return is_signed_in(client)


def test_a_first_sign_in_leads_through_setting_one_up_to_where_it_was_going(ada, client):
    set_up = client.get(sign_in(client, next="/patients/")["Location"])["Location"]
    shown = client.get(set_up)
    assert 'aria-label="Main"' not in shown.text
    assert "not the code" in client.post(set_up, {"code": "0000000"}).text
    assert not is_signed_in(client)
    done = client.post(set_up, {"code": app_code(shown.context["key"])})
    assert (len(done.context["codes"]), done.context["onward"]) == (10, "/patients/")
    assert last_event() == ("change-sign-in", "permit", ada.id)
    assert is_signed_in(client)


def test_a_password_alone_is_no_sign_in_and_is_not_logged_as_one(ada, app):
    client = Client()
    assert sign_in(client)["Location"] == "/sign-in/code/"
    assert client.get(SET_UP)["Location"].startswith("/sign-in/?")
    assert last_event()[0] == "change-sign-in"
    assert "There is a problem" in client.post("/sign-in/code/").text
    client.post("/sign-in/code/", {"code": "0000000"})
    assert last_event() == ("sign-in", "deny", ada.id)
    client.post("/sign-in/code/", {"code": app_code(app[0], ahead=1)})
    assert (last_event(), last_details()["by"]) == (("sign-in", "permit", ada.id), "password and app")
    assert is_signed_in(client)


def test_each_code_works_once(app):
    for code in (app_code(app[0], ahead=1), app[1][0]):
        assert (enters(code), enters(code)) == (True, False)


def test_guessing_is_cut_off_even_across_sign_ins(app):
    assert not any(enters("0000000") for _ in range(5))
    assert not enters(app[1][0])


def test_someone_can_turn_back_at_the_code(app):
    sign_in(client := Client())
    client.post("/sign-out/")
    assert client.get("/sign-in/code/")["Location"] == "/sign-in/"


def test_deactivation_between_password_and_code_keeps_them_out(ada, app):
    sign_in(client := Client())
    change_account(by=operator(), account=ada, active=False)
    client.post("/sign-in/code/", {"code": app[1][0]})
    assert "_auth_user_id" not in client.session


def test_setting_one_up_ends_a_session_that_had_the_password_alone(ada, client):
    sign_in(other := Client())
    sign_in(client)
    enrol(client)
    assert other.get(SET_UP)["Location"].startswith("/sign-in/?")


def test_no_secret_is_stored_in_clear_before_or_after(ada, client):
    sign_in(client)
    key = client.get(SET_UP).context["key"].replace(" ", "")
    assert key not in str(Session.objects.get().get_decoded())
    enrol(client)
    app, codes = (one.data for one in Authenticator.objects.order_by("id"))
    assert key not in app["secret"]
    with pytest.raises(ValueError, match="hexadecimal"):
        bytes.fromhex(codes["seed"])  # as allauth makes it


def test_new_recovery_codes_void_the_old(app, client):
    new = client.post(f"{SET_UP}codes/").context["codes"]
    assert (enters(app[1][0]), enters(new[0])) == (False, True)


def test_staff_cannot_turn_it_off_and_a_proxy_can_choose(app, client):
    assert client.post(f"{SET_UP}remove/").status_code == 404
    proxy = add_account(by=operator(), username="pat", role="proxy", password=PASSWORD)
    sign_in(theirs := Client(), "pat")
    assert is_signed_in(theirs)
    enrol(theirs)
    assert sign_in(Client(), "pat")["Location"] == "/sign-in/code/"
    theirs.post(f"{SET_UP}remove/")
    assert (second_factor.enrolled([proxy.id]), is_signed_in(theirs)) == (set(), True)


@pytest.mark.parametrize("url", [SET_UP, f"{SET_UP}codes/", f"{SET_UP}remove/", "/security/address/"])
def test_a_screen_left_open_cannot_change_the_sign_in(app, client, url, monkeypatch):
    monkeypatch.setattr(guard, "FRESH_MINUTES", 0)
    assert "Sign in again first" in client.post(url, {"remove": ""}).text


def test_a_reset_ends_the_sessions_and_asks_for_a_new_one(ada, app, client):
    second_factor.reset(by=operator(), account=ada.id)
    assert not is_signed_in(client)
    assert client.get(sign_in(client)["Location"])["Location"].startswith(SET_UP)
