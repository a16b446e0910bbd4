"""On outside charts, a denied category leaves no trace and unrelated care stays visible."""

import csv
import re
from collections import defaultdict
from functools import cache

import pytest

from ehr.fhir.codec import decode
from ehr.metadata.labels import CATEGORIES, Node, Vocabulary, spread
from tests.corpus import FHIR, needs_corpus

pytestmark = needs_corpus

FOLDERS = [
    "synthea-bundles-2024",
    "synthea-bundles-2021-hiv",
    "bulk-ndjson-smart-10",
    "bulk-ndjson-pathling",
    "hl7-r4-examples",
    "synthea-csv-2024",
    "synthea-csv-2020",
]
GROUPS = {"SUD": "ETH", "HIV": "HIV", "STI": "SEX", "PREG": "SEX", "CONTRA": "SEX", "MH": "PSY", "ABUSE": "SDV"}
SCREENED_FOR = {
    "PSY": "PHQ|GAD|Depression|anxiety",
    "ETH": "Alcohol|AUDIT|DAST|substance|drug|Car, Relax",
    "SDV": "HARK|partner|safe|domestic",
    "HIV": "immunodeficiency",
    "SEX": "Gender identity|Feminism",
}
TABLES = {
    "encounters": ("Encounter", "http://snomed.info/sct"),
    "conditions": ("Condition", "http://snomed.info/sct"),
    "procedures": ("Procedure", "http://snomed.info/sct"),
    "careplans": ("CarePlan", "http://snomed.info/sct"),
    "observations": ("Observation", "http://loinc.org"),
    "medications": ("MedicationRequest", "http://www.nlm.nih.gov/research/umls/rxnorm"),
    "immunizations": ("Immunization", "http://hl7.org/fhir/sid/cvx"),
}
CLINICAL = {kind for kind, _ in TABLES.values()} | {"DiagnosticReport", "ImagingStudy", "MedicationAdministration"}


@cache
def listed():
    """Code -> (category or None, display)."""
    codes = {}
    for row in rows(FHIR / "sensitive-codes.csv"):
        screened = (category for category, words in SCREENED_FOR.items() if re.search(words, row["display"]))
        codes[row["code"]] = (GROUPS.get(row["category"]) or next(screened, None), row["display"])
        assert codes[row["code"]][0] or row["category"] == "SOCIAL"
    return codes


def rows(path):
    with path.open(encoding="utf-8") as lines:
        yield from csv.DictReader(lines)


def from_row(table, number, row):
    kind, system = TABLES[table]
    resource = {
        "resourceType": kind,
        "id": row.get("Id") or f"{table}-{number}",
        "code": {"coding": [{"system": system, "code": row["CODE"], "display": row["DESCRIPTION"]}]},
        "encounter": {"reference": f"Encounter/{row.get('ENCOUNTER')}"},
        "valueString": row.get("VALUE", ""),
    }
    if row.get("REASONCODE"):
        reason = {"system": "http://snomed.info/sct", "code": row["REASONCODE"], "display": row["REASONDESCRIPTION"]}
        resource["reasonCode"] = [{"coding": [reason]}]
    return resource


def resources(folder):
    for path in sorted((FHIR / folder).iterdir()):
        if path.suffix == ".csv" and path.stem in TABLES:
            yield from (from_row(path.stem, number, row) for number, row in enumerate(rows(path)))
        elif path.suffix == ".ndjson" and path.stem != "log":
            yield from map(decode, path.read_bytes().splitlines())
        elif path.suffix == ".json":
            document = decode(path.read_bytes())
            entries = document.get("entry", []) if document["resourceType"] == "Bundle" else [{"resource": document}]
            yield from (entry["resource"] for entry in entries if "id" in entry.get("resource", {}))


def leaves(value, path=()):
    if isinstance(value, dict):
        for name, child in value.items():
            yield from leaves(child, (*path, name))
    elif isinstance(value, list):
        for child in value:
            yield from leaves(child, path)
    elif isinstance(value, str):
        yield path, value


@cache
def labelled(folder):
    """Each record with its node and final categories. No reference crosses charts, so a folder is spread at once."""
    records = {f"{resource['resourceType']}/{resource['id']}": resource for resource in resources(folder)}
    known = {f"urn:uuid:{resource['id']}": key for key, resource in records.items()} | {key: key for key in records}
    nodes = {}
    for key, resource in records.items():
        cites = [(path[0], known[text]) for path, text in leaves(resource) if path[-1] == "reference" and text in known]
        nodes[key] = Node(resource["resourceType"], Vocabulary.starter().marks(resource), cites, None)
    return records, nodes, spread(nodes)


def listed_in(resource):
    return {listed()[text][0] for path, text in leaves(resource) if path[-1] == "code" and text in listed()}


def unrelated(folder):
    """Coded clinical records with no listed code, outside any encounter that has one."""
    records, nodes, _ = labelled(folder)
    held = {key for key, node in nodes.items() if node.type == "Encounter" and listed_in(records[key]) - {None}}
    return [
        key
        for key, node in nodes.items()
        if node.type in CLINICAL and not listed_in(records[key]) and not any(cited in held for _, cited in node.cites)
    ]


@pytest.mark.parametrize("folder", FOLDERS)
def test_a_record_with_a_listed_code_gets_its_category(folder):
    records, _, final = labelled(folder)
    expected = {key: listed_in(resource) - {None} for key, resource in records.items()}
    assert any(expected.values())
    assert [key for key in records if not expected[key] <= final[key]] == []


@pytest.mark.parametrize("folder", FOLDERS)
def test_no_code_or_display_of_a_denied_category_is_left(folder):
    records, _, final = labelled(folder)
    holders = defaultdict(set)
    for key, resource in records.items():
        for path, text in leaves(resource):
            if path[-1] not in {"div", "data", "reference", "id"} and not {"note", "conclusion"} & set(path):
                holders[text.lower()].add(key)
    for category in CATEGORIES:
        traces = {code: display.lower() for code, (listed_as, display) in listed().items() if listed_as == category}
        trace = re.compile("|".join(map(re.escape, traces.values())))
        telling = [text for text in holders if text.upper() in traces or trace.search(text)]
        assert {key for text in telling for key in holders[text] if category not in final[key]} == set()


@pytest.mark.parametrize("folder", FOLDERS)
def test_nine_in_ten_unrelated_records_stay_unlabelled(folder):
    final = labelled(folder)[2]
    keys = unrelated(folder)
    visible = sum(not final[key] for key in keys)
    print(f"{folder}: {visible} of {len(keys)} unrelated records are unlabelled")
    assert visible >= 0.9 * len(keys) > 0
