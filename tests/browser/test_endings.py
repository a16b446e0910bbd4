"""What one desk ends is ended at every other, and each page says so."""

from decimal import Decimal

from playwright.sync_api import expect

from ehr.workflows import charting, insurer, pharmacy, reception, team
from ehr.workflows.entries.clinical import Diagnosis
from policies.actors import Actor
from policies.models import Account
from tests import desks, stays, ward
from tests.browser.test_daily_work import fill, follow, from_the_queue, press, shows
from tests.hospital import PASSWORD
from tests.mlops import research

AMOXICILLIN = "Amoxicillin 500 mg tablet"


def served(username):
    return Actor(Account.objects.get(username=username).id, "test")


def desks_for(family, *records):
    """A new patient, with the people of the served hospital."""
    people = map(served, ("reception", "doctor", "pharmacist", "billing", "insurer"))
    at = desks.Desks(ward.admit(*records, given="Maren", family=family).id, *people)
    team.assign(by=at.reception, patient=at.patient, clinician=at.doctor.id)
    at.cover()
    return at


def a_billed_visit():
    at = desks_for("Wrongley")
    within = {"by": at.doctor, "patient": at.patient, "encounter": (visit := at.open())}
    charting.record_vitals(**within, readings={"8867-4": "72"})
    charting.record(**within, entry=Diagnosis(diagnosis="Asthma"))
    prescription = at.prescribe(AMOXICILLIN, encounter=visit)
    charting.close_encounter(by=at.doctor, encounter=visit, after=1)
    return at.patient, visit, prescription, at.claim(visit)


def test_an_encounter_for_the_wrong_patient_takes_all_that_depends_on_it_along(site, page_of, check):
    patient, visit, prescription, claim = site.installation.call(a_billed_visit)
    doctor, pharmacist, payer, clerk = map(page_of, ("doctor", "pharmacist", "insurer", "billing"))
    pharmacist.goto(f"/patients/{patient}/dispense/{prescription}/")
    payer.goto(f"/patients/{patient}/adjudicate/{claim}/")

    doctor.goto(f"/patients/{patient}/records/Encounter/{visit}/")
    follow(doctor, "Entered in error")
    shows(
        doctor, "Problem: Asthma", f"Prescription: {AMOXICILLIN}", "Result: Heart rate", "Any bill for it is cancelled"
    )
    check(doctor, "retract-encounter")
    doctor.get_by_label("Recorded for the wrong patient").check()
    press(doctor, "Mark as entered in error")
    shows(doctor, "and what was recorded in it, is marked")
    doctor.go_back()
    shows(doctor, "marked as entered in error already", but_not=["What is wrong with it?"])
    follow(doctor, "Summary")
    shows(doctor, but_not=["Asthma", AMOXICILLIN, "Heart rate"])

    press(pharmacist, "Dispense")
    shows(pharmacist, "Nothing was saved. Don't dispense it", but_not=["Wrongley"])
    check(pharmacist, "not-waiting")
    press(payer, "Approve")
    shows(payer, "Nothing was saved", "answered or cancelled")
    for page, words in ((pharmacist, "withdrawn as a mistake"), (clerk, "A bill has been cancelled")):
        page.goto("/notifications/")
        shows(page, words, but_not=["Wrongley"])
    check(pharmacist, "told-of-retraction")


def a_part_paid_claim():
    at = desks_for("Partridge")
    insurer.approve(by=at.insurer, claim=at.claim(at.visit("Asthma"), "120.00"), after=1, paid=Decimal(100))
    return at.patient


