"""What the desks' pages add to their verbs: conflicts, warnings, queues and totals."""

import re
from decimal import Decimal

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from ehr import gate
from ehr.workflows import billing, charting, insurer, pharmacy
from ehr.workflows.entries.clinical import Allergy
from tests import desks, ward
from wardkey.portal.home import work


@pytest.fixture
def at(db):
    return desks.staffed()


@pytest.fixture
def client_for(client_of):
    return lambda actor: client_of(ward.account_of(actor).username)


def filled(response, **changes):
    """The page's form as a browser would send it."""
    values = {field.name: field.value() for field in response.context["form"]} | changes
    return {name: "" if value is None else value for name, value in values.items()}


def main(response):
    """The page's own content, less the tokens that differ each time."""
    return re.sub(r'name="csrfmiddlewaretoken" value="\w+"', "", response.text.partition("</main>")[0])


@pytest.mark.parametrize("known_from_claims_alone", [False, True])
def test_no_page_or_total_shown_to_the_insurer_betrays_self_paid_care(db, client_for, known_from_claims_alone):
    at = desks.staffed(ward.claim("imported"), covered=False) if known_from_claims_alone else desks.staffed()
    at.claim(at.visit("Asthma"), "120.00")
    client, chart = client_for(at.insurer), f"/patients/{at.patient}/"

    def all_that_it_sees():
        pages = [main(client.get(url)) for url in ("/work/", f"{chart}claims/", f"{chart}coverage/", "/patients/")]
        return pages, gate.read(at.insurer, gate.Search(at.patient, count=1)).total

    before = all_that_it_sees()
    own = billing.mark_self_paid(by=at.billing, encounter=at.visit("Migraine"), after=2, charge=Decimal("77.00"))
    assert all_that_it_sees() == before
    assert "$120.00" in before[0][1]
    assert {client.get(chart + url).status_code for url in (f"adjudicate/{own}/", f"records/Claim/{own}/")} == {404}
    patients = client_for(ward.user("patient", at.patient)).get(f"{chart}claims/").text
    assert "$77.00" in patients and "Self-paid" in patients


def test_the_patient_and_billing_read_why_a_claim_was_denied(at, client_for):
    insurer.deny(by=at.insurer, claim=at.claim(at.visit()), after=1, reason="Information is missing")
    for reader in (ward.user("patient", at.patient), at.billing):
        page = client_for(reader).get(f"/patients/{at.patient}/claims/").text
        assert ">Denied<" in page and "Information is missing" in page
    assert "Claim denied" in client_for(at.billing).get("/work/").text


def test_two_people_edit_one_record_and_neither_loses_their_change(at, client_for):
    record = charting.record(by=at.doctor, patient=at.patient, entry=Allergy(substance="Latex"))
    url = f"/patients/{at.patient}/records/AllergyIntolerance/{record}/correct/"
    doctor, nurse = client_for(at.doctor), client_for(ward.user("nurse", at.patient, name="Tomas Reyes"))
    assert url in doctor.get(url.removesuffix("correct/")).text
    hers, his = doctor.get(url), nurse.get(url)
    assert nurse.post(url, filled(his, reaction="Hives")).status_code == 302
    conflict = doctor.post(url, filled(hers, risk="high"))
    assert conflict.status_code == 409 and "Tomas Reyes" in conflict.text
    assert doctor.post(url, filled(conflict)).status_code == 302
    [saved] = gate.read(at.doctor, gate.Record("AllergyIntolerance", record)).resources
    assert Allergy.of(saved) == Allergy(substance="Latex", reaction="Hives", risk="high")


def test_a_note_must_be_labelled_and_a_document_comes_back_as_it_was_sent(at, client_for):
    doctor, add, scan = client_for(at.doctor), f"/patients/{at.patient}/add/", b"%PDF-1.4 synthetic"
    note = filled(doctor.get(f"{add}note/"), title="Visit", words="Seen.", categories=[])
    assert "Choose the categories" in doctor.post(f"{add}note/", note).text
    upload = {"title": "Scan", "categories": ["PSY"], "file": SimpleUploadedFile("a.pdf", scan)}
    assert doctor.post(f"{add}document/", filled(doctor.get(f"{add}document/"), **upload)).status_code == 302
    [stored] = gate.read(at.doctor, gate.Search(at.patient, ["DocumentReference"])).resources
    assert doctor.get(f"/patients/{at.patient}/records/DocumentReference/{stored['id']}/attachments/0/").content == scan


def test_a_warning_of_duplicates_is_waved_away_only_for_the_people_whom_it_showed(at, client_for):
    clerk, person = client_for(at.reception), {"given": "Odalys", "family": "Quennell", "born": "29 Feb 1980"}
    form = filled(clerk.get("/register/"), sex="female", **person)
    assert at.patient in clerk.post("/register/", form).text
    newcomer = ward.admit()
    assert newcomer.id in clerk.post("/register/", form | {"despite": at.patient}).text
    assert clerk.post("/register/", form | {"despite": f"{at.patient} {newcomer.id}"}).status_code == 302


def test_reception_reports_a_duplicate_and_an_officer_links_it(at, client_for):
    clerk, officer, other = client_for(at.reception), client_for(ward.user("privacy-officer")), ward.admit()
    chart = f"/patients/{at.patient}/"
    clerk.post(f"{chart}desk/duplicate/", {"report": "1", "other": other.id, "reason": "Same photo id"})
    assert "Duplicate chart" in clerk.get("/work/").text
    review = f"/reviews/{officer.get('/reviews/').context['rows'][0]['review'].id}/"
    assert "Same photo id" in officer.get(review).text
    officer.post(f"{review}link/", {"same": "yes"})
    assert "has another chart" in client_for(at.doctor).get(chart).text
    assert "has another chart" not in client_for(at.insurer).get(chart).text


def test_a_prescriber_reads_why_a_pharmacy_declined_and_stops_the_prescription(at, client_for):
    pharmacy.decline(by=at.pharmacist, prescription=at.prescribe(), after=1, reason="Out of stock")
    doctor = client_for(at.doctor)
    [row] = doctor.get("/work/").context["sections"][0]["rows"]
    page = doctor.get(row.url)
    assert "Out of stock" in page.text
    doctor.post(row.url, filled(page))
    assert doctor.get("/work/").context["sections"][0]["rows"] == []


def test_a_queue_is_paged_oldest_first_and_work_that_is_done_between_pages_hides_none(at, client_for, monkeypatch):
    monkeypatch.setattr(work, "PER_PAGE", 2)
    orders = [at.prescribe(name) for name in ("First", "Second", "Third", "Fourth", "Fifth")]
    client = client_for(at.pharmacist)

    def shown(query):
        page = client.get(f"/work/{query}")
        following = re.search(r'rel="next" href="(.*?)"', page.text)
        return [row.title for row in page.context["sections"][0]["rows"]], following and following[1]

    titles, following = shown("")
    assert titles == ["First", "Second"] and at.patient not in following
    for order in orders[:2]:
        pharmacy.dispense(by=at.pharmacist, prescription=order, after=1)
    titles, following = shown(following)
    assert (titles, shown(following)) == (["Third", "Fourth"], (["Fifth"], None))
    pharmacy.dispense(by=at.pharmacist, prescription=orders[-1], after=1)
    assert shown(following) == shown("?prescriptions=x") == (["Third", "Fourth"], None)
