"""A draft becomes a valid Consent, which the engine enforces and the wording tells as the patient chose."""

from base64 import b64decode
from dataclasses import replace
from datetime import date

import pytest
from fhir.resources.R4B.consent import Consent

from ehr.consent.drafting import Days, Draft, Named, Scan, build, research, self_pay
from ehr.consent.wording import describe
from ehr.provisions.translation import Unenforceable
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
    PROXY,
    RESEARCHER,
    policy,
    seen,  # fmt: skip
)

SIGNED = date(2024, 1, 2)
ACME, MOTHER = Named("org:acme", "Acme Health"), Named("user:proxy", "Ana Synthetic")
DR_EXAMPLE = Named("user:ex-practitioner", "Dr Example")
VISIT = Named("Encounter/ex-encounter", "the visit on 4 March 2022")
EMERGENCY = "In an emergency, a clinician can still see your clinical records, and you will be told."


def made(draft):
    consent = build(draft, "ex-patient")
    Consent.model_validate(consent)
    return consent


def deny(**choices):
    return Draft(effect="deny", signed=SIGNED, **choices)


def permit(**choices):
    return Draft(effect="permit", signed=SIGNED, **choices)


def words(draft):
    return describe(made(draft), lambda reference: "")


def test_opening_a_category_hides_nothing_else_and_opens_it_to_nobody_else():
    draft = Draft(effect="permit", recipients=(ACME,), categories=("HIV",), signed=SIGNED)
    assert seen(INSURER, made(draft)) == seen(INSURER) | {"hiv-bill"} == IDENTITY | CLAIMS
    assert seen(PARTNER, made(draft)) == CLINICAL & NORMAL
    assert words(draft) == [
        "Acme Health may also see your records about HIV.",
        "If another of your consents hides a record, it stays hidden.",
    ]


def test_a_permit_of_only_some_data_hides_the_rest():
    draft = permit(recipients=(DR_EXAMPLE,), types=("MedicationRequest",), only=True)
    assert seen(EXAMPLE, made(draft)) == IDENTITY | {"pill"}
    assert seen(DOCTOR, made(draft)) == CLINICAL
    assert words(draft)[:2] == ["Dr Example may see your prescriptions.", "They may not see your other records."]


def test_a_deny_wins_over_an_opening():
    opened = made(Draft(effect="permit", recipients=(MOTHER,), categories=("SEX", "PSY"), signed=SIGNED))
    withheld = made(deny(recipients=(MOTHER,), categories=("SEX",)))
    assert seen(PROXY, opened, withheld) == NORMAL | {"depression"}


@pytest.mark.parametrize(
    ("choices", "hidden", "records"),
    [
        ({"categories": ("PSY", "SDV")}, {"depression", "assault"}, "your records about mental health or abuse"),
        ({"types": ("Procedure", "MedicationRequest")}, {"stitches", "pill"}, "your procedures and prescriptions"),
        ({"records": (Named("Condition/hiv"),)}, {"hiv"}, "a chosen record (with all linked records)"),
        (
            {"encounters": (VISIT,)},
            {"ex-encounter", "ex-weight", "ex-bloodPressure", "ex-alcoholUse"},
            "the visit on 4 March 2022 (with all linked records)",
        ),
        ({"authors": (DR_EXAMPLE,)}, {"ex-weight", "ex-bloodSugar"}, "your records written by Dr Example"),
        (
            {"authors": (DR_EXAMPLE,), "encounters": (VISIT,)},
            {"ex-weight"},
            "your records written by Dr Example, as far as they are part of the visit on 4 March 2022"
            " (with all linked records)",
        ),
        (
            {"data_period": Days(date(2023, 1, 1), date(2023, 5, 31))},
            {"ex-bloodSugar", "undated"},
            "your records dated from 1 January 2023 to 31 May 2023",
        ),
    ],
)
def test_each_choice_withholds_just_that_from_just_them(choices, hidden, records):
    draft = deny(recipients=(Named("user:doctor", "Dr Other"),), **choices)
    assert seen(DOCTOR, made(draft)) == CLINICAL - hidden
    assert seen(EXAMPLE, made(draft)) == CLINICAL
    assert words(draft)[0] == f"Dr Other may not see {records}."
    assert words(draft)[-1] == EMERGENCY


def test_a_withheld_record_takes_its_bill_with_it():
    assert seen(PROXY, made(deny(records=(Named("Procedure/stitches"),)))) == NORMAL - {"stitches", "stitches-bill"}