def test_billing_settles_a_remainder_and_corrects_and_cancels_a_bill(site, page_of, check):
    claims, page = f"/patients/{site.installation.call(a_part_paid_claim)}/claims/", page_of("billing")
    shows(page, "Claims paid in part", "$20.00 remains")
    check(page, "work-billing")
    from_the_queue(page, "Partridge")
    check(page, "remainder")
    fill(page, {"Amount to bill the patient": "15"})
    press(page, "Settle the remainder")
    shows(page, "The patient is billed", but_not=["Partridge"])
    page.goto(claims)
    shows(page, "Approved in part", "remainder of $20.00", "$15.00")
    expect(page.locator(".stats")).to_contain_text("$120.00")

    def correct_or_cancel(state):
        bill = page.locator("details.fold", has=page.locator(".badge", has_text=state))
        bill.locator("summary").click()
        check(page, f"claims-{state.split()[0].lower()}")
        bill.get_by_role("link", name="Correct or cancel").click()

    correct_or_cancel("Approved in part")
    shows(page, "The insurer has paid this claim")
    expect(page.get_by_label("Charge")).to_have_value("120.00")
    check(page, "correct-bill")
    page.get_by_label("The patient (self-paid)").check()
    fill(page, {"Charge": "80"})
    press(page, "File the corrected bill")
    expect(page.locator(".stats")).to_contain_text("$80.00")
    correct_or_cancel("Self-paid")
    page.get_by_text("Cancel it instead").click()
    press(page, "Cancel the bill")
    shows(page, "The bill is cancelled", but_not=["Correct or cancel"])
    follow(page, "My work")
    shows(page, "Partridge")


def a_chart_with_things_that_have_ended():
    report = {"status": "final", "code": {"text": "Note"}, "presentedForm": [ward.attachment("Left knee.")]}
    week = [{"timing": {"repeat": {"boundsDuration": {"value": 7, "code": "d"}}}}]
    old = ward.note("n", "Left knee.", description="Knee"), ward.record("DiagnosticReport", "r", **report)
    at = desks_for("Endicott", *old, ward.prescription("rx", pharmacy=None, dosageInstruction=week))
    pharmacy.decline(by=at.pharmacist, prescription=at.prescribe(), after=1, reason="Out of stock")
    at.prescribe(AMOXICILLIN)
    return at.patient, at.refer(served("partner"))


def test_a_doctor_sees_what_has_ended_withdraws_a_referral_and_is_warned_of_an_allergy(site, page_of, check):
    patient, letter = site.installation.call(a_chart_with_things_that_have_ended)
    chart, page, partner = f"/patients/{patient}/", page_of("doctor"), page_of("partner")
    page.goto(f"{chart}medicines/")
    expect(page.get_by_role("row", name="Lisinopril").first).to_contain_text("Declined by the pharmacy")
    expect(page.get_by_role("row", name="Albuterol")).to_contain_text("Finished")
    check(page, "medicines-ended")
    page.goto(chart)
    shows(page, AMOXICILLIN, but_not=["Lisinopril", "Albuterol"])

    assert partner.goto(chart).status == 200
    page.goto(f"{chart}records/ServiceRequest/{letter}/")
    follow(page, "Withdraw")
    check(page, "withdraw-referral")
    press(page, "Withdraw the referral")
    expect(page.get_by_role("heading", name="Referral to")).to_contain_text("Withdrawn")
    expect(page.get_by_role("link", name="Withdraw", exact=True)).to_have_count(0)
    check(page, "referral-withdrawn")
    page.go_back()
    shows(page, "This referral has ended already", but_not=["Withdraw the referral"])
    assert partner.goto(chart).status == 404

    page.goto(f"{chart}notes/")
    page.locator("main a[href*='DocumentReference']").first.click()
    follow(page, "Correct")
    page.get_by_role("textbox", name="Note").fill("Right knee.")
    page.get_by_label("None of these").check()
    press(page, "Save")
    page.goto(f"{chart}notes/")
    shows(page, "Right knee", but_not=["Left knee"])
    assert page.content().count("Right knee") == 1

    page.goto(f"{chart}add/allergy/")
    fill(page, {"Substance": "Penicillin"})
    press(page, "Save")
    shows(page, f"This allergy matches a current prescription: {AMOXICILLIN}")
    pharmacist = page_of("pharmacist")
    expect(pharmacist.get_by_role("row", name="Endicott")).to_contain_text("Allergy: Penicillin")
    from_the_queue(pharmacist, "Endicott")
    press(pharmacist, "Dispense")
    shows(pharmacist, "has been recorded since this was written")
    check(pharmacist, "dispense-new-allergy")
    pharmacist.get_by_label("The prescriber knows").check()
    press(pharmacist, "Dispense")
    shows(pharmacist, "The prescription is dispensed")


