"""The starter list finds what other systems write, and passes over near misses."""

from pathlib import Path

import pytest

from ehr.metadata.labels import Vocabulary

SYSTEMS = {
    "icd-10": "http://hl7.org/fhir/sid/icd-10",
    "icd-10-cm": "http://hl7.org/fhir/sid/icd-10-cm",
    "icd-9-cm": "http://hl7.org/fhir/sid/icd-9-cm",
    "snomed": "http://snomed.info/sct",
    "loinc": "http://loinc.org",
    "rxnorm": "http://www.nlm.nih.gov/research/umls/rxnorm",
    "cvx": "http://hl7.org/fhir/sid/cvx",
}
LINES = Path(__file__).with_name("unseen.txt").read_text("utf-8").splitlines()


@pytest.mark.parametrize("line", [line for line in LINES if not line.startswith("#")])
def test_a_coding_gets_exactly_its_categories(line):
    expected, _, written = line.partition(" | ")
    system, _, code = written.partition(" ")
    coding = {"system": SYSTEMS[system], "code": code} if system in SYSTEMS else {"display": written}
    marks = Vocabulary.starter().marks({"resourceType": "Condition", "code": {"coding": [coding]}})
    assert marks.categories | marks.screens == set(expected.split()) - {"-"}
