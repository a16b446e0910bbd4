"""The policy's forms, the officer's explanations and the labelling pages."""

import json
import re
from html import unescape

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.utils.timezone import localdate
from msgspec.structs import replace

from ehr import gate
from ehr.consent.drafting import Named
from ehr.jobs.models import Job
from policies.actors import operator
from policies.editing import versions
from policies.engine import default_policy
from tests import ward
from tests.ehr.oversight.test_relabelling import DOCUMENT, work
from tests.marks import REFERENCE

pytestmark = pytest.mark.django_db


@pytest.fixture
def client_for(client_of):
    return lambda actor: client_of(ward.account_of(actor).username)


@pytest.fixture
def officer(client_for):
    return client_for(ward.user("privacy-officer"))


def words(response):
    assert response.status_code == 200
    return " ".join(unescape(re.sub(r"<[^>]+>", " ", response.text)).split())


def send(client, url, **changes):
    """The page's form as it was shown, but for `changes`."""
    form = client.get(url).context["form"]
    shown = {field.name: field.value() for field in form if field.value() not in (None, False)}
    return client.post(url, shown | changes, follow=True)


def act(client, action, code=None):
    code = code or client.get("/policy/changes/").context["draft"]["code"]
    return words(client.post("/policy/changes/", {"do": action, "code": code}, follow=True))


def in_force():
    return versions.current_policy(by=operator()).policy


def test_saving_any_form_untouched_changes_nothing(officer):
    for name, role in default_policy().roles.items():
        for url in ("edit/", *(f"rules/{rule.name}/" for rule in role.rules)):
            response = send(officer, f"/policy/roles/{name}/{url}")
            assert response.redirect_chain and response.context["editor"].changes == []
    assert send(officer, "/policy/settings/").context["editor"].changes == []


def test_a_role_made_in_forms_is_enforced_once_someone_else_approves(officer):
    send(officer, "/policy/new-role/", name="Social Worker")
    rule = {"name": "family", "actions": ["read"], "kinds": ["identity"], "ties": ["staff"]}
    send(officer, "/policy/roles/social-worker/new-rule/", **rule)
    send(officer, "/policy/roles/social-worker/edit/", shown=["name"], codes="SOCIAL, OUTREACH")
    code = officer.get("/policy/changes/").context["draft"]["code"]
    assert officer.post("/policy/changes/", {"do": "publish", "code": code}).status_code == 404
    assert "Nothing changes until" in act(officer, "propose")
    assert "social-worker" not in in_force().roles
    versions.approve(by=operator(), code=code)
    assert in_force().roles["social-worker"].purposes == ("HOPERAT", "SOCIAL", "OUTREACH")
    assert ward.seen(ward.user("social-worker"), ward.admit(ward.condition("asthma"))) == {"p"}


@pytest.mark.parametrize(
    ("url", "changes", "cause"),
    [
        ("settings/", {"emergency_minutes": "4321"}, "less than or equal to 4320"),
        ("new-role/", {"name": "Doctor"}, "of that name already"),
        ("new-role/", {"name": "<b>"}, "Start with a letter"),
        ("roles/nurse/rules/chart/", {"name": "charting"}, "of that name already"),
        ("roles/nurse/rules/chart/", {"kinds": []}, "Choose at least one"),
        ("roles/nurse/edit/", {"codes": "BTG"}, "can't be a standing purpose"),
        ("roles/operator/edit/", {"powers": []}, "The operator must keep"),
        ("roles/patient/rules/own-record/", {"kinds": ["note"]}, "A patient must be able"),
        ("roles/privacy-officer/edit/", {"organisation": "insurer"}, "1 active account"),
    ],
)
def test_a_mistake_is_named_and_stays_out_of_the_draft(officer, url, changes, cause):
    assert cause in words(send(officer, f"/policy/{url}", **changes))
    assert "No change is waiting" in words(officer.get("/policy/changes/"))


def test_rules_and_unused_roles_can_be_removed(officer):
    officer.post("/policy/roles/nurse/", {"remove-rule": "charting"})
    officer.post("/policy/roles/partner/", {"remove": ""})
    assert "Nothing was removed" in words(officer.post("/policy/roles/privacy-officer/", {"remove": ""}, follow=True))
    assert "Version 2 is in force" in act(officer, "publish")
    assert "partner" not in in_force().roles
    assert "Loses the rule “charting”" in words(officer.get("/policy/history/"))


def test_only_the_draft_that_was_read_is_published_and_never_over_a_newer_version(officer):
    send(officer, "/policy/settings/", emergency_minutes=100)
    read = officer.get("/policy/changes/").context["draft"]["code"]
    send(officer, "/policy/settings/", emergency_minutes=5)
    assert "the draft has changed" in act(officer, "publish", read)
    read = officer.get("/policy/changes/").context["draft"]["code"]
    versions.publish(by=operator(), policy=replace(default_policy(), emergency_minutes=60), base=1)
    page = act(officer, "publish", read)
    assert "made to version 1" in page and "Emergency access lasts 5 minutes" in page
    assert in_force().emergency_minutes == 60


