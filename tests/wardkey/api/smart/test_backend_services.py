"""SMART Backend Services: who gets a token, and what it is good for."""

import base64
import json
import time

import pytest
from cryptography.hazmat.primitives.asymmetric import rsa
from django.apps import apps
from django.test import Client

from ehr.administration import partners
from policies import clock, ledger
from policies.accounts.users import AccountError, change_account
from policies.actors import operator
from policies.models import Account
from policies.models import Client as Registered
from policies.oauth import clients
from policies.oauth.client_keys import read_keys
from policies.oauth.scopes import BadScope, narrowed
from tests.partner import TOKEN_URL, Partner, new_key, pem, token_request
from tests.ward import admit, condition, events, observation, user
from tests.wardkey.api.calling import issue
from tests.wardkey.api.exporting import download, exported
from tests.wardkey.api.smart.test_app_scopes import result
from wardkey.backup import tables

pytestmark = pytest.mark.django_db
LAB = "system/Observation.rs?category=laboratory"


@pytest.fixture
def partner():
    user("partner", admit(condition("asthma"), observation("weight", contained=[condition("inner")])))
    return Partner()


def refusal(answer):
    assert "access_token" not in answer.json()
    return answer.status_code, answer.json()["error"]


def test_a_client_finds_the_endpoint_and_gets_five_minutes(partner, monkeypatch):
    assert Client().get("/fhir/.well-known/smart-configuration", secure=True).json()["token_endpoint"] == TOKEN_URL
    answer = partner.ask(scope="system/*.read").json()
    assert (answer["token_type"], answer["expires_in"], answer["scope"]) == ("bearer", 300, "system/*.read")
    assert (events("org")[-1].act, events("org")[-1].actor) == ("sign-in", partner.id)
    caller = partner.api()
    assert len(caller.found("Condition")) == 1
    later = clock.now() + 300_000
    monkeypatch.setattr(clock, "now", lambda: later)
    assert caller.get("Condition").status_code == 401


def test_an_rsa_key_signs_with_rs384_only():
    partner = Partner(key=rsa.generate_private_key(65537, 2048))
    assert [partner.ask(partner.sign(algorithm=one)).status_code for one in ("RS384", "RS256")] == [200, 400]


def test_an_assertion_works_once_and_the_second_try_is_logged(partner):
    signed = partner.sign(jti="once")
    assert partner.ask(signed).status_code == 200
    assert refusal(partner.ask(signed)) == (400, "invalid_client")
    assert (events("org")[-1].outcome, events("org")[-1].actor) == ("deny", partner.id)
    other = Partner("Lakeside Hospital")
    assert other.ask(other.sign(jti="once")).status_code == 200


def test_a_bad_assertion_is_refused(partner):
    now, other = int(time.time()), Partner("Lakeside Hospital")
    bad = {
        "expired": {"exp": now - 1},
        "over-long": {"exp": now + 330},
        "endless": {"exp": None},
        "no number": {"exp": float("nan")},
        "text for a time": {"exp": str(now + 60)},
        "not yet": {"nbf": now + 100},
        "another audience": {"audience": "https://elsewhere.example/oauth/token"},
        "no audience": {"aud": None},
        "another key": {"key": new_key()},
        "another client's key": {"key": other.key},
        "another issuer": {"iss": other.id},
        "nobody": {"iss": "nobody", "sub": "nobody"},
        "a user": dict.fromkeys(("iss", "sub"), user("doctor").id),
        "no jti": {"jti": None},
        "a list for a jti": {"jti": ["one"]},
        "unsigned": {"key": None, "algorithm": "none"},
        "a shared secret": {"key": "s" * 48, "algorithm": "HS384"},
        "an unknown kid": {"headers": {"kid": 'é"'}},
        "a jku of its own": {"headers": {"jku": "https://keys.invalid/"}},
        "too large": {"padding": "x" * 9000},
    }
    assert {why: refusal(partner.ask(partner.sign(**how))) for why, how in bad.items()} == dict.fromkeys(
        bad, (400, "invalid_client")
    )
    assert partner.ask().status_code == 200


def test_a_header_may_have_other_members_unless_they_are_critical(partner):
    assert partner.ask(partner.sign(headers={"kty": "EC", "note": "x" * 600})).status_code == 200
    assert refusal(partner.ask(partner.sign(headers={"kty": "EC", "crit": ["kty"]}))) == (400, "invalid_client")


