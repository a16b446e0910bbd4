"""What an app gets: no more than its user, its scopes and the ticked categories allow, and the log replays that."""

import io
from itertools import combinations

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from ehr import gate
from ehr.disclosure.tracing import trace, trace_own
from ehr.fhir.codec import encode
from ehr.smart import tokens as stored_tokens
from ehr.workflows.emergency import break_glass
from policies import ledger
from policies.actors import operator
from policies.ledger import reconciling
from policies.models import Grant
from tests import ward
from tests.apps import App, Browser, api_of
from tests.marks import plain, unmarked
from tests.ward import admit, concept, condition, encounter, events, note, observation, ref, user
from tests.wardkey.api.calling import Api, issue, resources
from tests.wardkey.verifier.logs import check, events_of, exported, forged, messages

pytestmark = pytest.mark.django_db
CATEGORY = "http://terminology.hl7.org/CodeSystem/observation-category"
LAB, VITALS = (f"Observation.rs?category={CATEGORY}|{code}" for code in ("laboratory", "vital-signs"))
ALL = list(ward.SENSITIVE)


def result(key, category, day=1, **more):
    when = f"2023-05-{day:02}T09:00:00Z"
    return observation(key, category=[concept(CATEGORY, category, category)], effectiveDateTime=when, **more)


def restricted(level):
    return {"security": [{"system": "http://terminology.hl7.org/CodeSystem/v3-Confidentiality", "code": level}]}


@pytest.fixture
def app():
    return App()


@pytest.fixture
def chart():
    results = result("sodium", "laboratory", 1), result("weight", "vital-signs", 2), result("urea", "laboratory", 3)
    diagnoses = [condition(name, code) for name, code in ward.SENSITIVE.items()]
    return admit(encounter("visit"), condition("asthma"), *diagnoses, *results)


def everything(api, chart):
    answer = api.get(f"Patient/{chart.id}/$everything")
    return chart.keys_of(resources(unmarked(answer.body)))


def test_a_sensitive_category_goes_only_if_it_is_ticked(chart):
    chart.add(note("letter"), condition("marked", meta=restricted("R")), condition("secret", meta=restricted("V")))
    patient, choice = user("patient", chart), ward.consent(chart, "deny", user("nurse"), categories=("HIV",))
    ordinary = {"p", "visit", "asthma", "sodium", "weight", "urea"}
    for ticked in ([], ["HIV"], ["PSY", "SEX"], ALL[1:]):
        assert everything(api_of(App().connect(patient, categories=ticked)), chart) == ordinary | {*ticked}
    whole = everything(api_of(App().connect(patient, categories=ALL)), chart)
    assert whole == everything(Api(patient), chart) == {*chart.ids, choice}


def test_the_log_is_an_apps_only_with_every_category(chart):
    patient = user("patient", chart)
    answers = [api_of(App().connect(patient, categories=ticked)).get("AuditEvent") for ticked in (ALL[1:], ALL)]
    assert [one.status_code for one in answers] == [404, 200]


def test_what_is_kept_from_an_app_changes_none_of_its_answers(app):
    """Two charts differ only in records that the app may not get."""
    shown = result("sodium", "laboratory", 1), result("urea", "laboratory", 5), condition("asthma")
    hidden = [result(f"weight-{day}", "vital-signs", day) for day in range(1, 9)]
    hidden += [condition("hiv", ward.HIV), result("viral-load", "laboratory", 3, code=ward.HIV)]
    paths = ["Observation", "Observation?_summary=count", "Condition?_summary=count", "Condition?code=86406008"]
    paths += [
        "Observation?patient={}&_sort=-date&_count=1",
        "Observation?category=vital-signs",
        "Patient/{}/$everything",
    ]
    paths += ["Observation/$lastn?patient={}&category=laboratory,vital-signs"]
    paths += ["Patient?_id={}&_revinclude=Observation:patient", "Observation?category:not=laboratory&_summary=count"]

    def answers(chart):
        patient = user("patient", chart)
        assert len(Api(patient).found("Observation")) >= 2  # the patient's own view is made first
        api = api_of(app.connect(patient, f"patient/Patient.rs patient/Condition.rs patient/{LAB}"))
        said = []
        for path in paths * 2:  # the second time, from the view
            for page in api.pages(path.format(chart.id)):
                said.append((path, page.get("total"), chart.keys_of(one["resource"] for one in page.get("entry", ()))))
        return said

    without = answers(admit(*shown))
    assert answers(admit(*shown, *hidden)) == without
    assert ("Observation", 2, {"sodium", "urea"}) in without


