"""One fact in two formats is recognised, and two different facts never are."""

from collections import Counter, defaultdict
from decimal import Decimal
from functools import cache

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ehr.fhir.codec import decode
from ehr.fhir.duplicates import facets, medicine
from tests.corpus import FHIR, needs_corpus
from tests.ehr.importers.synthea.exports import corpus_export


def coded(code):
    return {"coding": [{"system": "http://loinc.org", "code": code}]}


def amount(value, unit="%", **more):
    return {"valueQuantity": {"value": Decimal(value), "code": unit, **more}}


RESULT = {
    "resourceType": "Observation",
    "code": coded("4548-4"),
    "encounter": {"reference": "Encounter/e1"},
    "effectiveDateTime": "2020-03-25T02:00:00Z",
    **amount("5.87"),
}
ORDER = {"resourceType": "MedicationRequest", "status": "active", "authoredOn": "2020-03-25"}
PRESCRIPTION = ORDER | {"medicationCodeableConcept": coded("314076")}


def covers(one, other):
    return bool(facets(other)) and set(facets(one)) >= set(facets(other))


def test_ids_time_zones_and_reference_styles_make_no_difference():
    twin = {"id": "x", "encounter": {"reference": "urn:uuid:e1"}, "effectiveDateTime": "2020-03-24T21:00:00-05:00"}
    assert facets(RESULT | twin) == facets(RESULT) != ()


@pytest.mark.parametrize(
    ("fuller", "lesser"), [(RESULT, RESULT | amount("5.9")), (PRESCRIPTION | {"status": "stopped"}, PRESCRIPTION)]
)
def test_the_twin_that_says_more_covers_the_other_and_not_the_reverse(fuller, lesser):
    assert covers(fuller, lesser)
    assert not covers(lesser, fuller)


@pytest.mark.parametrize(
    "change",
    [
        amount("5.91"),
        amount("5.87", "mmol/L"),
        amount("5.87", comparator="<"),
        {"code": coded("2345-7")},
        {"effectiveDateTime": "2020-03-25T02:00:01Z"},
        {"encounter": {"reference": "Encounter/e2"}},
        {"bodySite": {"text": "Left arm"}},
        {"status": "entered-in-error"},
    ],
)
def test_a_different_result_is_no_twin(change):
    assert not covers(RESULT, RESULT | change)
    assert not covers(RESULT | change, RESULT)


def test_an_order_not_to_give_a_medicine_is_no_twin_of_a_prescription():
    assert facets(PRESCRIPTION | {"doNotPerform": True}) == ()


def test_a_medicine_is_the_same_whether_named_contained_or_referred_to():
    drug = {"resourceType": "Medication", "id": "m1", "code": coded("314076")}
    containing = ORDER | {"contained": [drug], "medicationReference": {"reference": "#m1"}}
    referring = ORDER | {"medicationReference": {"reference": "urn:uuid:m1"}}
    assert medicine(containing) == medicine(drug) == medicine(PRESCRIPTION) != "" == medicine(referring)
    assert facets(containing) == facets(referring) == facets(PRESCRIPTION) != ()


names = st.sampled_from([*RESULT, "status", "component", "coding", "system", "value", "reference", "bodySite"])
oddities = st.recursive(
    st.none() | st.integers() | st.decimals() | st.text(max_size=12),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(names, inner, max_size=3),
    max_leaves=5,
)


@given(names, oddities)
def test_no_shape_of_resource_raises(name, oddity):
    assert all(facet.startswith("Observation|") for facet in facets(RESULT | {name: oddity}))


def statements(resource, bundle):
    drug = medicine(bundle.get(resource.get("medicationReference", {}).get("reference", ""), resource))
    return {(drug, facet) for facet in facets(resource)}


@cache
def both_formats():
    """For each person in both exports, the (resource, facets) pairs of the CSV export and of the FHIR one."""
    converted, _ = corpus_export("synthea-csv-2024")
    people = []
    for path in sorted((FHIR / "synthea-bundles-2024").glob("*.json")):
        native = {entry.get("fullUrl"): entry["resource"] for entry in decode(path.read_bytes())["entry"]}
        if derived := converted.get(next(iter(native.values()))["id"]):
            charts = (derived, native.values())
            people.append([[(each, statements(each, native)) for each in chart] for chart in charts])
    assert len(people) == 10
    return people


def not_covered(records, others):
    held = set().union(*(keys for _, keys in others))
    return [(resource, keys) for resource, keys in records if not keys or not keys <= held]


def census(records):
    """Findings by type. Only the CSV export has a row for each answer in a survey, and quality-of-life Observations."""
    scores = ("QALY", "DALY", "QOLS")
    return Counter(
        resource["resourceType"]
        for resource, keys in records
        for _ in resource.get("component", [resource])
        if keys and not (resource["resourceType"] == "Observation" and resource["code"]["coding"][0]["code"] in scores)
    )


@needs_corpus
def test_the_same_people_in_both_formats_double_nothing_and_lose_nothing():
    for derived, native in both_formats():
        assert census(not_covered(derived, native)) == {}
        assert census(derived) == census(native), "each hidden record has a twin of its own"
        assert {resource["resourceType"] for resource, keys in derived if not keys} == {"Patient", "Coverage"}


@needs_corpus
def test_records_share_a_facet_only_where_the_fhir_export_tells_them_apart_by_id_alone():
    repeated = Counter()
    for derived, native in both_formats():
        holders = defaultdict(list)
        for resource, keys in native:
            for key in keys:
                holders[key].append(resource | {"id": None})
        assert all(each == alike[0] for alike in holders.values() for each in alike)
        counts = Counter(key for _, keys in derived for key in keys)
        assert all(count <= max(1, len(holders[key])) for key, count in counts.items())
        repeated.update(each["resourceType"] for each, keys in native if any(len(holders[key]) > 1 for key in keys))
    assert repeated == {"MedicationRequest": 4, "SupplyDelivery": 2}