def ask(officer, chart, person, **more):
    page = officer.post(f"/patients/{chart.id}/explain/", {"person": person.id, "action": "read", **more})
    return REFERENCE.sub("", words(page))


def test_an_explanation_gives_each_reason_in_words(officer):
    chart = ward.admit(ward.claim("bill"), ward.condition("asthma"))
    doctor, stranger, insurer = ward.user("doctor", chart), ward.user("doctor"), ward.user("insurer")
    ward.consent(chart, "deny", doctor, records=(Named(f"Condition/{chart['asthma']}"),))
    assert "The role's rule “chart” allows it, for patients in their care." in ask(officer, chart, doctor)
    assert "the records that consent 1 picks out" in ask(officer, chart, doctor)
    address = f"https://wardkey.example/patients/{chart.id}/records/Condition/{chart['asthma']}/"
    assert "Clinical records All Refused The patient's consent 1 withholds" in ask(
        officer, chart, doctor, record=address
    )
    assert "may not act for payment" in ask(officer, chart, doctor, purpose="HPAYMT")
    assert "no emergency access" in ask(officer, chart, doctor, purpose="BTG")
    assert "no such tie to this patient" in ask(officer, chart, stranger)
    assert "addressed to others All Refused The role reaches only what is addressed" in ask(officer, chart, insurer)
    assert "All sensitive Refused The role sees sensitive records only with" in ask(officer, chart, insurer)
    assert "no record with that id" in ask(officer, chart, doctor, record=f"{chart.id}-{'0' * 16}")


def test_an_explanation_shows_nothing_of_the_chart_or_of_other_patients(officer):
    chart = ward.admit(ward.condition("one"))
    partner = ward.user("partner", chart)
    ward.user("patient", ward.admit(), username="another-patient")
    before = [ask(officer, chart, partner, record=record) for record in ("", chart["one"])]
    chart.add(ward.condition("one", ward.HIV), ward.condition("two", ward.DEPRESSION))
    assert [ask(officer, chart, partner, record=record) for record in ("", chart["one"])] == before
    assert not re.search("Asthma|another-patient", "".join(before))


def test_a_past_day_lists_who_could_see_and_nobody_before_the_chart_began(officer):
    chart = ward.admit()
    ward.user("doctor", chart, name="Dana Tied"), ward.user("doctor", name="Sam Stranger")
    url = f"/patients/{chart.id}/explain/past/"
    today = words(officer.post(url, {"day": localdate().isoformat()}))
    assert "Dana Tied" in today and "Sam Stranger" not in today
    assert "not in Wardkey yet" in words(officer.post(url, {"day": "14 Mar 2001"}))


def test_a_clinician_labels_a_note_from_its_page(client_for):
    chart = ward.admit(ward.note("note"))
    doctor, partner = client_for(ward.user("doctor", chart)), ward.user("partner", chart)
    page = f"/patients/{chart.id}/records/DocumentReference/{chart['note']}/"
    assert f'href="{page}labels/"' in doctor.get(page).text
    assert "Choose the categories" in words(send(doctor, f"{page}labels/"))
    assert "Choose either" in words(send(doctor, f"{page}labels/", categories=["none", "HIV"]))
    assert "were not saved" in words(send(doctor, f"{page}labels/", categories=["none"], version=0))
    assert ward.seen(partner, chart) == {"p"}
    send(doctor, f"{page}labels/", categories=["none"])
    assert ward.seen(partner, chart) == {"p", "note"}
    assert "labels/" not in client_for(partner).get(page).text
    send(doctor, f"{page}labels/", categories=["PSY"])
    assert ward.seen(partner, chart) == {"p"}


def test_a_label_that_hides_the_record_from_its_clinician_is_saved_and_leads_to_the_chart(client_for):
    chart = ward.admit(ward.condition("one"))
    doctor = ward.user("doctor", chart)
    ward.consent(chart, "deny", doctor, categories=("HIV",))
    url = f"/patients/{chart.id}/records/Condition/{chart['one']}/labels/"
    assert "labels have been saved" in words(send(client_for(doctor), url, categories=["HIV"]))
    with pytest.raises(gate.Refused):
        ward.read(doctor, chart, "Condition", "one")


def test_the_page_says_that_relabelling_is_unfinished_until_it_is(officer):
    ward.admit()

    def upload(document):
        given = {"file": SimpleUploadedFile("set.json", document), "category": "HIV"}
        return words(officer.post("/policy/labels/", given, follow=True))

    assert "not a FHIR ValueSet" in upload(json.dumps({"resourceType": "Patient"}).encode())
    assert re.search("not finished.*wait for a worker.*0 of 1 charts", upload(DOCUMENT))
    Job.objects.update(state="failed", cause="it was cut off")
    assert "It has stopped: it was cut off." in words(officer.get("/policy/labels/"))
    officer.post("/policy/labels/", {"resume": ""})
    work()
    page = words(officer.get("/policy/labels/"))
    assert "Every chart is up to date" in page and "not finished" not in page
