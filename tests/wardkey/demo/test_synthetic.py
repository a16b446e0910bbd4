"""The synthetic hospital is repeatable, valid FHIR, and plausible."""

import hashlib
import os
import re
import subprocess
import sys
from base64 import b64decode
from datetime import date
from itertools import islice
from pathlib import Path
from statistics import mean

import pytest
from fhir.resources.R4B.bundle import Bundle

from ehr.fhir.codec import decode, encode
from ehr.metadata.labels import Node, Vocabulary, spread
from wardkey.demo.synthetic import DOCTORS, INSURERS, PARTNER, PHARMACIES, charts, directory
from wardkey.demo.synthetic.knowledge.sensitive import SENSITIVE

TODAY = date(2026, 3, 17)
HBA1C, LDL, SYSTOLIC, CRP, LYMPHOCYTES, BMI = "4548-4", "18262-6", "8480-6", "1988-5", "731-0", "39156-5"
DIABETES, COVID, PREGNANCY, CONTRACEPTION = "44054006", "840539006", "72892002", "389095005"
CATEGORY_OF = {
    **dict.fromkeys(("370143000", "21897009"), "PSY"),
    **dict.fromkeys(("75544000", "66590003"), "ETH"),
    **dict.fromkeys((CONTRACEPTION, PREGNANCY, "105629000"), "SEX"),
    "86406008": "HIV",
    "706893006": "SDV",
}


@pytest.fixture(scope="module")
def hospital():
    return list(charts(today=TODAY))


@pytest.fixture(scope="module")
def crowd(hospital):
    """Other seeds, on a leap day and on a Sunday just after New Year."""
    others = [
        (day, chart) for day in (date(2028, 2, 29), date(2022, 1, 2)) for chart in charts(100, seed=day.year, today=day)
    ]
    return [(TODAY, chart) for chart in hospital] + others


def resources(chart, kind=None):
    return [entry["resource"] for entry in chart.bundle["entry"] if kind in (None, entry["resource"]["resourceType"])]


def nodes(value):
    if isinstance(value, dict):
        yield value
    for child in value.values() if isinstance(value, dict) else value:
        if isinstance(child, dict | list):
            yield from nodes(child)


def codes(value):
    return {node["code"] for node in nodes(value) if "system" in node and "code" in node}


def series(chart, loinc):
    parts = [part for each in resources(chart, "Observation") for part in each.get("component", [each])]
    return [part["valueQuantity"]["value"] for part in parts if loinc in codes(part["code"])]


def notes(chart):
    return [
        b64decode(note["content"][0]["attachment"]["data"]).decode() for note in resources(chart, "DocumentReference")
    ]


def identifier(chart, kind):
    return next(each["value"] for each in resources(chart)[0]["identifier"] if kind in codes(each["type"]))


def test_another_process_writes_the_same_bytes(hospital):
    script = (
        "import datetime, hashlib; from ehr.fhir.codec import encode; from wardkey.demo.synthetic import charts;"
        f"print(hashlib.sha256(encode([chart.bundle for chart in charts(20, today={TODAY!r})])).hexdigest())"
    )
    theirs = subprocess.check_output(
        [sys.executable, "-c", script],
        cwd=Path(__file__).parents[3],
        env=os.environ | {"PYTHONHASHSEED": "1"},
        text=True,
    )
    assert theirs.strip() == hashlib.sha256(encode([chart.bundle for chart in hospital[:20]])).hexdigest()


def test_charts_come_one_at_a_time_whatever_the_count(hospital):
    assert list(islice(charts(10**12, today=TODAY), 8)) == hospital[:8]


def test_a_negative_count_is_refused():
    with pytest.raises(ValueError, match="count must be 0 or more"):
        charts(-1, today=TODAY)


def test_no_two_patients_share_a_number_even_across_seeds(crowd):
    everyone = [chart for _, chart in crowd]
    ssns = {identifier(chart, "SS") for chart in everyone}
    assert len(ssns) == len({identifier(chart, "MR") for chart in everyone}) == len(everyone)
    assert len({chart.patient for chart in everyone}) == len(everyone)
    assert all(re.fullmatch(r"9\d\d-[0-4]\d-\d{4}", ssn) for ssn in ssns)


def test_every_person_is_marked_synthetic(hospital):
    everything = [entry["resource"] for entry in directory()["entry"]] + [r for c in hospital for r in resources(c)]
    people = [each for each in everything if each["resourceType"] in ("Patient", "Practitioner", "RelatedPerson")]
    assert len(people) > 200
    assert all(codes(person["meta"]) == {"HTEST"} for person in people)


def test_bundles_are_valid_fhir(hospital):
    admitted = next(chart for chart in hospital if "IMP" in codes(chart.bundle))
    for bundle in (directory(), admitted.bundle, *(chart.bundle for chart in hospital[:8])):
        Bundle.model_validate_json(encode(bundle))
        assert decode(encode(bundle)) == bundle


