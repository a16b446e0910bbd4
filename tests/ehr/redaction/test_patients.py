"""A Patient takes no label, so each organisation that it names is judged by itself."""

import pytest

from audit.tlog.entry import ORGANISATION
from ehr import gate
from ehr.metadata.submissions import Submission
from policies.actors import operator
from tests.ward import admit, as_text, patient, read, ref, resource, user

CLINIC = resource("Organization", "clinic", name="Lakeside Methadone Clinic")
SURGERY = {"display": "Hill Street Surgery"}


@pytest.mark.parametrize(
    "naming",
    [
        {"managingOrganization": ref("Organization/clinic")},
        {"managingOrganization": {"display": CLINIC["name"]}},
        {"managingOrganization": ref("#clinic"), "contained": [CLINIC]},
        {"generalPractitioner": [ref("Organization/clinic"), SURGERY]},
        {"contact": [{"organization": ref("Organization/clinic"), "telecom": [{"value": "555-0100"}]}]},
    ],
)
def test_a_clinic_whose_name_reveals_a_denied_category_is_left_out_of_the_patient(db, naming):
    chart = admit()
    gate.write(operator(), [gate.ChartChanges(ORGANISATION, [Submission(CLINIC, "clinic", chart.source)])])
    chart.add(patient(**{"generalPractitioner": [SURGERY]} | naming))
    whole, restricted = (read(user(role, chart), chart, "Patient", "p") for role in ("doctor", "partner"))
    assert CLINIC["name"] in as_text(whole)
    assert restricted["generalPractitioner"] == [SURGERY]
    assert restricted.keys().isdisjoint({"managingOrganization", "contained", "contact"})
