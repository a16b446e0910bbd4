"""Each of IHE's 23 Consents is enforced. Each of HL7's 12 is enforced as its narrative reads, or refused."""

import msgspec
import pytest

from ehr.consent.wording import describe
from ehr.fhir.codec import decode
from ehr.provisions.translation import Unenforceable, translate
from policies.engine import default_policy
from tests.corpus import FHIR, needs_corpus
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
    PARTNER,
    PATIENT,
    PRIVILEGED,
    RESEARCHER,
    STRANGER,
    Person,
    Ward,
    policy,
    seen,  # fmt: skip
)

pytestmark = needs_corpus

ORDINARY = CLINICAL & NORMAL
UP_TO_R = CLINICAL - {"sealed"}
OF_THE_VISIT = {"ex-encounter", "reason", "ex-weight", "ex-bloodPressure", "ex-alcoholUse"}
IN_2022 = {"ex-encounter", "ex-weight", "ex-weight-2", "ex-bloodPressure", "ex-alcoholUse"}
BY_EXAMPLE = {"ex-weight", "ex-bloodSugar"}


def ihe(name, kind="consent"):
    return decode((FHIR / "ihe-pcf-consents" / f"Consent-ex-{kind}-{name}.json").read_bytes())


def hl7(suffix):
    return decode((FHIR / "hl7-r4-examples" / f"consent-example{suffix}.json").read_bytes())


def assert_widens_nothing(consent, **when):
    assert seen(DOCTOR, consent, **when) == CLINICAL
    assert seen(PARTNER, consent, **when) == ORDINARY
    assert seen(INSURER, consent, **when) == IDENTITY | (CLAIMS & NORMAL)
    assert seen(RESEARCHER, consent, **when) == set()


def test_basic_treat_permits_care_and_widens_nothing():
    assert_widens_nothing(ihe("basic-treat"))


def test_basic_ink_holds_though_it_was_signed_on_paper():
    assert_widens_nothing(ihe("basic-ink"))


def test_basic_treat_infant_holds_though_a_parent_signed_it():
    assert_widens_nothing(ihe("basic-treat-infant"))


def test_expired_treat_ends_with_its_last_day():
    consent = ihe("expired-treat")
    provision = translate(consent, name="k", context=Ward()).provision
    assert provision.at(1672531199999) is not None
    assert provision.at(1672531200000) is None
    assert_widens_nothing(consent, on="2023-01-01")


def test_basic_reject_closes_the_chart_but_to_the_patient_and_in_an_emergency():
    consent = ihe("basic-reject")
    assert seen(DOCTOR, consent) == seen(INSURER, consent) == seen(BILLING, consent) == set()
    assert seen(PATIENT, consent) == EVERYTHING
    assert seen(STRANGER, consent) == CLINICAL


def test_basic_research_opts_in_to_both_uses():
    consent = ihe("basic-research")
    assert seen(RESEARCHER) == set()
    assert seen(RESEARCHER, consent) == seen(RESEARCHER, consent, purpose="TRAINING") == EVERYTHING
    assert seen(PARTNER, consent) == ORDINARY


def test_intermediate_authoredby_shows_only_that_authors_records():
    assert seen(DOCTOR, ihe("intermediate-authoredby")) == IDENTITY | BY_EXAMPLE


def test_intermediate_not_authoredby_hides_that_authors_records():
    assert seen(DOCTOR, ihe("intermediate-not-authoredby")) == CLINICAL - BY_EXAMPLE


def test_intermediate_data_shows_only_the_named_records_and_opens_no_category():
    named = IDENTITY | IN_2022 | {"ex-bloodSugar"}
    assert seen(DOCTOR, ihe("intermediate-data")) == named
    assert seen(PARTNER, ihe("intermediate-data")) == named - {"ex-alcoholUse"}


def test_intermediate_not_data_hides_the_named_record():
    assert seen(DOCTOR, ihe("intermediate-not-data")) == CLINICAL - {"ex-alcoholUse"}


def test_intermediate_encounter_shows_only_that_visit():
    assert seen(DOCTOR, ihe("intermediate-encounter")) == IDENTITY | OF_THE_VISIT


def test_intermediate_not_encounter_hides_that_visit_and_its_bill():
    consent = ihe("intermediate-not-encounter")
    assert seen(DOCTOR, consent) == CLINICAL - OF_THE_VISIT
    assert seen(INSURER, consent) == IDENTITY | {"stitches-bill"}


def test_intermediate_timeframe_shows_only_what_is_dated_in_2022():
    assert seen(DOCTOR, ihe("intermediate-timeframe")) == IDENTITY | IN_2022


def test_intermediate_not_timeframe_hides_2022_and_the_undated():
    assert seen(DOCTOR, ihe("intermediate-not-timeframe")) == CLINICAL - IN_2022 - {"undated"}


