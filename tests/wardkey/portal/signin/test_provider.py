"""Single sign-on, against a provider on loopback: it lets in existing staff, and makes no account."""

import base64
import hashlib
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, urlsplit

import environ
import jwt
import pytest
from allauth.socialaccount.models import SocialAccount
from django.test import Client

from policies.accounts.users import add_account, change_account
from policies.actors import operator
from policies.models import Account, Contact
from tests.wardkey.portal.signin.door import enrol, is_signed_in, last_details, last_event
from wardkey import signin_settings

SECRET = "$a synthetic client secret, long enough"
ADA = {"sub": "u-1", "email": "Ada@example.org", "email_verified": True}


class Provider(BaseHTTPRequestHandler):
    def do_GET(self):
        url = self.server.url
        endpoints = {f"{name}_endpoint": f"{url}/{name}" for name in ("authorization", "token", "userinfo")}
        self.answer(self.server.user if self.path == "/userinfo" else endpoints | {"issuer": url, "jwks_uri": url})

    def do_POST(self):
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        proof = base64.urlsafe_b64encode(hashlib.sha256(form["code_verifier"].encode()).digest()).rstrip(b"=")
        if (form["client_secret"], proof.decode()) != (SECRET, self.server.challenge):
            return self.send_error(400)
        claims = {"iss": self.server.url, "aud": "wardkey", "sub": self.server.user["sub"], "exp": time.time() + 60}
        return self.answer({"access_token": "t", "id_token": jwt.encode(claims | self.server.spoilt, SECRET)})

    def answer(self, body):
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def provider(settings, monkeypatch):
    with HTTPServer(("127.0.0.1", 0), Provider) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        variables = {"OIDC_ISSUER": server.url, "OIDC_CLIENT_ID": "wardkey", "OIDC_CLIENT_SECRET": SECRET}
        for name, value in (variables | {"no_proxy": "127.0.0.1"}).items():
            monkeypatch.setenv(name, value)
        settings.SOCIALACCOUNT_PROVIDERS = signin_settings.providers(environ.Env())
        settings.WARDKEY_SINGLE_SIGN_ON = True
        yield server
        server.shutdown()


@pytest.fixture
def arrive(provider):
    def as_(user, *, onward="/", state=None, **spoilt):
        client = Client()
        asked = dict(parse_qsl(urlsplit(client.get("/sign-in/provider/", {"next": onward})["Location"]).query))
        provider.user, provider.spoilt, provider.challenge = user, spoilt, asked["code_challenge"]
        return client, client.get(asked["redirect_uri"], {"code": "c", "state": state or asked["state"]})

    return as_


def test_a_shift_signs_on_from_one_address_while_refusals_there_are_paused(ada, arrive):
    refused = [arrive({"sub": "nobody"})[1].status_code for _ in range(31)]
    assert refused == [403] * 30 + [429]
    assert {arrive(ADA)[1].status_code for _ in range(35)} == {302}


def test_staff_are_known_by_address_once_and_by_subject_afterwards(ada, arrive):
    assert "Use single sign-on" in Client().get("/sign-in/").text
    client, answer = arrive(ADA, onward="/patients/")
    assert (last_event(), last_details()["by"]) == (("sign-in", "permit", ada.id), "single sign-on")
    assert (answer["Location"], is_signed_in(client)) == ("/patients/", True)
    assert is_signed_in(arrive(ADA | {"email": "renamed@example.org"})[0])
    assert not is_signed_in(arrive(ADA | {"sub": "her-successor"})[0])
    assert not SocialAccount.objects.exists()


@pytest.mark.parametrize("said", [{"email": "eve@example.org"}, {"email_verified": False}, {"email": "p@example.org"}])
def test_a_stranger_an_unverified_address_and_a_proxy_are_refused_and_get_no_account(ada, arrive, said):
    add_account(by=operator(), username="pat", role="proxy", email="p@example.org")
    before = Account.objects.count()
    client, answer = arrive(ADA | said)
    assert "no account here is yours" in answer.text
    assert (last_event(), is_signed_in(client), Account.objects.count()) == (("sign-in", "deny", ""), False, before)


def test_an_address_that_a_user_has_only_typed_matches_nobody(ada, arrive):
    Contact.objects.update(confirmed=False)
    assert not is_signed_in(arrive(ADA)[0])


@pytest.mark.parametrize("wrong", [{"aud": "other"}, {"iss": "other"}, {"exp": 1}, {"sub": "u-2"}, {"state": "other"}])
def test_an_answer_that_is_not_for_this_sign_in_is_refused(ada, arrive, wrong):
    client, answer = arrive(ADA, **wrong)
    assert (answer.status_code, last_event(), is_signed_in(client)) == (403, ("sign-in", "deny", ""), False)


def test_it_passes_neither_the_second_factor_nor_a_deactivation(ada, arrive, settings):
    settings.WARDKEY_REQUIRE_SECOND_FACTOR = True
    client, _ = arrive(ADA)
    assert not is_signed_in(client)
    _, codes = enrol(client)
    client, answer = arrive(ADA)
    assert (answer["Location"], is_signed_in(client)) == ("/sign-in/code/", False)
    client.post("/sign-in/code/", {"code": codes[0]})
    assert is_signed_in(client)
    change_account(by=operator(), account=ada, active=False)
    assert arrive(ADA)[1]["Location"] == "/inactive/"


def test_a_provider_that_is_down_gives_a_page_and_no_error(db, provider, client):
    provider.shutdown()
    provider.server_close()
    assert "did not finish" in client.get("/sign-in/provider/").text
