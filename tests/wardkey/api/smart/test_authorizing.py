"""Who gets a code and a token, and when they stop working."""

import base64

import jwt
import pytest
from msgspec import structs

from ehr.oversight.erasure.requests import ask_erasure, erase
from ehr.smart import identity, registry
from ehr.smart.models import AppToken
from policies import clock
from policies.accounts.users import change_account, reset_password
from policies.actors import operator
from policies.oauth.client_keys import read_keys
from tests.apps import BASE, REDIRECT, App, Browser, api_of, error_of, sent_back
from tests.marks import plain
from tests.partner import Partner, assertion, new_key, pem, token_request
from tests.ward import account_of, admit, condition, encounter, events, user
from wardkey.backup import tables

pytestmark = pytest.mark.django_db
OFFLINE = "patient/*.rs offline_access"
INVALID_GRANT = 400, "invalid_grant"


@pytest.fixture
def chart():
    return admit(condition("asthma"), encounter("visit"))


@pytest.fixture
def patient(chart):
    return user("patient", chart)


@pytest.fixture
def app():
    return App()


@pytest.fixture
def wait(monkeypatch):
    def later(seconds):
        moment = clock.now() + seconds * 1000
        monkeypatch.setattr(clock, "now", lambda: moment)

    return later


def works(tokens):
    return api_of(tokens).get("Condition").status_code != 401


def basic(client_id, secret):
    return {"Authorization": "Basic " + base64.b64encode(f"{client_id}:{secret}".encode()).decode()}


def test_a_patient_connects_an_app_and_it_learns_who_they_are(app, chart, patient):
    code = app.code(patient, "openid fhirUser launch/patient patient/*.read profile", request={"nonce": "once"})
    answer = app.exchange(code)
    tokens = answer.json()
    assert (answer["Cache-Control"], answer["Pragma"]) == ("no-store", "no-cache")
    assert (tokens["token_type"], tokens["expires_in"]) == ("Bearer", 3600)
    assert tokens["scope"] == "openid fhirUser launch/patient patient/*.read" and "refresh_token" not in tokens
    assert plain(tokens["patient"]) == chart.id != tokens["patient"]
    found = Browser().get("/fhir/.well-known/openid-configuration").json()
    [key] = jwt.PyJWKSet.from_dict(Browser().get(found["jwks_uri"]).json()).keys
    claims = jwt.decode(tokens["id_token"], key, ["RS256"], audience=app.client_id, issuer=found["issuer"])
    assert (claims["fhirUser"], claims["nonce"]) == (f"{BASE}/Patient/{tokens['patient']}", "once")
    assert api_of(tokens).read("Patient", tokens["patient"])["id"] == tokens["patient"]
    other = App().connect(patient, "openid")
    assert jwt.decode(other["id_token"], options={"verify_signature": False})["sub"] != claims["sub"]
    assert "patient" not in other and api_of(other).get("Patient").status_code == 403
    identity.replace_key(by=operator())
    assert Browser().get(found["jwks_uri"]).json()["keys"][0]["kid"] != key.key_id


def test_fhir_user_is_granted_only_to_someone_who_has_a_resource(app, chart):
    listed, unlisted = user("doctor", chart, practitioner="org-00000000000000aa"), user("nurse", chart)
    claims = jwt.decode(app.connect(listed, "openid fhirUser")["id_token"], options={"verify_signature": False})
    assert plain(claims["fhirUser"]) == f"{BASE}/Practitioner/org-00000000000000aa"
    assert app.connect(unlisted, "openid fhirUser")["scope"] == "openid"


def test_the_request_may_be_a_post_and_leads_through_the_sign_in(app):
    answer = Browser().post("/oauth/authorize", app.request(), follow=True)
    assert answer.redirect_chain[-1][0].startswith("/sign-in/?next=/apps/approve/")


@pytest.mark.parametrize(
    "wrong",
    [
        *(f"{REDIRECT}{tail}" for tail in ("/", "?next=1", "#x", "/../evil")),
        *("https://app.example.evil.example/back", "http://app.example/back", "https://app.example:8443/back", None),
    ],
)
def test_nobody_is_sent_to_a_redirect_that_is_not_registered(app, wrong):
    for more in ({}, {"response_type": "token"}):
        answer = Browser().get("/oauth/authorize", app.request(redirect_uri=wrong, **more))
        assert (answer.status_code, answer.has_header("Location")) == (400, False)


