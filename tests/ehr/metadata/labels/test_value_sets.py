"""A value set is read in full or refused with the cause."""

import pytest

from ehr.metadata.labels import AddedCode, ValueSetError, read_value_set


def value_set(**elements):
    return {"resourceType": "ValueSet", **elements}


def rule(system, *codes):
    return {"system": system, "concept": [{"code": code} for code in codes]}


def test_excluded_codes_are_left_out_of_their_own_system_only():
    compose = {"include": [rule("urn:a", "1", "2", "1"), rule("urn:b", "2")], "exclude": [rule("urn:a", "2")]}
    assert read_value_set(value_set(compose=compose), "PSY", screen=True) == [
        AddedCode("PSY", "urn:a", "1", screen=True),
        AddedCode("PSY", "urn:b", "2", screen=True),
    ]


def test_a_nested_expansion_stands_in_for_a_filter():
    group = {"display": "Group", "contains": [{"system": "urn:a", "code": "1"}]}
    resource = value_set(compose={"include": [{"system": "urn:a", "filter": [{}]}]}, expansion={"contains": [group]})
    assert read_value_set(resource, "HIV") == [AddedCode("HIV", "urn:a", "1")]


@pytest.mark.parametrize(
    ("resource", "cause"),
    [
        ({"resourceType": "CodeSystem"}, "not a FHIR ValueSet"),
        (value_set(), "no codes"),
        (value_set(compose={"include": [rule("urn:a", "1"), {"filter": [{}]}]}), r"include\[1\] .* filter"),
        (value_set(compose={"include": [rule("urn:a", "1")], "exclude": [{"valueSet": ["urn:v"]}]}), "imports"),
        (value_set(compose={"include": [{"system": "urn:a"}]}), "whole code system"),
        (value_set(compose={"include": [rule("", "1")]}), "no system"),
        (value_set(compose={"include": [rule("urn:a", " ")]}), r"concept\[0\] has no code"),
        (value_set(compose={"include": [rule("urn:a", 1)]}), r"malformed.*include\[0\]"),
        (value_set(expansion={"contains": [{"code": "1"}]}), "no system"),
        (value_set(expansion={"total": 2, "contains": [{"system": "urn:a", "code": "1"}]}), "one page"),
    ],
)
def test_what_cannot_be_read_in_full_is_refused(resource, cause):
    with pytest.raises(ValueSetError, match=cause):
        read_value_set(resource, "HIV")


def test_an_unknown_category_is_refused():
    with pytest.raises(ValueSetError, match="category"):
        read_value_set(value_set(compose={"include": [rule("urn:a", "1")]}), "FLU")
