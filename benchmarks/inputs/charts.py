"""Generated charts of any length, the same on every run.

The demo's people have about 80 records each. A longer chart is one person's, followed by the visits of others.
"""

import re
from collections.abc import Iterable, Iterator
from datetime import date
from pathlib import Path
from random import Random

from ehr.fhir.codec import Resource, decode, encode
from ehr.fhir.systems import LOINC, UCUM
from wardkey.demo import synthetic
from wardkey.demo.synthetic.fhir.elements import collection, concept, hl7

WEIGHT = "29463-7"  # a LOINC code that nearly every chart has, in Synthea too
LATEST_WEIGHTS = f"code={LOINC}%7C{WEIGHT}&_sort=-date&_count=5"
_NOT_BORROWED = ("Patient", "Coverage", "RelatedPerson", "AllergyIntolerance")


def real_sizes(count: int) -> list[int]:
    """Numbers of records with a median of about 370 and a long tail, as in Synthea."""
    rng = Random(0)
    return [min(round(370 * rng.lognormvariate(0, 0.5)), 2000) for _ in range(count)]


def write(folder: Path, sizes: Iterable[int], seed: int = 0) -> Path:
    """Makes the folder, with the hospital's directory and a bundle of each size. Each seed has its own people."""
    folder.mkdir()
    (folder / "directory.json").write_bytes(encode(synthetic.directory()))
    people = _often_tested(seed)
    for number, size in enumerate(sizes):
        (folder / f"{number}.json").write_bytes(encode(collection(_chart(people, size))))
    return folder


def patients(count: int) -> Iterator[Resource]:
    """Patient resources alone."""
    return (records[0] for records in _people(count, seed=2))


def weighing(patient: str, encounter: str, kilograms: float = 70.5) -> Resource:
    """A new Observation, which is later than every generated one."""
    return {
        "resourceType": "Observation",
        "status": "final",
        "category": [hl7("observation-category", "vital-signs")],
        "code": concept(LOINC, WEIGHT, "Body weight"),
        "subject": {"reference": f"Patient/{patient}"},
        "encounter": {"reference": f"Encounter/{encounter}"},
        "effectiveDateTime": "2025-01-02T09:30:00Z",
        "valueQuantity": {"value": kilograms, "unit": "kg", "system": UCUM, "code": "kg"},
    }


def _people(count: int, seed: int) -> Iterator[list[Resource]]:
    for chart in synthetic.charts(count, seed=seed, today=date(2025, 1, 1)):
        yield [entry["resource"] for entry in chart.bundle["entry"]]


def _often_tested(seed: int) -> Iterator[list[Resource]]:
    """The charts of insured people whose records are mostly Observations, as those in a long chart are."""
    for records in _people(10**6, seed):
        types = [one["resourceType"] for one in records]
        if "Coverage" in types and 2 * types.count("Observation") > len(types):
            yield records


def _chart(people: Iterator[list[Resource]], size: int) -> list[Resource]:
    """A record cites only earlier ones, so cutting the list leaves no reference dangling."""
    records = next(people)
    own = {one["resourceType"].encode(): f"{one['resourceType']}/{one['id']}".encode() for one in records}
    while len(records) < size:
        borrowed = encode([one for one in next(people) if one["resourceType"] not in _NOT_BORROWED])
        records += decode(re.sub(rb'(?<="reference":")(Patient|Coverage)/[^"]+', lambda m: own[m[1]], borrowed))
    return records[:size]