def test_a_native_app_has_its_own_scheme_or_any_port_on_loopback():
    app = App(redirect_urls=("com.example.tracker:/back", "http://127.0.0.1/back", "http://localhost:3000/"))
    expected = {"com.example.tracker:/back": 303, "http://127.0.0.1:50123/back": 303, "http://localhost:3001/": 400}
    expected |= {"http://127.0.0.1:1@evil.example/back": 400, "http://127.0.0.1/back:80": 400}
    asked = {url: Browser().get("/oauth/authorize", app.request(redirect_uri=url)) for url in expected}
    assert {url: answer.status_code for url, answer in asked.items()} == expected


def test_only_an_approved_app_is_known(app):
    waiting = structs.replace(app.registered, client_id="waiting", name="Waiting")
    registry.register(by=user("admin"), app=waiting)
    for client_id in ("waiting", "nobody", "\0é", Partner().id, None):
        assert Browser().get("/oauth/authorize", app.request(client_id=client_id)).status_code == 400


@pytest.mark.parametrize(
    ("changes", "error"),
    [
        ({"aud": "https://elsewhere.example/fhir"}, "invalid_request"),
        ({"aud": None}, "invalid_request"),
        ({"resource": "https://elsewhere.example/fhir"}, "invalid_request"),
        ({"code_challenge_method": "plain"}, "invalid_request"),
        ({"code_challenge_method": None}, "invalid_request"),
        ({"code_challenge": None, "code_challenge_method": None}, "invalid_request"),
        ({"nonce": "n" * 501}, "invalid_request"),
        ({"response_type": "token"}, "unsupported_response_type"),
        ({"prompt": "none"}, "interaction_required"),
        *(({"scope": scope}, "invalid_scope") for scope in ("", None, "all", 'patient/"é".rs', "patient/Cake.rs")),
        ({"scope": "patient/*.rs nonsense"}, "invalid_scope"),
        ({"scope": "openid system/*.rs"}, "invalid_scope"),
        ({"scope": "patient/Observation.rs?date=gt2020"}, "invalid_scope"),
        ({"scope": "patient/*.rs?category=laboratory"}, "invalid_scope"),
        ({"scope": "patient/Observation.rs?category="}, "invalid_scope"),
    ],
)
def test_a_bad_request_goes_back_to_the_app_with_its_state(app, changes, error):
    sent = sent_back(Browser().get("/oauth/authorize", app.request(**changes)))
    assert (sent["error"], sent["state"], "code" in sent) == (error, "s t&a=te", False)


def test_a_request_needs_a_state_and_names_nothing_twice(app):
    assert Browser().get("/oauth/authorize", app.request(aud=["https://elsewhere.example/", BASE])).status_code == 400
    assert sent_back(Browser().get("/oauth/authorize", app.request(state=None)))["error"] == "invalid_request"


def test_a_user_says_no_and_nothing_is_granted(app, patient):
    sent = sent_back(Browser(patient).post(app.approval_url(), {"deny": ""}))
    assert (sent["error"], sent["state"], AppToken.objects.count()) == ("access_denied", "s t&a=te", 0)


def test_an_app_is_only_for_the_users_that_it_is_registered_for(chart, patient):
    for_staff = App(users=("staff",))
    for actor in (patient, user("partner", chart)):
        form = {"allow": "", "parts": 0, "patient": chart.id}
        assert Browser(actor).post(for_staff.approval_url(), form).status_code == 403
    assert not AppToken.objects.exists()


def test_nobody_approves_an_app_for_another_patients_chart(app, chart, patient):
    other = admit(condition("asthma"))
    for actor in (patient, user("doctor", chart)):
        answer = Browser(actor).post(app.approval_url(), {"allow": "", "parts": 0, "patient": other.id})
        assert (answer.status_code, events(other)[-1].outcome) == (404, "deny")
    assert not AppToken.objects.exists()


