"""A record whose meaning a modifier changes never passes for a plain one: on a page, at a desk, or in the API."""

import pytest

from ehr import gate
from ehr.gate.changes.upgrading import upgrade_chart
from ehr.metadata import extraction
from ehr.metadata.submissions import Submission
from ehr.workflows import pharmacy, saving
from ehr.workflows.entries.clinical import Allergy
from ehr.workflows.queues.listing import QueuedTask
from ehr.workflows.saving import CareError
from policies.actors import operator
from tests import desks, ward
from tests.wardkey.api.calling import Api
from tests.wardkey.api.exporting import download, exported
from tests.wardkey.portal.pages import crawl

FLAG = {"url": "http://example.org/fhir/StructureDefinition/do-not-give", "valueBoolean": True}
MODIFIED = {"modifierExtension": [FLAG]}
CAUTION, OF_THE_MEDICINE = "Caution: Do not give", "Caution: The medicine has a modifier"


@pytest.fixture
def client_for(client_of):
    return lambda actor: client_of(ward.account_of(actor).username)


def modify(doctor, name, id_, **elements):
    """As another system would, through the API."""
    caller = Api(doctor)
    assert caller.put(caller.read(name, id_) | elements).status_code == 200
    return id_


def test_the_pharmacist_gets_the_modifier_in_a_read_a_search_and_the_whole_chart_and_a_partner_in_an_export(db):
    chart = ward.admit(ward.prescription("rx", **MODIFIED))
    caller, partner = Api(ward.user("pharmacist")), Api(ward.user("partner", chart))
    copies = [
        caller.read("MedicationRequest", chart["rx"]),
        *caller.found(f"MedicationRequest?patient={chart.id}"),
        *caller.found(f"Patient/{chart.id}/$everything"),
        *download(partner, exported(partner)),
    ]
    assert [one.get("modifierExtension") for one in copies if one["resourceType"] != "Patient"] == [[FLAG]] * 4


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (MODIFIED, CAUTION),
        ({"dosageInstruction": [{"text": "Daily"}, {"text": "Then weekly"} | MODIFIED]}, CAUTION),
        ({"modifierExtension": [{"url": FLAG["url"], "valueString": "Confided"}]}, f"{CAUTION} (the rest is not shown"),
        ({"implicitRules": "http://example.org/rules"}, "Caution: written under special rules"),
    ],
)
def test_the_pharmacy_is_warned_and_dispenses_only_after_checking(db, client_for, change, said):
    at = desks.staffed()
    order = modify(at.doctor, "MedicationRequest", at.prescribe(), **change)
    client, url = client_for(at.pharmacist), f"/patients/{at.patient}/dispense/{order}/"
    for page in (client.get("/work/").text, client.get(url).text):
        assert said in page and "Confided" not in page
    with pytest.raises(CareError, match="not a plain order"):
        pharmacy.dispense(by=at.pharmacist, prescription=order, after=2)
    assert "not a plain order" in client.post(url, {"answer": "yes", "after": 2}).text
    assert client.post(url, {"answer": "yes", "after": 2, "modifiers_checked": "on"}).status_code == 302
    [dispensed] = gate.read(at.doctor, gate.Search(at.patient, ["MedicationDispense"])).resources
    assert "checked-with-prescriber" in dispensed["extension"][0]["url"]


def test_a_modifier_that_arrives_while_the_page_is_open_stops_the_dispensing(db, client_for):
    at = desks.staffed()
    order = modify(at.doctor, "MedicationRequest", at.prescribe(), **MODIFIED)
    sent = {"answer": "yes", "after": 1, "modifiers_checked": "on"}
    assert "Nothing was saved" in client_for(at.pharmacist).post(f"/patients/{at.patient}/dispense/{order}/", sent).text


@pytest.mark.parametrize(
    ("record", "role", "title"),
    [
        (ward.prescription("r", **MODIFIED), "pharmacist", "Albuterol"),
        (ward.allergy("r", reaction=[MODIFIED]), "pharmacist", "Allergy to penicillin"),
        (ward.condition("r", **MODIFIED), "doctor", "Asthma"),
        (ward.observation("r", **MODIFIED), "doctor", "Body weight"),
        (ward.encounter("r", **MODIFIED), "patient", "Check-up"),
        (ward.note("r", description="Ward round", **MODIFIED), "doctor", "Ward round"),
        (ward.claim("r", item=[{"productOrService": ward.ASTHMA} | MODIFIED]), "insurer", "Asthma"),
        (ward.coverage("r", **MODIFIED), "reception", ward.INSURER),
        (ward.patient(**MODIFIED), "reception", "Quennell"),
    ],
    ids=lambda value: value["resourceType"] if isinstance(value, dict) else "",
)
def test_every_page_that_names_the_record_warns_of_it(db, client_for, record, role, title):
    chart = ward.admit(ward.prescription("opens the chart to the pharmacy", ward.snomed("1", "Saline"))).add(record)
    client = client_for(ward.user(role, chart))
    pages = crawl(client, chart.id)
    if role == "reception":
        pages["desk"] = client.get(f"/patients/{chart.id}/desk/").text
    naming = {url: page for url, page in pages.items() if title in page.partition("<body")[2]}
    assert len(naming) > 1 and [url for url, page in naming.items() if CAUTION not in page] == []
    assert any("at face value" in page for page in naming.values())


