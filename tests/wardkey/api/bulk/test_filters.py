"""`_typeFilter`, `_elements` and `includeAssociatedData`: what they select, and that nothing hidden can change it."""

from urllib.parse import quote, urlencode

import pytest

from ehr.disclosure.exports.models import Export
from ehr.fhir.search.subsets import SUBSETTED
from ehr.marks.references import SYSTEM
from tests import ward
from tests.marks import without_references
from tests.ward import HIV, SSN, SSN_SYSTEM, admit, condition, encounter, observation, ref, resource
from tests.wardkey.api.calling import BASE, api, issue
from tests.wardkey.api.exporting import add_clinic, download, exported, keys, moment

pytestmark = pytest.mark.django_db
LENIENT = "respond-async, handling=lenient"


def path(**parameters):
    return f"$export?{urlencode(parameters, doseq=True)}"


def whole_export(caller, **parameters):
    """All that a client can tell an export by."""
    manifest = exported(caller, path(**parameters))
    parts = ("output", "deleted", "error")
    return [
        ([one["type"] for one in manifest[part]], [*map(without_references, download(caller, manifest, part))])
        for part in parts
    ]


def provenance(key, year, *targets):
    agent = [{"who": {"display": "Laboratory"}}]
    return resource("Provenance", key, target=[*map(ref, targets)], recorded=f"{year}-01-01T00:00:00Z", agent=agent)


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        (["Observation?status=final"], {"a", "b"}),
        (["Observation?status=final&value-quantity=gt1"], {"b"}),
        (["Observation?status=amended,cancelled"], {"c", "d"}),
        (["Observation?status=amended", "Observation?value-quantity=1"], {"a", "c"}),
        (["Observation?status=amended,cancelled,Observation?value-quantity=1"], {"a", "c", "d"}),
        (["Observation?code=http%3A%2F%2Floinc.org%7C29463-7&date=lt2023-05-17T11:00:00+02:00"], set()),
        (["Observation?code=http://loinc.org|29463-7&date=lt2023-05-17T11:00:00%2B01:00"], {"a", "b", "c", "d"}),
        (["Observation?status=amended", "Patient?gender=male"], {"c"}),
    ],
)
def test_a_record_must_match_one_query_of_its_type_and_other_types_come_whole(filters, expected):
    results = [observation("a", 1), observation("b", 2), observation("c", status="amended")]
    chart = admit(*results, observation("d", status="cancelled"), condition("asthma"))
    partner = api("partner", chart)
    named = [{"name": "_type", "valueString": "Observation,Condition"}]
    named += [{"name": "_typeFilter", "valueString": one} for one in filters]
    by_get = exported(partner, path(_type="Observation,Condition", _typeFilter=filters))
    by_post = exported(partner, "$export", {"resourceType": "Parameters", "parameter": named})
    assert keys(chart, partner, by_get) == keys(chart, partner, by_post) == expected | {"asthma"}


def test_a_filter_takes_the_recipients_ids_and_wardkeys_and_not_another_recipients():
    chart = admit(encounter("visit"), observation("in", encounter=ref("Encounter/visit")), observation("out"))
    other = admit(observation("theirs"))
    partner, rival = api("partner", chart, other), api("partner", chart, org="Lakeside Hospital")
    [own], [rivals] = (one.found(f"Encounter?patient={chart.id}") for one in (partner, rival))
    for criterion, expected in [
        (f"encounter={own['id']}", {"in"}),
        (f"encounter={BASE}/Encounter/{own['id']}", {"in"}),
        (f"encounter=Encounter/{chart['visit']}", {"in"}),
        (f"encounter={rivals['id']}", set()),
        (f"_id={chart['out']}", {"out"}),
        (f"patient={own['subject']['reference']}", {"in", "out"}),
    ]:
        manifest = exported(partner, path(_type="Observation", _typeFilter=f"Observation?{criterion}"))
        assert keys(chart, partner, manifest) == expected, criterion


def test_the_directory_is_filtered_too():
    add_clinic()
    doctor = api("doctor")
    found = download(doctor, exported(doctor, path(_type="Organization", _typeFilter="Organization?name=hill")))
    assert [one["name"] for one in found] == ["Hill Clinic"]


def test_elements_leave_what_is_asked_for_what_is_required_and_the_marks():
    partner = api("partner", admit(observation("weight")))
    manifest = exported(partner, path(_type="Patient,Observation", _elements=["id,Patient.gender", "value"]))
    result, patient = download(partner, manifest)
    assert result.keys() == {"resourceType", "id", "meta", "status", "code", "valueQuantity"}
    assert patient.keys() == {"resourceType", "id", "meta", "gender"}
    assert (patient["meta"]["tag"][0], patient["meta"]["tag"][-1]["system"]) == (SUBSETTED, SYSTEM)


def test_a_chart_that_changed_before_the_download_is_filtered_and_cut_again():
    chart = admit(observation("stays"), observation("leaves"))
    doctor = api("doctor", chart)
    manifest = exported(doctor, path(_type="Observation", _typeFilter="Observation?status=final", _elements="id"))
    chart.add(observation("leaves", status="cancelled"))
    [found] = download(doctor, manifest)
    assert (found["id"], "valueQuantity" in found) == (chart["stays"], False)


