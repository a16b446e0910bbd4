"""The steps of `benchmarks.search`. Django is set up before this is imported."""

import random
import secrets
import statistics
import time
from collections.abc import Callable
from datetime import date, timedelta
from itertools import accumulate, product
from typing import NamedTuple

import msgspec
from django.db import connection
from django.db.transaction import atomic
from django.test.utils import CaptureQueriesContext
from msgspec.structs import replace

from audit import chains, sql
from audit.models import Event as Stored
from benchmarks.search import Cost
from ehr import gate
from ehr.fhir.codec import Resource, encode
from ehr.gate import ChartChanges
from ehr.gate.store import blind_index, records
from ehr.gate.store.charts import advance
from ehr.metadata.ids import new_patient_id
from ehr.metadata.people import person_of
from ehr.metadata.submissions import Submission
from policies.accounts.users import add_account
from policies.actors import Actor, operator
from policies.engine.events import RecordsWritten
from policies.ledger.history import decode
from privacy.keys.cipher import Keys
from privacy.models import DataKey, store_keys
from wardkey import installation

SEARCHES = 41
_SYLLABLES = ["".join(pair) for pair in product("bdfgklmnprstvz", "aéiou")]


class Person(NamedTuple):
    given: str
    family: str
    born: str
    number: str

    def resource(self, id_: str) -> Resource:
        name, identifier = {"family": self.family, "given": [self.given]}, {"system": "urn:mrn", "value": self.number}
        return {
            "resourceType": "Patient",
            "id": id_,
            "name": [name],
            "birthDate": self.born,
            "identifier": [identifier],
        }


def _typed(name: str) -> str:
    return name.replace("é", "e").upper()


ASKED: dict[str, Callable[[Person], gate.Criteria]] = {
    "full name": lambda one: gate.Criteria(name=_typed(f"{one.given} {one.family}")),
    "family name": lambda one: gate.Criteria(name=_typed(one.family)),
    "birth date": lambda one: gate.Criteria(born=one.born),
    "record number": lambda one: gate.Criteria(identifier=one.number),
}


class _Names:
    """Zipf-Mandelbrot: the name of rank r has a weight of 1 / (r + shift)."""

    def __init__(self, chance: random.Random, count: int, shift: int) -> None:
        self._chance = chance
        self._names = ["".join(chance.choices(_SYLLABLES, k=3)).capitalize() for _ in range(count)]
        self._weights = list(accumulate(1 / (rank + shift) for rank in range(count)))

    def pick(self) -> str:
        return self._chance.choices(self._names, cum_weights=self._weights)[0]


class Hospital:
    """The first patient goes through the gate. The rest are stored as that one was, each under their own key."""

    def __init__(self) -> None:
        installation.create("Synthetic General Hospital")
        self._reception = Actor(add_account(by=operator(), username="reception", role="reception").id, "benchmark")
        self._chance = random.Random(1)
        # The commonest given name is held by 2% of people, and the commonest family name by 1%.
        self._given, self._family = _Names(self._chance, 3000, 8), _Names(self._chance, 50_000, 12)
        self._people: list[Person] = []
        id_ = new_patient_id()
        gate.write(
            operator(), [ChartChanges(id_, [Submission(self._next().resource(id_), id_, "benchmark")], new=True)]
        )
        self._metadata = records.RecordStore(DataKey.objects.get(owner=id_).unwrap()).by_id([id_])[id_].metadata
        self._event = decode(Stored.objects.get(chain=id_).data)

    def grow(self, size: int) -> None:
        for numbers in sql.chunks(range(len(self._people), size), 20_000):
            keys = [Keys.generate(id_) for id_ in sorted(new_patient_id() for _ in numbers)]
            with atomic():
                store_keys(*keys)
                blind_index.update(set(), {entry for own in keys for entry in self._store(own)})
        with connection.cursor() as cursor:
            cursor.execute("ANALYZE" if connection.vendor == "postgresql" else "PRAGMA wal_checkpoint(TRUNCATE)")

    def measure(self) -> dict[str, Cost]:
        costs = {name: [self._search(ask(one), one) for one in self._people[:SEARCHES]] for name, ask in ASKED.items()}
        return {name: Cost(*map(statistics.median, zip(*each, strict=True))) for name, each in costs.items()}

    def _next(self) -> Person:
        born = date(1935, 1, 1) + timedelta(self._chance.randrange(90 * 365))
        self._people.append(Person(self._given.pick(), self._family.pick(), str(born), f"M{len(self._people):07}"))
        return self._people[-1]

    def _store(self, keys: Keys) -> set[blind_index.Entry]:
        id_, store = keys.owner, records.RecordStore(keys)
        resource = self._next().resource(id_)
        metadata = replace(self._metadata, id=id_, key=id_, identifiers=(), person=person_of(resource, None))
        sealed = store.seal_metadata(metadata)
        advance(id_, 0, secrets.token_bytes(16), ends_views=False)
        records.store_metadata([sealed], 1)
        records.store_bodies([store.seal_body(metadata, encode(resource))])
        event = replace(self._event, chain=id_, changes=(RecordsWritten((sealed.logged,)),), sealed=None)
        chains.append(event, msgspec.json.encode(event))
        return {(term, id_) for term in blind_index.patient_terms(metadata)}

    def _search(self, criteria: gate.Criteria, wanted: Person) -> Cost:
        with CaptureQueriesContext(connection) as statements:
            gate.read(self._reception, gate.Patients(criteria))
        counted = len(statements)
        wall, cpu = time.perf_counter(), time.process_time()
        found = gate.read(self._reception, gate.Patients(criteria))
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
        numbers = {patient["identifier"][0]["value"] for patient in found.patients}
        if wanted.number not in numbers and found.total == len(numbers):
            raise RuntimeError("a search missed the patient whom it was for")
        return Cost(found.total, counted, wall * 1000, cpu * 1000)