def test_a_stolen_code_gives_nothing_and_spoils_nothing(app, patient):
    code, thief = app.code(patient), App()
    assert error_of(app.exchange(code, code_verifier=thief.verifier)) == INVALID_GRANT
    assert error_of(app.exchange(code, code_verifier=None)) == (400, "invalid_request")
    assert error_of(thief.exchange(code, code_verifier=app.verifier)) == INVALID_GRANT
    assert error_of(app.exchange(code, redirect_uri=f"{REDIRECT}/other")) == INVALID_GRANT
    assert error_of(app.refresh({"refresh_token": code})) == INVALID_GRANT
    assert not works({"access_token": code})
    tokens = app.exchange(code).json()
    assert error_of(app.exchange(code, code_verifier=thief.verifier)) == INVALID_GRANT
    assert works(tokens)


@pytest.mark.parametrize("seconds", [0, 600])
def test_a_code_that_is_used_twice_ends_what_it_gave(app, chart, patient, wait, seconds):
    tokens = app.exchange(code := app.code(patient, OFFLINE)).json()
    wait(seconds)
    assert error_of(app.exchange(code)) == INVALID_GRANT
    assert not works(tokens) and error_of(app.refresh(tokens)) == INVALID_GRANT
    assert "disconnect-app" in [one.act for one in events(chart)]


def test_a_code_lasts_a_minute_and_a_token_an_hour(app, patient, wait):
    tokens, code = app.connect(patient), app.code(patient)
    wait(60)
    assert error_of(app.exchange(code)) == INVALID_GRANT and works(tokens)
    wait(3540)
    assert not works(tokens)


def test_a_refresh_token_is_replaced_and_an_old_one_ends_the_grant(app, patient, wait):
    first, bystander = app.connect(patient, OFFLINE), app.connect(patient, OFFLINE)
    wait(80 * 86_400)
    second = app.refresh(first).json()
    third = app.refresh(second, client_id=app.client_id).json()
    assert (third["scope"], third["patient"]) == (first["scope"], first["patient"]) and works(third)
    assert not works({"access_token": third["refresh_token"]})
    assert error_of(app.refresh(first)) == INVALID_GRANT
    assert not works(third) and error_of(app.refresh(third)) == INVALID_GRANT
    assert works(bystander := app.refresh(bystander).json())
    wait(10 * 86_400)
    assert error_of(app.refresh(bystander)) == INVALID_GRANT


def test_a_refresh_is_its_own_apps_and_can_only_narrow(app, patient):
    tokens = app.connect(patient, "patient/Condition.rs patient/Encounter.rs offline_access")
    assert error_of(app.refresh(tokens, client_id=App().client_id)) == INVALID_GRANT
    assert error_of(app.refresh(tokens, scope="patient/*.rs")) == (400, "invalid_scope")
    narrow = app.refresh(tokens, scope="patient/Encounter.rs").json()
    assert api_of(narrow).get("Condition").status_code == 403
    assert app.refresh(narrow).json()["scope"] == tokens["scope"]


def test_a_user_who_allows_only_now_gives_no_refresh_token(app, patient):
    tokens = app.connect(patient, OFFLINE, days=0)
    assert (tokens["scope"], "refresh_token" in tokens) == ("patient/*.rs", False)


def test_online_access_ends_with_the_session(app, patient):
    browser = Browser(patient)
    tokens = app.refresh(app.connect(browser, "patient/*.rs online_access")).json()
    browser.post("/sign-out/")
    assert error_of(app.refresh(tokens)) == INVALID_GRANT


def test_tokens_die_with_the_account_and_do_not_come_back_with_it(app, chart):
    doctor = user("doctor", chart)
    tokens, code = app.connect(doctor, OFFLINE, chart=chart), app.code(doctor, chart=chart)
    for active in (False, True):
        change_account(by=operator(), account=account_of(doctor), active=active)
        assert not works(tokens)
        assert error_of(app.refresh(tokens)) == error_of(app.exchange(code)) == INVALID_GRANT


def test_a_new_password_cuts_every_app_off(app, patient):
    tokens = app.connect(patient, OFFLINE)
    reset_password(by=operator(), account=account_of(patient), password="another long passphrase")
    assert not works(tokens) and error_of(app.refresh(tokens)) == INVALID_GRANT


def test_an_erasure_deletes_the_charts_tokens_and_no_backup_has_any(app, chart, patient):
    held = [app.connect(actor, OFFLINE, chart=chart) for actor in (patient, user("doctor", chart))]
    assert {frame.model for frame in tables.dump()} & {"smart.AppToken", "policies.App"} == {"policies.App"}
    ask_erasure(by=operator(), patient=chart.id)
    erase(by=user("privacy-officer"), patient=chart.id)
    assert not AppToken.objects.exists() and not any(map(works, held))


