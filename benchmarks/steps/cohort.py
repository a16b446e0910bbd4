"""The steps of `benchmarks.cohort`. Django is set up before this is imported."""

import secrets
from collections.abc import Callable
from datetime import date
from itertools import product
from typing import Any, NamedTuple

import msgspec
import numpy as np
from django.db.transaction import atomic
from msgspec.structs import replace

from audit import chains, sql
from audit.models import Event as Stored
from ehr import gate
from ehr.consent import drafting
from ehr.gate import ChartChanges
from ehr.gate.store import records
from ehr.gate.store.charts import advance
from ehr.metadata import records as metadata_format
from ehr.metadata.ids import new_patient_id
from ehr.metadata.submissions import Submission
from mlops.datasets import catalogue
from mlops.releases import requesting, spending
from mlops.releases.queries import Question, plan
from policies.actors import operator
from policies.engine.events import ConsentSet, Event, RecordsWritten
from policies.ledger.history import decode
from policies.models import Consent
from privacy.dp.cost import EPSILON
from privacy.keys.cipher import Keys
from privacy.models import DataKey, store_keys
from wardkey import installation

TESTS = 4
SEXES, RACES = ("female", "male"), {"asian": "2028-9", "black": "2054-5", "white": "2106-3", "native": "1002-5"}
# Sex, race, and how many of the tests were positive. Everyone consents, which is the most work.
KINDS = list(product(SEXES, RACES, range(TESTS + 1)))


class _Pattern(NamedTuple):
    id: str
    records: list[tuple[bytes, bytes]]  # facts and body
    event: Event


class _Copy(NamedTuple):
    metadata: list[records.NewMetadata]
    bodies: list[records.NewBody]
    consent: Consent


def fill(patients: int, events: int = 1) -> int:
    """One chart of each kind goes through the gate. The rest are copies, each sealed under its own key."""
    installation.create("Synthetic General Hospital")
    spending.set_budget(by=operator(), name="records", epsilon=1000 * EPSILON, delta=None, share=None, unreviewed=None)
    patterns = [_pattern(*kind) for kind in KINDS]
    for numbers in sql.chunks(range(len(patterns), patients), 5000):
        keys = [Keys.generate(id_) for id_ in sorted(new_patient_id() for _ in numbers)]
        with atomic():
            store_keys(*keys)
            copies = [_copy(patterns[n % len(patterns)], own, events) for n, own in zip(numbers, keys, strict=True)]
            records.store_metadata([one for copy in copies for one in copy.metadata], 1)
            records.store_bodies([one for copy in copies for one in copy.bodies])
            Consent.objects.bulk_create(copy.consent for copy in copies)
    return patients


def _pattern(sex: str, race: str, positives: int) -> _Pattern:
    id_, url = new_patient_id(), "http://hl7.org/fhir/us/core/StructureDefinition/us-core-race"
    heritage = {"url": url, "extension": [{"url": "ombCategory", "valueCoding": {"code": RACES[race]}}]}
    resources: list[dict[str, Any]] = [
        {"resourceType": "Patient", "id": id_, "gender": sex, "birthDate": "1970-01-01", "extension": [heritage]},
        drafting.build(drafting.research(statistics=True, training=False, signed=date(2024, 1, 1)), id_) | {"id": "c"},
    ]
    resources += (
        {
            "resourceType": "Observation",
            "id": f"t{test}",
            "status": "final",
            "subject": {"reference": f"Patient/{id_}"},
            "code": {"coding": [{"system": "http://loinc.org", "code": "94500-6"}]},
            "effectiveDateTime": f"202{test}-03-01",
            "valueCodeableConcept": {"coding": [{"code": "260373001" if test < positives else "260415000"}]},
        }
        for test in range(TESTS)
    )
    gate.write(
        operator(), [ChartChanges(id_, [Submission(one, one["id"], "benchmark") for one in resources], new=True)]
    )
    store = records.RecordStore(DataKey.objects.get(owner=id_).unwrap())
    copied = [(metadata_format.encode(one.metadata), store.content(one)) for one in store.stream(bodies=True)]
    return _Pattern(id_, copied, decode(Stored.objects.get(chain=id_).data))


def _copy(pattern: _Pattern, keys: Keys, events: int) -> _Copy:
    old, new = pattern.id.encode(), keys.owner.encode()
    store = records.RecordStore(keys)
    copied = [
        (metadata_format.decode(known.replace(old, new)), body.replace(old, new)) for known, body in pattern.records
    ]
    sealed = [store.seal_metadata(known) for known, _ in copied]
    advance(keys.owner, 0, secrets.token_bytes(16), ends_views=False)
    given = pattern.event.changes[-1]
    assert isinstance(given, ConsentSet)
    given = replace(given, id=given.id.replace(pattern.id, keys.owner))
    written = RecordsWritten(tuple(one.logged for one in sealed))
    event = replace(pattern.event, chain=keys.owner, changes=(written, given), sealed=None)
    for _ in range(events):
        head = chains.append(event, msgspec.json.encode(event))
        event = replace(event, seq=head.seq, prev=head.prev, act="read", changes=())
    provision = msgspec.json.encode(given.provision, order="deterministic").decode()
    bodies = [store.seal_body(known, body) for known, body in copied]
    return _Copy(sealed, bodies, Consent(keys.owner, given.id, provision, given.sealed, None))


def release() -> int:
    """The whole of it: charge, consent, decryption, bounding, noise, logging the cohort, and signing."""
    dataset = catalogue.find(operator(), "covid-surveillance")
    epsilon = 1 + secrets.randbelow(100_000) / EPSILON  # a repeat would be answered from storage
    query = plan(Question(statistic="count", by=("sex", "race", "covid"), epsilon=str(epsilon)), dataset.schema)
    asked = requesting.ask(by=operator(), dataset=dataset, query=query, here=lambda done, total: None)
    assert asked.charged
    return round(sum(cell.value for cell in asked.release.outcome.answer.cells))


def in_memory(patients: int) -> Callable[[], int]:
    """The same count, with one row at random for each person, on a frame of text columns as `read_csv` gives it."""
    import opendp.prelude as dp
    import pandas as pd

    dp.enable_features("contrib")
    people = [(new_patient_id(), *KINDS[number % len(KINDS)]) for number in range(patients)]
    frame = pd.DataFrame(
        [
            (id_, sex, race, "positive" if test < n else "negative")
            for id_, sex, race, n in people
            for test in range(TESTS)
        ],
        columns=["patient", "sex", "race", "covid"],
    )

    def count() -> int:
        exact = frame.sample(frac=1).drop_duplicates("patient").groupby(["sex", "race", "covid"]).size()
        laplace = dp.m.make_laplace(dp.vector_domain(dp.atom_domain(T="i64")), dp.l1_distance(T="i64"), scale=1.0)
        return int(np.sum(laplace(exact.tolist())))

    return count
