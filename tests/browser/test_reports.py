"""An auditor's visit, and a privacy officer who follows up an alert."""

import os
from pathlib import Path

from django.utils.timezone import localdate
from playwright.sync_api import expect

from tests.hospital import PASSWORD
from tests.installation import wait_for


def go_to(page, name):
    page.get_by_role("navigation", name="Main").get_by_role("link", name=name).click()


def saved(page, button):
    with page.expect_download() as download:
        page.get_by_role("button", name=button, exact=True).click()
    return Path(download.value.path())


def printed(page, name):
    page.emulate_media(media="print")
    expect(page.get_by_role("table")).to_be_visible()
    expect(page.get_by_role("button")).to_have_count(0)
    if folder := os.environ.get("WARDKEY_SCREENSHOTS"):
        page.pdf(path=Path(folder) / f"{name}-print.pdf")
    page.emulate_media(media="screen")


def a_doctor_is_turned_away():
    from audit import sequencer
    from tests import ward

    chart = ward.admit(given="Wilhelmina", family="Achterberg")
    ward.seen(ward.user("doctor", name="Piet Kooistra"), chart)
    sequencer.sequence()
    return chart.id


def test_an_auditor_looks_through_the_log_and_takes_proof_away(site, page_of, check):
    patient = site.installation.call(a_doctor_is_turned_away)
    page = page_of("verifier")
    expect(page.get_by_text("Not proved: that the log was never rewritten.")).to_be_visible()
    expect(page.get_by_role("img", name="Events by role")).to_be_visible()
    check(page, "log")

    key = page.locator(".command").inner_text().split()[-1]
    checkpoint, report, export = (saved(page, name) for name in ("Checkpoint", "Signed report", "Export the log"))
    for arguments in ([report], [export, "--since", checkpoint]):
        script = "import sys; from wardkey.verifier.cli import main; sys.exit(main())"
        site.installation.python("-c", script, *arguments, "--key", key)

    page.get_by_role("link", name="Refused").click()
    check(page, "log-events")
    page.get_by_role("row", name=patient).get_by_role("link").click()
    expect(page.get_by_role("heading", level=1)).to_contain_text("Refused")
    assert "Achterberg" not in page.content() and "Kooistra" not in page.content()
    check(page, "log-event")

    # All of which is itself in the log.
    page.get_by_role("link", name="My activity").click()
    expect(page.get_by_role("cell", name="Read the log").first).to_be_visible()
    check(page, "my-activity")


def a_nurse_opens_her_sisters_chart():
    from audit import sequencer
    from ehr.jobs.models import Job
    from ehr.oversight.alerts.screening import KIND, screen_log
    from ehr.workflows.emergency import break_glass
    from policies.actors import operator
    from tests import ward

    wait_for(Job.objects.filter(kind=KIND, state="done").exists)  # the worker screens the log unasked
    chart = ward.admit(ward.condition("asthma"), given="Maren", family="Tollefsen")
    ward.user("patient", chart, username="maren", name="Maren Tollefsen", password=PASSWORD)
    nurse = ward.user("nurse", name="Sigrid Tollefsen")
    break_glass(by=nurse, patient=chart.id, reason="Needed her allergies")
    ward.seen(nurse, chart)
    sequencer.sequence()
    screen_log(operator(), lambda done, total: None)  # sooner than its next turn


def test_an_officer_follows_up_an_alert_and_accounts_for_a_disclosure(site, page_of, check):
    site.installation.call(a_nurse_opens_her_sisters_chart)
    page = page_of("privacy-officer")
    page.get_by_role("link", name="Notifications").click()
    page.get_by_role("link", name="An alert waits for review: same surname").first.click()
    expect(page.get_by_text("who has, or had, the same surname")).to_be_visible()
    check(page, "review-alert")
    page.get_by_role("link", name="What this user did that day").click()
    expect(page.get_by_role("row", name="Take emergency access")).to_contain_text("Maren Tollefsen")
    check(page, "report-activity")
    page.go_back()
    page.get_by_label("It was improper").check()
    page.get_by_label("Note").fill("Not on duty that day.")
    page.get_by_role("button", name="Close the review").click()

    # She flags the patient, and looks at who else has been in the chart.
    go_to(page, "Patients")
    page.get_by_label("Name").fill("tollefsen")
    page.get_by_role("button", name="Search", exact=True).click()
    page.get_by_role("link", name="Maren Tollefsen").click()
    page.get_by_role("navigation", name="Chart").get_by_role("link", name="Reports").click()
    check(page, "report-access")
    printed(page, "report-access")
    assert "Sigrid Tollefsen" in saved(page, "Download CSV").read_text()
    page.get_by_role("link", name="Flag", exact=True).click()
    page.get_by_label("Reason").fill("Her sister works here")
    page.get_by_role("button", name="Flag the patient").click()
    expect(page.get_by_role("button", name="Lift the flag")).to_be_visible()
    check(page, "flag")

    # The nursing board asks for the dates.
    page.get_by_role("link", name="Disclosures").click()
    page.get_by_role("link", name="Record a disclosure").click()
    page.get_by_label("Date of the disclosure").fill(f"{localdate():%d %b %Y}")
    page.get_by_label("Recipient").fill("State Board of Nursing")
    page.get_by_label("Their address").fill("4 Capitol Row, Springfield")
    page.get_by_label("What was disclosed").fill("Dates on which the record was opened")
    page.get_by_label("Purpose").fill("Health oversight")
    check(page, "disclosure-new")
    page.get_by_role("button", name="Record it").click()
    check(page, "disclosures")
    printed(page, "disclosures")

    go_to(page, "Reports")
    expect(page.get_by_role("link", name="Maren Tollefsen")).to_be_visible()
    check(page, "reports")
    page.get_by_role("link", name="Emergency reviews").click()
    expect(page.get_by_role("row", name="Needed her allergies")).to_contain_text("Not reviewed yet")
    check(page, "report-emergencies")
    printed(page, "report-emergencies")

    patient = page_of("maren")
    go_to(patient, "My privacy")
    patient.get_by_role("link", name="Who looked").click()
    patient.get_by_role("link", name="accounting of disclosures").click()
    expect(patient.get_by_role("row", name="State Board of Nursing")).to_be_visible()