def test_a_prescription_carries_the_caution_of_the_medicine_that_it_names(db, client_for):
    medicine = ward.resource("Medication", "m", code=ward.ALBUTEROL, **MODIFIED)
    chart = ward.admit(medicine, ward.prescription("rx", None, medicationReference=ward.ref("Medication/m")))
    url = f"/patients/{chart.id}/medicines/"
    assert CAUTION in client_for(ward.user("doctor", chart)).get(url).text
    assert OF_THE_MEDICINE in client_for(ward.user("pharmacist")).get(url).text  # who can't open the Medication


def test_so_it_does_of_a_medicine_in_the_directory(db, client_for):
    chart, medicine = ward.admit(), ward.resource("Medication", "m", code=ward.ALBUTEROL, **MODIFIED)
    gate.write(operator(), [gate.ChartChanges("org", [Submission(medicine, "m", chart.source)])])
    chart.add(ward.prescription("rx", None, medicationReference=ward.ref("Medication/m")))
    assert OF_THE_MEDICINE in client_for(ward.user("doctor", chart)).get(f"/patients/{chart.id}/medicines/").text


def test_the_upgrade_finds_a_modified_medicine_that_was_stored_unnoticed(db, monkeypatch):
    medicine = ward.resource("Medication", "m", code=ward.ALBUTEROL, **MODIFIED)
    with monkeypatch.context() as as_in_the_first_release:
        as_in_the_first_release.setattr(extraction, "is_modified_medicine", lambda resource: False)
        chart = ward.admit(medicine, ward.prescription("rx", None, medicationReference=ward.ref("Medication/m")))
    pharmacist = ward.user("pharmacist")
    assert "modifierExtension" not in ward.read(pharmacist, chart, "MedicationRequest", "rx")
    upgrade_chart(operator(), chart.id)
    assert "modifierExtension" in ward.read(pharmacist, chart, "MedicationRequest", "rx")


def test_fhirs_own_modifiers_are_shown_in_lists(db, client_for):
    activity = {"detail": {"code": {"text": "Walking"}, "doNotPerform": True}}
    chart = ward.admit(
        ward.prescription("rx", intent="proposal"),
        ward.record("Immunization", "shot", status="completed", isSubpotent=True, notGiven=True),
        ward.record("CarePlan", "plan", status="active", intent="plan", activity=[activity]),
    )
    client = client_for(ward.user("doctor", chart))
    pages = "".join(client.get(f"/patients/{chart.id}/{tab}").text for tab in ("", "care/", "care/?show=care"))
    for words in ("Proposal, not an order", "Subpotent dose", "Not done", "Walking (do not do)"):
        assert words in pages
    assert "Plan, not an order" not in pages


def test_a_modified_result_is_not_plotted_nor_a_modified_claim_added_up(db, client_for):
    weights = [ward.observation(f"w{n}", 70 + n, effectiveDateTime=f"2023-05-0{n}") for n in range(1, 5)]
    weights[2] |= MODIFIED
    chart = ward.admit(*weights, ward.claim("plain"), ward.claim("odd", **MODIFIED))
    client = client_for(ward.user("patient", chart))
    [trend] = client.get(f"/patients/{chart.id}/results/").context["content"].tests
    assert trend.caveat.startswith("1 not plotted") and CAUTION in trend.previous
    claims = client.get(f"/patients/{chart.id}/claims/").context["content"]
    assert (claims.charged, claims.left_out) == ("$431.40", 1)


def test_billing_is_warned_of_a_modified_visit_and_is_offered_no_modified_diagnosis(db, client_for):
    at = desks.staffed()
    visit = modify(at.doctor, "Encounter", at.visit("Asthma", "Migraine"), **MODIFIED)
    first, second = gate.read(at.billing, QueuedTask("unbilled", visit)).diagnoses
    modify(at.doctor, "Condition", first["id"], **MODIFIED)
    assert gate.read(at.billing, QueuedTask("unbilled", visit)).diagnoses == [second]
    client = client_for(at.billing)
    assert CAUTION in client.get("/work/").text and CAUTION in client.get(f"/patients/{at.patient}/bill/{visit}/").text


def test_a_form_never_removes_a_modifier(db):
    reaction = {"manifestation": [{"text": "Hives"}]} | MODIFIED
    chart = ward.admit(ward.allergy("r", reaction=[reaction]))
    doctor = ward.user("doctor", chart)
    entry = Allergy.of(ward.read(doctor, chart, "AllergyIntolerance", "r"))
    with pytest.raises(CareError, match="would remove a modifier"):
        saving.correct(by=doctor, record=chart["r"], after=1, entry=Allergy(**vars(entry) | {"reaction": ""}))
    saving.correct(by=doctor, record=chart["r"], after=1, entry=Allergy(**vars(entry) | {"reaction": "Rash"}))
    assert ward.read(doctor, chart, "AllergyIntolerance", "r")["reaction"][0]["modifierExtension"] == [FLAG]
