"""What tells two people apart, and which of a patient's identifiers are secret."""

import pytest

from ehr.metadata.people import differences, person_of
from tests.ward import SSN_SYSTEM, patient


@pytest.mark.parametrize(
    ("changes", "traits"),
    [
        ({"given": "ODÁLYS", "birthDate": "1980"}, []),
        ({"name": None, "identifier": None, "birthDate": None}, []),
        ({"family": "Vask"}, ["family name"]),
        ({"given": "Bertil", "birthDate": "1955-01-01"}, ["birth date", "given name"]),
        ({"identifier": [{"system": SSN_SYSTEM, "value": "999-00-1111"}]}, ["national ids"]),
    ],
)
def test_only_traits_that_both_give_and_that_share_nothing_differ(changes, traits):
    assert differences(person_of(patient(), None), person_of(patient(**changes), None)) == traits


def test_a_national_id_in_an_extension_or_as_a_number_is_a_secret_too():
    extension = {"url": "urn:x", "valueIdentifier": {"system": SSN_SYSTEM, "value": 999001111}}
    assert person_of(patient(identifier=None, extension=[extension]), None).secrets == {("ssn", "999001111")}