def test_no_element_is_empty_or_a_float(hospital):
    values = [value for chart in hospital for node in nodes(chart.bundle) for value in node.values()]
    assert not [value for value in values if isinstance(value, float) or value in (None, "", [], {}, [None])]


def test_references_resolve_and_those_to_the_directory_have_a_name(hospital):
    listed = {f"{entry['resource']['resourceType']}/{entry['resource']['id']}" for entry in directory()["entry"]}
    for chart in hospital:
        own = [f"{each['resourceType']}/{each['id']}" for each in resources(chart)]
        assert own[0] == f"Patient/{chart.patient}"
        assert len(set(own)) == len(own)
        for node in nodes(chart.bundle):
            if "reference" in node:
                assert node["reference"] in own or (node["reference"] in listed and node["display"])


def test_a_chart_names_the_doctors_and_the_referral_in_its_bundle(hospital):
    for chart in hospital:
        cited = {node.get("reference", "") for node in nodes(chart.bundle)}
        assert {each for each in cited if each.startswith("Practitioner/")} == {
            f"Practitioner/{d}" for d in chart.doctors
        }
        assert chart.referred == (PARTNER.encode() in encode(chart.bundle))


def test_nothing_happens_before_birth_or_after_today(crowd):
    for today, chart in crowd:
        days = re.findall(r'"(\d{4}-\d\d-\d\d)["T]', encode(chart.bundle).decode())
        assert min(days) == resources(chart)[0]["birthDate"]
        assert max(days) <= today.isoformat()


def test_only_women_of_childbearing_age_are_pregnant_or_on_the_pill(crowd):
    found = [(today, resources(chart)[0]) for today, chart in crowd if codes(chart.bundle) & {PREGNANCY, CONTRACEPTION}]
    assert len(found) > 10
    for today, patient in found:
        assert patient["gender"] == "female"
        assert 16 <= today.year - int(patient["birthDate"][:4]) <= 46


def test_nobody_is_given_a_penicillin_who_is_allergic_to_it(crowd):
    allergic = [chart for _, chart in crowd if "764146007" in codes(resources(chart, "AllergyIntolerance"))]
    assert any("233604007" in codes(chart.bundle) for chart in allergic), "nobody allergic needed an antibiotic"
    assert not any(b"Amoxicillin" in encode(chart.bundle) for chart in allergic)


def test_a_flag_agrees_with_its_reference_range(hospital):
    ranged = [node for chart in hospital for node in nodes(chart.bundle) if "referenceRange" in node]
    for node in ranged:
        value, (normal,) = node["valueQuantity"]["value"], node["referenceRange"]
        low, high = (normal.get(side, {"value": value})["value"] for side in ("low", "high"))
        assert codes(node["interpretation"]) == {"L" if value < low else "H" if value > high else "N"}
    assert codes([node["interpretation"] for node in ranged]) == {"L", "N", "H"}


def test_a_claim_adds_up_and_goes_to_whoever_covered_that_day(hospital):
    payers = set()
    for chart in hospital:
        coverages = {f"Coverage/{each['id']}": each for each in resources(chart, "Coverage")}
        answered = {each["claim"]["reference"] for each in resources(chart, "ExplanationOfBenefit")}
        for claim in resources(chart, "Claim"):
            assert claim["total"]["value"] == sum(item["net"]["value"] for item in claim["item"])
            cited = claim["insurance"][0]["coverage"]
            payers.add(cited["display"])
            if "insurer" in claim:
                coverage = coverages[cited["reference"]]
                assert coverage["payor"] == [claim["insurer"]]
                period = coverage["period"]
                assert period["start"] <= claim["billablePeriod"]["start"] <= period.get("end", "9999")
            else:
                assert cited == {"display": "Self-pay"}
                assert f"Claim/{claim['id']}" not in answered
    assert payers == {*INSURERS, "Self-pay"}


def test_the_hospital_has_the_mix_that_the_demo_needs(hospital):
    sensitive = {illness.snomed for illness in SENSITIVE}
    assert 80 <= mean(len(resources(chart)) for chart in hospital) <= 100
    assert 50 <= sum(DOCTORS[0].id in chart.doctors for chart in hospital) <= 70
    assert 30 <= sum(bool(codes(chart.bundle) & sensitive) for chart in hospital) <= 50
    assert {len(resources(chart, "Coverage")) for chart in hospital} == {0, 1, 2}
    assert 3 <= sum(identifier(chart, "SS") in "".join(notes(chart)) for chart in hospital) <= 25


def test_diabetes_goes_with_weight(crowd):
    adults = [chart for today, chart in crowd if today.year - int(resources(chart)[0]["birthDate"][:4]) > 35]
    diabetic, others = (
        mean(series(chart, BMI)[0] for chart in adults if (DIABETES in codes(chart.bundle)) is has)
        for has in (True, False)
    )
    assert diabetic > others + 1


