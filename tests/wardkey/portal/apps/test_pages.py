"""Registering apps on the page and with the command, and what a patient is told of theirs."""

import io
import json
import re

import pytest
from django.core.management import CommandError, call_command

from ehr.smart import registry
from policies import ledger
from policies.accounts.users import AccountError, change_account
from policies.actors import operator
from tests import ward
from tests.apps import REDIRECT, App, Browser, api_of, registration
from tests.partner import new_key, pem
from tests.ward import admit, condition, user
from tests.wardkey.verifier.logs import check, events_of, exported, forged, messages
from wardkey import installation

pytestmark = pytest.mark.django_db
FORM = {"name": "Growth <b>chart</b>", "users": "staff", "redirect_urls": REDIRECT, "scopes": "patient/*.rs"}


def words(answer):
    assert answer.status_code == 200
    return " ".join(re.sub(r"<[^>]+>", " ", answer.text).replace("&#x27;", "'").split())


def only_request(by):
    [listed] = [one for one in registry.list_apps(by=by) if one.waiting]
    return listed.waiting, {"answer": "approve", "request": listed.request}


def test_an_administrators_app_works_once_an_officer_has_approved_it():
    admin, officer = user("admin"), user("privacy-officer")
    page = Browser(admin).post("/administration/apps/new/", FORM | {"proof": "secret"})
    secret, (app, approval) = re.search(r'id="client-secret">(.+?)<', page.text)[1], only_request(admin)
    url = f"/administration/apps/{app.id}/"
    assert "<b>chart" not in page.text and secret not in Browser(admin).get(url).text
    assert Browser(admin).post(url, approval).status_code == 404 and registry.find_app(app.client_id) is None
    assert "See the whole record" in words(Browser(officer).get(url))
    assert Browser(officer).post(url, approval).status_code == 302 and registry.find_app(app.client_id) == app
    assert check(exported()).ok


def test_a_change_waits_and_an_approval_covers_only_what_the_officer_saw():
    admin, officer, app = Browser(user("admin")), user("privacy-officer"), App(users=("staff",))
    url, before = f"/administration/apps/{app.id}/", registry.find_app(app.client_id)
    admin.post(f"{url}change/", FORM | {"proof": "same"})
    _, seen = only_request(officer)
    admin.post(f"{url}change/", FORM | {"proof": "same", "redirect_urls": "https://elsewhere.example/"})
    assert "changed in the meantime" in words(Browser(officer).post(url, seen))
    assert "Redirect URLs Changed https://elsewhere.example/" in words(Browser(officer).get(url))
    Browser(officer).post(url, only_request(officer)[1] | {"answer": "decline"})
    assert (registry.find_app(app.client_id), registry.count_waiting()) == (before, 0)


def test_nobody_approves_their_own_request_and_replay_shows_one_who_skips_approval():
    admin = user("admin")
    registry.register(by=admin, app=(app := registration()))
    log = events_of(exported())
    log[-1]["changes"][0]["status"] = "approved"
    assert "needs an officer's approval" in messages(check(forged(log)))
    change_account(by=operator(), account=ward.account_of(admin), role="privacy-officer")
    with pytest.raises(ledger.Refused, match="their own request"):
        registry.answer(by=admin, app=app.id, request=only_request(admin)[1]["request"], approve=True)


@pytest.mark.parametrize(
    ("terms", "cause"),
    [
        *(({"redirect_urls": (url,)}, "starts with https") for url in ("http://app.example/", "javascript:alert(1)")),
        *(({"redirect_urls": (url,)}, "starts with https") for url in ("https://a@app.example/", "https://a;b/", "/x")),
        *(({"redirect_urls": (url,)}, "one whole address") for url in ("https://*.example/", "https://a.example/#b")),
        ({"redirect_urls": ()}, "redirect URLs"),
        ({"launch_url": "com.example.app:/launch"}, "a launch URL starts"),
        ({"scopes": "system/*.rs"}, "a program that has no user"),
        ({"scopes": "patient/Cake.rs"}, "no resource type Cake"),
        ({"scopes": "patient/Observation.rs?colour=red"}, "'colour' is not one of Observation's"),
        ({"name": "TAKEN"}, "another app has the name"),
        ({"name": "\u202eevil"}, "control characters"),
    ],
)
def test_a_bad_registration_is_refused_with_its_cause(terms, cause):
    App(name="Taken")
    with pytest.raises(AccountError, match=cause):
        registry.register(by=operator(), app=registration(**terms))
    assert len(registry.approved()) == 1


