"""Secrets are found by their shape at any depth, and no shape makes the gate's pure parts raise."""

import base64
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ehr.fhir.codec import decode, encode
from ehr.fhir.types import CHART_TYPES
from ehr.metadata.ties import derived_ties
from ehr.redaction import Mask, RedactionRules, Unrestorable, redact, restore
from policies.engine import default_policy
from policies.engine.terms import KINDS
from tests import ward
from tests.ehr.metadata.charts import resolved
from tests.ward import SSN, SSN_SYSTEM, as_text, ref

ROLES = ["doctor", "reception", "billing", "pharmacist", "insurer", "proxy", "patient"]
NAMES = """extension contained identifier item component note value system reference display data contentType text div
    status url type code coding subject patient name meta security currency insurer payor coverage insurance period
    start result resourceType id content attachment birthDate diagnosis condition dispenseRequest performer
    novel""".split()  # noqa: SIM905
WORDS = ["", "#", "#x", "?", "Patient/p", "Condition/hiv", "Binary/x", "Patient?identifier=|", "Patient", "Coverage"]
WORDS += ["Binary", "additional", SSN_SYSTEM, "text/plain", "text/plain; charset=idna", "2020", "QQ==", "=", SSN]
scalars = st.none() | st.booleans() | st.integers() | st.sampled_from(WORDS)
shapes = st.recursive(
    scalars,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(NAMES), inner, max_size=4),
    max_leaves=25,
)
paths = st.lists(st.sampled_from([None, "extension", "item", "component", "novel", "detail"]), max_size=8)


def lens_of(role, **more):
    fields = default_policy().roles[role].fields
    mask = None if "ssn" in fields else Mask.of([SSN.replace("-", "")])
    return RedactionRules(fields, frozenset(KINDS), lambda link: link.id != "hiv", mask=mask)._replace(**more)


def stored(resource):
    others = [ward.condition("hiv", ward.HIV), ward.patient()]
    return encode(resource), resolved(*others, resource)[resource["id"]]


def shown(resource, role="doctor", **more):
    return redact(*stored(resource), lens_of(role, **more))


def planted(secret, path, name, contained):
    for step in path:
        secret = [secret] if step is None else {step: secret, "kept": "Keepsake"}
    resource = ward.record(name, "r", code={"planted": secret})
    return ward.record("Condition", "r", contained=[resource]) if contained else resource


SECRETS = [
    ("ssn", "555-66-7777", {"system": SSN_SYSTEM, "value": "555-66-7777"}),
    ("ssn", "555667777", {"system": "urn:oid:2.16.840.1.113883.4.1", "value": "555667777"}),
    ("ssn", "555667777", {"type": {"coding": [{"code": " ss."}]}, "value": "555667777"}),
    ("ssn", "555667777", {"identifier": {"system": SSN_SYSTEM, "value": "555667777"}}),
    ("ssn", "555667777", ref(f"RelatedPerson?identifier={SSN_SYSTEM}|555667777")),
    ("ssn", "7258", {"valueString": f"SSN:{SSN}."}),
    ("ssn", "7258", {"valueString": f"SSN\n{SSN.replace('-', chr(9))}"}),
    ("ssn", "7258", {"valueInteger": int(SSN.replace("-", ""))}),
    ("national-ids", "S9996", {"type": {"text": "Driver's license number"}, "value": "S9996"}),
    ("money", "431.40", {"value": ward.CHARGE, "currency": "USD"}),
    ("money", "431.40", {"value": ward.CHARGE, "system": "urn:iso:std:iso:4217", "code": "USD"}),
    ("money", "431.40", {"valueMoney": {"value": ward.CHARGE}}),
    ("money", "431.40", {"value": ward.CHARGE, "currency": "USD", "reference": "x"}),
    ("notes", "Confided", {"note": [{"text": "Confided"}]}),
    ("notes", "Confided", ward.attachment("Confided")),
    ("notes", "Q29uZmlkZWQ=", {"valueBase64Binary": "Q29uZmlkZWQ="}),
]


@pytest.mark.parametrize(("field", "marker", "secret"), SECRETS)
@settings(max_examples=12)
@given(paths, st.sampled_from(["Observation", "Claim", "Medication", "Basic"]), st.booleans())
def test_a_secret_planted_at_any_depth_reaches_only_roles_with_its_field(field, marker, secret, path, name, contained):
    body, metadata = stored(planted(secret, path, name, contained))
    for role in ROLES:
        rules = lens_of(role)
        text = as_text(redact(body, metadata, rules))
        if "extension" in path and "unnamed" not in rules.fields:
            assert marker not in text  # a role with named fields gets no extension at all
        else:
            assert (marker in text) == (field in rules.fields)
            assert text.count("Keepsake") == sum(map(bool, path))


