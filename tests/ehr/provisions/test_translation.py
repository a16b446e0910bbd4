"""A Consent is enforced whole, or refused with the element at fault."""

import copy
from pathlib import Path
from zoneinfo import ZoneInfo

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ehr.consent.wording import describe
from ehr.fhir.dates import span
from ehr.fhir.systems import ACT_CODE, ACT_REASON, CONFIDENTIALITY
from ehr.provisions import codes
from ehr.provisions.clauses import MAX_DEPTH, MAX_PROVISIONS
from ehr.provisions.codes import coding, concept
from ehr.provisions.selectors import Selector
from ehr.provisions.translation import Translation, Unenforceable, translate
from tests.ehr.provisions.ward import (
    BILLING,
    CLAIMS,
    CLINICAL,
    DOCTOR,
    EVERYTHING,
    EXAMPLE,
    IDENTITY,
    INSURER,
    NORMAL,
    PROXY,
    RESEARCHER,
    STRANGER,
    Ward,
    policy,
    seen,  # fmt: skip
)

OPTIN, OPTOUT = concept(ACT_CODE, "OPTIN"), concept(ACT_CODE, "OPTOUT")
SELF_PAY = concept(codes.CONSENT_POLICY, codes.SELF_PAY)
DENY = {"type": "deny"}


def consent(provision=None, scope="patient-privacy", **elements):
    resource = {
        "resourceType": "Consent",
        "status": "active",
        "scope": concept(codes.CONSENT_SCOPE, scope),
        "patient": {"reference": "Patient/ex-patient"},
        "provision": provision,
    }
    return {name: value for name, value in (resource | elements).items() if value is not None}


def deny(**elements):
    return consent(DENY | elements)


def actor(reference="Practitioner/ex-practitioner", role="IRCP"):
    return {"role": concept(codes.PARTICIPATION, role), "reference": {"reference": reference}}


def data(meaning, reference):
    return {"meaning": meaning, "reference": {"reference": reference}}


def purposes(*names):
    return [coding(ACT_REASON, name) for name in names]


def categories(*names):
    return [coding(ACT_CODE, name) for name in names]


def translated(resource, ward=None):
    return translate(resource, name="k", context=ward or Ward())


@pytest.mark.parametrize("status", ["draft", "proposed", "rejected", "inactive", "entered-in-error"])
def test_only_an_active_consent_has_an_effect(status):
    assert translated(consent(DENY, status=status)) is None


def test_a_bare_root_takes_its_sense_from_the_policy_rule():
    assert seen(DOCTOR, consent(policyRule=OPTIN)) == CLINICAL
    assert seen(DOCTOR, consent(policyRule=OPTOUT)) == set()


def test_an_untyped_exception_reverses_its_parent():
    resource = consent(
        {"provision": [{"securityLabel": categories("HIV"), "provision": [{"actor": [actor()]}]}]}, policyRule=OPTIN
    )
    assert seen(DOCTOR, resource) == CLINICAL - {"hiv"}
    assert seen(EXAMPLE, resource) == CLINICAL


@pytest.mark.parametrize(
    "base", [{"policyRule": OPTOUT}, *({"policy": [{"uri": u}]} for u in sorted(codes.CLOSED_POLICIES))]
)
def test_a_permit_under_a_base_policy_that_denies_is_its_only_exception(base):
    resource = consent({"type": "permit", "actor": [actor()], "period": {"end": "2024"}}, **base)
    assert seen(EXAMPLE, resource) == CLINICAL
    assert seen(DOCTOR, resource) == set()
    assert seen(DOCTOR, resource, on="2025") == CLINICAL


@pytest.mark.parametrize(
    ("code", "hidden"),
    [("SUD", "ex-alcoholUse"), ("STD", "pill"), ("MH", "depression"), ("BH", "depression"), ("hiv", "hiv")],
)
def test_an_alias_or_another_letter_case_means_its_category(code, hidden):
    assert seen(DOCTOR, deny(securityLabel=categories(code))) == CLINICAL - {hidden}


@pytest.mark.parametrize("system", [{}, {"system": "http://hl7.org/fhir/v3/ActReason"}])
def test_a_purpose_is_known_without_its_system_or_under_the_former_one(system):
    assert seen(DOCTOR, deny(purpose=[{"code": "treat", **system}])) == set()


