"""Bulk export: what goes in, who can fetch it, and that the rules are asked again at every step."""

import pytest

from ehr.disclosure.exports import orders, packing
from ehr.disclosure.exports.models import KEPT_MS, Export, Parcel
from ehr.fhir.codec import encode
from ehr.oversight.erasure.requests import ask_erasure, erase
from policies import clock
from policies.accounts.users import change_account
from policies.actors import operator
from policies.wards.relationships import relate
from tests.ward import (
    HIV,
    SSN,
    account_of,
    admit,
    claim,
    condition,
    consent,
    encounter,
    events,
    observation,
    ref,
    user,
    withdraw,
)
from tests.wardkey.api.calling import Api, all_of, api, issue
from tests.wardkey.api.exporting import add_clinic, download, exported, keys, kick_off, moment, unmarked, work
from wardkey.api.bulk import views

pytestmark = pytest.mark.django_db


@pytest.mark.parametrize("role", ["doctor", "partner", "insurer", "patient"])
def test_an_export_holds_what_the_api_gives_the_same_caller(role):
    chart = admit(encounter("visit"), condition("asthma"), condition("hiv", HIV), claim("bill", visit="visit"))
    caller = api(role, chart)
    [patient] = caller.found("Patient")
    everything = caller.found(f"Patient/{patient['id']}/$everything")
    lines = download(caller, exported(caller, "Patient/$export"))
    assert all(one["meta"]["tag"] for one in lines)
    assert len(lines) > 1
    assert unmarked(lines) == unmarked(everything)


def test_the_status_says_wait_and_then_gives_the_manifest():
    doctor = api("doctor", admit(condition("asthma"), observation("weight")))
    status = kick_off(doctor, "$export?_type=Condition&_outputFormat=application/fhir+ndjson")
    waiting = doctor.get(status)
    assert (waiting.status_code, waiting["X-Progress"], waiting["Retry-After"]) == (202, "waiting for a worker", "2")
    work()
    done = doctor.get(status, Accept="application/json")
    assert (done["Content-Type"], "Expires" in done) == ("application/json", True)
    assert [one["type"] for one in done.body["output"]] == ["Condition"]
    assert (done.body["requiresAccessToken"], done.body["error"]) == (True, [])
    assert "_type=Condition" in done.body["request"]


def test_a_patient_export_brings_what_it_cites_and_a_system_export_the_whole_directory():
    doctor = api("doctor", admit(encounter("visit", serviceProvider=ref(f"Organization/{add_clinic()['id']}"))))

    def names(path):
        return {one["name"] for one in download(doctor, exported(doctor, path)) if one["id"].startswith("org-")}

    assert names("Patient/$export") == {"Hill Clinic", "trust"}
    assert names("$export") == {"Hill Clinic", "trust", "uncited"}
    assert names("$export?_type=Encounter") == set()
    assert names("Patient/$export?_type=Organization") == names("$export")


def test_a_group_is_the_patients_with_that_tie():
    chart = admit()
    doctor = api("doctor", chart)
    assert keys(chart, doctor, exported(doctor, "Group/in-care/$export")) == {"p"}
    assert exported(doctor, "Group/referred/$export")["output"] == []
    assert "referred" in issue(doctor.get("Group/1/$export"), 404)["diagnostics"]


def test_one_permitted_patient_does_not_bring_a_second():
    own, unasked, other = admit(), admit(), admit()
    doctor = api("doctor", own, unasked)
    named = [{"name": "patient", "valueReference": ref(f"Patient/{id_}")} for id_ in (own.id, other.id, "nobody")]
    manifest = exported(doctor, "Patient/$export", {"resourceType": "Parameters", "parameter": named})
    assert (keys(own, doctor, manifest), manifest["error"]) == ({"p"}, [])


def test_the_job_asks_when_it_runs():
    chart = admit(condition("asthma"))
    partner = api("partner", chart)
    status = kick_off(partner)
    consent(chart, "deny")
    work()
    manifest = partner.get(status).body
    assert manifest["output"] == []
    assert download(partner, manifest, "error")[0]["issue"][0]["code"] == "suppressed"


