"""A correction follows its record through versions and copies, and covers nothing that its author did not see."""

from decimal import Decimal

import pytest

from ehr import gate
from ehr.metadata.submissions import Conflict
from ehr.workflows import charting, insurer, saving
from ehr.workflows.entries.clinical import Diagnosis, Note
from tests import desks, ward
from tests.ward import admit, claim, concept, condition, encounter, observation, prescription, ref, seen, user

pytestmark = pytest.mark.django_db

FALSE_ALARM = "Depression of the left cheekbone"
DENT = {"text": FALSE_ALARM}
LOCAL = concept("urn:local", "K7", "Clinic code 7")
VISIT = ref("Encounter/visit")


def correct(actor, id_, *categories, **more):
    name = ward.stored(id_.partition("-")[0])[id_].type
    gate.write(actor, [gate.CorrectLabels(name, id_, categories, **more)])


def labels(chart):
    """The categories of each record that has any, by its key."""
    stored = ward.stored(chart)
    return {key: set(stored[id_].categories) for key, id_ in chart.ids.items() if stored[id_].categories}


def billed(key, diagnosis, **more):
    return claim(key, diagnosis=[{"sequence": 1, "diagnosisCodeableConcept": diagnosis}], **more)


@pytest.mark.parametrize("billed_first", [False, True])
def test_a_cleared_label_stays_off_through_closing_editing_and_billing(billed_first):
    at = desks.staffed()
    visit = at.open(FALSE_ALARM)
    found = charting.record(by=at.doctor, patient=at.patient, entry=Diagnosis(diagnosis=FALSE_ALARM), encounter=visit)
    if billed_first:
        charting.close_encounter(by=at.doctor, encounter=visit, after=1)
        bill = at.claim(visit)
        assert gate.read(at.insurer, gate.Search(at.patient, ["Claim"])).total == 0
    correct(at.doctor, found)
    if not billed_first:
        charting.close_encounter(by=at.doctor, encounter=visit, after=1)
    [copy] = gate.read(at.doctor, gate.Record("Condition", found)).resources
    ward.amend(at.doctor, copy | {"onsetDateTime": "2024-01-01"}, after=2)
    if not billed_first:
        bill = at.claim(visit)
        assert FALSE_ALARM in ward.as_text(gate.read(at.insurer, gate.Record("Claim", bill)).resources)
    assert [one.type for one in ward.stored(at.patient).values() if one.categories] == []
    insurer.approve(by=at.insurer, claim=bill, after=1, paid=Decimal(100))


def test_a_cleared_encounter_stays_cleared_when_its_source_sends_it_again():
    chart = admit(encounter("visit", status="in-progress", reasonCode=[DENT]), observation("weight", encounter=VISIT))
    correct(user("doctor", chart), chart["visit"])
    assert labels(chart.add(encounter("visit", reasonCode=[DENT]))) == {}


@pytest.mark.parametrize(
    ("change", "category"),
    [
        ({"code": ward.DEPRESSION}, "PSY"),
        ({"code": {"text": f"{FALSE_ALARM}, and suicidal thoughts"}}, "PSY"),
        ({"evidence": [{"code": [ward.HIV]}]}, "HIV"),
        ({"evidence": [{"detail": [ref("Condition/real")]}]}, "PSY"),
    ],
)
def test_what_a_later_version_adds_is_judged_afresh(change, category):
    chart = admit(condition("dent", DENT), condition("real", ward.DEPRESSION))
    correct(user("doctor", chart), chart["dent"])
    assert labels(chart.add(condition("dent", DENT) | change))["dent"] == {category}


def test_an_inherited_label_stays_off_and_another_category_still_arrives():
    chart = admit(encounter("visit", reasonCode=[ward.PREGNANCY]), observation("weight", encounter=VISIT))
    correct(user("doctor", chart), chart["weight"])
    assert "weight" not in labels(chart.add(observation("weight", 73, encounter=VISIT)))
    assert labels(chart.add(encounter("visit", reasonCode=[ward.PREGNANCY, ward.HIV])))["weight"] == {"HIV"}


def test_a_cleared_code_is_cleared_in_its_copies_and_in_no_record_of_its_own():
    drug = concept("urn:drugs", "17", "Amitriptyline 10 mg")
    handed = {"status": "completed", "medicationCodeableConcept": drug}
    handed["authorizingPrescription"] = [ref("MedicationRequest/for-pain")]
    chart = admit(
        encounter("visit"), encounter("other"),
        prescription("for-pain", drug, encounter=VISIT), prescription("for-mood", drug, encounter=VISIT),
        ward.record("MedicationDispense", "handed", **handed),
        claim("bill", service=drug, visit="visit"), claim("other-bill", service=drug, visit="other"),
    )  # fmt: skip
    correct(user("doctor", chart), chart["for-pain"])
    assert labels(chart).keys() == {"for-mood", "other-bill"}


