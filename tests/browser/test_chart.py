"""A clinician and an insurer open the same patient, and each finds what their work needs."""

from playwright.sync_api import expect


def open_tab(page, name):
    page.get_by_role("navigation", name="Chart").get_by_role("link", name=name).click()


def test_a_doctor_finds_a_patient_and_reads_her_chart(page_of, check):
    page = page_of("doctor")
    check(page, "patients")
    page.get_by_label("Name").fill("marq")
    page.get_by_role("button", name="Search").click()
    expect(page.get_by_role("link", name="Zoë Hartley")).to_have_count(0)
    assert "marq" not in page.url

    page.get_by_role("link", name="Elena Márquez").click()
    expect(page.locator(".allergy-line")).to_contain_text("enicillin")
    check(page, "summary")
    for tab in ("Problems", "Medicines", "Encounters", "Procedures and care", "Results"):
        open_tab(page, tab)
        check(page, tab.split()[0].lower())
    expect(page.locator(".plot svg").first).to_be_visible()

    open_tab(page, "Notes")
    check(page, "notes")
    page.get_by_role("link", name="Details and versions").first.click()
    expect(page.get_by_text("Version 1")).to_be_visible()
    check(page, "record")
