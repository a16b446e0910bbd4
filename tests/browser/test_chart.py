"""A clinician and an insurer open the same patient, and each finds what their work needs."""

from playwright.sync_api import expect

from tests.hospital import PASSWORD


def open_tab(page, name):
    page.get_by_role("navigation", name="Chart").get_by_role("link", name=name).click()


def test_a_doctor_finds_a_patient_and_reads_her_chart(page_of, check):
    page = page_of("doctor")
    page.get_by_role("navigation", name="Main").get_by_role("link", name="Patients", exact=True).click()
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


def test_an_insurer_opens_the_same_patient_and_finds_claims_only(page_of, check):
    page = page_of("insurer")
    page.get_by_role("link", name="Members").click()
    page.get_by_role("link", name="Elena Márquez").click()
    expect(page.locator(".facts")).to_contain_text("SSN")
    expect(page.get_by_role("navigation", name="Chart")).not_to_contain_text("Notes")
    page.locator("summary").first.click()
    expect(page.get_by_role("link", name="Claim in full").first).to_be_visible()
    check(page, "claims")
    for tab in ("Details", "Coverage"):
        open_tab(page, tab)
        check(page, tab.lower())


def test_each_other_reader_is_told_what_the_chart_leaves_out(page_of, site, check):
    told = {
        "pharmacist": "Not shown to your role",
        "partner": "Some records may be withheld from you",
        "stranger": "Not found, or not open to you",
    }
    for user, words in told.items():
        page = page_of(user)
        page.goto(f"/patients/{site.patients['showcase']}/")
        expect(page.get_by_text(words).first).to_be_visible()
        check(page, f"chart-as-{user}")


def test_a_nurse_mistypes_her_password_and_a_birth_date_then_signs_out(page_of, check, second_factor):
    page = page_of()
    page.get_by_label("Username").fill("nurse")
    page.get_by_label("Password").fill("not her password")
    page.get_by_role("button", name="Sign in").click()
    expect(page.get_by_role("alert")).to_contain_text("not correct")
    check(page, "sign-in")
    page.get_by_label("Password").fill(PASSWORD)
    page.keyboard.press("Enter")
    second_factor(page, "nurse")

    page.get_by_role("navigation", name="Main").get_by_role("link", name="Patients", exact=True).click()
    page.get_by_label("Birth date").fill("6/8/1968")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("8 Jun 1968 or 6 Aug 1968")
    check(page, "search-error")

    page.get_by_role("link", name="Security").click()
    page.get_by_role("link", name="Change password").click()
    check(page, "password")
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