@settings(max_examples=60)
@given(paths, st.sampled_from(ROLES))
def test_a_reference_to_a_withheld_record_goes_with_its_display(path, role):
    resource = planted(ref("Condition/hiv", display="Telltale"), path, "Observation", False)
    text = as_text(shown(resource, role, restricted=True))
    assert "Telltale" not in text
    assert "Condition/" not in text


@settings(max_examples=200)
@given(st.sampled_from(sorted(CHART_TYPES)), st.dictionaries(st.sampled_from(NAMES), shapes), shapes, st.data())
def test_no_shape_makes_filing_redaction_or_restoring_raise(name, elements, edit, data):
    resource = elements | {"resourceType": name, "id": "p" if name == "Patient" else "r"}
    derived_ties(resolved(ward.claim("bill"), resource), 0)
    body, metadata = stored(resource)
    rules = lens_of(data.draw(st.sampled_from(ROLES)), denied=data.draw(st.sampled_from([frozenset(), {"SEX"}])))
    copy = decode(encode(redact(body, metadata, rules)))
    assert restore(body, metadata, rules, copy) is None
    changed = data.draw(st.sampled_from(sorted({"novel", *copy} - {"resourceType"})))
    with suppress(Unrestorable):  # a refusal, which the gate reports
        assert restore(body, metadata, rules, copy | {changed: edit, "language": "fr"})["language"] == "fr"


@settings(max_examples=100)
@given(
    st.sampled_from(SECRETS), st.lists(st.sampled_from([[None, "item"], ["novel"]]), max_size=4), st.sampled_from(ROLES)
)
def test_a_secret_survives_an_edit_of_everything_around_it(secret, steps, role):
    path = [step for some in steps for step in some]
    resource = planted({"inner": secret[2], "kept": "Keepsake"}, path, "Observation", False)
    edited = decode(encode(shown(resource, role)).replace(b"Keepsake", b"Edited"))
    restored = restore(*stored(resource), lens_of(role), edited)
    assert restored == decode(encode(resource).replace(b"Keepsake", b"Edited"))


@pytest.mark.parametrize("charset", ["utf-8", "utf-16", "iso-8859-1"])
def test_a_text_attachment_is_masked_in_its_own_charset_and_loses_its_hash(charset):
    data = base64.b64encode(f"Zoë, {SSN}, dose 9994172580".encode(charset)).decode()
    content = {"contentType": f"text/html; charset={charset}", "data": data, "hash": "aGFzaA==", "size": 1}
    masked = shown(ward.record("Media", "r", content=content))["content"]
    assert base64.b64decode(masked["data"]).decode(charset) == "Zoë, [masked], dose 9994172580"
    assert masked.keys() == {"contentType", "data"}


def test_text_that_cannot_be_decoded_is_withheld_and_an_image_is_passed_on():
    image, broken = (
        {"contentType": "image/png", "data": "QUJD"},
        {"contentType": "text/plain; charset=x", "data": "QUJD"},
    )
    assert shown(ward.record("Media", "r", content=image))["content"] == image
    assert "data" not in shown(ward.record("Media", "r", content=broken))["content"]


def test_income_in_a_survey_is_money():
    income = {"code": ward.concept("http://loinc.org", "63586-2", "Income"), "valueQuantity": {"value": 41000}}
    survey = ward.observation("r", component=[income, {"code": ward.ASTHMA, "valueBoolean": True}])
    assert [len(shown(survey, role)["component"]) for role in ("doctor", "patient")] == [1, 2]


def test_a_generated_narrative_goes_only_to_the_patient():
    resource = ward.condition("r", text={"status": "generated", "div": "<div>Copy</div>"})
    assert [role for role in ROLES if "text" in shown(resource, role)] == ["patient"]


def test_a_patients_telling_extension_goes_when_its_category_is_denied():
    identity = {"url": "http://hl7.org/fhir/StructureDefinition/patient-genderIdentity", "valueString": "x"}
    patient = ward.patient(extension=[identity, birthplace := {"url": "urn:birthplace", "valueString": "Tarn"}])
    assert shown(patient)["extension"] == [identity, birthplace]
    assert shown(patient, denied=frozenset({"SEX"}))["extension"] == [birthplace]


@given(
    st.lists(st.text(" \n\t\x0b\x1f./-\u2013\u00a0", max_size=3), min_size=9, max_size=9),
    st.text("1a\\\x00", max_size=3),
)
def test_the_quick_look_misses_no_spelling_of_a_secret(separators, before):
    mask = Mask(["x73920158"])
    spelt = before + " " + "".join(letter + after for letter, after in zip("X73920158", separators, strict=True))
    assert mask.may_be_in(encode({"text": spelt}))
    assert "[masked]" in mask.text(spelt)