def test_blood_tests_hint_at_covid_without_deciding_it(crowd):
    worked_up = [chart for _, chart in crowd if len(series(chart, CRP)) == 1]
    positive, negative = (
        [min(series(chart, LYMPHOCYTES)) for chart in worked_up if (COVID in codes(chart.bundle)) is has]
        for has in (True, False)
    )
    assert min(negative) < mean(positive) < mean(negative) < max(positive)


def test_the_stories_come_first_in_the_family_doctors_care(hospital):
    assert [chart.story for chart in hospital[:6]] == ["showcase", "teenager", "hiv", "substance-use", "abuse", None]
    for chart, snomed in zip(hospital, (DIABETES, CONTRACEPTION, "86406008", "75544000", "706893006"), strict=False):
        assert chart.doctors[0] == DOCTORS[0].id
        assert snomed in codes(resources(chart, "Encounter"))


@pytest.mark.parametrize("day", range(1, 8))
def test_the_showcase_responds_to_treatment_on_any_day_of_the_week(day):
    (chart,) = charts(1, today=date(2027, 6, day))
    for loinc, untreated, treated in ((HBA1C, 8, 7.5), (SYSTOLIC, 145, 140), (LDL, 150, 105)):
        values = series(chart, loinc)
        assert len(values) >= 8
        assert max(values) > untreated
        assert mean(values[-3:]) < treated
    prescriptions = resources(chart, "MedicationRequest")
    assert {"active", "stopped"} <= {each["status"] for each in prescriptions}
    assert {each["dispenseRequest"]["performer"]["display"] for each in prescriptions} == {PHARMACIES[0]}
    assert {each["insurer"]["display"] for each in resources(chart, "Claim")} == {INSURERS[0]}
    assert chart.referred
    assert identifier(chart, "SS") in [note for note in notes(chart) if "routine check-up" in note][-1]


def test_the_teenagers_visit_leaves_a_prescription_and_a_bill_on_her_mothers_plan(hospital):
    chart = hospital[1]
    (visit,) = (each for each in resources(chart, "Encounter") if CONTRACEPTION in codes(each))
    citing = {
        each["resourceType"] for each in resources(chart) if {"reference": f"Encounter/{visit['id']}"} in nodes(each)
    }
    assert {"MedicationRequest", "Claim", "ExplanationOfBenefit"} <= citing
    (mother,), (coverage,) = resources(chart, "RelatedPerson"), resources(chart, "Coverage")
    assert coverage["subscriber"] == {"reference": f"RelatedPerson/{mother['id']}"}


@pytest.mark.parametrize(
    ("loinc", "least", "most"),
    [(SYSTOLIC, 85, 200), (HBA1C, 4, 14), (BMI, 12, 60), ("8867-4", 40, 150), ("2708-6", 80, 100)],
)
def test_readings_are_ones_that_a_clinic_sees(crowd, loinc, least, most):
    values = [value for _, chart in crowd for value in series(chart, loinc)]
    assert least <= min(values) < max(values) <= most


def test_influenza_comes_in_winter(crowd):
    bouts = [each for _, chart in crowd for each in resources(chart, "Condition") if "442438000" in codes(each)]
    assert {each["onsetDateTime"][5:7] for each in bouts} == {"11", "12", "01", "02", "03"}


def test_covid_is_given_a_steroid_only_when_it_needs_oxygen(crowd):
    outcomes = {
        ("IMP" in codes(visit), b"Dexamethasone" in encode(chart.bundle))
        for _, chart in crowd
        for visit in resources(chart, "Encounter")
        if COVID in codes(visit)
    }
    assert outcomes == {(True, True), (False, False)}


def test_sensitive_care_is_labelled_and_nothing_else_but_screenings(hospital):
    """What is expected comes from the reason for a record or for its visit, never from the labeller."""
    assert CATEGORY_OF.keys() == {illness.snomed for illness in SENSITIVE}
    seen, screenings = set(), set()
    for chart in hospital:
        records = {f"{each['resourceType']}/{each['id']}": each for each in resources(chart)}
        graph = {}
        for key, record in records.items():
            cites = [(name, node.get("reference")) for name in record for node in nodes([record[name]])]
            graph[key] = Node(record["resourceType"], Vocabulary.starter().marks(record), [c for c in cites if c[1]])
        for key, labels in spread(graph).items():
            context = [records[key], *(records[cited] for _, cited in graph[key].cites if cited in records)]
            expected = {CATEGORY_OF[code] for code in codes(context) & CATEGORY_OF.keys()}
            seen |= expected
            if labels and not expected and graph[key].type == "Observation":
                screenings.add(records[key]["code"]["text"])
            else:
                assert labels == expected, key
    assert seen == set(CATEGORY_OF.values())
    assert screenings == {"PHQ-2 depression screen score", "AUDIT-C alcohol screen score"}
