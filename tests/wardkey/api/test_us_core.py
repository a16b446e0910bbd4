"""The searches that US Core requires or recommends of a server, and a chart whose references resolve."""

import pytest

from ehr import gate
from ehr.metadata.submissions import Submission
from policies.actors import operator
from tests.partner import Partner
from tests.ward import HIV, admit, condition, consent, encounter, ref, resource
from tests.wardkey.api.calling import api

pytestmark = pytest.mark.django_db

PARAMETERS = {
    "AllergyIntolerance": "patient clinical-status",
    "CarePlan": "patient category date status",
    "CareTeam": "patient role status",
    "Condition": "patient category clinical-status code encounter"
    " abatement-date asserted-date onset-date recorded-date",
    "Coverage": "patient",
    "Device": "patient status type",
    "DiagnosticReport": "patient category code date status",
    "DocumentReference": "patient category date period status type",
    "Encounter": "patient class date discharge-disposition identifier location status type",
    "FamilyMemberHistory": "patient code",
    "Goal": "patient description lifecycle-status target-date",
    "Immunization": "patient date status",
    "Location": "address address-city address-postalcode address-state name",
    "MedicationDispense": "patient status type",
    "MedicationRequest": "patient authoredon encounter intent status",
    "Observation": "patient category code date status",
    "Organization": "address name",
    "Patient": "birthdate death-date family given identifier name",
    "Practitioner": "identifier name",
    "PractitionerRole": "practitioner specialty",
    "Procedure": "patient code date status",
    "QuestionnaireResponse": "patient authored questionnaire status",
    "RelatedPerson": "patient name",
    "ServiceRequest": "patient authored category code status",
    "Specimen": "patient",
}


def add_to_directory(*resources):
    gate.write(operator(), [gate.ChartChanges("org", [Submission(one, one["id"], "directory") for one in resources])])


def test_each_parameter_is_declared_and_taken():
    doctor = api("doctor")
    declared = {one["type"]: one["searchParam"] for one in doctor.get("metadata").body["rest"][0]["resource"]}
    for name, listed in PARAMETERS.items():
        wanted = [*listed.split(), "_id", "_lastUpdated"]
        assert set(wanted) <= {one["name"] for one in declared[name]}, name
        assert doctor.get(f"{name}?" + "&".join(f"{key}=2020" for key in wanted)).status_code == 200, name


def test_a_condition_is_found_by_the_date_in_its_extension():
    def dated(key, url):
        return condition(key, extension=[{"url": url, "valueDateTime": "2021-03-04"}])

    chart = admit(
        dated("asserted", "http://hl7.org/fhir/StructureDefinition/condition-assertedDate"), dated("x", "urn:x")
    )
    assert chart.keys_of(api("doctor", chart).found("Condition?asserted-date=2021")) == {"asserted"}


def test_a_role_is_found_by_its_practitioner():
    for name in ("Osei", "Lund"):
        add_to_directory(
            resource("Practitioner", name, name=[{"family": name}], identifier=[{"system": "urn:npi", "value": name}]),
            resource("PractitionerRole", name, practitioner=ref(f"Practitioner/{name}"), code=[{"text": name}]),
        )
    partner = api("partner")
    queries = ["name=ose", "identifier=urn:npi|Lund", "name=nobody"]
    found = [partner.found(f"PractitionerRole?practitioner.{query}") for query in queries]
    assert [[one["code"][0]["text"] for one in some] for some in found] == [["Osei"], ["Lund"], []]
    assert partner.get("PractitionerRole?practitioner.gender=male").status_code == 400


def test_everything_brings_the_directory_records_that_the_reader_sees_cited():
    add_to_directory(
        resource("Organization", "a", name="Hill Clinic", partOf=ref("Organization/b")),
        resource("Organization", "b", name="Trust"),
        resource("Organization", "c", name="Harbour House"),
    )
    ids = {one["name"]: ref(f"Organization/{one['id']}") for one in api("doctor").found("Organization")}
    chart = admit(
        encounter("visit", serviceProvider=ids["Hill Clinic"]),
        encounter("sensitive", serviceProvider=ids["Harbour House"], reasonCode=[HIV]),
    )
    partner = api("partner", chart)

    def cited(caller, query=""):
        return {one["name"] for one in caller.found(f"Patient/{chart.id}/$everything{query}", "include")}

    assert cited(partner) == cited(partner, "?_type=Encounter,Organization") == {"Hill Clinic", "Trust"}
    assert cited(partner, "?_type=Encounter") == set()
    assert cited(Partner().api(scope="system/Patient.rs system/Encounter.rs")) == set()
    consent(chart, "permit", partner.actor, categories=("HIV",))
    assert "Harbour House" in cited(partner)
