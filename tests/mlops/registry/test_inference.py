"""A model on one chart: only once approved, on what the clinician may see, in the right units."""

import json
from datetime import date
from decimal import Decimal

import numpy as np
import pytest
from django.utils.timezone import localtime
from fhir.resources.R4B.riskassessment import RiskAssessment
from msgspec.structs import replace

from ehr import gate
from ehr.fhir.codec import encode
from ehr.workflows.saving import CareError
from mlops.datasets import catalogue
from mlops.datasets.derivation import Deriver
from mlops.datasets.schema import DatasetError
from mlops.federation import peers
from mlops.federation.terms import ProtocolError
from mlops.modelling.model import Model
from mlops.modelling.recipe import make_recipe
from mlops.modelling.results import Score
from mlops.registry import inference, registered
from mlops.registry.cards import card_of, pack
from policies import ledger
from policies.actors import operator
from policies.ledger import Refused
from tests.mlops import research, runs
from tests.ward import admit, concept, consent, record, user

LABELLED_HIV = {"security": [{"system": "http://terminology.hl7.org/CodeSystem/v3-ActCode", "code": "HIV"}]}


def result(key, code, value, unit, day=None, **more):
    quantity = {"value": Decimal(value), "unit": unit, "code": unit, "system": "http://unitsofmeasure.org"}
    own = {"status": "final", "code": concept("http://loinc.org", code, key), "valueQuantity": quantity}
    return record("Observation", key, effectiveDateTime=day or localtime().isoformat(timespec="seconds"), **own | more)


def vitals(day=None):
    readings = {"8867-4": ("104", "/min"), "9279-1": ("24", "/min"), "2708-6": ("91", "%"), "8480-6": ("118", "mm[Hg]")}
    readings["8462-4"] = "76", "mm[Hg]"
    return [result(f"v{code}", code, *reading, day) for code, reading in readings.items()]


def assess(doctor, chart, model, **options):
    id_ = inference.assess(by=doctor, patient=chart.id, model=model.id, **options)
    return gate.read(doctor, gate.Record("RiskAssessment", id_)).resources[0]


def missing(assessment):
    return {one["valueString"] for one in assessment["extension"] if one["url"] == inference.MISSING_INPUT}


def inputs(doctor, chart, model):
    return {
        one.column.name: one.shown for one in inference.gather(model, gate.read(doctor, gate.Search(chart.id))).inputs
    }


@pytest.fixture
def model(db):
    return runs.shelved()


def test_the_assessment_is_valid_fhir_with_the_version_the_gaps_and_the_prediction_that_training_would_see(model):
    day = "2021-03-04T12:00:00Z"
    chart = admit(*vitals(day), result("crp", "1988-5", "6.5", "mg/dL", day), research.swab("swab", day=day))
    doctor = user("doctor", chart)
    stored = assess(doctor, chart, model, day=date(2021, 3, 4))
    RiskAssessment.model_validate_json(encode(stored))
    assert stored["method"]["coding"][0].items() >= {"code": model.id, "version": "1"}.items()
    assert stored["prediction"][0]["rationale"].startswith("Decision support, not a diagnosis. Missing inputs: ")
    assert "Temperature (°C)" in missing(stored)
    assert len(stored["basis"]) == 6
    records = gate.read(doctor, gate.Search(chart.id, ["Observation"])).resources
    row = Deriver(inference.definition_of(model), 2021).rows({"gender": "female", "birthDate": "1980"}, records)
    assert row["crp"] == 65
    expected = Model.load(model.card.plan.recipe, model.package.weights).predict(row)
    assert np.allclose(float(stored["prediction"][0]["probabilityDecimal"]), expected, atol=0.00051)


def test_a_result_in_a_foreign_unit_is_missing_and_one_out_of_range_is_pointed_out(model):
    chart = admit(*vitals(), result("heat", "8310-5", "101.3", "[degF]"), result("crp", "1988-5", "900", "mg/L"))
    shown = inputs(doctor := user("doctor", chart), chart, model)
    assert shown["temperature"] == "recorded in [degF], and the model takes Cel"
    assert shown["crp"] == "900, which is outside the model's range and taken as 350"
    assert "Temperature (°C)" in missing(assess(doctor, chart, model))


def test_a_withheld_result_changes_nothing_and_an_assessment_that_used_it_is_withheld_with_it(model):
    chart = admit(*vitals(), result("cells", "731-0", "0.2", "10*3/uL", meta=LABELLED_HIV))
    without = admit(*vitals())
    doctor, nurse = user("doctor", chart), user("nurse", chart, without)
    for one in (chart, without):
        consent(one, "deny", nurse, categories=("HIV",))
    informed = assess(doctor, chart, model)
    assert "Lymphocytes (1000/µL)" not in missing(informed)
    assert not gate.read(nurse, gate.Search(chart.id, ["RiskAssessment"])).resources
    hidden, absent = (assess(nurse, one, model)["prediction"] for one in (chart, without))
    assert hidden == absent
    assert "A restriction applied" in hidden[0]["rationale"]


def test_old_results_or_demographics_alone_give_no_assessment(model):
    chart = admit(*vitals("2020-01-01"))
    with pytest.raises(CareError, match="Record the missing ones first"):
        assess(user("doctor", chart), chart, model)


@pytest.mark.parametrize(("dataset", "target"), [("medical-costs", "charges"), ("covid-surveillance", "covid")])
def test_a_chart_with_no_record_gets_no_assessment_from_its_lack_of_diagnoses(db, dataset, target):
    model, chart = runs.shelved(dataset, target), admit()
    with pytest.raises(CareError, match="Record the missing ones first"):
        assess(user("doctor", chart), chart, model)


