"""What consents permit and deny, rule by rule. Reading them from FHIR is tested with `ehr.provisions`."""

import pytest
from msgspec import structs

from tests.policies.engine.asking import POLICY, ask, deny, labels_seen, may, permit

EVERYTHING = "L N R V c0 c1"
EMERGENCY = {"purpose": "BTG", "tie": "emergency"}


def test_the_elements_of_a_provision_must_all_hold():
    consent = deny(to="user:ann", purpose="TREAT", action="read", label="c0", selector="s")
    assert not may("doctor", consent, label="c0", matched="s")
    assert may("doctor", consent, label="c1", matched="s")
    assert may("doctor", consent, label="c0")
    assert may("doctor", consent, label="c0", matched="s", action="write")
    assert may("billing", consent, label="c0", matched="s", kind="claim")
    assert may("doctor", structs.replace(consent, recipients=frozenset({"user:bob"})), label="c0", matched="s")


def test_one_member_of_an_element_is_enough_and_an_absent_element_is_no_limit():
    assert labels_seen("doctor", deny(label="c0 c1", to="user:bob user:ann")) == "L N R V"
    assert labels_seen("doctor", deny()) == ""


@pytest.mark.parametrize("recipient", ["user:ann", "org:st-marys", "role:doctor", "group:ward-3"])
def test_a_recipient_is_a_person_an_organisation_a_role_or_a_group(recipient):
    assert not may("doctor", deny(to=recipient))
    assert may("doctor", deny(to=f"{recipient}-2"))


def test_an_exception_has_its_own_effect_at_any_depth():
    consent = deny(permit(deny(permit(selector="s"), label="c0"), to="user:ann"))
    assert labels_seen("doctor", consent) == "L N R V c1"
    assert labels_seen("doctor", consent, matched="s") == EVERYTHING
    assert labels_seen("doctor", permit(permit(label="c0"))) == EVERYTHING


def test_an_exception_counts_only_inside_its_parent():
    assert may("doctor", permit(deny(), to="user:bob"))


def test_a_root_permit_limited_to_some_data_denies_the_rest_to_those_it_names():
    assert labels_seen("doctor", permit(label="N")) == "L N"
    assert not may("doctor", permit(selector="s", to="user:ann", purpose="TREAT"))
    assert may("doctor", permit(selector="s", to="user:bob"))
    assert may("doctor", permit(selector="s", purpose="HPAYMT"))


def test_a_permit_nested_in_a_limited_permit_adds_its_data():
    assert labels_seen("doctor", permit(permit(label="c0"), label="N")) == "L N c0"
    assert labels_seen("doctor", permit(permit(to="user:ann"), label="N")) == "L N"


def test_whoever_is_permitted_part_of_a_chart_can_tell_whose_it_is():
    assert may("doctor", permit(selector="s"), kind="identity")
    assert may("doctor", deny(permit(selector="s")), kind="identity")
    assert not may("doctor", deny(), kind="identity")


def test_a_period_includes_its_start_and_excludes_its_end():
    consent = deny(permit(start=15), start=10, end=20)
    assert [consent.at(time) for time in (9, 10, 15, 19, 20)] == [None, deny(), deny(permit()), deny(permit()), None]


def test_a_general_permit_widens_nothing():
    assert labels_seen("partner", permit()) == labels_seen("partner") == "L N"
    assert ask("researcher", permit(), action="aggregate").rule == "default:research"


def test_only_a_permit_that_names_the_category_or_r_opens_it():
    assert labels_seen("partner", permit(label="N c0")) == "L N c0"
    assert labels_seen("partner", permit(label="R")) == "L N R c0 c1"
    assert labels_seen("partner", permit(permit(label="c1"))) == "L N c1"
    assert labels_seen("partner", deny(permit(to="user:ann"), label="c0")) == "L N"


def test_a_category_is_opened_only_on_the_data_for_which_it_was_named():
    consent = permit(permit(selector="more"), label="c0", selector="s")
    assert labels_seen("partner", consent, matched="s") == "c0"
    assert labels_seen("partner", consent, matched="more") == "L N"


def test_research_is_opt_in_with_statistics_and_training_apart():
    def uses(*consents, **more):
        purposes = ("STATISTICS", "TRAINING")
        return [one for one in purposes if may("researcher", *consents, action="aggregate", purpose=one, **more)]

    assert uses() == []
    assert uses(permit(purpose="STATISTICS")) == ["STATISTICS"]
    assert uses(permit(purpose="HRESCH")) == ["STATISTICS", "TRAINING"]
    assert uses(permit(deny(purpose="TRAINING"), purpose="HRESCH")) == ["STATISTICS"]
    assert uses(deny(purpose="TRAINING"), policy=structs.replace(POLICY, research="opt-out")) == ["STATISTICS"]


def test_no_consent_gives_a_role_a_record_or_a_field_that_policy_denies():
    everything = permit(label="V", to="user:ann")
    assert not may("insurer", everything, kind="note")
    assert not may("doctor", everything, tie="staff")
    assert ask("doctor", everything).fields == ask("doctor").fields