@pytest.mark.parametrize("code", ["ETREAT", "BTG"])
def test_only_a_deny_that_names_emergencies_holds_in_one(code):
    assert seen(STRANGER, deny(purpose=purposes("TREAT"))) == CLINICAL
    assert seen(STRANGER, deny(purpose=purposes(code))) == set()
    assert seen(DOCTOR, deny(purpose=purposes(code))) == CLINICAL


@pytest.mark.parametrize(("code", "reads", "writes"), [
    ("access", False, True), ("use", False, True), ("disclose", False, True),
    ("correct", True, False), ("collect", True, False),
])  # fmt: skip
def test_an_action_is_a_read_or_a_write_and_a_read_covers_research(code, reads, writes):
    resource = deny(action=[concept(codes.CONSENT_ACTION, code)])
    assert bool(seen(DOCTOR, resource)) == reads
    assert bool(seen(RESEARCHER, resource, under=policy(research="opt-out"))) == reads
    assert bool(seen(DOCTOR, resource, action="write")) == writes


def test_a_deny_with_no_action_bars_writing_too_and_the_patient_is_told():
    assert seen(DOCTOR, deny(), action="write") == set()
    assert "Whoever may not see these records may not add to them either." in describe(deny(), lambda reference: "")


def test_the_research_scope_confines_a_consent_to_research():
    assert seen(RESEARCHER, consent(scope="research", policyRule=OPTIN)) == EVERYTHING
    refusal = consent(scope="research", policyRule=OPTOUT)
    assert seen(RESEARCHER, refusal, under=policy(research="opt-out")) == set()
    assert seen(DOCTOR, refusal) == CLINICAL


def test_the_treatment_scope_confines_a_consent_to_care():
    resource = consent(DENY | {"securityLabel": categories("HIV")}, scope="treatment")
    assert seen(DOCTOR, resource) == CLINICAL - {"hiv"}
    assert seen(BILLING, resource) == IDENTITY | CLAIMS


def test_elements_are_anded_and_their_repeats_ored():
    either = [data("instance", "Condition/hiv"), data("authoredby", "Practitioner/ex-practitioner")]
    assert seen(DOCTOR, deny(data=either)) == CLINICAL - {"hiv", "ex-weight", "ex-bloodSugar"}
    conditions = {"class": [coding(codes.RESOURCE_TYPE, "Condition")]}
    assert seen(DOCTOR, deny(data=either, **conditions)) == CLINICAL - {"hiv"}
    assert seen(DOCTOR, deny(data=either, actor=[actor(role="AUT")])) == CLINICAL - {"ex-weight", "ex-bloodSugar"}


@pytest.mark.parametrize("meaning", ["instance", "related", "dependents"])
@pytest.mark.parametrize(
    ("paid", "bill"), [("Encounter/ex-encounter", "visit-bill"), ("Procedure/stitches", "stitches-bill")]
)
def test_self_paid_care_and_its_bill_are_withheld_from_insurers_alone(meaning, paid, bill):
    resource = consent({"data": [data(meaning, paid)]}, policyRule=SELF_PAY)
    assert seen(INSURER, resource) == IDENTITY | (CLAIMS & NORMAL) - {bill}
    assert seen(BILLING, resource) == IDENTITY | CLAIMS
    assert seen(PROXY, resource) == NORMAL


def test_dates_are_in_the_hospitals_zone():
    ward = Ward()
    ward.zone = ZoneInfo("America/New_York")
    day = {"start": "2024-07-01", "end": "2024-07-01"}
    provision, selectors, _ = translated(deny(period=day, dataPeriod=day), ward)
    expected = span("2024-07-01T04:00:00Z")[0], span("2024-07-02T04:00:00Z")[0]
    assert (provision.start, provision.end) == selectors["k.0"].period == expected