def test_a_client_id_must_be_the_assertions(partner):
    assert partner.ask(client_id=partner.id).status_code == 200
    assert refusal(partner.ask(client_id=Partner("Lakeside Hospital").id)) == (400, "invalid_client")


def test_an_unknown_or_empty_scope_is_invalid(partner):
    for scope in ("", " ", "all", "system/Cake.read", "system/*.rs all", 'system/"é".rs', "launch patient/*.rs"):
        assert refusal(partner.ask(scope=scope)) == (400, "invalid_scope"), scope
    assert partner.ask(scope="offline_access system/Patient.read").json()["scope"] == "system/Patient.read"


def test_a_client_revokes_its_token(partner):
    token = partner.ask().json()["access_token"]
    assert Client().post("/oauth/revoke", token_request(partner.sign(), token=token), secure=True).status_code == 200
    assert Client().get("/fhir/Patient", headers={"Authorization": f"Bearer {token}"}).status_code == 401


def test_a_malformed_assertion_is_refused(partner):
    def part(value):
        return base64.urlsafe_b64encode(json.dumps(value).encode()).decode().rstrip("=")

    head, body, signature = partner.sign().split(".")
    headers = [[], ["alg"], "alg", 1, {}, {"alg": []}, {"alg": "ES384", "kid": {}}, {"alg": "ES384", "crit": 1}]
    texts = ["x", "a.b.c", "é.é.é", f"{head}.{body}.", f"{head}.{part({'sub': chr(0)})}.{signature}"]
    for signed in [*texts, *(f"{part(one)}.{body}.{signature}" for one in headers)]:
        assert refusal(partner.ask(signed)) == (400, "invalid_client"), signed
    assert refusal(partner.ask(grant_type="password")) == (400, "unsupported_grant_type")


@pytest.mark.parametrize(
    ("asked", "allowed", "left"),
    [
        ("system/Patient.read", "system/*.rs", "system/Patient.read"),
        ("system/*.*", "system/*.read", "system/*.rs"),
        ("system/*.rs", "system/Patient.r system/Claim.cu system/Patient.s", "system/Patient.rs"),
        ("system/Claim.crs", "system/*.r system/Claim.write", "system/Claim.cr"),
        ("system/Claim.rs", "system/Patient.rs", ""),
    ],
)
def test_a_scope_is_narrowed_to_what_is_allowed(asked, allowed, left):
    assert narrowed(asked, allowed.split()) == left.split()


@pytest.mark.parametrize("scope", ["system/*.", "system/*.sr", "user/*.rs"])
def test_what_cannot_be_enforced_is_no_scope(scope):
    with pytest.raises(BadScope):
        narrowed(scope, ["system/*.*"])


def test_scopes_narrow_reads_and_exports(partner):
    assert refusal(partner.ask(scope="system/*.rs system/*.write")) == (400, "invalid_scope")
    narrow, wide = partner.api(scope="system/Observation.rs"), partner.api()
    assert [narrow.get(path).status_code for path in ("Observation", "Condition", "$export?_type=Condition")] == [
        200, 403, 403,
    ]  # fmt: skip
    [weight] = download(narrow, exported(narrow))
    assert (weight["resourceType"], "contained" in weight) == ("Observation", False)
    manifest = exported(wide, "$export?_type=Observation")
    assert "contained" in download(wide, manifest)[0]
    assert [narrow.get(url).status_code for url in (manifest["status"], manifest["output"][0]["url"])] == [403, 403]


@pytest.mark.parametrize("registered", ["system/*.rs", LAB])
def test_a_filter_narrows_reads_and_exports(registered):
    chart = admit(result("sodium", "laboratory", contained=[result("b", "vital-signs")]), result("bmi", "vital-signs"))
    user("partner", chart)
    narrow = Partner(scopes=registered).api(scope="system/Observation.rs" if registered == LAB else LAB)
    for found in (narrow.found("Observation"), download(narrow, exported(narrow))):
        assert [(one["category"][0]["coding"][0]["code"], "contained" in one) for one in found] == [
            ("laboratory", False)
        ]
    assert narrow.get(f"Observation/{chart['bmi']}").status_code == 404


@pytest.mark.parametrize("wider", ["system/Observation.rs", f"{LAB} {LAB.replace('laboratory', 'survey')}"])
def test_a_token_with_a_filter_fetches_no_export_that_was_made_with_a_wider_one(partner, wider):
    narrow, wide = partner.api(scope=LAB), partner.api(scope=wider)
    assert narrow.get(exported(wide)["status"]).status_code == 403
    assert wide.get(exported(narrow)["status"]).status_code == 200


