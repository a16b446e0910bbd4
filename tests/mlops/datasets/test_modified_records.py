"""Research and models count no record that a modifier negates, or changes in a way that Wardkey can't know."""

import json

import pytest

from ehr import gate
from mlops.datasets import catalogue
from mlops.registry import inference
from tests import ward
from tests.mlops import runs
from tests.mlops.registry.test_inference import result
from tests.mlops.research import agree, exact, set_budget, swab

MODIFIED = {"modifierExtension": [{"url": "urn:example:not", "valueString": "It was someone else's"}]}


@pytest.fixture
def researcher(db):
    set_budget()
    return ward.user("researcher")


def test_only_the_plain_order_is_counted(researcher):
    source = {"of": "record", "type": "MedicationRequest", "codes": ["245314"]}
    field = {"name": "orders", "type": "integer", "constraints": {"minimum": 0, "maximum": 9}, "source": source}
    catalogue.define(by=researcher, name="orders", document=json.dumps({"fields": [field]}).encode())
    changes = [{}, MODIFIED, {"dosageInstruction": [MODIFIED]}, {"implicitRules": "urn:x"}]
    changes += [{"doNotPerform": True}, {"intent": "proposal"}]
    agree(ward.admit(*(ward.prescription(f"rx{n}", **change) for n, change in enumerate(changes))))
    assert exact(researcher, "orders", where=("orders=1",)) == {"": 1}


def test_a_modified_result_gives_no_row_nor_does_a_modified_patient(researcher):
    for chart in (ward.admit(swab("t")), ward.admit(swab("t", **MODIFIED)), ward.admit(swab("t"), **MODIFIED)):
        agree(chart)
    assert exact(researcher, "covid-surveillance") == {"": 1}


def test_at_the_bedside_a_modified_result_is_missing_and_a_limit_is_shown_as_one(db):
    limit = result("crp", "1988-5", "5", "mg/L")
    limit["valueQuantity"]["comparator"] = "<"
    chart = ward.admit(limit, result("pulse", "8867-4", "104", "/min", **MODIFIED))
    case = inference.gather(runs.shelved(), gate.read(ward.user("doctor", chart), gate.Search(chart.id)))
    assert [one.shown for one in case.inputs if one.basis] == ["<5, which is taken as 5"]
