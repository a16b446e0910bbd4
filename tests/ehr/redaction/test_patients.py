"""A Patient takes no label, so each organisation that it names is judged by itself."""

import pytest

from audit.tlog.entry import ORGANISATION
from ehr import gate
from ehr.metadata.submissions import Submission
from policies.actors import operator
from tests.ward import admit, amend, as_text, patient, read, ref, resource, user

CLINIC = resource("Organization", "clinic", name="Lakeside Methadone Clinic")
SURGERY = {"display": "Hill Street Surgery"}


def at_the_clinic(**naming):
    chart = admit()
    gate.write(operator(), [gate.ChartChanges(ORGANISATION, [Submission(CLINIC, "clinic", chart.source)])])
    return chart.add(patient(**naming))


@pytest.mark.parametrize(
    "naming",
    [
        {"managingOrganization": ref("Organization/clinic")},
        {"managingOrganization": {"display": CLINIC["name"]}},
        {"managingOrganization": ref("#clinic"), "contained": [CLINIC]},
        {"generalPractitioner": [ref("Organization/clinic"), SURGERY]},
        {"contact": [{"organization": ref("Organization/clinic"), "telecom": [{"value": "555-0100"}]}]},
        {"identifier": [{"value": "A-17", "assigner": ref("Organization/clinic")}]},
        {"identifier": [{"value": "A-17", "assigner": {"display": CLINIC["name"]}}]},
        {"extension": [{"url": "urn:registered-at", "valueReference": ref("Organization/clinic")}]},
        {
            "address": [
                {"city": "Hull", "extension": [{"url": "urn:c-o", "valueReference": ref("Organization/clinic")}]}
            ]
        },
    ],
)
def test_a_clinic_whose_name_reveals_a_denied_category_is_left_out_of_the_patient(db, naming):
    chart = at_the_clinic(**{"generalPractitioner": [SURGERY]} | naming)
    whole, restricted = (read(user(role, chart), chart, "Patient", "p") for role in ("doctor", "partner"))
    assert CLINIC["name"] in as_text(whole)
    assert restricted["generalPractitioner"] == [SURGERY]
    assert restricted.keys().isdisjoint({"managingOrganization", "contained", "contact"})
    assert "Methadone" not in as_text(restricted) and "Organization/" not in as_text(restricted)


def test_a_sensitive_extension_is_left_out_at_any_depth(db):
    identity = {"url": "http://hl7.org/fhir/StructureDefinition/patient-genderIdentity", "valueCode": "non-binary"}
    chart = admit(gender="other", _gender={"extension": [identity]})
    whole, restricted = (read(user(role, chart), chart, "Patient", "p") for role in ("doctor", "partner"))
    assert (whole["_gender"], restricted["gender"], "_gender" in restricted) == (
        {"extension": [identity]},
        "other",
        False,
    )


def test_a_clinic_that_reception_has_replaced_unseen_is_still_left_out(db):
    chart = at_the_clinic(managingOrganization=ref("Organization/clinic"))
    clerk = user("reception")
    amend(clerk, read(clerk, chart, "Patient", "p") | {"managingOrganization": SURGERY}, 2)
    assert read(user("partner", chart), chart, "Patient", "p")["managingOrganization"] == SURGERY
    assert CLINIC["name"] in as_text(read(user("patient", chart), chart, "Patient", "p"))


def test_a_link_that_is_replaced_unseen_again_and_again_is_kept_once_and_never_nests(db):
    chart, clerk = admit(managingOrganization=ref("Organization/first")), user("reception")
    for version, key in enumerate(["a", "a", "b", "a", "a"], 1):
        copy = read(clerk, chart, "Patient", "p") | {"managingOrganization": ref(f"Organization/{key}")}
        amend(clerk, copy, version)
    link = read(user("patient", chart), chart, "Patient", "p")["managingOrganization"]
    replaced = [one["valueReference"] for one in link["extension"]]
    assert (link["reference"], replaced) == ("Organization/a", [ref("Organization/first"), ref("Organization/b")])