def test_a_filter_on_searching_alone_holds_for_an_export(partner):
    caller = partner.api(scope=f"system/*.r {LAB.replace('.rs', '.s')}")
    assert download(caller, exported(caller)) == []


@pytest.mark.parametrize("scope", ["system/*.rs?category=a", "system/Observation.rs?date=2020", "system/Patient.r?a=b"])
def test_a_filter_that_cannot_be_enforced_is_neither_registered_nor_granted(partner, scope):
    assert refusal(partner.ask(scope=scope)) == (400, "invalid_scope")
    with pytest.raises(AccountError):
        Partner(scopes=scope)


def test_a_scope_gives_nothing_that_the_policy_does_not(partner):
    stranger = Partner("Lakeside Hospital", scopes="system/*.*").api()
    [patient] = partner.api().found("Patient")
    assert (stranger.found("Condition"), stranger.get(f"Patient/{patient['id']}").status_code) == ([], 404)
    assert stranger.client.get("/api/research/datasets").status_code == 401


def test_a_token_is_for_a_registered_purpose():
    chart, partner = admit(), Partner()
    user("partner", chart)
    assert refusal(partner.ask(purpose="BTG")) == (400, "invalid_request")
    partner.api(purpose="TREAT").found("Patient")
    assert (events(chart)[-1].actor, events(chart)[-1].purpose) == (partner.id, "TREAT")


def test_the_rate_limit_is_the_clients_own_and_ends_with_the_minute(monkeypatch):
    partner, other, now = Partner(per_minute=3), Partner("Lakeside Hospital"), clock.now()
    monkeypatch.setattr(clock, "now", lambda: now)
    caller = partner.api()
    assert [caller.get("Patient").status_code for _ in range(2)] == [200, 200]
    over = caller.get("Patient")
    assert (issue(over, 429)["code"], over["Retry-After"]) == ("throttled", "60")
    assert (partner.ask().status_code, other.api().get("Patient").status_code) == (429, 200)
    now += 60_000
    assert caller.get("Patient").status_code == 200


def test_a_key_is_rotated_with_no_gap_and_revoked_at_once(partner):
    new, caller = new_key(), partner.api()
    [old_kid, new_kid] = [read_keys(pem(key))[0]["kid"] for key in (partner.key, new)]

    def statuses():
        keys = {old_kid: partner.key, new_kid: new}
        return [partner.ask(partner.sign(key=key, headers={"kid": kid})).status_code for kid, key in keys.items()]

    partners.add_keys(by=operator(), client=partner.id, keys=read_keys(pem(new)))
    assert (statuses(), caller.get("Patient").status_code) == ([200, 200], 200)
    assert [partner.ask(partner.sign(key=key)).status_code for key in (partner.key, new, new_key())] == [200, 200, 400]
    clients.revoke(by=operator(), client=partner.id, kid=old_kid)
    assert (statuses(), caller.get("Patient").status_code) == ([400, 200], 401)
    clients.revoke(by=operator(), client=partner.id)
    assert statuses() == [400, 400]


def test_a_key_that_is_revoked_while_its_assertion_is_checked_gets_no_token(partner):
    checked = clients.find_client(partner.id)
    clients.revoke(by=operator(), client=partner.id)
    with pytest.raises(ledger.Refused):
        clients.sign_in(checked, ["system/*.rs"], "TREAT", "127.0.0.1")


def test_a_client_that_is_made_staff_gets_no_token(partner):
    change_account(by=operator(), account=Account.objects.get(id=partner.id), role="doctor")
    assert refusal(partner.ask()) == (400, "invalid_client")


def test_a_client_comes_back_from_a_backup(partner):
    frames = [frame for frame in tables.dump() if frame.model == "policies.Client"]
    Registered.objects.all().delete()
    tables.load(frames, apps)
    assert partner.ask().status_code == 200


def test_narrower_terms_and_deactivation_end_tokens(partner):
    caller = partner.api()
    partners.set_terms(by=operator(), client=partner.id, terms=clients.Terms(["TREAT"], ["system/Patient.rs"]))
    assert (caller.get("Patient").status_code, partner.ask().json()["scope"]) == (401, "system/Patient.rs")
    caller = partner.api()
    change_account(by=operator(), account=Account.objects.get(id=partner.id), active=False)
    assert (caller.get("Patient").status_code, refusal(partner.ask())) == (401, (400, "invalid_client"))