def test_a_summary_says_no_known_allergy_only_to_an_app_whose_scopes_leave_none_out(app):
    chart = admit(ward.allergy("nka", code=ward.snomed("716186003", "No known allergy")))
    doctor, said = user("doctor", chart), []
    for allergies in ("AllergyIntolerance.rs", "AllergyIntolerance.rs?clinical-status=active"):
        api = api_of(app.connect(doctor, f"patient/Patient.rs patient/{allergies}", chart=chart))
        said.append("No known" in api.get(f"Patient/{chart.id}/$summary").text)
    assert said == [True, False]


def test_a_granular_scope_holds_for_each_record_as_it_changes(app, chart):
    patient = user("patient", chart)
    api, both = (api_of(app.connect(patient, one)) for one in (f"patient/{LAB}", f"patient/{LAB} patient/{VITALS}"))
    assert chart.keys_of(both.found("Observation")) == {"sodium", "weight", "urea"}
    assert chart.keys_of(api.found("Observation")) == {"sodium", "urea"}
    chart.add(result("urea", "vital-signs"), result("weight", "laboratory"))
    assert chart.keys_of(api.found("Observation")) == {"sodium", "weight"}
    weight, urea = (f"Observation/{chart[key]}" for key in ("weight", "urea"))
    paths = weight, f"{weight}/_history/1", urea, f"{urea}/_history"
    assert [api.get(path).status_code for path in paths] == [200, 404, 404, 404]
    assert api.found(f"Observation?_id={chart['urea']}") == []


def test_a_contained_record_is_held_to_a_granular_scope_too(app):
    inner = [result("a", "laboratory"), result("b", "vital-signs")]
    chart = admit(result("panel", "laboratory", contained=inner))
    [panel] = api_of(app.connect(user("patient", chart), f"patient/{LAB}")).found("Observation")
    assert [one["id"] for one in panel["contained"]] == ["a"]


def test_a_contained_record_outside_a_granular_scope_survives_the_apps_update(app):
    chart = admit(result("panel", "laboratory", contained=[result("b", "vital-signs")]))
    doctor = user("doctor", chart)
    api = api_of(app.connect(doctor, "patient/" + LAB.replace(".rs", ".rus"), chart=chart))
    [panel] = api.found("Observation")
    assert ("contained" in panel, api.put(panel | {"status": "corrected"}).status_code) == (False, 200)
    assert [one["id"] for one in Api(doctor).read("Observation", chart["panel"])["contained"]] == ["b"]


def test_a_new_contained_record_takes_nothing_of_a_filtered_one_that_had_its_id(app):
    fee = [{"url": "urn:fee", "valueMoney": {"value": ward.CHARGE}}]  # which a doctor does not see
    chart = admit(result("panel", "laboratory", contained=[result("b", "vital-signs", extension=fee)]))
    api = api_of(app.connect(user("doctor", chart), "patient/" + LAB.replace(".rs", ".rus"), chart=chart))
    [panel] = api.found("Observation")
    assert api.put(panel | {"contained": [result("b", "laboratory", subject=panel["subject"])]}).status_code == 200
    new, filtered = Api(user("patient", chart)).read("Observation", chart["panel"])["contained"]
    assert (new["id"], new.get("extension"), filtered.get("extension")) == ("b", None, fee)


def test_a_filter_is_tested_on_what_the_user_sees_and_not_on_a_hidden_value(app):
    chart = admit(ward.coverage("plan", identifier=[{"system": ward.SSN_SYSTEM, "value": ward.SSN}]))
    clerk = user("reception")
    assert len(api_of(app.connect(clerk, "patient/Coverage.rs?status=active", chart=chart)).found("Coverage")) == 1
    assert api_of(app.connect(clerk, f"patient/Coverage.rs?identifier={ward.SSN}", chart=chart)).found("Coverage") == []