def test_a_download_leaves_out_what_was_withheld_since_and_adds_nothing():
    chart, other = admit(condition("asthma"), condition("hiv", HIV)), admit()
    doctor = api("doctor", chart, other)
    manifest = exported(doctor)
    assert keys(chart, doctor, manifest) == {"p", "asthma", "hiv", other.id}
    consent(chart, "deny", categories=("HIV",))
    chart.add(condition("later"))
    assert keys(chart, doctor, manifest) == {"p", "asthma", other.id}
    consent(chart, "deny")
    assert keys(chart, doctor, manifest) == {other.id}
    assert events(chart)[-1].outcome == "deny"


def test_a_download_leaves_out_what_was_labelled_since():
    chart = admit(condition("asthma"))
    partner = api("partner", chart)
    manifest = exported(partner, "$export?_type=Condition")
    assert len(download(partner, manifest)) == 1
    chart.add(condition("asthma", HIV))
    assert download(partner, manifest) == []


def test_a_download_is_logged_with_the_same_kinds_whichever_file_it_is():
    chart = admit(condition("asthma"))
    doctor = api("doctor", chart)
    manifest, before = exported(doctor), len(events(chart))
    download(doctor, manifest)
    logged = events(chart)[before:]
    assert [(one.actor, bool(one.released)) for one in logged] == [(doctor.actor.id, True)] * 2
    assert logged[0].decided.kinds == logged[1].decided.kinds


def test_what_is_stored_is_sealed_and_goes_with_an_erasure():
    chart = admit(condition("asthma"), claim("bill"))
    insurer = api("insurer")
    manifest = exported(insurer)
    assert SSN in encode(download(insurer, manifest)).decode()
    stored = b"".join(bytes(one.sealed) for one in Parcel.objects.filter(owner=chart.id))
    assert stored
    assert not any(word.encode() in stored for word in (SSN, "Quennell", "resourceType"))
    ask_erasure(by=operator(), patient=chart.id)
    erase(by=user("privacy-officer"), patient=chart.id)
    assert (Parcel.objects.filter(owner=chart.id).count(), download(insurer, manifest)) == (0, [])


@pytest.mark.parametrize("org", ["Riverside Clinic", "Lakeside Hospital"])
def test_another_accounts_export_looks_like_none(org):
    chart = admit()
    partner, other = api("partner", chart), api("partner", chart, org=org)
    manifest = exported(partner)
    for method, url in [
        ("GET", manifest["status"]),
        ("GET", manifest["output"][0]["url"]),
        ("DELETE", manifest["status"]),
    ]:
        answer = other.ask(method, url)
        assert answer.status_code == 404
        assert all_of(answer) == all_of(other.ask(method, url.replace(manifest["status"][-32:], "0" * 32)))
    own = exported(other)["status"]
    assert other.get(manifest["output"][0]["url"].replace(manifest["status"], own)).status_code == 404
    assert len(download(partner, manifest)) == 1


def test_an_account_whose_role_has_changed_gets_what_the_new_one_may():
    chart = admit(condition("asthma"))
    doctor = api("doctor", chart)
    manifest = exported(doctor)
    change_account(by=operator(), account=account_of(doctor.actor), role="reception")
    assert keys(chart, doctor, manifest) == {"p"}


def test_an_export_expires_and_its_space_is_freed(monkeypatch):
    doctor = api("doctor", admit())
    manifest = exported(doctor)
    orders.clear_expired()
    assert Parcel.objects.exists()
    later = clock.now() + KEPT_MS
    monkeypatch.setattr(clock, "now", lambda: later)
    doctor = Api(doctor.actor)
    assert [doctor.get(url).status_code for url in (manifest["status"], manifest["output"][0]["url"])] == [404, 404]
    orders.clear_expired()
    assert (Export.objects.count(), Parcel.objects.count()) == (0, 0)