RICH = consent(
    {
        "type": "permit",
        "period": {"start": "2020", "end": "2030-01-01T00:00:00Z"},
        "purpose": purposes("TREAT", "HRESCH"),
        "action": [concept(codes.CONSENT_ACTION, "access")],
        "provision": [
            {
                "securityLabel": [*categories("HIV"), coding(CONFIDENTIALITY, "V")],
                "class": [coding(codes.RESOURCE_TYPE, "Condition")],
                "dataPeriod": {"start": "2019-02"},
                "provision": [{"actor": [actor(), actor(role="AUT")], "period": {"end": "2029"}}],
            },
            {"type": "deny", "data": [data("related", "Encounter/ex-encounter")]},
        ],
    },
    policyRule=OPTIN,
    policy=[{"uri": "urn:example:policy"}],
)


def test_what_is_logged_in_clear_names_no_category_record_or_date_of_care():
    provision, selectors, _ = translated(RICH)
    assert [part.selector for part in provision.walk()] == [None, "k.0", "k.1", "k.2"]
    logged = msgspec.json.encode(provision).decode()
    assert not any(fact in logged for fact in ("HIV", "Condition", "ex-encounter", str(span("2019-02")[0])))
    assert msgspec.json.decode(msgspec.json.encode(selectors), type=dict[str, Selector]) == selectors


def nested(depth):
    return DENY if depth == 1 else DENY | {"provision": [nested(depth - 1)]}


SECRET = "Jane Secret"
MODIFIER = {"modifierExtension": [{"url": "urn:example:not", "valueString": SECRET}]}
HIV = {"securityLabel": categories("HIV")}
REFUSALS = [
    (consent(DENY, status=SECRET), "status: must be one of"),
    (consent(DENY, status=None), "status: is missing"),
    (consent(DENY, resourceType="Contract"), "resourceType"),
    (consent(DENY, patient=None), "patient: is missing"),
    (consent(DENY, patient={"display": SECRET}), "patient: has neither"),
    (consent(DENY, scope="adr"), "scope: only"),
    (consent(DENY, scope="treatment"), "scope: a consent to treatment"),
    (consent(DENY, implicitRules="urn:example:rules"), "implicitRules"),
    (consent(DENY, decision="permit"), "decision: unknown element"),
    (consent(DENY, **MODIFIER), "modifierExtension"),
    (consent(DENY, verification=[MODIFIER]), "verification[0].modifierExtension"),
    (deny(provision=[{"actor": [actor() | MODIFIER]}]), "provision.provision[0].actor[0].modifierExtension"),
    (consent(), "provision: has no type, and no policyRule"),
    (consent({"period": {"end": "2030"}}, policyRule=OPTIN), "provision: has no type, so its limits (period)"),
    (consent(policyRule=concept(ACT_CODE, "OPTINR")), "policyRule: announces exceptions"),
    (consent(policyRule={"coding": OPTIN["coding"] + OPTOUT["coding"]}), "policyRule: has codings that disagree"),
    (consent(policyRule=OPTIN, policy=[{"uri": min(codes.CLOSED_POLICIES)}]), "policy[0].uri: denies"),
    (consent({"type": "permit"}, policyRule=OPTOUT), "provision.type: permits everything"),
    (
        consent({"type": "permit", **HIV, "provision": [{"type": "permit", **HIV}]}, policyRule=OPTOUT),
        "provision: nests",
    ),
    (consent({"type": "permit", **HIV}, policyRule=SELF_PAY), "provision.type: a self-pay"),
    (consent(DENY, policyRule=SELF_PAY), "provision: a self-pay"),
    (deny(type=SECRET), "provision.type: must be permit or deny"),
    (deny(_period={"extension": []}), "provision.period: has an extension in place"),
    (deny(securityLabels=categories("HIV")), "provision.securityLabels: unknown element"),
    (deny(**{SECRET: 1}), "provision: unknown element"),
    (deny(code=[concept("http://loinc.org", SECRET)]), "provision.code"),
    (deny(securityLabel=categories("HIV", "SPI")), "provision.securityLabel[1]"),
    (deny(securityLabel=[coding("urn:example:labels", "R")]), "provision.securityLabel[0]"),
    (deny(**{"class": [coding(codes.RESOURCE_TYPE, "Observations")]}), "provision.class[0]"),
    (deny(action=[{"text": SECRET}]), "provision.action[0]"),
    (deny(purpose=purposes(SECRET)), "provision.purpose[0].code"),
    (deny(purpose=[coding("urn:example:purposes", "TREAT")]), "provision.purpose[0].system"),
    (deny(actor=[]), "provision.actor: must be a list that is not empty"),
    (deny(actor=[actor(role="CST")]), "provision.actor[0].role: Wardkey can't limit a consent by custodian"),
    (deny(actor=[actor(role="WIT")]), "provision.actor[0].role: must be"),
    (deny(actor=[actor(), actor(f"Practitioner/{SECRET}")]), "provision.actor[1].reference: is nobody"),
    (deny(data=[data("authoredby", f"Practitioner/{SECRET}")]), "provision.data[0].reference: is nobody"),
    (deny(data=[data("instance", SECRET)]), "provision.data[0].reference: is not a record"),
    (deny(data=[data(SECRET, "Condition/hiv")]), "provision.data[0].meaning"),
    (deny(period={"start": SECRET}), "provision.period: not a FHIR date"),
    (deny(period={}), "provision.period: has neither"),
    (deny(dataPeriod={"start": "2024", "end": "2023"}), "provision.dataPeriod: the period ends before"),
    (deny(provision=[DENY | {"dataPeriod": {"end": "2020"}, "provision": [HIV]}]), "provision.provision[0].dataPeriod"),
    (consent(nested(MAX_DEPTH + 1)), "provision" + ".provision[0]" * MAX_DEPTH + ": is nested"),
    (deny(provision=[DENY] * MAX_PROVISIONS), "provision: holds more than"),
    (deny(provision=[{"actor": [actor()] * 700}] * 3), "provision: holds more than"),
    (deny(actor=[actor()] * 1001), "provision.actor: has more than"),
]


