import pytest

from ehr.oversight.alerts.households import Resident, shared


@pytest.mark.parametrize(
    ("staff", "name", "same"),
    [
        ("Dr. Amara Osei", {"family": "OSEI"}, True),
        ("Osei, Amara", {"family": "Osei"}, True),
        ("Amara Osei, RN", {"family": "Osei"}, True),
        ("Amara Osei M.D.", {"family": "Osei"}, True),
        ("Luis Marquez", {"family": "García Márquez"}, True),
        ("Ann Hartley-Reyes", {"family": "Hartley"}, True),
        ("Sean OBrien", {"text": "Mary O'Brien"}, True),
        ("Amara Osei", {"family": "Amara", "given": ["Osei"]}, False),
        ("Noor al-Sayed", {"family": "al-Amin"}, False),
        ("", {"family": ""}, False),
    ],
)
def test_a_surname_is_matched_however_it_is_written(staff, name, same):
    assert shared(Resident(staff, ""), {"name": [name]}) == ({"surname"} if same else set())


ELM = {"line": ["12 Elm Street"], "city": "Springfield", "postalCode": "01101"}


@pytest.mark.parametrize(
    ("home", "address", "same"),
    [
        ("12 elm st., SPRINGFIELD", ELM, True),
        ("12 Elm St 01101", ELM, True),
        ("12 Elm St #4, Springfield", ELM | {"line": ["12 Elm Street", "Apt 4"]}, True),
        ("12 Elm St, Springfield", {"text": "12 Elm Street, Springfield"}, True),
        ("12 Elm St #5, Springfield", ELM | {"line": ["12 Elm Street Apt 4"]}, False),
        ("112 Elm St, Springfield", ELM, False),
        ("12 Elm St, Shelbyville", ELM, False),
        ("12 Elm St, Springfield", {"city": "Springfield"}, False),
        ("12 Elm St, Springfield", {"line": [7, None], "text": ["", {}]}, False),
        ("", ELM, False),
    ],
)
def test_an_address_is_matched_by_street_and_place(home, address, same):
    assert shared(Resident("", home), {"address": [address]}) == ({"address"} if same else set())