def test_a_hidden_record_changes_no_filtered_or_cut_export():
    chart = admit(condition("one"), condition("two"), provenance("first", 2020, "Condition/one"))
    partner = api("partner", chart)
    asked = [
        {"_typeFilter": one, "_type": "Condition"}
        for one in (
            "Condition?code=86406008",
            "Condition?code:not=195967001",
            "Condition?code:text=immuno",
            "Condition?",
        )
    ]
    asked += [{"_elements": "id"}, {"_elements": "code", "_typeFilter": "Condition?code:missing=false"}]
    asked += [{"includeAssociatedData": "LatestProvenanceResources"}]
    before = [whole_export(partner, **one) for one in asked]
    chart.add(condition("hiv", HIV), provenance("hidden", 2021, "Condition/hiv"))
    assert [whole_export(partner, **one) for one in asked] == before
    assert (before[0][0], len(before[3][0][1])) == (([], []), 2)


def test_the_right_ssn_and_a_wrong_one_get_a_doctor_the_same_export():
    chart = admit(ward.claim("bill"))
    doctor, insurer = api("doctor", chart), api("insurer")
    for form in ("Patient?identifier={}", f"Patient?identifier={SSN_SYSTEM}|{{}}", "Patient?identifier:not={}"):
        right, wrong = ({"_typeFilter": form.format(ssn), "_elements": "identifier"} for ssn in (SSN, "999-00-0000"))
        assert (found := whole_export(doctor, **right)) == whole_export(doctor, **wrong)
        assert SSN not in ward.as_text(found)
        assert whole_export(insurer, **right) != whole_export(insurer, **wrong)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ("LatestProvenanceResources", {"new"}),
        ("RelevantProvenanceResources", {"old", "new"}),
        ("LatestProvenanceResources,RelevantProvenanceResources", {"old", "new"}),
    ],
)
def test_provenance_comes_with_its_record_however_old_it_is(values, expected):
    sources = [provenance("new", 2021, "Condition/c"), provenance("old", 2020, "Condition/c", "Observation/o")]
    chart = admit(condition("c"), observation("o"), provenance("other", 2022, "Observation/o"), *sources)
    doctor, asked, since = api("doctor", chart), path(_type="Condition", includeAssociatedData=values), quote(moment())
    assert keys(chart, doctor, exported(doctor, asked)) == {"c"} | expected
    assert exported(doctor, f"{asked}&_since={since}")["output"] == []
    chart.add(condition("c", onsetDateTime="2020"))
    assert keys(chart, doctor, exported(doctor, f"{asked}&_since={since}")) == {"c"} | expected


@pytest.mark.parametrize(
    ("parameter", "value", "cause"),
    [
        ("_typeFilter", "Patient?status=active", "'status'"),
        ("_typeFilter", "Patient?birthdate=soon", "'birthdate'"),
        ("_typeFilter", "Patient?_sort=name", "filters nothing"),
        ("_typeFilter", "Patient?_revinclude=Condition:patient", "filters nothing"),
        ("_typeFilter", "Nothing?code=1", "one type"),
        ("_elements", "Patient.name.given", "top-level"),
        ("includeAssociatedData", "_everything", "none of"),
        ("_type", "Nothing", "not a type"),
        ("_until", "2024", "not supported"),
    ],
)
def test_what_is_not_supported_is_refused_or_for_a_lenient_caller_passed_over_and_listed(parameter, value, cause):
    chart = admit()
    doctor, asked = api("doctor", chart), f"{path(**{parameter: value})}&_type=Patient"
    refusal = issue(doctor.get(asked), 400)["diagnostics"]
    assert (parameter in refusal, cause in refusal, Export.objects.exists()) == (True, True, False)
    manifest = exported(doctor, asked, prefer=LENIENT)
    [notice] = download(doctor, manifest, "error")
    assert (keys(chart, doctor, manifest), parameter in notice["issue"][0]["diagnostics"]) == ({"p"}, True)


def test_leniency_loses_no_record_and_brings_no_other_patient():
    chart = admit()
    doctor = api("doctor", chart)
    either = path(_typeFilter=["Patient?status=active", "Patient?gender=male"])
    assert keys(chart, doctor, exported(doctor, either, prefer=LENIENT)) == {"p"}
    named = {"resourceType": "Parameters", "parameter": [{"name": "patient", "valueReference": ref("Patient/1")}]}
    assert "patient" in issue(doctor.post("$export", named, Prefer=LENIENT), 400)["diagnostics"]
    assert "no type" in issue(doctor.get("$export?_type=Nothing", Prefer=LENIENT), 400)["diagnostics"]


def test_filters_past_the_limit_are_refused():
    long = [{"name": "_typeFilter", "valueString": "Condition?code=" + "1," * 10_000}]
    refusal = api("doctor").post("$export", {"resourceType": "Parameters", "parameter": long})
    assert "20,000 characters" in issue(refusal, 400)["diagnostics"]


def test_each_export_that_the_capability_statement_declares_starts_under_that_name():
    doctor = api("doctor")
    [rest] = doctor.get("metadata").body["rest"]
    levels = {"": rest} | {one["type"]: one for one in rest["resource"]}
    declared = [
        (level, one["name"], one["definition"].rpartition("/")[2])
        for level, described in levels.items()
        for one in described.get("operation", ())
        if "bulkdata" in one["definition"]
    ]
    assert sorted(declared) == [
        ("", "export", "export"),
        ("Group", "export", "group-export"),
        ("Group", "group-export", "group-export"),
        ("Patient", "export", "patient-export"),
        ("Patient", "patient-export", "patient-export"),
    ]
    for level, name, _ in declared:
        start = {"": "", "Patient": "Patient/", "Group": "Group/in-care/"}[level]
        assert exported(doctor, f"{start}${name}")["output"] == []