def test_a_cost_model_gets_no_claim_from_a_doctor(db):
    model, chart = runs.shelved("medical-costs", "charges"), admit(result("bmi", "39156-5", "31", "kg/m2"))
    doctor = user("doctor", chart)
    shown = inputs(doctor, chart, model)
    assert shown["claims"] == "not shown to your role"
    assert np.isnan(inference.gather(model, gate.read(doctor, gate.Search(chart.id))).row["claims"]).all()
    assert shown["age"] == f"{localtime().year - 1980} by the year's end"
    RiskAssessment.model_validate_json(encode(stored := assess(doctor, chart, model)))
    assert stored["prediction"][0]["outcome"]["text"].startswith("Charges in the year (USD): about ")


def test_a_model_runs_only_while_an_officers_approval_stands_and_for_the_patients_own_clinicians(db):
    model, chart, officer = runs.shelved(approve=False), admit(*vitals()), user("privacy-officer")
    doctor = user("doctor", chart)
    with pytest.raises(CareError, match="not approved"):
        assess(doctor, chart, model)
    with pytest.raises(Refused):
        registered.review(by=user("researcher"), model=model, approve=True)
    registered.review(by=officer, model=model, approve=True)
    assess(doctor, chart, model)
    with pytest.raises(Refused):
        assess(user("doctor"), chart, model)
    registered.review(by=operator(), model=model, approve=False)
    with pytest.raises(CareError, match="not approved"):
        assess(doctor, chart, model)


@pytest.mark.parametrize(("margin", "cause"), [(None, "not been calibrated"), (0.4, "too few for the noise")])
def test_a_model_without_a_telling_score_reaches_no_chart_even_if_an_earlier_version_approved_it(db, margin, cause):
    model, chart = runs.shelved(approve=False, margin=margin), admit(*vitals())
    with pytest.raises(DatasetError, match=cause):
        registered.review(by=operator(), model=model, approve=True)
    with ledger.organisation(operator()) as home:
        registered._store(home, model.id, registered.ReviewStatus(1, model.dataset, "approved"))
    assert (registered.by_id(model.id).state, registered.in_use()) == ("unfit", [])
    with pytest.raises(CareError, match="not approved"):
        assess(user("doctor", chart), chart, model)


def test_an_earlier_versions_cost_model_shows_no_capped_r2_and_is_unfit(db):
    model = runs.shelved("medical-costs", "charges")
    card = replace(model.card, plan=replace(model.card.plan, format=1), score=Score(900, {"r2": 0.45}))
    opened = card_of(pack(card, model.package.weights, peers.identity()), card.plan.id)
    assert opened.score is None and "not been calibrated" in opened.unfit


def test_only_a_result_that_nobody_recorded_counts_as_unmeasured(model):
    plain, restricted = (admit(*vitals(), result("heat", "8310-5", "101.3", "[degF]")) for _ in range(2))
    nurse = user("nurse", plain, restricted)
    consent(restricted, "deny", nurse, categories=("HIV",))
    cases = [inference.gather(model, gate.read(nurse, gate.Search(one.id))) for one in (plain, restricted)]
    assert cases[0].unknown == {"temperature"}
    assert cases[1].unknown == {one.column.name for one in cases[1].missing} > {"temperature", "crp"}


def test_a_sensitive_diagnosis_that_may_be_withheld_is_missing_and_not_a_no(db):
    fields = [
        {"name": name, "categories": ["no", "yes"], "source": {"of": "record", "codes": [code]}}
        for name, code in (("hiv", "86406008"), ("gout", "90560007"), ("asthma", "195967001"))
    ]
    dataset = catalogue.define(by=operator(), name="three", document=json.dumps({"fields": fields}).encode())
    model, (plain, restricted) = runs.shelved(dataset.id, "asthma"), (admit(), admit())
    consent(restricted, "deny", nurse := user("nurse", plain, restricted), categories=("HIV",))
    assert inputs(nurse, plain, model) == {"hiv": "no", "gout": "no"}
    case = inference.gather(model, gate.read(nurse, gate.Search(restricted.id)))
    assert (case.unknown, case.row.tolist()) == ({"hiv"}, [(-1, 0, 0)])


def test_a_cost_estimate_says_how_far_it_may_be_biased(db):
    recipe = make_recipe(catalogue.by_id("medical-costs").schema, {"target": "charges", "network": "compact"})
    score = Score(1000, {"median_error": 100, "bias": -900}, margin=0.02, ranges={"bias": (-3149.2, 1320.5)})
    model = runs.shelve("cost", "medical-costs", Model.untrained(recipe), score, approve=True)
    chart = admit(result("bmi", "39156-5", "31", "kg/m2"))
    rationale = assess(user("doctor", chart), chart, model)["prediction"][0]["rationale"]
    assert all("off by -3,100 to +1,300" in text for text in (rationale, " ".join(model.card.limits)))


def test_a_card_or_weights_that_were_changed_are_refused(model):
    package = model.package
    for changed in (
        replace(package, weights=package.weights[:-1] + b"\x01"),
        replace(package, card=package.card.replace(b'"threshold":0.4', b'"threshold":0.9')),
        replace(package, card=b"{"),
    ):
        with pytest.raises(ProtocolError):
            card_of(changed, model.id)
    with pytest.raises(ProtocolError):
        card_of(package, "0" * 32)