def test_scopes_are_cut_down_to_the_registration_the_role_and_the_users_ticks(chart):
    patient, app = user("patient", chart), App(f"patient/{LAB} patient/Condition.cruds patient/Encounter.read")
    granted = app.connect(patient, "patient/*.* user/Patient.rs offline_access")["scope"]
    assert granted == f"patient/{LAB} patient/Condition.read patient/Encounter.read"
    assert app.connect(patient, "patient/*.rs", parts=[1])["scope"] == "patient/Condition.rs"


def test_patient_scopes_reach_no_other_patient_of_the_same_doctor(app, chart):
    other = admit(condition("asthma"), result("weight", "vital-signs"))
    doctor, before = user("doctor", chart, other), len(events(other))
    api = api_of(app.connect(doctor, "patient/*.cruds", chart=chart))
    assert chart.keys_of(api.found("Patient")) == {"p"} and len(api.found("Observation")) == 3
    assert len(events(other)) == before
    for path in (f"Patient/{other.id}", f"Condition/{other['asthma']}", f"Patient/{other.id}/$everything"):
        assert (api.get(path).status_code, events(other)[-1].outcome, events(other)[-1].app) == (404, "deny", app.id)
    assert api.found(f"Condition?patient={other.id}") == api.found(f"Patient?_id={other.id}") == []
    assert api.post("Observation", observation("new", subject=ref(f"Patient/{other.id}"))).status_code == 403
    assert check(exported()).ok


def test_user_scopes_reach_every_chart_and_patient_scopes_add_to_one(app, chart):
    other, closed = (admit(condition("asthma"), result("sodium", "laboratory"), result("w", "survey")) for _ in "ab")
    api = api_of(app.connect(user("doctor", chart, other), f"user/{LAB} patient/*.rs", chart=chart))
    found = {plain(one["id"]) for one in api.found("Observation")}
    assert found == {chart["sodium"], chart["weight"], chart["urea"], other["sodium"]}
    assert api.found(f"Condition?patient={other.id}") == api.found(f"Observation?patient={closed.id}") == []
    assert api.get(f"Patient/{other.id}").status_code == 404 and len(api.found("Patient")) == 1


def test_a_proxys_app_gets_one_chart_and_no_category_that_the_proxy_lacks(app, chart):
    other = admit(condition("asthma"))
    proxy = user("proxy", chart, other)
    assert "Whose record" in Browser(proxy).get(app.approval_url("user/*.rs")).text
    api = api_of(app.connect(proxy, "user/*.rs", chart=chart, categories=ALL))
    assert chart.keys_of(api.found("Condition")) == {"asthma"}


@pytest.mark.parametrize("role", ["doctor", "reception", "billing", "patient"])
def test_with_every_scope_an_app_gets_just_what_its_user_does(app, chart, role):
    chart.add(ward.claim("bill"), ward.coverage("plan"), note("letter", f"SSN {ward.SSN}"))
    actor, path = user(role, chart), f"Patient/{chart.id}/$everything"
    ward.consent(chart, "deny", actor, categories=("HIV",))
    api = api_of(app.connect(actor, "user/*.rs", **{"categories": ALL} if role == "patient" else {}))
    theirs, own = (unmarked(one.get(path).body)["entry"] for one in (api, Api(actor)))
    assert theirs == own and own


def test_a_withdrawn_consent_and_a_new_refusal_hold_on_the_next_request(app, chart):
    proxy, doctor = user("proxy", chart), user("doctor", chart)
    opened = ward.consent(chart, "permit", proxy, categories=("HIV",))
    for_proxy = api_of(app.connect(proxy, categories=ALL))
    for_doctor = api_of(app.connect(doctor, chart=chart))
    assert all("HIV" in chart.keys_of(api.found("Condition")) for api in (for_proxy, for_doctor))
    ward.withdraw(opened)
    ward.consent(chart, "deny", doctor, categories=("HIV",))
    for api in (for_proxy, for_doctor):
        assert "HIV" not in chart.keys_of(api.found("Condition"))
        assert api.get(f"Condition/{chart['HIV']}").status_code == 404