@pytest.mark.parametrize(("resource", "cause"), REFUSALS, ids=[cause[:50] for _, cause in REFUSALS])
def test_what_cannot_be_enforced_is_refused_by_its_path_and_never_quoted(resource, cause):
    with pytest.raises(Unenforceable) as refusal:
        translated(resource)
    assert refusal.value.reason.startswith(f"Consent.{cause}")
    assert SECRET not in refusal.value.reason


def test_a_consent_at_the_limits_is_enforced():
    assert seen(DOCTOR, consent(nested(MAX_DEPTH))) == set()
    assert seen(DOCTOR, deny(provision=[DENY] * (MAX_PROVISIONS - 1))) == set()


def places(node):
    """Each (container, key) in a JSON document."""
    for key in node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
        yield node, key
        yield from places(node[key])


KEYS = sorted({key for _, key in places(RICH) if isinstance(key, str)} | {"identifier", "value", "display", "_type"})
PARTS = [container[key] for container, key in places(RICH)]
JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.text(max_size=6)
    | st.sampled_from([*PARTS, SELF_PAY, OPTOUT, "draft"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=2),
    max_leaves=3,
)


@settings(max_examples=400)
@given(st.lists(st.tuples(st.integers(0, 999), st.sampled_from(["set", "drop", *KEYS]), JSON), min_size=1, max_size=3))
def test_mutated_json_is_translated_ignored_or_refused(mutations):
    resource = copy.deepcopy(RICH)
    for index, change, value in mutations:
        found = list(places(resource))
        container, key = found[index % len(found)]
        if change == "drop":
            del container[key]
        else:
            container[key if change == "set" or isinstance(container, list) else change] = copy.deepcopy(value)
    assert all(sentence.endswith(".") for sentence in describe(resource, lambda reference: ""))
    try:
        result = translated(resource)
    except Unenforceable as refusal:
        assert refusal.reason.startswith("Consent")
        return
    assert (result is None) == (resource["status"] != "active")
    if isinstance(result, Translation):
        assert {part.selector for part in result.provision.walk()} - {None} == result.selectors.keys()


def test_the_manuals_example_does_what_it_says():
    manual = (Path(__file__).parents[3] / "docs/reference/fhir-consent.md").read_text()
    example = msgspec.json.decode(manual.split("```json")[1].split("```")[0])
    assert seen(DOCTOR, example) == CLINICAL - {"hiv", "depression"}
    assert seen(EXAMPLE, example) == CLINICAL
