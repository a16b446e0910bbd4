"""What each role finds in a chart, and what those who may not look are told."""

import re
from base64 import b64encode
from datetime import date

import pytest

from audit.models import Event
from ehr import gate
from ehr.consent.drafting import Draft, Named, build
from ehr.gate import ChartChanges
from ehr.metadata.submissions import Submission
from policies.models import Relationship
from tests.wardkey.portal.pages import crawl
from wardkey.portal.present.sections import SECTIONS

MONEY = re.compile(r"\$\d")
CLINICAL = ["summary", "problems", "medicines", "results", "encounters", "notes", "care"]


@pytest.fixture
def elena(hospital):
    return hospital.patients["showcase"]


@pytest.fixture
def ssn(hospital, elena):
    [patient] = gate.read(hospital.actor("patient"), gate.Search(elena, ["Patient"])).resources
    return next(one["value"] for one in patient["identifier"] if one["system"].endswith("us-ssn"))


@pytest.fixture
def write(hospital, elena):
    """Files a record in Elena's chart, and gives the address of its page."""

    def file(resource, user="doctor", **how):
        submission = Submission(resource, **(how or {"key": "written"}))
        gate.write(hospital.actor(user), [ChartChanges(elena, [submission])])
        found = gate.read(hospital.actor(user), gate.Search(elena, [submission.type])).resources
        newest = max(found, key=lambda one: one["meta"]["lastUpdated"])
        return f"/patients/{elena}/records/{submission.type}/{newest['id']}/"

    return file


def note(patient, content, media_type="text/plain", **more):
    attachment = {"contentType": media_type, "data": b64encode(content).decode()}
    subject = {"reference": f"Patient/{patient}"}
    fields = {"status": "current", "subject": subject, "content": [{"attachment": attachment}]}
    return {"resourceType": "DocumentReference", **fields, **more}


def without_token(response):
    return response.status_code, re.sub(r'name="csrfmiddlewaretoken" value="\w+"', "", response.text)


@pytest.mark.parametrize(
    ("user", "slugs"),
    [
        ("doctor", [*CLINICAL, "details"]),
        ("pharmacist", ["summary", "problems", "medicines", "details"]),
        ("insurer", ["claims", "details", "coverage"]),
        ("billing", ["claims", "details", "coverage"]),
        ("reception", ["details", "coverage"]),
        ("patient", [*CLINICAL, "claims", "details", "coverage"]),
    ],
)
def test_a_role_has_the_tabs_of_what_it_may_read_and_no_other_opens(elena, client_of, user, slugs):
    client = client_of(user)
    tabs = [tab.url.split("/")[-2] for tab in client.get(f"/patients/{elena}/").context["tabs"]]
    assert [slug for slug in tabs if slug in SECTIONS] == slugs
    assert [slug for slug in SECTIONS if client.get(f"/patients/{elena}/{slug}/").status_code == 200] == slugs


def test_the_patient_reads_the_ssn_and_charges_that_her_doctor_never_gets(elena, ssn, client_of):
    assert ssn in client_of("patient").get(f"/patients/{elena}/").text
    assert MONEY.search(client_of("patient").get(f"/patients/{elena}/claims/").text)
    pages = crawl(client_of("doctor"), elena, records_of_a_type=3)
    assert any("/attachments/" in url for url in pages)
    assert [url for url, body in pages.items() if ssn in body or MONEY.search(body)] == []


def test_the_insurer_sees_ssn_and_charges_and_no_note_or_result(hospital, elena, ssn, client_of, write):
    written = write(note(elena, b"Complains of wobbly knees"))
    assert "wobbly knees" in client_of("doctor").get(written).text
    insurer = client_of("insurer")
    everything = "".join(crawl(insurer, elena, records_of_a_type=3).values())
    assert ssn in everything
    assert MONEY.search(everything)
    assert [word for word in ("wobbly", "mg/dL", "mmHg", "Penicillin", "epressi") if word in everything] == []
    result = gate.read(hospital.actor("doctor"), gate.Search(elena, ["Observation"], count=1)).resources[0]
    for url in (written, f"{written}attachments/0/", f"/patients/{elena}/records/Observation/{result['id']}/"):
        assert insurer.get(url).status_code == 404


@pytest.mark.parametrize("page", ["", "notes/", "records/Patient/{}/", "records/Patient/{}/attachments/0/"])
def test_an_unrelated_doctor_gets_the_page_of_a_missing_patient_and_is_logged(hospital, elena, client_of, page):
    stranger = client_of("stranger")
    missing, refused = (stranger.get(f"/patients/{id_}/{page.format(id_)}") for id_ in ("0" * 16, elena))
    assert refused.status_code == 404
    assert without_token(refused) == without_token(missing)
    event = Event.objects.latest("id")
    assert (event.chain, event.outcome, event.actor) == (elena, "deny", hospital.accounts["stranger"])