def test_the_command_adds_changes_lists_and_removes(tmp_path, monkeypatch):
    monkeypatch.setattr(installation, "check", lambda: None)

    def wardkey(*arguments):
        call_command("app", *map(str, arguments), stdout=(out := io.StringIO()))
        return json.loads(out.getvalue()) if "--json" in arguments else out.getvalue()

    made = wardkey("add", "Diary", "--for", "patients", "--redirect", REDIRECT, "--secret", "--json")
    assert (made["authentication"], len(made["client_secret"])) == ("secret", 43)
    assert made["scopes"] == ["launch/patient", "openid", "fhirUser", "patient/*.rs"]
    (tmp_path / "public.pem").write_text(pem(new_key()))
    wardkey("change", "diary", "--key", tmp_path / "public.pem", "--scope", "openid offline_access")
    [listed] = wardkey("list", "--json")["apps"]
    assert (listed["authentication"], listed["scopes"]) == ("key", ["openid", "offline_access"])
    assert (listed["client_id"], listed["redirect_urls"]) == (made["client_id"], [REDIRECT])
    wardkey("remove", made["client_id"])
    with pytest.raises(CommandError, match="there is no app 'Diary'"):
        wardkey("remove", "Diary")


def test_the_approval_page_says_in_plain_words_what_the_app_gets():
    app, patient = App(maker="Acme Wellness"), user("patient", admit())
    scope = (
        "patient/Patient.r patient/Observation.cruds?category=vital-signs patient/MedicationRequest.rs offline_access"
    )
    page = Browser(patient).get(app.approval_url(scope))
    for sentence in (
        f"Let {app.name} use your record? It is run by Acme Wellness, at https://app.example",
        "See personal details. That includes your address, and national ids",
        "See test results and measurements, but only where the category is vital signs",
        "See prescriptions",
        "For 3 months",
    ):
        assert sentence in words(page)
    assert "patient/" not in words(page) and page.context["form"]["categories"].value() is None
    assert "Tick at least one" in words(Browser(patient).post(app.approval_url(scope), {"allow": "", "days": 0}))


def test_a_patient_sees_each_app_and_what_it_read_and_cuts_one_off():
    chart = admit(condition("asthma"))
    patient, proxy, doctor = (
        user("patient", chart),
        user("proxy", chart, name="Rosa"),
        user("doctor", chart, name="Dr Lee"),
    )
    diary, carer, growth = App(name="Diary"), App(name="Carer"), App(name="Growth")
    apis = {
        diary: api_of(diary.connect(patient, "patient/Condition.rs", categories=["PSY"])),
        carer: api_of(carer.connect(proxy)),
        growth: api_of(growth.connect(doctor, chart=chart)),
    }
    for app, path in ((diary, "Condition"), (diary, "Condition"), (growth, "Observation")):
        apis[app].found(path)
    browser, url = Browser(patient), f"/patients/{chart.id}/apps/"
    page = words(browser.get(url))
    assert "Diary Connected by You It may See diagnoses Sensitive topics Mental health" in page
    assert "Diary For you Diagnoses 2" in page and "Growth For Dr Lee Test results and measurements 1" in page
    assert "Diary" not in words(Browser(proxy).get(url)).partition("Open an app")[0]
    assert "A proxy connected an app" in words(browser.get("/notifications/"))
    log = words(browser.get(f"/patients/{chart.id}/privacy/log/?show=all"))
    assert "The app Diary, for you" in log and "The app Growth, for Dr Lee" in log and "Connected the app Carer" in log

    def cut_off(by, app, account):
        form = {"app": app.id, "account": account.id, "patient": chart.id}
        return Browser(by).post("/my-apps/cut-off/", form).status_code, apis[app].get("Condition").status_code

    assert cut_off(proxy, diary, patient) == cut_off(patient, growth, doctor) == (404, 200)
    assert cut_off(patient, diary, patient) == cut_off(patient, carer, proxy) == (302, 401)
    assert cut_off(doctor, growth, doctor) == (302, 401)
    page = words(browser.get(url))
    assert "No app is connected" in page and "Diary For you Diagnoses 3" in page
    assert check(exported()).ok