def test_a_narrower_registration_holds_at_once_and_a_removal_ends_all(app, patient):
    tokens = app.connect(patient, OFFLINE)
    narrower = structs.replace(app.registered, scopes=("patient/Encounter.rs", "offline_access"))
    registry.register(by=operator(), app=narrower)
    assert not works(tokens)
    tokens = app.refresh(tokens).json()
    assert tokens["scope"] == "patient/Encounter.rs offline_access"
    registry.remove(by=user("privacy-officer"), app=app.id)
    assert not works(tokens) and error_of(app.refresh(tokens)) == INVALID_GRANT


def test_an_app_with_a_secret_needs_it_and_pkce_too(patient):
    secret, digest = registry.new_secret()
    app = App(secret_digest=digest)
    code, right = app.code(patient, OFFLINE), {"headers": basic(app.client_id, secret), "client_id": None}
    for wrong in ({}, {"client_secret": "wrong"}, {"headers": basic(app.client_id, digest)}):
        assert error_of(app.exchange(code, **wrong)) == (401, "invalid_client")
    assert error_of(app.exchange(code, code_verifier=None, **right)) == (400, "invalid_request")
    tokens = app.exchange(code, **right).json()
    assert error_of(app.refresh(tokens)) == (401, "invalid_client")
    assert works(app.refresh(tokens, client_id=app.client_id, client_secret=secret).json())
    assert error_of(app.ask(grant_type="client_credentials", **right))[1] == "invalid_client"


def test_an_app_with_a_key_signs_and_is_no_backend_service(patient):
    key = new_key()
    app = App(keys=tuple(read_keys(pem(key))))

    def signed(key=key):
        form = token_request(assertion(app.client_id, key))
        return {"client_id": None} | {name: value for name, value in form.items() if name != "grant_type"}

    code = app.code(patient, OFFLINE)
    assert [error_of(app.exchange(code, **one))[1] for one in ({}, signed(new_key()))] == ["invalid_client"] * 2
    assert works(app.refresh(app.exchange(code, **signed()).json(), **signed()).json())
    assert error_of(app.ask(grant_type="client_credentials", **signed())) == (400, "unauthorized_client")


def test_a_doctor_launches_an_app_from_the_chart_with_no_further_page(app, chart):
    browser = Browser(user("doctor", chart))
    launch = app.launch(browser, chart, encounter=chart["visit"])
    assert chart.id not in launch
    url = app.approval_url("launch launch/encounter patient/*.rs", launch=launch)
    tokens = app.exchange(sent_back(browser.get(url))["code"]).json()
    assert (plain(tokens["patient"]), plain(tokens["encounter"])) == (chart.id, chart["visit"])
    assert tokens["need_patient_banner"] is True
    assert api_of(tokens).read("Encounter", tokens["encounter"])["status"] == "finished"
    assert browser.get(url).status_code == 200  # the press of the button approves once
    lasting = app.approval_url("launch patient/*.rs offline_access", launch=app.launch(browser, chart))
    assert browser.get(lasting).status_code == 200


def test_a_launch_is_for_one_user_one_app_and_ten_minutes(app, chart, patient, wait):
    browser = Browser(user("doctor", chart))
    launch = app.launch(browser, chart)
    assert Browser(user("nurse", chart)).get(app.approval_url(launch=launch)).status_code == 400
    assert browser.get(App().approval_url(launch=launch)).status_code == 400
    assert browser.get(app.approval_url(launch="é" + launch)).status_code == 400
    own = Browser(patient)
    assert own.get(app.approval_url(launch=app.launch(own, chart))).status_code == 200  # a patient is always asked
    wait(600)
    assert browser.get(app.approval_url(launch=launch)).status_code == 400


def test_a_launch_takes_no_other_charts_visit_and_no_chart_that_is_closed(app, chart):
    other = admit(encounter("visit"))
    browser, form = Browser(user("doctor", chart, other)), {"app": app.id}
    assert browser.post(f"/patients/{chart.id}/apps/launch/", form | {"encounter": other["visit"]}).status_code == 404
    assert Browser(user("doctor")).post(f"/patients/{chart.id}/apps/launch/", form).status_code == 404


