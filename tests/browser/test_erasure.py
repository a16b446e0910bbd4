"""A patient asks to be erased. A legal hold delays it, and then it is done and certified."""

import json

from playwright.sync_api import expect

from tests.hospital import PASSWORD


def admit_someone_who_leaves():
    from tests import ward

    chart = ward.admit(ward.condition("asthma"), given="Tobias", family="Wrenfield", gender="male")
    ward.user("patient", chart, username="tobias", name="Tobias Wrenfield", password=PASSWORD)
    return chart.id


def test_a_patient_is_erased_once_a_legal_hold_is_lifted(site, page_of, check, tmp_path):
    reference = site.installation.call(admit_someone_who_leaves)
    patient = page_of("tobias")
    patient.goto(f"/patients/{reference}/erasure/")
    check(patient, "erasure-ask")
    patient.get_by_label("Reason").fill("I have moved abroad.")
    patient.get_by_role("button", name="Send the request").click()
    expect(patient.get_by_text(reference)).to_be_visible()
    check(patient, "erasure-waiting")

    officer = page_of("privacy-officer")
    officer.get_by_role("link", name="Notifications").click()
    officer.get_by_role("link", name="request to erase").first.click()
    expect(officer.get_by_text("I have moved abroad.")).to_be_visible()
    check(officer, "review-erasure")
    officer.get_by_role("link", name="Place a legal hold").click()
    officer.get_by_label("Reason").fill("Open claim 2291")
    officer.get_by_role("button", name="Place the hold").click()
    check(officer, "erasure-held")
    officer.get_by_role("link", name="Open its review").click()
    expect(officer.get_by_role("link", name="Erase the record")).to_have_count(0)

    officer.get_by_role("link", name="Lift the legal hold").click()
    officer.get_by_label("Reason").fill("Claim settled")
    officer.get_by_role("button", name="Lift the hold").click()
    officer.get_by_role("link", name="Open its review").click()
    officer.get_by_role("link", name="Erase the record").click()
    officer.get_by_label("The request comes from").check()
    officer.get_by_label("No law, claim").check()
    check(officer, "erasure-approve")
    officer.get_by_role("button", name="Erase for good").click()
    row = officer.get_by_role("row", name=reference)
    expect(row).to_contain_text("Not yet final")
    assert "Wrenfield" not in officer.content()
    check(officer, "erasures")

    with officer.expect_download() as download:
        row.get_by_role("link", name="Download").click()
    download.value.save_as(certificate := tmp_path / "certificate.txt")
    key = site.installation.run("audit", "key").stdout.strip()
    verifier = "from wardkey.verifier.cli import main; main()"
    report = json.loads(site.installation.python("-c", verifier, certificate, "--key", key, "--json").stdout)
    assert report["ok"] and reference in report["statement"]["body"]

    patient.reload()
    assert "/sign-in/" in patient.url


def admit_someone_twice():
    """Of three charts that are linked when the request is made, one turns out to be a twin's."""
    from ehr.oversight.erasure.requests import ask_erasure
    from ehr.workflows.duplicates import unlink
    from tests import desks, ward

    clerk, officer = ward.user("reception"), ward.user("privacy-officer")
    first, second, twin = (ward.admit(given=given, family="Farrowby").id for given in ("Ines", "Inez", "Irma"))
    for other in (second, twin):
        desks.link(clerk, officer, first, other)
    ask_erasure(by=ward.user("patient", first), patient=first)
    unlink(by=officer, patient=twin, reason="Her twin")
    return first, second, twin


def test_an_officer_sees_which_linked_charts_an_erasure_covers(site, page_of, check):
    first, second, twin = site.installation.call(admit_someone_twice)
    officer = page_of("privacy-officer")
    officer.goto(f"/patients/{second}/erasure/")
    check(officer, "erasure-linked")
    officer.get_by_role("link", name="Open its review").click()
    check(officer, "review-erasure-linked")
    officer.get_by_role("link", name="Erase all 2 charts").click()
    charts = officer.get_by_role("region", name="This person's charts").get_by_role("listitem")
    expect(charts.filter(has_text="Inez Farrowby")).to_contain_text("To be erased")
    expect(charts.filter(has_text="Irma Farrowby")).to_contain_text("Stays")
    officer.get_by_label("The request comes from").check()
    officer.get_by_label("No law, claim").check()
    check(officer, "erasure-approve-linked")
    officer.get_by_role("button", name="Erase for good").click()
    for chart, rows in ((first, 1), (second, 1), (twin, 0)):
        expect(officer.get_by_role("row", name=chart)).to_have_count(rows)
