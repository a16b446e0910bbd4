"""Each question about a status has its own answer, and the answer that is stored never follows a diagnosis."""

import pytest

from ehr.fhir.status import did_not_happen, is_in_error, is_void, struck_as


def verified(code):
    return {"verificationStatus": {"coding": [{"code": code}]}}


@pytest.mark.parametrize(
    ("resource", "holding"),
    [
        ({"status": "entered-in-error"}, {is_in_error, struck_as, is_void, did_not_happen}),
        (verified("entered-in-error"), {is_in_error, struck_as, did_not_happen}),
        (verified("refuted"), {struck_as, did_not_happen}),
        ({"status": "current", "docStatus": "entered-in-error"}, {struck_as}),
        ({"status": "cancelled"}, {is_void, did_not_happen}),
        ({"status": " Cancelled"}, {is_void}),
        ({"status": "draft"}, {is_void}),
        ({"status": "not-done"}, {did_not_happen}),
        ({"status": "active", "doNotPerform": True}, {did_not_happen}),
        ({"status": "active", **verified("confirmed")}, set()),
        ({"status": 7, "verificationStatus": [None, [], {"coding": "x"}]}, set()),
    ],
)
def test_a_status_answers_only_the_questions_that_it_bears_on(resource, holding):
    assert {ask for ask in (is_in_error, struck_as, is_void, did_not_happen) if ask(resource)} == holding
