import pytest

from ehr.consent.drafting import Draft, build
from ehr.fhir.codec import encode, has_more_values
from tests.ward import SIGNED, admit, events, seen
from tests.wardkey.api.calling import all_of, api, issue
from tests.wardkey.api.write.test_writing import post, transaction, weight

pytestmark = pytest.mark.django_db
UNKNOWN = {f"unknown{number}": 1 for number in range(60_000)}
VALID = {"extension": [{"url": "urn:x", "valueBoolean": True}] * 20_000}


def test_a_role_that_writes_no_such_record_is_refused_before_its_body_is_parsed():
    chart = admit()
    patient, partner = api("patient", chart), api("partner", chart)
    issue(patient.post("Observation", b"not JSON"), 403)
    assert (events("org")[-1].actor, events("org")[-1].outcome) == (patient.actor.id, "deny")
    issue(patient.ask("PUT", f"Patient/{chart.id}", b"not JSON"), 404)
    assert (events(chart)[-1].actor, events(chart)[-1].outcome) == (patient.actor.id, "deny")
    issue(partner.post("", b"not JSON"), 403)


def test_a_write_to_a_closed_chart_is_refused_before_it_is_validated():
    chart, stranger = admit(), api("doctor")
    invalid, valid = (stranger.post("Observation", weight(chart.id, status=one)) for one in ("done", "final"))
    assert (invalid.status_code, all_of(invalid)) == (403, all_of(valid))


@pytest.mark.parametrize("filling", [UNKNOWN, VALID], ids=["unknown", "valid"])
def test_a_resource_of_countless_tiny_elements_is_refused_unvalidated_whoever_sends_it(filling):
    chart = admit()
    doctor, patient = api("doctor", chart), api("patient", chart)
    result, choice = weight(chart.id) | filling, build(Draft(effect="deny", signed=SIGNED), chart.id) | filling
    assert "50,000 values" in issue(doctor.post("Observation", result), 400)["diagnostics"]
    assert "50,000 values" in issue(doctor.post("", transaction(post(result))), 422)["diagnostics"]
    assert "10,000 values" in issue(patient.post("Consent", choice), 400)["diagnostics"]
    assert "10,000 values" in issue(patient.post("", transaction(post(choice))), 400)["diagnostics"]
    assert seen(patient.actor, chart) == {"p"}


def test_what_a_string_holds_is_not_counted_as_values():
    data = encode({"a": ',[{\\"' * 100, "b": [1, {"c": "\\"}, 3]})
    assert [has_more_values(data, most) for most in (5, 6)] == [True, False]
