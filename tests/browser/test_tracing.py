"""A printout turns up, and both the officer and the patient learn whose it was."""

from playwright.sync_api import expect

from tests.marks import REFERENCE


def test_a_printout_is_traced_by_the_officer_and_by_its_patient(site, page_of, check):
    partner, patient = page_of("partner"), site.patients["showcase"]
    partner.goto(f"/patients/{patient}/")
    partner.emulate_media(media="print")
    [reference] = REFERENCE.findall(partner.locator("body").inner_text())

    officer = page_of("privacy-officer")
    officer.get_by_role("link", name="Trace", exact=True).click()
    found = {"name": "found.html", "mimeType": "text/html", "buffer": partner.content().encode()}
    officer.get_by_label("A file").set_input_files(found)
    officer.get_by_role("button", name="Trace it").click()
    expect(officer.get_by_text("Given to partner")).to_be_visible()
    check(officer, "trace")

    own = page_of("patient")
    own.goto(f"/patients/{patient}/privacy/copies/")
    own.get_by_role("link", name="trace that copy").click()
    own.get_by_label("Or paste the text").fill(reference.lower().replace("-", " "))
    own.get_by_role("button", name="Trace it").click()
    expect(own.get_by_text("This is a lead and not proof")).to_be_visible()
    check(own, "trace-own")