def a_new_patient():
    return desks_for("Backhouse").patient


def test_back_reaches_a_form_that_was_shown_with_errors_and_offers_nothing_that_is_done(site, page_of, check):
    chart, page = f"/patients/{site.installation.call(a_new_patient)}/", page_of("doctor")
    page.goto(f"{chart}add/prescription/")
    check(page, "prescribe")
    fill(page, {"Medicine": "Lisinopril", "Directions": "One daily", "Quantity": "30", "Days of supply": "30"})
    press(page, "Send the prescription")
    shows(page, "There is a problem")
    page.get_by_label("Pharmacy").select_option(index=1)
    press(page, "Send the prescription")
    shows(page, "The prescription has been sent")
    page.go_back()
    shows(page, "Days of supply", but_not=["There is a problem"])

    page.goto(f"{chart}medicines/")
    follow(page, "Lisinopril")
    shows(page, "Continuous")
    follow(page, "Stop")
    press(page, "Stop the prescription")
    shows(page, "The prescription is stopped")
    page.go_back()
    shows(page, "This prescription has ended already", but_not=["Stop the prescription"])


def an_inpatient():
    chart = ward.admit(given="Maren", family="Bedford")
    stays.send(stays.feed(), chart, stays.stay("Endings"))
    stays.member("Endings", role="doctor", username="ward-doctor", password=PASSWORD)
    ward.user("hospital-pharmacist", username="ward-pharmacist", password=PASSWORD)
    return chart.id


def test_the_hospitals_pharmacist_dispenses_a_wards_order_from_a_queue(site, page_of, check):
    patient, doctor = site.installation.call(an_inpatient), page_of("ward-doctor")
    doctor.goto(f"/patients/{patient}/add/prescription/")
    fill(doctor, {"Medicine": AMOXICILLIN, "Directions": "One twice daily", "Quantity": "10", "Days of supply": "5"})
    doctor.get_by_label("Pharmacy").select_option(label="The hospital's pharmacy, for the ward")
    press(doctor, "Send the prescription")
    page = page_of("ward-pharmacist")
    shows(page, "Ward orders to dispense", "Bedford")
    check(page, "work-hospital-pharmacist")
    from_the_queue(page, "Bedford")
    check(page, "dispense-ward-order")
    press(page, "Dispense")
    shows(page, "The prescription is dispensed", but_not=["Bedford"])


def an_invitation_and_a_request_that_have_lost_their_reason():
    chart = ward.admit(given="Maren", family="Inviolet")
    reception.invite(by=served("reception"), patient=chart.id)
    chart.add(ward.patient(given="Maren", family="Inviolet", birthDate="1980"))
    research.uploaded(name="endings")
    release = research.ask(researcher := ward.user("researcher"), "endings", epsilon="2").release
    stays.change(researcher, active=False)
    return chart.id, release.id


def test_reception_and_the_officer_are_shown_what_can_no_longer_be_used(site, page_of, check):
    patient, release = site.installation.call(an_invitation_and_a_request_that_have_lost_their_reason)
    page = page_of("reception")
    page.goto(f"/patients/{patient}/desk/")
    shows(page, "The invitation no longer works. A new one replaces it.")
    check(page, "invitation-locked")
    page = page_of("privacy-officer")
    page.goto(f"/budgets/requests/{release}/")
    shows(page, "can only be declined", but_not=["Approve and charge"])
    check(page, "request-of-a-leaver")
    press(page, "Decline")
    shows(page, "Declined.")
