"""An unconscious stranger in the emergency department, and what follows for her and for the privacy officer."""

import re

from playwright.sync_api import expect

from tests.hospital import PASSWORD


def admit_a_stranger():
    from tests import ward

    chart = ward.admit(
        ward.allergy("penicillin"), ward.condition("hiv", ward.HIV), ward.prescription("art", ward.DOLUTEGRAVIR),
        ward.claim("bill"), given="Noor", family="Szalay",
    )  # fmt: skip
    ward.user("patient", chart, username="noor", name="Noor Szalay", password=PASSWORD)
    ward.user("doctor", username="ed-doctor", name="Ines Varga", password=PASSWORD)
    ward.consent(chart, "deny", categories=("HIV",))
    return ward.SSN


def go_to(page, name):
    page.get_by_role("navigation", name="Main").get_by_role("link", name=name).click()


def test_an_unconscious_stranger_in_the_emergency_department(site, page_of, check):
    ssn = site.installation.call(admit_a_stranger)

    # She arrives with no name. The doctor starts a chart.
    doctor = page_of("ed-doctor")
    go_to(doctor, "Emergency")
    check(doctor, "emergency")
    doctor.get_by_role("link", name="I can't identify the patient").click()
    doctor.get_by_label("Unconscious").check()
    doctor.get_by_label("Female").check()
    check(doctor, "emergency-unidentified")
    doctor.get_by_role("button", name="Start the chart now").click()
    expect(doctor.get_by_role("heading", level=1)).to_contain_text("Unidentified")

    # A card turns up in her coat. She is not in the doctor's care, so the usual search is empty.
    go_to(doctor, "Patients")
    doctor.get_by_label("Name").fill("szal")
    doctor.get_by_role("button", name="Search", exact=True).click()
    check(doctor, "emergency-empty-search")
    doctor.get_by_role("button", name="Emergency: search all patients").click()
    expect(doctor.get_by_label("Noor Szalay")).to_be_checked()
    assert "enicillin" not in doctor.content()
    doctor.get_by_label("Unconscious").check()
    check(doctor, "emergency-match")
    doctor.get_by_role("button", name="Open the record now").click()

    expect(doctor.locator(".strip.danger")).to_contain_text("Emergency access")
    expect(doctor.locator(".allergy-line")).to_contain_text("enicillin")
    check(doctor, "emergency-chart")
    doctor.get_by_role("navigation", name="Chart").get_by_role("link", name="Medicines").click()
    expect(doctor.get_by_text("Dolutegravir").first).to_be_visible()
    assert ssn not in doctor.content()
    chart = doctor.url
    doctor.get_by_role("button", name="End emergency access").click()
    check(doctor, "emergency-ended")
    assert doctor.goto(chart).status == 404

    # She wakes, and is told.
    patient = page_of("noor")
    patient.get_by_role("link", name=re.compile(r"Notifications 1")).click()
    check(patient, "notifications")
    patient.get_by_role("link", name="Ines Varga (doctor) used emergency access").click()
    expect(patient.get_by_text("Unconscious or unable").first).to_be_visible()

    # The officer sees who, why and what, and nothing clinical.
    officer = page_of("privacy-officer")
    go_to(officer, "Reviews")
    check(officer, "reviews")
    officer.get_by_role("row", name="Noor Szalay").get_by_role("link").click()
    expect(officer.get_by_text("Opened Medicines")).to_be_visible()
    assert "Dolutegravir" not in officer.content()
    check(officer, "review-emergency")
    officer.get_by_label("Justified", exact=True).check()
    officer.get_by_role("button", name="Close the review").click()
    expect(officer.get_by_role("row", name="Noor Szalay")).to_have_count(0)