def test_a_tab_outside_the_role_is_refused_in_the_log(elena, client_of):
    before = Event.objects.latest("id").id
    client_of("insurer").get(f"/patients/{elena}/notes/")
    assert list(Event.objects.filter(id__gt=before).values_list("chain", "outcome")) == [(elena, "deny")]


def test_a_partner_is_told_of_the_restriction_and_sees_no_trace_of_what_it_hides(elena, client_of):
    told = "Some records may be withheld"
    own = client_of("doctor").get(f"/patients/{elena}/").text
    assert "Sertraline" in own
    assert told not in own
    pages = crawl(client_of("partner"), elena, records_of_a_type=2)
    assert all(told in body for url, body in pages.items() if "/attachments/" not in url)
    assert not re.search("sertraline|depressi", "".join(pages.values()), re.IGNORECASE)
    assert "Type 2 diabetes mellitus" in pages[f"/patients/{elena}/medicines/"] + pages[f"/patients/{elena}/problems/"]


def test_a_clinician_whom_the_patient_bars_is_told_only_if_she_is_in_their_care(hospital, elena, client_of, write):
    barred = tuple(Named(f"user:{hospital.accounts[user]}") for user in ("nurse", "stranger"))
    write(build(Draft(effect="deny", signed=date(2024, 1, 1), recipients=barred), elena), "patient")
    told = client_of("nurse").get(f"/patients/{elena}/")
    assert told.status_code == 403
    assert "A restriction applies" in told.text
    assert "Elena" not in told.text
    assert client_of("stranger").get(f"/patients/{elena}/").status_code == 404


def test_a_record_page_lists_versions_and_opens_an_earlier_one(elena, client_of, write):
    url, doctor = write(note(elena, b"Left knee")), client_of("doctor")
    write(note(elena, b"Right knee"), key="", record=url.split("/")[-2], after=1)
    latest, earlier = doctor.get(url).text, doctor.get(f"{url}?version=1").text
    assert all(words in latest for words in ("Right knee", "Version 2", "Not yet labelled"))
    assert all(words in earlier for words in ("Left knee", "This is an earlier version"))
    assert doctor.get(f"{url}attachments/0/?version=1").content == b"Left knee"
    assert {doctor.get(f"{url}?version={bad}").status_code for bad in ("0", "3", "-1", "x", "9" * 5000)} == {404}


def test_a_record_never_opens_under_another_patients_banner(hospital, elena, client_of, write):
    url = write(note(elena, b"Left knee")).replace(f"/{elena}/", f"/{hospital.patients['hiv']}/")
    assert client_of("doctor").get(url).status_code == 404


@pytest.mark.parametrize("address", ["%00/", "org/", "é/", "{0}/records/%00/{0}/", "{0}/records/Patient/{0}-%00/"])
def test_a_garbled_address_is_not_found(elena, client_of, address):
    assert client_of("doctor").get("/patients/" + address.format(elena)).status_code == 404


@pytest.mark.parametrize(
    ("claimed", "served"),
    [
        ("text/html", "application/octet-stream"),
        ("image/svg+xml", "application/octet-stream"),
        ("text/plain", "text/plain"),
    ],
)
def test_markup_in_a_record_never_runs(elena, client_of, write, claimed, served):
    markup, doctor = "<script>alert(1)</script>", client_of("doctor")
    url = write(note(elena, markup.encode(), claimed, description=markup))
    assert "<script>alert" not in doctor.get(url).text
    download = doctor.get(f"{url}attachments/0/")
    assert download["Content-Type"] == served
    assert download["Content-Disposition"].startswith("attachment;")
    assert download["Content-Security-Policy"] == "default-src 'none'; sandbox"
    assert (download["X-Content-Type-Options"], download["Cache-Control"]) == ("nosniff", "no-store")
    assert doctor.get(f"{url}attachments/1/").status_code == 404


def test_a_former_insurer_keeps_its_claims_and_loses_the_member(elena, ssn, client_of):
    Relationship.objects.filter(patient=elena, tie="member").delete()
    pages = crawl(client_of("insurer"), elena, records_of_a_type=1)
    assert any("/records/Claim/" in url for url in pages)
    assert all("Name not shown to you" in body and ssn not in body for body in pages.values())