def test_an_app_writes_within_its_granular_scope(app, chart):
    doctor = user("doctor", chart)
    tokens = app.connect(doctor, f"patient/Observation.cruds?category={CATEGORY}|vital-signs", chart=chart)
    api, own = api_of(tokens), {"subject": ref(f"Patient/{tokens['patient']}")}
    made = api.post("Observation", result("new", "vital-signs", **own))
    assert (made.status_code, [one.app for one in events(chart) if one.act == "write"][-1]) == (201, app.id)
    assert api.post("Observation", result("new", "laboratory", **own)).status_code == 403
    assert api.put(made.body | {"category": result("", "laboratory")["category"]}).status_code == 404
    sodium = Api(doctor).read("Observation", chart["sodium"])
    assert api.put(sodium | {"category": made.body["category"]}).status_code == 404
    assert api.ask("DELETE", f"Observation/{chart['sodium']}").status_code == 404
    assert api.put(made.body | {"status": "amended"}).status_code == 200
    assert api.ask("DELETE", f"Observation/{made.body['id']}").status_code == 204
    assert check(exported()).ok


def test_an_app_that_may_only_create_does_so(app, chart):
    api = api_of(app.connect(user("doctor", chart), "patient/Observation.c", chart=chart))
    made = observation("new", subject=ref(f"Patient/{chart.id}"), encounter=ref(f"Encounter/{chart['visit']}"))
    assert [api.post("Observation", made).status_code, api.get("Observation").status_code] == [201, 403]


def test_an_app_changes_no_consent_exports_nothing_and_breaks_no_glass(app, chart):
    officer, doctor, stranger = user("privacy-officer"), user("doctor", chart), admit()
    copy = Api(officer).read("Consent", ward.consent(chart, "deny", categories=("HIV",)))
    assert app.connect(officer, "user/*.cruds")["scope"] == "user/*.rs"
    assert api_of(app.connect(officer, "user/*.cruds")).put(copy | {"status": "inactive"}).status_code == 403
    tokens = app.connect(doctor, "user/*.cruds")
    api, reason = api_of(tokens), {"resourceType": "Parameters", "parameter": [{"name": "reason", "valueString": "x"}]}
    for path in ("Patient/$export", "Patient/$patient-export", "Group/in-care/$group-export"):
        assert "for a backend service" in issue(api.get(path), 403)["diagnostics"]
    assert api.post(f"Patient/{stranger.id}/$break-glass", reason).status_code == 403
    assert [api.client.get(path).status_code for path in ("/api/research/datasets", "/scim/v2/Users")] == [401, 401]
    with pytest.raises(gate.Refused, match="an app may not"):
        break_glass(by=stored_tokens.bearer_of(tokens["access_token"]), patient=stranger.id, reason="Found unconscious")


def test_emergency_access_passes_only_to_an_app_that_is_opened_on_that_chart(app, chart):
    doctor = user("doctor")
    roaming = api_of(app.connect(doctor, "user/*.rs"))
    ward.break_glass(doctor, chart)
    assert roaming.get(f"Patient/{chart.id}").status_code == 404
    assert api_of(app.connect(doctor, chart=chart)).get(f"Patient/{chart.id}").status_code == 200
    assert (events(chart)[-1].purpose, check(exported()).ok) == ("BTG", True)


def test_a_read_through_an_app_takes_no_more_statements_than_the_users_own(app, chart):
    patient = user("patient", chart)

    def statements(api):
        api.get(path := f"Observation?patient={chart.id}&_sort=-date")
        with CaptureQueriesContext(connection) as made:
            assert api.get(path).status_code == 200
        return len(made)

    assert statements(api_of(app.connect(patient, f"patient/{LAB}"))) == statements(Api(patient))


def test_a_copy_traces_to_the_app_by_its_ids_or_by_its_reference(app, chart):
    patient, other = user("patient", chart), App()
    copies = {one.name: api_of(one.connect(patient)).get("Condition") for one in (app, other)}
    for name, answer in copies.items():
        [match] = trace(by=operator(), copy=io.BytesIO(answer.content))
        assert (match.recipient, [one.account.id for one in match.disclosures]) == (name, [patient.id])
        for part in (encode(answer.body), plain(answer.text).encode()):  # less the reference, and less the ids
            assert [one.recipient for one in trace_own(by=patient, patient=chart.id, copy=io.BytesIO(part))] == [name]


def test_the_log_names_neither_the_apps_client_id_nor_a_filter(app, chart):
    api_of(app.connect(user("patient", chart), f"patient/{LAB}")).found("Observation")
    log = b"".join(exported()).decode()
    assert app.id in log and not any(word in log for word in (app.client_id, app.name, "app.example", "category="))


