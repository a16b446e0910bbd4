"""A path reads any JSON without raising, and what is misshapen reads as absent."""

from decimal import Decimal

from hypothesis import given
from hypothesis import strategies as st

from ehr.fhir.elements import codes, first, number, text, values

names = st.sampled_from("ab")
json = st.recursive(
    st.none() | st.booleans() | st.sampled_from(["", "x"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(names, inner),
)


@given(json, st.lists(names, min_size=1, max_size=3))
def test_a_path_gives_what_its_steps_give_one_at_a_time(node, steps):
    found = [node]
    for name in steps:
        members = [parent[name] for parent in found if type(parent) is dict and parent.get(name) is not None]
        found = [item for member in members for item in (member if type(member) is list else [member])]
    assert values(node, ".".join(steps)) == found


def test_a_blank_or_misshapen_value_gives_way_to_the_next():
    node = {"text": " ", "coding": [None, {"display": 5}, {"display": "Asthma"}], "value": [True, "1", 2]}
    assert text(node, "text", "coding.display") == "Asthma"
    assert first(node, "absent", "coding") == {"display": 5}
    assert number(node, "value") == Decimal(2)


def test_a_code_is_found_in_a_code_a_coding_and_a_concept():
    assert codes({"a": [" x ", {"code": "y"}, {"coding": [{"code": "z"}]}, 7]}, "a") == ["x", "y", "z"]