def test_intermediate_purpose_speaks_only_to_that_project_at_that_organisation():
    consent = ihe("intermediate-purpose")
    assert_widens_nothing(consent)
    roles = default_policy().roles
    with_project = policy(roles=roles | {"partner": msgspec.structs.replace(roles["partner"], purposes=("FooBar",))})
    member = Person("member", "partner", ("referral",), ("org:ex-org-researcher",))
    assert seen(member, consent, under=with_project) == ORDINARY
    # A general permit changes no verdict, so whom it addresses shows only when it is turned round.
    consent["provision"]["type"] = "deny"
    assert seen(member, consent, under=with_project) == set()
    assert seen(PARTNER, consent, under=with_project) == seen(member, consent) == ORDINARY


def test_dissent_break_glass_lets_only_the_named_group_in_and_only_in_an_emergency():
    consent = ihe("intermediate-break-glass", kind="dissent")
    assert seen(PRIVILEGED, consent) == CLINICAL
    assert seen(STRANGER, consent) == seen(DOCTOR, consent) == set()
    assert seen(Person("carer", "doctor", ("care",), PRIVILEGED.memberships), consent) == set()


def test_advanced_normal_hides_what_is_sensitive():
    consent = ihe("advanced-normal")
    assert seen(DOCTOR, consent) == ORDINARY
    assert seen(BILLING, consent) == IDENTITY | (CLAIMS & NORMAL)
    assert seen(STRANGER, consent) == CLINICAL


def test_advanced_normal_restricted_opens_every_category_but_not_v():
    consent = ihe("advanced-normal-restricted")
    assert seen(DOCTOR, consent) == seen(PARTNER, consent) == UP_TO_R
    assert seen(INSURER, consent) == IDENTITY | CLAIMS


def test_advanced_normal_not_restricted_hides_r_and_above():
    assert seen(DOCTOR, ihe("advanced-normal-not-restricted")) == ORDINARY


def test_advanced_normal_focused_restricted_opens_r_to_one_practitioner():
    consent = ihe("advanced-normal-focused-restricted")
    assert seen(EXAMPLE, consent) == UP_TO_R
    assert seen(DOCTOR, consent) == ORDINARY


def test_advanced_normal_focused_psy_opens_mental_health_to_one_practitioner():
    consent = ihe("advanced-normal-focused-psy")
    assert seen(EXAMPLE, consent) == ORDINARY | {"depression"}
    assert seen(DOCTOR, consent) == ORDINARY


def test_advanced_normal_focused_psy_or_sdv_opens_either_category_to_one_practitioner():
    consent = ihe("advanced-normal-focused-psy-or-sdv")
    assert seen(EXAMPLE, consent) == ORDINARY | {"depression", "assault"}
    assert seen(DOCTOR, consent) == ORDINARY


def test_advanced_normal_break_glass_restricted_opens_r_to_the_named_group_in_an_emergency():
    consent = ihe("advanced-normal-break-glass-restricted")
    assert seen(PRIVILEGED, consent) == UP_TO_R
    assert seen(STRANGER, consent) == seen(DOCTOR, consent) == ORDINARY


def test_hl7_not_org_bars_that_organisation_alone():
    consent = hl7("-notOrg")
    employee = Person("ex-spouse", "doctor", ("care",), ("org:f001",))
    assert seen(employee, consent) == seen(employee, consent, action="write") == seen(PARTNER, consent) == set()
    assert seen(DOCTOR, consent) == CLINICAL


@pytest.mark.parametrize(
    ("suffix", "limits"),
    [
        ("", "period"),  # the same shape as notTime, with the opposite narrative
        ("-notTime", "period"),
        ("-notThem", "actor, action"),  # OPTIN, and bars the one it names
        ("-grantor", "actor, action"),  # OPTOUT, and admits the one it names
        ("-Out", "actor"),  # OPTOUT, and withholds
        ("-notAuthor", "actor"),
        ("-notThis", "data"),
        ("-Emergency", "actor, purpose"),
        ("-pkb", "actor, action, securityLabel"),
        ("-signature", "actor, period"),
        ("-smartonfhir", "period"),
    ],
)
def test_hl7_untyped_root_with_limits_is_refused(suffix, limits):
    with pytest.raises(Unenforceable) as refusal:
        translate(hl7(suffix), name="k", context=Ward())
    cause = f"Consent.provision: has no type, so its limits ({limits}) could be a permit or a deny"
    assert refusal.value.reason == cause


def test_each_ihe_consent_is_put_into_words_that_tell_its_terms_apart():
    consents = [decode(path.read_bytes()) for path in (FHIR / "ihe-pcf-consents").glob("*.json")]
    assert len(consents) == 23
    texts = {}
    for consent in consents:
        text = " ".join(describe(consent, lambda reference: ""))
        assert not any(jargon in text for jargon in ("can't be applied", "ex-", "TREAT", "PSY", "/"))
        assert texts.setdefault(text, consent["provision"]) == consent["provision"]