def test_clearing_a_visit_does_not_clear_the_diagnosis_that_was_made_there():
    chart = admit(encounter("visit", reasonCode=[ward.HIV]), condition("found", ward.HIV, encounter=VISIT))
    correct(user("doctor", chart), chart["visit"])
    assert labels(chart) == {"found": {"HIV"}}


def test_an_added_label_reaches_every_record_that_repeats_the_diagnosis_until_it_is_taken_off():
    bare = {"coding": [{"system": "urn:local", "code": "k7", "display": "As the insurer calls it"}]}
    chart = admit(condition("found", LOCAL), billed("before", bare), billed("unrelated", ward.ASTHMA))
    doctor = user("doctor", chart)
    correct(doctor, chart["found"], "HIV")
    chart.add(billed("after", LOCAL), prescription("drug", reasonCode=[LOCAL]), condition("found", LOCAL, note=[{}]))
    assert labels(chart) == {key: {"HIV"} for key in ("found", "before", "after", "drug")}
    assert seen(user("insurer"), chart, ["Claim"]) == {"unrelated"}
    correct(doctor, chart["found"])
    assert labels(chart) == {}


def test_a_label_added_to_one_weighing_or_visit_reaches_no_other():
    chart = admit(observation("one"), observation("two", 73), encounter("visit"), encounter("next"))
    for key in ("one", "visit"):
        correct(user("doctor", chart), chart[key], "PSY")
    assert labels(chart).keys() == {"one", "visit"}


def test_a_correction_is_a_version_and_a_stale_one_conflicts():
    chart = admit(condition("one"))
    doctor, colleague = user("doctor", chart), user("doctor", chart)
    correct(colleague, chart["one"], "HIV", after=1)
    with pytest.raises(Conflict):
        correct(doctor, chart["one"], after=1)
    history = gate.read(doctor, gate.Record("Condition", chart["one"])).history
    assert [(one.by, one.labels) for one in history[1:]] == [(colleague.id, {"HIV"})]


def test_a_stale_edit_of_a_note_does_not_remove_a_colleagues_label():
    chart = admit()
    doctor = user("doctor", chart)
    note = charting.record(by=doctor, patient=chart.id, entry=Note(title="Call", words="Well.", categories=frozenset()))
    correct(user("nurse", chart), note, "SDV")
    with pytest.raises(saving.Changed):
        saving.correct(by=doctor, record=note, after=1, entry=Note(title="Call", words="Fine.", categories=frozenset()))


def test_a_category_that_its_author_did_not_see_stays():
    chart = admit(encounter("visit"), condition("dent", DENT, encounter=VISIT))
    chart.add(encounter("visit", reasonCode=[ward.HIV]))
    correct(user("doctor", chart), chart["dent"], after=1, seen=["PSY"])
    assert labels(chart)["dent"] == {"HIV"}


def test_a_restricted_reader_is_not_told_which_labels_a_record_had():
    chart = admit(condition("one"))
    for categories in (["HIV"], []):
        correct(user("doctor", chart), chart["one"], *categories)
    release = gate.read(user("partner", chart), gate.Record("Condition", chart["one"]))
    assert [one.labels for one in release.history] == [None] * 3


@pytest.mark.parametrize(
    ("key", "may", "may_not"),
    [
        ("bill", "billing", "doctor"),
        ("plan", "billing", "reception"),
        ("kin", "nurse", "billing"),
        ("p", "doctor", "patient"),
    ],
)
def test_every_type_has_someone_who_corrects_it(key, may, may_not):
    marked = {"meta": {"security": [{"code": "PSY", "system": "http://terminology.hl7.org/CodeSystem/v3-ActCode"}]}}
    kin = ward.resource("RelatedPerson", "kin", patient=ref("Patient/p"), **marked)
    chart = admit(claim("bill", **marked), ward.coverage("plan", **marked), kin, **marked)
    for role in (may_not, "insurer", "partner", "pharmacist"):
        with pytest.raises(gate.Refused):
            correct(user(role, chart), chart[key])
    correct(user(may, chart), chart[key])
    assert labels(chart).keys() == {"bill", "plan", "kin", "p"} - {key}
