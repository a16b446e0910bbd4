"""Every row becomes valid FHIR, with stable ids, and with costs where the policy can find them."""

from decimal import Decimal

import pytest
from fhir.resources.R4B import get_fhir_model_class

from ehr.fhir.codec import encode
from tests.corpus import needs_corpus
from tests.ehr.importers.synthea.exports import convert, corpus_export

AT = "2020-03-25T10:00:00Z"
OLD = {
    "patients.csv": "Id,BIRTHDATE,SSN,FIRST,LAST,GENDER,INCOME\np1,1980-01-02,999-00-1234,Ada,Quill,F,7001",
    "organizations.csv": "Id,NAME,CITY\no1,Quay Clinic,Salem",
    "payers.csv": "Id,NAME,CITY\ni1,Acorn Health,\ni0,NO_INSURANCE,",
    "payer_transitions.csv": "PATIENT,START_YEAR,END_YEAR,PAYER\np1,2010,2014,i0\np1,2015,2020,i1",
    "encounters.csv": "Id,START,STOP,PATIENT,PROVIDER,PAYER,CODE,TOTAL_CLAIM_COST,PAYER_COVERAGE\n"
    f"e1,{AT},{AT},p1,o1,i1,185349003,7431.40,7002.00",
    "conditions.csv": "START,STOP,PATIENT,ENCOUNTER,CODE,DESCRIPTION\n2020-03-25,,p1,e1,59621000,Hypertension",
    "medications.csv": "START,STOP,PATIENT,PAYER,ENCOUNTER,CODE,DESCRIPTION,BASE_COST,TOTALCOST,REASONCODE\n"
    f"{AT},,p1,i0,e1,314076,Lisinopril,7003.00,7004.00,59621000",
    "procedures.csv": f"DATE,PATIENT,ENCOUNTER,CODE,BASE_COST\n{AT},p1,e1,430193006,7005.00",
    "immunizations.csv": f"DATE,PATIENT,ENCOUNTER,CODE,COST\n{AT},p1,e1,140,7006.00",
    "observations.csv": "DATE,PATIENT,ENCOUNTER,CODE,VALUE,UNITS,TYPE\n"
    f"{AT},p1,e1,8480-6,150.0,mm[Hg],numeric\n{AT},p1,e1,8462-4,95.0,mm[Hg],numeric\n{AT},p1,e1,72166-2,Never,,text",
}
NEW = OLD | {
    "claims.csv": "Id,PATIENTID,PRIMARYPATIENTINSURANCEID,DIAGNOSIS1,APPOINTMENTID,SERVICEDATE\n"
    f"c1,p1,i1,59621000,e1,{AT}",
    "claims_transactions.csv": "ID,CLAIMID,CHARGEID,PATIENTID,TYPE,AMOUNT,METHOD,PROCEDURECODE,PAYMENTS\n"
    "t1,c1,1,p1,CHARGE,14431.40,,185349003,\nt2,c1,2,p1,PAYMENT,,ECHECK,,7400.00\nt3,c1,3,p1,PAYMENT,,COPAY,,7031.40",
}


def made(files, kind=None):
    charts, faults = convert(files)
    assert faults == []
    return [each for chart in charts.values() for each in chart if kind in (None, each["resourceType"])]


def leaves(value, parent=None, name=None):
    if isinstance(value, dict):
        for key, child in value.items():
            yield from leaves(child, value, key)
    elif isinstance(value, list):
        for child in value:
            yield from leaves(child, parent, name)
    else:
        yield parent, name, value


def assert_valid_and_linked(resources):
    known = {f"{each['resourceType']}/{each['id']}" for each in resources}
    for resource in resources:
        get_fhir_model_class(resource["resourceType"]).model_validate_json(encode(resource))
    assert {value for _, name, value in leaves(resources) if name == "reference"} <= known


@pytest.mark.parametrize("files", [OLD, NEW], ids=["old", "new"])
def test_the_output_is_valid_fhir_whose_references_resolve(files):
    assert_valid_and_linked(made(files))


@pytest.mark.parametrize("files", [OLD, NEW], ids=["old", "new"])
def test_a_cost_appears_only_as_money(files):
    costs = ("7001", "7002", "7003", "7004", "7005", "7006", "7431")
    found = [(parent, str(value)[:4]) for parent, _, value in leaves(made(files)) if str(value).startswith(costs)]
    found = [(parent, cost) for parent, cost in found if "id" not in parent]
    assert {cost for _, cost in found} == set(costs)
    assert all(parent.keys() == {"value", "currency"} for parent, _ in found)