def test_introspection_tells_a_tokens_own_holder_and_the_hospitals_system(app, patient):
    tokens, other = app.connect(patient, f"openid fhirUser {OFFLINE}"), app.connect(patient)
    partner, own = Partner(), Partner("Synthetic General Hospital", role="nurse", scopes="introspect")
    partners, systems = (one.ask().json()["access_token"] for one in (partner, own))

    def asked(bearer, token=tokens["access_token"]):
        return app.ask("introspect", {"Authorization": f"Bearer {bearer}"}, token=token, client_id=None)

    said = asked(systems).json()
    claims = jwt.decode(tokens["id_token"], options={"verify_signature": False})
    assert said == asked(tokens["access_token"]).json()
    assert said.items() >= {"active": True, "client_id": app.client_id, "exp": claims["exp"]}.items()
    assert said.items() >= {name: tokens[name] for name in ("scope", "patient", "need_patient_banner")}.items()
    assert said.items() >= {name: claims[name] for name in ("iss", "sub", "fhirUser")}.items()
    assert asked(systems, partners).json()["client_id"] == asked(partners, partners).json()["client_id"] == partner.id
    unanswered = asked(partners), asked(other["access_token"]), asked(systems, "wka_x"), asked(systems, "é")
    assert [one.json() for one in unanswered] == [{"active": False}] * 4
    assert asked("wk_wrong").status_code == app.ask("introspect", token=tokens["access_token"]).status_code == 401


def test_an_app_gives_up_one_token_or_its_whole_grant(app, patient):
    tokens = app.connect(patient, OFFLINE)
    assert App().ask("revoke", token=tokens["access_token"]).status_code == 400 and works(tokens)
    assert app.ask("revoke", token=tokens["access_token"]).status_code == 200 and not works(tokens)
    assert works(tokens := app.refresh(tokens).json())
    assert [app.ask("revoke", token=tokens["refresh_token"]).status_code for _ in range(2)] == [200, 200]
    assert not works(tokens) and error_of(app.refresh(tokens)) == INVALID_GRANT


def test_only_a_registered_origin_may_call_the_api_and_any_may_find_it(app):
    def allowed(origin, path, method="GET"):
        headers = {"Origin": origin, "Access-Control-Request-Method": "GET"}
        answer = Browser().generic(method, path, headers=headers)
        assert not answer.has_header("Access-Control-Allow-Credentials")
        return answer.get("Access-Control-Allow-Origin")

    own, stranger = "https://app.example", "https://app.example.evil.example"
    for method, path in (("OPTIONS", "/fhir/Patient"), ("GET", "/fhir/Patient"), ("POST", "/oauth/token")):
        assert [allowed(origin, path, method) for origin in (own, stranger, "null")] == [own, None, None]
    assert {allowed(stranger, f"/fhir/{path}") for path in ("metadata", ".well-known/smart-configuration")} == {"*"}
    assert allowed(own, "/sign-in/") is allowed(own, "/oauth/authorize") is None
    registry.remove(by=operator(), app=app.id)
    assert allowed(own, "/fhir/Patient", "OPTIONS") is None


def test_an_app_that_uses_up_its_requests_leaves_its_user_theirs(app, patient, settings, wait):
    browser = Browser(patient)
    api = api_of(app.connect(browser))
    wait(60)
    settings.WARDKEY_REQUESTS_PER_MINUTE = 2
    assert [api.get("Condition").status_code for _ in range(3)] == [200, 200, 429]
    assert browser.get("/my-apps/").status_code == 200


def test_every_scope_that_is_advertised_is_granted(chart):
    found = Browser().get("/fhir/.well-known/smart-configuration", headers={"Accept": "text/html"}).json()
    assert all(url.startswith("https://testserver/") for name, url in found.items() if name.endswith("_endpoint"))
    system = [one for one in found["scopes_supported"] if one.startswith("system/")]
    assert Partner(scopes="system/*.cruds").ask(scope=" ".join(system)).json()["scope"].split() == system
    app, doctor = App(), user("doctor", chart, practitioner="org-00000000000000aa")
    browser, granted = Browser(doctor), set()
    for days in (0, 90):
        request = {"launch": app.launch(browser, chart, encounter=chart["visit"])}
        asked = " ".join(one for one in found["scopes_supported"] if one not in system)
        granted |= {*app.connect(browser, asked, request=request, days=days)["scope"].split()}
    assert granted == {*found["scopes_supported"]} - {*system}
