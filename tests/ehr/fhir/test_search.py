from datetime import UTC
from urllib.parse import parse_qsl

import pytest
from fhir.resources.R4B import get_fhir_model_class
from hypothesis import given
from hypothesis import strategies as st

from ehr.fhir.search import BadQuery, parameters_of, parse
from ehr.fhir.types import CHART_TYPES, DIRECTORY_TYPES

VISIT = {
    "resourceType": "Encounter",
    "id": "e",
    "status": "finished",
    "class": {"system": "urn:class", "code": "AMB"},
    "type": [{"coding": [{"code": "a,b|c"}], "text": "Annual check-up"}],
    "identifier": [{"system": "urn:visit", "value": "7"}],
    "period": {"start": "2023-05-17T09:00:00Z", "end": "2023-05-19T10:00:00Z"},
    "serviceProvider": {"reference": "Organization/org-1"},
}


def query(name, text):
    return parse(name, parse_qsl(text, keep_blank_values=True), UTC, str)


def select(search, resources):
    """The ids of those that match, in order."""
    return [one.id for one in search.ordered([search.position(one) for one in resources if search.matches(one)])]


@pytest.mark.parametrize(
    ("matching", "other"),
    [
        ("status=planned,finished", "status=planned&status=finished"),
        ("status:not=planned", "status:not=planned,finished"),
        ("class=urn:class|AMB", "class=urn:other|AMB"),
        ("class=urn:class|", "class=|AMB"),
        (r"type=|a\,b\|c", "type=a"),
        ("type:text=annual", "type:text=weekly"),
        ("identifier=urn:visit|7", "identifier=77"),
        ("date=2023-05", "date=2023-05-17"),
        ("date=ne2023-05-17", "date=ne2023"),
        ("date=gt2023-05-18", "date=gt2023-05-19"),
        ("date=ge2023-05-19", "date=ge2023-05-20"),
        ("date=lt2023-05-18", "date=lt2023-05-17"),
        ("date=le2023-05-17", "date=le2023-05-16"),
        ("date=sa2023-05-16", "date=sa2023-05-17"),
        ("date=eb2023-05-20", "date=eb2023-05-19"),
        ("date=sa2023-05-17T10:00:00+02:00", "date=sa2023-05-17T10:00:00Z"),
        ("service-provider=org-1", "service-provider=Practitioner/org-1"),
        ("service-provider:Organization=org-1", "service-provider:Organization=org-2"),
        ("location:missing=true", "date:missing=true"),
        ("_id=d,e", "_id=d"),
    ],
)
def test_a_parameter_matches_as_fhir_defines_it(matching, other):
    assert (query("Encounter", matching).matches(VISIT), query("Encounter", other).matches(VISIT)) == (True, False)


def test_a_name_is_found_by_its_first_letters_without_case_or_accents():
    patient = {"id": "p", "name": [{"family": "Márquez", "given": ["Elena"]}]}
    found = {"name=marq", "name=ele MAR", "family:exact=Márquez", "name:contains=quez"}
    missed = {"name=quez", "given=marq", "family:exact=marquez", "name=-"}
    assert {one for one in found | missed if query("Patient", one).matches(patient)} == found


def test_sorting_takes_keys_in_turn_and_puts_the_valueless_last():
    rows = [("a", "final", None), ("b", "final", "2021"), ("c", "amended", "2020"), ("d", "final", "2022")]
    results = [{"id": id_, "status": status, "effectiveDateTime": day} for id_, status, day in rows]
    for keys, order in {"date": "cbda", "-date": "dbca", "-status,date": "bdac"}.items():
        assert "".join(select(query("Observation", f"_sort={keys}"), results)) == order


@pytest.mark.parametrize(
    "text",
    [
        *(
            "status=",
            "status=a,",
            "class=a|b|c",
            "date=ap2020",
            "date=2020-13",
            "date:missing=perhaps",
            "date:exact=2020",
        ),
        *(
            "_count=-1",
            "_count=²",
            "_summary=true",
            "_include=Encounter:status",
            "_include=Claim:patient",
            "_include=*",
        ),
        "_revinclude=PractitionerRole:location",
    ],
)
def test_what_is_not_understood_is_an_error(text):
    with pytest.raises(BadQuery, match=text.partition("=")[0]):
        query("Encounter", text)


def test_every_parameter_names_an_element_of_its_type():
    for name in CHART_TYPES | DIRECTORY_TYPES:
        own = {key: one for key, one in parameters_of(name).items() if key[0] != "_" and key != "patient"}
        elements = {field.alias for field in get_fhir_model_class(name).model_fields.values()} if own else set()
        assert [key for key, one in own.items() if elements.isdisjoint(p.split(".")[0] for p in one.paths)] == [], name


_NAMES = st.sampled_from(["start", "end", "coding", "code", "system", "value", "reference", "text"])
_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.sampled_from(["2023", "2023-02-30", "a", ""]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(_NAMES, inner, max_size=3),
    max_leaves=6,
)


@given(st.lists(_JSON, max_size=3), st.sampled_from(["date", "class", "service-provider"]))
def test_a_misshapen_record_is_matched_and_sorted_without_failing(contents, key):
    visits = [{"id": "e", "period": one, "class": one, "serviceProvider": one} for one in contents]
    assert len(select(query("Encounter", f"_sort={key}"), visits)) == len(visits)
    assert len(select(query("Encounter", f"{key}=2023"), visits)) <= len(visits)