def test_a_deny_leaves_clinicians_able_to_write():
    assert seen(DOCTOR, made(deny())) == set()
    assert seen(DOCTOR, made(deny()), action="write") == CLINICAL - IDENTITY


def test_a_deny_can_spare_someone():
    draft = deny(categories=("HIV",), exceptions=(permit(recipients=(DR_EXAMPLE,)),))
    assert seen(DOCTOR, made(draft)) == CLINICAL - {"hiv"}
    assert seen(EXAMPLE, made(draft)) == CLINICAL
    assert words(draft)[:2] == [
        "Nobody but you may see your records about HIV.",
        "But of those records, Dr Example may see them.",
    ]


@pytest.mark.parametrize(
    ("day", "in_force"),
    [("2024-01-31", False), ("2024-02-01", True), ("2024-02-29T23:59:59Z", True), ("2024-03-01", False)],
)
def test_a_draft_holds_from_its_first_day_to_the_end_of_its_last(day, in_force):
    draft = Draft(effect="permit", recipients=(ACME,), categories=("HIV",), signed=SIGNED)
    draft = replace(draft, validity=Days(date(2024, 2, 1), date(2024, 2, 29)))
    assert ("hiv-bill" in seen(INSURER, made(draft), on=day)) == in_force
    assert "This applies from 1 February 2024 to 29 February 2024." in words(draft)


@pytest.mark.parametrize("default", ["opt-in", "opt-out"])
@pytest.mark.parametrize("statistics", [True, False])
@pytest.mark.parametrize("training", [True, False])
def test_statistics_and_training_are_chosen_separately_under_either_default(default, statistics, training):
    consent = made(research(statistics=statistics, training=training, signed=SIGNED))
    for purpose, chosen in (("STATISTICS", statistics), ("TRAINING", training)):
        used = seen(RESEARCHER, consent, purpose=purpose, under=policy(research=default))
        assert used == (EVERYTHING if chosen else set())
    assert seen(DOCTOR, consent) == CLINICAL


def test_a_category_can_be_kept_out_of_research():
    draft = research(statistics=True, training=False, withheld=["HIV"], signed=SIGNED)
    assert seen(RESEARCHER, made(draft)) == EVERYTHING - {"hiv", "hiv-bill"}
    assert words(draft) == [
        "Researchers may use your records for research statistics.",
        "But nobody may use your records about HIV for research statistics.",
        "Nobody may use your records for any other research.",
    ]


def test_giving_some_records_to_research_does_not_give_the_rest():
    assert seen(RESEARCHER, made(permit(purposes=("STATISTICS",), types=("Procedure",)))) == IDENTITY | {"stitches"}


def test_self_pay_withholds_the_visits_bill_from_insurers():
    draft = self_pay(encounters=[VISIT], signed=SIGNED)
    assert seen(INSURER, made(draft)) == IDENTITY | {"stitches-bill"}
    assert seen(BILLING, made(draft)) == IDENTITY | CLAIMS
    assert words(draft) == [
        "You paid for this care yourself.",
        "Insurers may not see the visit on 4 March 2022 (with all linked records).",
    ]


def test_a_paper_consent_keeps_its_scan_and_the_date_signed():
    consent = made(deny(scan=Scan("application/pdf", b"%PDF-\xff", "Signed form")))
    assert b64decode(consent["sourceAttachment"]["data"]) == b"%PDF-\xff"
    assert consent["dateTime"] == "2024-01-02"


@pytest.mark.parametrize(
    "draft",
    [
        deny(categories=("GENETIC",)),
        deny(validity=Days(date(2024, 2, 1), date(2024, 1, 1))),
        self_pay(signed=SIGNED),
    ],
)
def test_choices_that_could_not_be_enforced_make_no_consent(draft):
    with pytest.raises(Unenforceable):
        build(draft, "ex-patient")


def test_wording_prefers_todays_name_and_says_when_a_consent_has_no_effect():
    consent = made(deny(recipients=(ACME,)))
    assert describe(consent, lambda reference: "Acme Mutual")[0] == "Acme Mutual may not see your records."
    assert describe(consent | {"status": "inactive"}, lambda reference: "")[:2] == [
        "This consent is not in force. These were its terms.",
        "Acme Health may not see your records.",
    ]
    del consent["patient"]
    assert describe(consent, lambda reference: "")[1] == "The cause: Consent.patient: is missing."
