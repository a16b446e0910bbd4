"""A prescription that another system has marked "do not give" can't be missed, nor dispensed by habit."""

from playwright.sync_api import expect

from ehr.metadata.ids import owner_of

MODIFIER = {"url": "http://example.org/fhir/StructureDefinition/do-not-give", "valueBoolean": True}
CAUTION = "Caution: Do not give"


def send_modified_prescription(doctor):
    """Returns the new patient's id."""
    from ehr.workflows import saving
    from policies.actors import Actor, operator
    from policies.wards.relationships import relate
    from tests import ward
    from wardkey.demo.synthetic import PHARMACIES

    by, chart = Actor(doctor, "test"), ward.admit(given="Maren", family="Tolliver")
    relate(by=operator(), account=ward.account_of(by), patients=[chart.id])
    dosage = {"text": "Two puffs", "modifierExtension": [{"url": "urn:example:hold-until", "valueString": "Friday"}]}
    order = ward.prescription("rx", pharmacy=PHARMACIES[0], modifierExtension=[MODIFIER], dosageInstruction=[dosage])
    [id_] = saving.add(by, chart.id, [saving.new(order | {"subject": ward.ref(f"Patient/{chart.id}")})])
    return owner_of(id_)


def test_the_doctor_and_the_pharmacist_are_warned_and_the_pharmacist_must_confirm(site, page_of, check):
    patient = site.installation.call(send_modified_prescription, site.accounts["doctor"])
    doctor, pharmacist = page_of("doctor"), page_of("pharmacist")
    doctor.goto(f"/patients/{patient}/")
    expect(doctor.get_by_text(CAUTION)).to_be_visible()
    check(doctor, "modifier-summary")
    doctor.get_by_role("link", name="Albuterol").click()
    expect(doctor.get_by_text("Don't take this record at face value")).to_be_visible()
    check(doctor, "modifier-record")

    row = pharmacist.get_by_role("row", name="Maren Tolliver")
    expect(row).to_contain_text(CAUTION)
    check(pharmacist, "modifier-queue")
    row.get_by_role("link").click()
    pharmacist.get_by_role("button", name="Dispense", exact=True).click()
    expect(pharmacist.get_by_role("main")).to_contain_text("This is not a plain order")
    assert "Friday" not in pharmacist.content()
    check(pharmacist, "modifier-dispense")
    pharmacist.get_by_label("I have checked with the prescriber").check()
    pharmacist.get_by_role("button", name="Dispense", exact=True).click()
    expect(pharmacist.get_by_role("main")).to_contain_text("The prescription is dispensed")