def test_the_order_of_files_and_rows_changes_nothing():
    backwards = {}
    for file, content in reversed(NEW.items()):
        header, *rows = content.splitlines()
        backwards[file] = "\n".join([header, *reversed(rows)])
    assert sorted(map(encode, made(backwards))) == sorted(map(encode, made(NEW)))


def test_a_record_keeps_its_id_when_a_later_export_ends_it():
    later = OLD | {"conditions.csv": OLD["conditions.csv"].replace(",,", ",2021-01-01,")}
    (active,), (resolved,) = made(OLD, "Condition"), made(later, "Condition")
    assert resolved["abatementDateTime"] == "2021-01-01"
    # Pinned, because a new way to derive ids would double every record that is imported again.
    assert active["id"] == resolved["id"] == "e2af835a-9ecd-536c-8bb0-d5a21613c887"


def test_identical_rows_stay_apart_but_a_second_copy_of_a_file_adds_nothing():
    table = OLD["procedures.csv"]
    twice = f"{table}\n{table.splitlines()[1]}"
    assert len({each["id"] for each in made(OLD | {"procedures.csv": twice}, "Procedure")}) == 2
    assert made(OLD | {"procedures (copy).csv": table}) == made(OLD)


def test_one_id_for_two_different_rows_is_refused():
    charts, (fault,) = convert(OLD | {"patients.csv": OLD["patients.csv"] + "\np1,1990-01-02,,Bo,Reed,M,"})
    assert (fault.line, fault.reason) == (3, "ID is also that of line 2, which says something else")
    assert charts["p1"][0]["birthDate"] == "1980-01-02"


def test_blood_pressure_is_one_panel():
    (panel,) = (each for each in made(OLD, "Observation") if each["code"]["coding"][0]["code"] != "72166-2")
    assert panel["code"]["coding"][0]["code"] == "85354-9"
    values = {part["code"]["coding"][0]["code"]: part["valueQuantity"]["value"] for part in panel["component"]}
    assert values == {"8480-6": 150, "8462-4": 95}


def test_coverage_spans_whole_years_and_keeps_the_name_of_no_insurance():
    assert {each["payor"][0]["display"]: each["period"] for each in made(OLD, "Coverage")} == {
        "NO_INSURANCE": {"start": "2010-01-01", "end": "2014-12-31"},
        "Acorn Health": {"start": "2015-01-01", "end": "2020-12-31"},
    }


def test_without_claims_tables_each_visit_and_medicine_is_billed_to_its_own_payer():
    assert [(claim["insurer"], str(claim["total"]["value"])) for claim in made(OLD, "Claim")] == [
        ({"reference": "Organization/i1", "display": "Acorn Health"}, "7431.40"),
        ({"reference": "Organization/i0", "display": "NO_INSURANCE"}, "7004.00"),
    ]


def test_an_explanation_says_who_paid_what_of_its_claim():
    (claim,), (explanation,) = made(NEW, "Claim"), made(NEW, "ExplanationOfBenefit")
    assert claim["insurer"] == explanation["insurer"] == {"reference": "Organization/i1", "display": "Acorn Health"}
    assert claim["diagnosis"][0]["diagnosisCodeableConcept"]["text"] == "Hypertension"
    assert explanation["claim"] == {"reference": "Claim/c1"}
    assert {each["category"]["coding"][0]["code"]: each["amount"]["value"] for each in explanation["total"]} == {
        "submitted": Decimal("14431.40"),
        "benefit": Decimal("7400.00"),
        "paid-by-patient": Decimal("7031.40"),
    }


def test_a_payment_for_an_unknown_claim_is_reported():
    _, (fault,) = convert(NEW | {"claims_transactions.csv": NEW["claims_transactions.csv"].replace("t3,c1", "t3,c9")})
    assert (fault.file, fault.line) == ("claims_transactions.csv", 4)
    assert fault.reason.startswith("CLAIMID")


@needs_corpus
@pytest.mark.parametrize(("folder", "patients"), [("synthea-csv-2020", 2), ("synthea-csv-2024", 11)])
def test_no_row_of_a_real_export_is_refused(folder, patients):
    charts, faults = corpus_export(folder)
    assert faults == []
    assert [chart[0]["resourceType"] for patient, chart in charts.items() if patient] == ["Patient"] * patients
    assert_valid_and_linked([each for chart in charts.values() for each in chart])
