"""A modifier is never stripped: its reader gets it whole, or gets a stand-in that gives nothing away."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ehr.fhir.codec import decode, encode
from ehr.redaction import Unrestorable, restore
from tests import ward
from tests.ehr.redaction.test_walk import ROLES, lens_of, shown, stored
from tests.ward import SSN, SSN_SYSTEM, as_text, ref

URL, WITHHELD = "http://example.org/fhir/StructureDefinition/do-not-give", "urn:wardkey:withheld-modifier"
FLAG = {"url": URL, "valueBoolean": True}
NAMED, NAMELESS = {"url": WITHHELD, "valueUri": URL}, {"url": WITHHELD, "valueBoolean": True}
CLINICAL = ["doctor", "proxy", "patient"]


def modified(*modifiers):
    return {"modifierExtension": list(modifiers)}


def placed(part):
    """Records with these members at each depth, and the way to them."""
    medicine = ward.resource("Medication", "m", code=ward.ALBUTEROL, **part)
    return [
        (ward.prescription("r", **part), []),
        (ward.prescription("r", dosageInstruction=[{"text": "Daily"} | part]), ["dosageInstruction", 0]),
        (ward.prescription("r", dosageInstruction=[{"timing": part}]), ["dosageInstruction", 0, "timing"]),
        (ward.prescription("r", dispenseRequest=part), ["dispenseRequest"]),
        (ward.prescription("r", contained=[medicine]), ["contained", 0]),
        (ward.claim("r", item=[{"sequence": 1, "detail": [part]}]), ["item", 0, "detail", 0]),
        (ward.patient(**part), []),
    ]


def at(resource, way):
    for step in way:
        resource = resource[step]
    return resource


@pytest.mark.parametrize("part", [modified(FLAG), {"modifierExtension": FLAG}, {"implicitRules": "urn:example:rules"}])
def test_every_role_gets_a_plain_modifier_at_any_depth(part):
    for resource, way in placed(part):
        for role in ROLES:
            assert at(shown(resource, role), way).items() >= part.items()


# R4's top-level elements with `isModifier`, by a type that has each, and two flags from the versions before it.
FLAGGED = [
    *[(name, "doNotPerform", True) for name in ("ServiceRequest", "CommunicationRequest", "MedicationRequest")],
    *[(name, "intent", "proposal") for name in ("CarePlan", "DeviceRequest", "NutritionOrder", "ServiceRequest")],
    *[(name, "active", False) for name in ("Patient", "Person", "RelatedPerson", "BodyStructure", "Schedule")],
    *[(name, "verificationStatus", {"text": "Refuted"}) for name in ("AllergyIntolerance", "Condition")],
    ("Observation", "status", "entered-in-error"),
    ("AdverseEvent", "actuality", "potential"),
    ("AppointmentResponse", "participantStatus", "declined"),
    ("Goal", "lifecycleStatus", "rejected"),
    ("Immunization", "isSubpotent", True),
    ("List", "mode", "changes"),
    ("MeasureReport", "improvementNotation", {"text": "Decrease"}),
    ("Patient", "deceasedBoolean", True),
    ("Observation", "valueQuantity", {"value": 5, "comparator": "<"}),
    ("Patient", "name", [{"use": "old", "family": "Quennell"}]),
    ("Immunization", "notGiven", True),
    ("MedicationAdministration", "wasNotGiven", True),
]


@pytest.mark.parametrize(("name", "element", "value"), FLAGGED)
def test_every_role_gets_the_modifiers_that_fhir_itself_defines(name, element, value):
    resource = ward.record(name, "p" if name == "Patient" else "r", **{element: value})
    assert [shown(resource, role).get(element) for role in ROLES] == [value] * len(ROLES)


def test_a_role_without_identity_learns_of_a_death_and_a_replacement_but_not_the_date_or_the_other_chart():
    link = [{"type": "replaced-by", "other": ref("Patient/other")}]
    patient = ward.patient(deceasedDateTime="2024-06-07", link=link)
    copy = shown(patient, "pharmacist")
    assert copy["deceasedBoolean"] is True and copy["modifierExtension"][0]["url"] == WITHHELD
    assert "2024" not in as_text(copy) and "Patient/other" not in as_text(copy) and "link" not in copy
    assert restore(*stored(patient), lens_of("pharmacist"), copy | {"language": "fr"}) == patient | {"language": "fr"}


SECRETS = [
    ("431.40", {"valueMoney": {"value": ward.CHARGE, "currency": "USD"}}, ["proxy", "patient"]),
    ("555667777", {"valueIdentifier": {"system": SSN_SYSTEM, "value": "555667777"}}, ["patient"]),
    ("Condition/", {"valueReference": ref("Condition/hiv", display="Telltale")}, []),
    ("Confided", {"valueString": "Confided"}, CLINICAL),
    ("Confided", {"valueAnnotation": {"text": "Confided"}}, CLINICAL),
    ("Larkspur", {"valueAddress": {"line": ["Larkspur"]}}, CLINICAL),
    ("431.40", {"extension": [FLAG, {"url": "above", "valueMoney": {"value": ward.CHARGE}}]}, ["proxy", "patient"]),
]


@pytest.mark.parametrize(("marker", "value", "readers"), SECRETS)
def test_a_modifier_that_holds_a_secret_neither_leaks_nor_vanishes(marker, value, readers):
    secret = {"url": URL} | value
    for resource, way in placed(modified(FLAG, secret)):
        for role in ROLES:
            copy = shown(resource, role)
            assert at(copy, way)["modifierExtension"] == [FLAG, secret if role in readers else NAMED]
            assert role in readers or marker not in as_text(at(copy, way)["modifierExtension"])


def test_a_code_reaches_the_pharmacist_on_a_prescription_and_not_reception_on_a_patient():
    coded = {"url": URL, "valueCodeableConcept": ward.ASTHMA}
    assert shown(ward.prescription("r", **modified(coded)), "pharmacist")["modifierExtension"] == [coded]
    assert shown(ward.patient(**modified(coded)), "reception")["modifierExtension"] == [NAMED]


def test_under_a_restriction_every_stand_in_is_the_same_whatever_it_hides():
    hidden = [
        {"url": "urn:x/because-of", "valueReference": ref("Condition/hiv")},
        {"url": URL, "valueCodeableConcept": ward.HIV},
        {"url": "urn:x/hiv-positive", "valueBoolean": True},
        {"url": URL, "valueMarkdown": "Confided"},
        {"url": URL, "valueMoney": {"value": 1}},
    ]
    patient = ward.patient(implicitRules="urn:x/hiv-clinic", **modified(FLAG, *hidden))
    copy = shown(patient, restricted=True, denied=frozenset({"HIV"}))
    assert (copy["modifierExtension"], copy["implicitRules"]) == ([FLAG, *[NAMELESS] * 5], WITHHELD)


def test_the_patients_national_id_is_masked_in_a_modifiers_address_too():
    secret = {"url": f"urn:x/{SSN}", "valueString": "x"}
    resource = ward.prescription("r", implicitRules=f"urn:x/{SSN}", **modified(secret, secret | {"valueString": SSN}))
    for role in ("pharmacist", "doctor"):
        copy = shown(resource, role)
        assert SSN not in as_text(copy) and len(copy["modifierExtension"]) == 2 and copy["implicitRules"] == WITHHELD


@pytest.mark.parametrize("odd", ["Confided", ["Confided"], [["Confided"]], True, [{}]])
def test_a_misshapen_modifier_still_marks_the_record(odd):
    copy = shown(ward.prescription("r", modifierExtension=odd), "pharmacist")
    assert copy["modifierExtension"] and "Confided" not in as_text(copy)


@settings(max_examples=80)
@given(st.sampled_from(SECRETS), st.sampled_from(ROLES), st.integers(0, 6), st.booleans())
def test_saving_a_copy_keeps_the_hidden_modifier_and_never_stores_its_stand_in(secret, role, place, drops_it):
    resource, way = placed(modified(FLAG, {"url": URL} | secret[1]))[place]
    copy = decode(encode(shown(resource, role)))
    assert restore(*stored(resource), lens_of(role), copy) is None
    at(copy, way)["novel"] = "Edited"
    if drops_it:
        at(copy, way)["modifierExtension"] = [one for one in at(copy, way)["modifierExtension"] if one != NAMED]
    saved = restore(*stored(resource), lens_of(role), copy)
    at(resource, way)["novel"] = "Edited"
    assert saved == resource


def test_hidden_rules_are_not_overwritten_unseen():
    resource = ward.condition("r", implicitRules=f"urn:x/{SSN}")
    copy = shown(resource)
    assert restore(*stored(resource), lens_of("doctor"), copy | {"language": "fr"}) == resource | {"language": "fr"}
    with pytest.raises(Unrestorable):
        restore(*stored(resource), lens_of("doctor"), copy | {"implicitRules": "urn:x/other"})
