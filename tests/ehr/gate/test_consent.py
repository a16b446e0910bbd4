"""A patient's wish holds on the next read, for every type of record and every version."""

import pytest

from ehr import gate
from ehr.consent.drafting import Named
from ehr.fhir.types import CHART_TYPES
from ehr.gate import ChartChanges
from ehr.metadata.submissions import Submission
from ehr.provisions.codes import RECORD_TYPES
from tests import ward
from tests.ward import SENSITIVE, admit, as_text, condition, consent, read, ref, seen, user

pytestmark = pytest.mark.django_db

TYPES = sorted(CHART_TYPES - {"Patient", "Consent"})


def readable(actor, chart, name, key):
    """The versions, of two, that the actor can read."""
    versions = []
    for version in (1, 2):
        try:
            versions.append(int(read(actor, chart, name, key, version)["meta"]["versionId"]))
        except gate.Refused:
            continue
    return versions


def one_of_each(**elements):
    """Two versions of a record of each type, labelled by a clinician as ordinary where a note would count as not."""
    chart = admit()
    for language in ("en", "fr"):
        records = [ward.record(name, name, language=language, **elements) for name in TYPES]
        labels = None if elements else frozenset()
        submissions = [Submission(one, one["id"], chart.source, labels=labels) for one in records]
        chart.ids |= zip(TYPES, gate.write(ward.operator(), [ChartChanges(chart.id, submissions)]).records, strict=True)
    return chart


def test_each_type_can_be_restricted_in_turn_old_versions_too():
    chart = one_of_each()
    proxy, patient = user("proxy", chart), user("patient", chart)
    for name in sorted(RECORD_TYPES - {"Patient"}):
        assert readable(proxy, chart, name, name) == [1, 2]
        refusal = consent(chart, "deny", types=(name,), by=patient)
        assert seen(proxy, chart) == {"p", *TYPES} - {name}
        assert readable(proxy, chart, name, name) == []
        ward.withdraw(refusal, by=patient)


def test_no_type_misses_the_sensitivity_check_but_an_allergy_for_a_clinician():
    chart = one_of_each(extension=[{"url": "urn:cause", "valueCodeableConcept": ward.HIV}])
    consent(chart, "deny", categories=("HIV",))
    doctor, proxy = user("doctor", chart), user("proxy", chart)
    assert seen(doctor, chart) == {"p", "AllergyIntolerance"}
    assert seen(proxy, chart) == seen(user("billing"), chart) == {"p"}
    assert [name for name in TYPES if readable(proxy, chart, name, name)] == []
    assert "HIV" not in as_text(read(doctor, chart, "AllergyIntolerance", "AllergyIntolerance")["meta"])


@pytest.mark.parametrize("category", SENSITIVE)
def test_a_denied_category_takes_its_visit_prescription_and_bill_and_leaves_the_routine_visit(category):
    problem = ref("Condition/problem", display=SENSITIVE[category]["text"])
    chart = admit(
        ward.encounter("routine", diagnosis=[{"condition": problem}]),
        condition("problem", SENSITIVE[category], encounter=ref("Encounter/routine")),
        ward.observation("weight", encounter=ref("Encounter/routine")),
        ward.claim("routine-bill", visit="routine"),
        ward.encounter("follow-up", reasonReference=[problem]),
        ward.observation("weight-then", encounter=ref("Encounter/follow-up")),
        ward.claim("follow-up-bill", visit="follow-up"),
        ward.prescription("pills", reasonReference=[ref("Condition/problem")]),
        ward.note("note", problem["display"]),
        ward.record("DiagnosticReport", "report", result=[ref("Observation/weight")], conclusion=problem["display"]),
        ward.allergy("allergy"),
    )
    doctor, proxy = user("doctor", chart), user("proxy", chart)
    consent(chart, "permit", proxy, categories=tuple(SENSITIVE))
    assert seen(proxy, chart) == set(chart.ids)
    refusal = consent(chart, "deny", categories=(category,))
    for actor, bills in [(doctor, set()), (proxy, {"routine-bill"})]:
        resources = gate.read(actor, gate.Search(chart.id)).resources
        assert chart.keys_of(resources) == {"p", "routine", "weight", "report", "allergy"} | bills
        assert problem["display"] not in as_text(resources)
        assert chart["problem"] not in as_text(resources)
    ward.withdraw(refusal)
    assert seen(proxy, chart) == set(chart.ids)


def test_the_remarks_on_an_allergy_reach_a_prescriber_and_no_proxy_who_is_denied_a_category():
    chart = admit(ward.allergy("allergy", note=[{"text": "Found at the antenatal clinic"}]))
    consent(chart, "deny", categories=("SEX",))
    assert "note" in read(user("doctor", chart), chart, "AllergyIntolerance", "allergy")
    assert "note" not in read(user("proxy", chart), chart, "AllergyIntolerance", "allergy")


def test_a_withheld_visit_takes_the_binary_of_its_note_and_the_medication_of_its_prescription():
    within = {"encounter": ref("Encounter/visit")}
    chart = admit(
        ward.encounter("visit"),
        ward.note("note", content=[{"attachment": {"url": "Binary/scan"}}], context={"encounter": [*within.values()]}),
        ward.resource("Binary", "scan", **ward.attachment("Private")),
        ward.prescription("pills", None, medicationReference=ref("Medication/drug"), **within),
        ward.resource("Medication", "drug", code=ward.ALBUTEROL),
    )
    doctor = user("doctor", chart)
    assert seen(doctor, chart) == set(chart.ids)
    [content] = read(doctor, chart, "DocumentReference", "note")["content"]
    assert content["attachment"]["url"] == f"Binary/{chart['scan']}"
    consent(chart, "deny", encounters=(Named(f"Encounter/{chart['visit']}"),))
    assert seen(doctor, chart) == {"p"}
    assert seen(doctor, chart, ["Binary", "Medication"]) == set()
    assert readable(doctor, chart, "Binary", "scan") == []


def test_self_paid_care_is_withheld_from_the_insurer_and_from_nobody_else():
    answer = {"patient": ref("Patient/p"), "insurer": {"display": ward.INSURER}, "claim": ref("Claim/private-bill")}
    chart = admit(ward.encounter("private"), ward.encounter("routine"), ward.claim("bill", visit="routine"))
    insurer = user("insurer")
    before = gate.read(insurer, gate.Search(chart.id))
    consent(chart, "deny", encounters=(Named(f"Encounter/{chart['private']}"),), self_paid=True)
    chart.add(ward.claim("private-bill", visit="private"), ward.resource("ExplanationOfBenefit", "answer", **answer))
    after = gate.read(insurer, gate.Search(chart.id))
    for told in ("records", "total", "more", "kinds", "restricted"):
        assert getattr(after, told) == getattr(before, told)
    assert seen(insurer, chart) == {"p", "bill"}
    assert seen(user("billing"), chart) == {"p", "bill", "private-bill", "answer"}
    assert "private" in seen(user("doctor", chart), chart)


def test_only_the_patient_and_the_officer_see_a_consents_terms():
    chart = admit()
    refusal = consent(chart, "deny", categories=("SEX",))
    roles = ["patient", "privacy-officer", "proxy", "doctor", "reception", "billing", "partner"]
    assert [role for role in roles if refusal in seen(user(role, chart), chart)] == roles[:2]
    assert "SEX" not in repr(ward.events(chart)[1].changes[1].provision)
