import csv
import io

import pytest
from django.contrib.auth.models import AnonymousUser
from django.utils.timezone import localdate

from audit.models import Event
from ehr import gate
from ehr.models import Review
from ehr.oversight.reports import emergencies, log_search
from ehr.oversight.reports.disclosures import Outside, record_disclosure
from ehr.oversight.reviews import close_review
from ehr.workflows.emergency import break_glass
from tests import desks, ward
from tests.ward import admit, user
from wardkey.portal.downloads import csv_download
from wardkey.portal.reports import patient as patient_reports


def rows(response):
    assert response["Content-Type"] == "text/csv; charset=utf-8"
    return list(csv.DictReader(io.StringIO(b"".join(response.streaming_content).decode("utf-8-sig"), newline="")))


@pytest.mark.parametrize("text", ["=1+1", " +1", "-2", "@SUM(A1)", "\t=1", "\r=1", "\uff1d1", "00123", "12e45"])
def test_text_that_a_spreadsheet_would_run_or_round_stays_text(rf, text):
    request = rf.get("/")
    request.user = AnonymousUser()
    response = csv_download(request, "report", ["a", "b", "c"], [[text, 'Zoë; "=1"\n=2', -3]])
    assert rows(response) == [{"a": f"'{text}", "b": 'Zoë; "=1"\n=2', "c": "-3", "Disclosure reference": ""}]


def test_an_officer_picks_whose_activity_to_see_and_nobody_else_can_search_the_staff(hospital, client_of):
    doctor = hospital.accounts["doctor"]
    assert client_of("privacy-officer").post("/reports/", {"account": doctor}).url.endswith(f"?account={doctor}")
    assert client_of("nurse").post("/reports/", {"account": doctor}).status_code == 404


def test_the_access_log_as_csv_holds_every_entry_across_pages(hospital, client_of, monkeypatch):
    monkeypatch.setattr(patient_reports, "LARGEST_PAGE", 2)
    patient = hospital.patients["showcase"]
    break_glass(by=hospital.actor("doctor"), patient=patient, reason="Found unconscious")
    logged = Event.objects.filter(chain=patient).count()
    saved = rows(client_of("privacy-officer").get(f"/patients/{patient}/reports/?as=csv"))
    assert len(saved) == logged > 4
    assert (saved[0]["Who"], saved[0]["Purpose"]) == ("Amara Osei", "Treatment: Found unconscious")
    assert rows(client_of("patient").get(f"/patients/{patient}/reports/?as=csv&last=2001-01-01")) == []


def test_a_proxys_access_log_holds_their_own_entries_only(hospital, client_of):
    proxy, url = client_of("proxy"), f"/patients/{hospital.patients['teenager']}/reports/"
    assert proxy.get(url).status_code == 200
    assert {row["Role"] for row in rows(proxy.get(f"{url}?as=csv"))} == {"Proxy"}
    assert proxy.get(f"{url}disclosures/").status_code == 404


def test_activity_names_the_patients_whom_the_reader_may_see(hospital, client_of, monkeypatch):
    monkeypatch.setattr(log_search, "LARGEST_PAGE", 2)
    doctor, stranger = hospital.actor("doctor"), admit(given="Noor", family="Lindqvist")
    for _ in range(3):
        gate.read(doctor, gate.Search(hospital.patients["showcase"], ["Condition"]))
    with pytest.raises(gate.Refused):
        gate.read(doctor, gate.Search(stranger.id))
    officers = rows(client_of("privacy-officer").get(f"/reports/activity/?account={doctor.id}&as=csv"))
    assert [row["Patient"] for row in officers] == ["Noor Lindqvist", *["Elena Márquez"] * 3]
    own = rows(client_of("doctor").get("/my-activity/?as=csv"))
    assert [row["Patient"] for row in own if row["Act"] == "Read from a chart"] == ["", *["Elena Márquez"] * 3]
    assert client_of("doctor").get(f"/reports/activity/?account={doctor.id}&as=csv").status_code == 404


def test_emergencies_are_listed_with_their_findings(hospital, client_of, monkeypatch):
    monkeypatch.setattr(emergencies, "PAGE", 1)
    first, second = hospital.patients["showcase"], admit().id
    break_glass(by=user("doctor", name="Ines Varga"), patient=first, reason="=Sepsis")
    break_glass(by=hospital.actor("nurse"), patient=second, reason="Fell")
    close_review(by=hospital.actor("privacy-officer"), review=Review.objects.get(owner=first).id, finding="justified")
    closed, waiting = rows(client_of("privacy-officer").get("/reports/emergencies/?as=csv"))
    assert closed["Patient"].startswith("Elena Márquez") and closed["Disclosed to"].startswith("Ines Varga, doctor")
    assert (closed["Emergency"], closed["Finding"], waiting["Finding"]) == ("'=Sepsis", "Justified", "Not reviewed yet")


def test_the_patient_gets_the_disclosure_that_the_officer_entered(hospital, client_of):
    url, officer = f"/patients/{hospital.patients['showcase']}/reports/disclosures/", client_of("privacy-officer")
    entry = {"day": str(localdate()), "recipient": "<b>Court</b>", "description": "Visits", "purpose": "Subpoena"}
    assert "not in the future" in officer.post(f"{url}new/", entry | {"day": "2199-01-01"}).text
    assert client_of("patient").post(f"{url}new/", entry).status_code == 404
    assert "&lt;b&gt;Court" in officer.post(f"{url}new/", entry, follow=True).text
    [row] = rows(client_of("patient").get(f"{url}?as=csv"))
    assert list(row.values())[:5] == [str(localdate()), "<b>Court</b>", "Not known", "Visits", "Subpoena"]


@pytest.mark.parametrize(
    "url", ["/reports/activity/", "/reports/emergencies/", "/patients/{}/reports/", "/patients/{}/reports/disclosures/"]
)
def test_a_period_that_cannot_be_read_gives_the_cause_and_no_file(hospital, client_of, url):
    response = client_of("privacy-officer").get(url.format(hospital.patients["showcase"]) + "?as=csv&first=soon")
    assert "That is not a date" in response.text and "<table" not in response.text


def test_an_accounting_lists_a_linked_charts_entries_or_says_that_it_is_incomplete(db, client_of):
    chart, other, officer = ward.admit(), ward.admit(), ward.user("privacy-officer")
    disclosure = Outside(localdate(), "County Court", "", "Dates of visits", "Subpoena")
    record_disclosure(by=officer, patient=other.id, disclosure=disclosure)
    desks.link(ward.user("reception"), officer, chart.id, other.id)
    officers, patients = (
        client_of(ward.account_of(reader).username).get(f"/patients/{chart.id}/reports/disclosures/").text
        for reader in (officer, ward.user("patient", chart))
    )
    assert "County Court" in officers and f"/patients/{other.id}/reports/disclosures/" in officers
    assert "This list may be incomplete" not in officers
    assert "County Court" not in patients and "This list may be incomplete" in patients
