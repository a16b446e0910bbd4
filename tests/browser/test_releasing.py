"""A result that must be told in person waits, and the patient sees it once their doctor releases it."""

from playwright.sync_api import expect

from tests.hospital import PASSWORD


def admit_with_bad_news(doctor):
    from policies.actors import operator
    from policies.models import Account
    from policies.wards.relationships import relate
    from tests import ward

    nopat = {"security": [{"system": "http://terminology.hl7.org/CodeSystem/v3-ActCode", "code": "NOPAT"}]}
    chart = ward.admit(ward.condition("tumour", ward.snomed("363418001", "Malignant tumour of pancreas"), meta=nopat))
    relate(by=operator(), account=Account.objects.get(id=doctor), patients=[chart.id])
    own = ward.account_of(ward.user("patient", chart, username="odalys"))
    own.set_password(PASSWORD)
    own.save()
    return chart.id


def test_a_doctor_releases_a_diagnosis_to_the_patient(site, page_of, check):
    chart = f"/patients/{site.installation.call(admit_with_bad_news, site.accounts['doctor'])}/"
    patient, doctor = page_of("odalys"), page_of("doctor")
    patient.goto(chart)
    expect(patient.get_by_role("main")).to_contain_text("Odalys")
    expect(patient.get_by_role("main")).not_to_contain_text("pancreas")

    doctor.goto(chart)
    expect(doctor.get_by_text("Not released to the patient").first).to_be_visible()
    doctor.get_by_role("link", name="Malignant tumour of pancreas").first.click()
    check(doctor, "unreleased")
    doctor.get_by_role("button", name="Release to the patient").click()
    expect(doctor.get_by_text("You have released the record.")).to_be_visible()
    expect(doctor.get_by_text("Not released to the patient")).to_have_count(0)

    patient.reload()
    expect(patient.get_by_role("main")).to_contain_text("pancreas")