class TestReplay:
    @pytest.fixture
    def log(self, app, chart):
        patient = user("patient", chart)
        ward.consent(chart, "deny", user("nurse"), categories=("PSY",))
        api = api_of(app.connect(patient, "patient/Condition.rs", categories=["HIV"]))
        assert len(api.found(f"Condition?patient={chart.id}")) == 2
        lines = exported()
        assert check(lines).ok
        return events_of(lines)

    @staticmethod
    def granted(log):
        return next(one for one in log if one["act"] == "grant-app")["changes"][0]

    def test_a_read_of_more_than_was_granted_shows(self, log):
        for change, fault in (
            ({"withheld": ["R", "V", "c0", "c1", "c2", "c3", "c4"]}, "which the rules deny"),
            ({"in_context": {"reads": ["allergy"]}}, "outside the app's scopes"),
            ({"patient": "0" * 16}, "which the rules deny"),
            ({"end": 1}, "no grant in force"),
            ({"account": "operator"}, "no grant in force"),
        ):
            original = dict(grant := self.granted(log))
            grant |= change
            assert fault in messages(check(forged(log))), change
            grant |= original

    def test_a_read_after_the_grant_or_the_app_has_ended_shows(self, log, app):
        last, registered = log.pop(), next(one for one in reversed(log) if one["act"] == "register-app")
        ended = registered | {"time": last["time"], "act": "end-grant"}
        ended["changes"] = [{"is": "grant-ended", "id": self.granted(log)["id"]}]
        removed = registered | {"time": last["time"], "changes": [registered["changes"][0] | {"status": "removed"}]}
        assert check(forged([*log, last, ended, removed])).ok
        for before in (ended, removed):
            assert "no grant in force" in messages(check(forged([*log, before, last])))

    def test_a_grant_that_is_widened_in_the_database_shows_in_replay_and_is_put_right(self, app, chart):
        api = api_of(app.connect(user("patient", chart)))
        row = Grant.objects.get()
        Grant.objects.update(text=row.text.partition(',"withheld"')[0] + "}")
        assert len(api.found("Condition")) == 6
        assert "which the rules deny" in messages(check(exported()))
        assert [one.what for one in reconciling.rebuild(by=operator(), progress=lambda *_: None)] == ["grant to an app"]
        assert len(api.found("Condition")) == 1

    def test_a_cut_off_holds_though_a_token_is_put_back(self, app, chart):
        patient = user("patient", chart)
        actor = stored_tokens.bearer_of(app.connect(patient)["access_token"])
        Browser(patient).post("/my-apps/cut-off/", {"app": app.id, "account": patient.id, "patient": chart.id})
        with pytest.raises(ledger.Refused, match="no grant in force"):
            gate.read(actor, gate.Search(chart.id))
        assert check(exported()).ok


def test_a_narrower_approval_ends_a_wider_one_and_no_other(app, chart):
    patient = user("patient", chart)
    for first, second in combinations((["HIV", "PSY"], ["HIV"], []), 2):
        wide = app.connect(patient, categories=first)
        narrow, again = (app.connect(patient, categories=second) for _ in range(2))
        assert [api_of(one).get("Condition").status_code for one in (wide, narrow, again)] == [401, 200, 200]


@pytest.mark.parametrize("choice", [{"parts": [0]}, {"days": 0}])
def test_a_narrower_approval_ends_an_earlier_one_whose_code_is_still_unspent(app, chart, choice):
    patient, asked = user("patient", chart), f"patient/{LAB} patient/{VITALS} offline_access"
    code = app.code(patient, asked)
    app.connect(patient, asked, **choice)
    assert app.exchange(code).status_code == 400


@pytest.mark.parametrize("choice", [{"parts": [0]}, {"days": 0}])
def test_turning_down_a_kind_of_record_or_lasting_access_ends_the_approvals_that_gave_it(app, chart, choice):
    patient, asked = user("patient", chart), f"patient/{LAB} patient/{VITALS} offline_access"
    others = App().connect(patient, asked)
    wide, narrow, again = app.connect(patient, asked), *(app.connect(patient, asked, **choice) for _ in range(2))
    statuses = [api_of(one).get("Observation").status_code for one in (wide, narrow, again, others)]
    assert (statuses, app.refresh(wide).status_code, check(exported()).ok) == ([401, 200, 200, 200], 400, True)
