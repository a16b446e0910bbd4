"""Who insures a patient now, and whom their claims and prescriptions are addressed to."""

import pytest

from ehr.fhir.dates import span
from ehr.metadata.ties import derived_ties
from tests.ehr.metadata.charts import resolved
from tests.ward import claim, coverage, patient, prescription, ref

NOW = span("2024-06-01")[0]


def holders(tie, *records, at=NOW):
    ties = derived_ties(resolved(patient(), *records), NOW)
    return {one.holder for one in ties if one.tie == tie and one.holds_at(at)}


def test_the_latest_payer_is_the_current_one_and_an_earlier_one_keeps_its_claims():
    claims = [claim("new", "New", day="2023-01-01"), claim("old", "Old", day="2020-01-01")]
    assert holders("member", *claims) == {"New"}
    assert holders("payer", *claims) == {"New", "Old"}


@pytest.mark.parametrize(
    ("latest", "insurers"),
    [
        (claim("last", "NO_INSURANCE", day="2024-01-01"), set()),
        (claim("last", "Self-pay", day="2024-01-01"), {"Old"}),
        (claim("last", "Wrong", day="2024-01-01", status="entered-in-error"), {"Old"}),
    ],
)
def test_no_insurance_is_nobody_and_a_self_paid_or_void_claim_says_nothing(latest, insurers):
    assert holders("member", claim("old", "Old", day="2020-01-01"), latest) == insurers


def test_a_stated_coverage_is_believed_with_its_period():
    records = [
        coverage("ended", "Ended", period={"end": "2023-12-31"}),
        coverage("now", "Now", period={"start": "2024-01-01", "end": "2024-12-31"}),
        coverage("renewed", "Now", period={"start": "2025-01-01", "end": "2025-06-30"}),
        coverage("next", "Next", period={"start": "2025-07-01"}),
        coverage("cancelled", "Cancelled", status="Cancelled "),
        claim("bill", "Ended", day="2024-05-01"),
    ]
    days = ["2024-06-01", "2025-06-30", "2025-07-01"]
    assert [holders("member", *records, at=span(day)[0]) for day in days] == [{"Now"}, {"Now"}, {"Next"}]


@pytest.mark.parametrize(
    "elements",
    [
        {"insurance": [{"coverage": {"display": "Other"}}, {"focal": True, "coverage": {"display": "Acme"}}]},
        {"insurance": [{"coverage": ref("Coverage/cover")}]},
        {"insurance": [{"coverage": ref("#inner")}], "contained": [coverage("inner", "Acme")]},
        {"insurer": ref("#inner"), "contained": [{"resourceType": "Organization", "id": "inner", "name": "Acme"}]},
    ],
)
def test_a_claims_payer_is_found_however_it_is_given(elements):
    bill = claim("bill", **{"insurer": None} | elements)
    assert resolved(patient(), coverage("cover", "Acme"), bill)["bill"].addressees == ("Acme",)


def test_a_patient_who_pays_is_no_insurer():
    assert holders("member", coverage("own", payor=[ref("Patient/p", display="Odalys Quennell")])) == set()


def test_a_pharmacy_is_tied_by_a_prescription_that_was_not_cancelled():
    sent = [prescription("a", pharmacy="Corner"), prescription("b", pharmacy="Far", status="cancelled")]
    assert holders("pharmacy", *sent) == {"Corner"}