def test_deny_wins_between_consents_and_between_exceptions():
    assert ask("doctor", permit(to="user:ann"), deny()).rule == "consent:b"
    assert not may("doctor", permit(permit(to="user:ann"), deny(to="role:doctor")))


def test_no_consent_blocks_the_patient_or_the_administration_of_consent():
    assert labels_seen("patient", deny()) == EVERYTHING
    assert may("patient", deny(), kind="consent", action="write")
    assert may("privacy-officer", deny(), kind="consent", action="write")
    assert may("privacy-officer", deny(), kind="identity")


def test_the_terms_of_a_consent_are_for_the_patient_and_the_officer_alone():
    assert {role for role in POLICY.roles if may(role, kind="consent")} == {"patient", "privacy-officer"}


def test_permit_r_means_r_and_lower_and_deny_r_means_r_and_higher():
    assert labels_seen("doctor", permit(label="R")) == "L N R c0 c1"
    assert labels_seen("doctor", deny(label="R")) == "L N"
    assert labels_seen("doctor", deny(label="V")) == "L N R c0 c1"


def test_an_unknown_purpose_matches_only_itself():
    doctor = structs.replace(POLICY.roles["doctor"], purposes=("TREAT", "ETREAT", "FOO"))
    policy = structs.replace(POLICY, roles={"doctor": doctor})

    def barred(consent):
        return [one for one in doctor.purposes if not may("doctor", consent, purpose=one, policy=policy)]

    assert barred(deny(purpose="FOO")) == ["FOO"]
    assert barred(deny(purpose="TREAT")) == ["TREAT", "ETREAT"]


def test_no_category_hides_an_allergy_from_whoever_prescribes_or_dispenses():
    for role in ("doctor", "pharmacist", "partner"):
        assert labels_seen(role, deny(label="R"), kind="allergy") == EVERYTHING
    assert labels_seen("proxy", deny(label="R"), kind="allergy") == "L N"
    assert labels_seen("doctor", deny(), kind="allergy") == ""


def test_an_allergy_in_a_permitted_category_is_shown_though_the_rest_is_denied():
    assert labels_seen("doctor", permit(label="c0"), kind="allergy") == "c0"


def test_a_restriction_is_told_apart_from_a_want_of_any_rule():
    assert ask("doctor", deny()).restriction
    assert ask("partner", label="c0").restriction
    assert not ask("doctor", deny(), tie="").restriction


def test_an_emergency_overrides_a_deny():
    assert labels_seen("doctor", deny(), deny(purpose="TREAT"), permit(label="N"), **EMERGENCY) == EVERYTHING


def test_a_deny_that_names_emergencies_holds_in_one():
    assert labels_seen("doctor", deny(purpose="BTG", label="c0"), **EMERGENCY) == "L N R V c1"


def test_a_consent_that_says_who_may_break_the_glass_holds_against_all_others():
    assert may("doctor", deny(permit(purpose="BTG", to="group:ward-3")), **EMERGENCY)
    assert not may("doctor", deny(permit(purpose="BTG", to="group:ward-9")), **EMERGENCY)


def test_whoever_is_named_overrides_a_deny_beside_the_naming_or_in_another_consent():
    for named, seen in [("user:ann", EVERYTHING), ("user:bob", "L N R V c1")]:
        invitation = permit(purpose="BTG", to=named)
        assert labels_seen("doctor", permit(deny(label="c0"), invitation), **EMERGENCY) == seen
        assert labels_seen("doctor", deny(label="c0"), invitation, **EMERGENCY) == seen


@pytest.mark.parametrize("other", [permit(purpose="BTG"), permit(purpose="BTG", to="user:ann")])
def test_another_consent_cannot_add_to_those_whom_a_consent_lets_break_the_glass(other):
    assert ask("doctor", deny(permit(purpose="BTG", to="user:bob")), other, **EMERGENCY).rule == "consent:a"


def test_treatment_is_not_an_emergency_though_one_descends_from_the_other():
    assert not may("doctor", deny(permit(purpose="BTG")), tie="care emergency")
    assert not may("doctor", tie="emergency")
    assert not may("doctor", purpose="BTG", tie="care")
    assert not may("partner", purpose="BTG", tie="referral emergency")


def test_an_emergency_never_shows_national_ids_or_money():
    doctor = structs.replace(POLICY.roles["doctor"], fields=POLICY.roles["patient"].fields)
    fields = ask("doctor", policy=structs.replace(POLICY, roles={"doctor": doctor}), **EMERGENCY).fields
    assert fields == {"name", "identity", "contact", "notes", "unnamed"}


def test_the_emergency_look_up_shows_identity_only_and_no_consent_stops_it():
    assert ask("doctor", deny(), action="identify", kind="identity", tie="staff").fields == {"name", "identity"}
    assert not may("doctor", action="identify", tie="staff")