def test_a_deleted_export_is_not_made():
    doctor = api("doctor", admit())
    status = kick_off(doctor)
    assert doctor.ask("DELETE", status).status_code == 202
    with pytest.raises(packing.JobFailed):
        work()
    assert (doctor.get(status).status_code, Parcel.objects.count()) == (404, 0)


def test_a_job_that_starts_again_doubles_nothing(monkeypatch):
    monkeypatch.setattr(packing, "FILE_CHARTS", 2)
    charts = [admit() for _ in range(3)]
    doctor = api("doctor", *charts)
    status = kick_off(doctor)
    packing.pack(doctor.actor, lambda done, total: None, status[-32:])
    work()
    manifest = doctor.get(status).body
    assert len(manifest["output"]) == 2
    assert sorted(one["id"] for one in download(doctor, manifest)) == sorted(chart.id for chart in charts)


def test_a_file_that_is_cut_short_does_not_parse(monkeypatch):
    def failing(*_):
        yield b"{}\n"
        raise OSError

    doctor = api("doctor", admit())
    url = exported(doctor)["output"][0]["url"]
    monkeypatch.setattr(views, "fetch_file", failing)
    sent = iter(doctor.client.get(url).streaming_content)
    assert (next(sent), next(sent)[:7]) == (b"{}\n", b"Wardkey")


def test_since_gives_what_was_written_and_nothing_else():
    chart = admit(condition("old"), condition("edited"))
    doctor = api("doctor", chart)
    moment()
    since = exported(doctor)["transactionTime"]
    assert exported(doctor, f"$export?_since={since}")["output"] == []
    chart.add(condition("new"), condition("edited", onsetDateTime="2020"))
    consent(chart, "deny", user("nurse"))
    assert keys(chart, doctor, exported(doctor, f"$export?_since={since}")) == {"new", "edited"}


def test_since_gives_an_old_chart_that_came_into_reach():
    chart, doctor = admit(condition("old")), api("doctor", admit())
    since = moment()
    relate(by=operator(), account=account_of(doctor.actor), patients=[chart.id])
    assert keys(chart, doctor, exported(doctor, f"$export?_since={since}")) == {"p", "old"}


@pytest.mark.parametrize("hidden_at_first", [True, False])
def test_since_gives_an_old_record_that_was_hidden_at_any_time_since(hidden_at_first):
    chart = admit(condition("asthma", subject={"reference": "Patient/p"}), condition("hiv", HIV))
    doctor = api("doctor", chart)
    since = moment()
    refusal = consent(chart, "deny", categories=("HIV",))
    since = moment() if hidden_at_first else since
    moment()
    withdraw(refusal)
    assert "hiv" in keys(chart, doctor, exported(doctor, f"$export?_since={since}"))
    assert exported(doctor, f"$export?_since={moment()}")["output"] == []


def test_since_gives_what_a_new_role_shows():
    chart, caller = admit(claim("bill")), api("reception")
    since = moment()
    change_account(by=operator(), account=account_of(caller.actor), role="billing")
    assert keys(chart, caller, exported(caller, f"$export?_since={since}")) == {"p", "bill"}


@pytest.mark.parametrize(
    "query", ["_type=Nothing", "_type=", "_since=soon", "_outputFormat=csv", "_typeFilter=Condition", "patient=1"]
)
def test_what_is_not_understood_starts_nothing(query):
    assert query.partition("=")[0] in issue(api("doctor").get(f"Patient/$export?{query}"), 400)["diagnostics"]
    assert not Export.objects.exists()


def test_too_many_at_once_are_refused_until_one_is_deleted():
    doctor = api("doctor")
    started = [kick_off(doctor) for _ in range(orders.MOST_UNDER_WAY)]
    assert issue(doctor.get("$export"), 429)["code"] == "throttled"
    doctor.ask("DELETE", started[0])
    kick_off(doctor)
