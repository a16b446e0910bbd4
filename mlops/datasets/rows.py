"""A dataset's private rows: storing an uploaded table, and loading either kind for a request that has been charged."""

import secrets
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import IO

import msgspec
import numpy as np
from django.utils.timezone import localdate

from ehr import gate
from ehr.fhir.codec import Resource
from ehr.gate.cohorts.summaries import RowRule
from mlops.datasets import catalogue
from mlops.datasets.catalogue import Dataset, StoredDefinition
from mlops.datasets.definitions import Definition
from mlops.datasets.derivation import EDITION, Deriver
from mlops.datasets.reader import read_table
from mlops.datasets.schema import DatasetError, Schema
from mlops.datasets.sensitivity import sensitive_columns
from mlops.datasets.table import Table, missing_value, row_type
from mlops.models import UploadedRows
from policies import budgets, ledger
from policies.actors import Actor
from policies.engine.rules.budget_rules import PURPOSES
from policies.models import Spending
from privacy.models import organisation_keys

_PART = 4 * 2**20  # bytes
_LONGEST_BASIS = 1000


def upload(
    *, by: Actor, name: str, schema: Schema, file: IO[bytes], basis: str, budget: int
) -> tuple[Dataset, list[str]]:
    """Stores the table, sealed, with a budget of its own. Returns notices for whoever holds the file."""
    catalogue.require(by, "budget")
    catalogue.free_name(name)
    if len(basis) > _LONGEST_BASIS or not (basis := " ".join(basis.split())).isprintable():
        raise DatasetError(f"the legal basis has up to {_LONGEST_BASIS:,} printable characters")
    table, notices = read_table(file, schema)
    id_, seal = secrets.token_hex(8), organisation_keys().details.seal
    content = table.person.astype("<i8").tobytes() + table.rows.tobytes()
    parts = range(0, len(content), _PART)
    with ledger.organisation(by) as home:
        home.record("upload-dataset", details={"dataset": name, "id": id_, "basis": basis})
        entry = StoredDefinition(format=1, name=catalogue.free_name(name), schema=schema, basis=basis, parts=len(parts))
        for number, start in enumerate(parts):
            UploadedRows(id_, number, seal(content[start : start + _PART], f"rows/{id_}/{number}")).save(
                force_insert=True
            )
        budgets.set_budget(home, id_, epsilon=budget)
        return catalogue.store(id_, entry), notices


def load(
    by: Actor,
    dataset: Dataset,
    request: str,
    progress: Callable[[int, int], None] = lambda done, total: None,
    details: ledger.Details | None = None,
) -> Table:
    """`request` is the actor's open charge on this dataset's budget. Raises `Refused` or `DatasetError`.

    Over the records, consent is decided now, for the purpose that was charged for, and the cohort is logged.
    """
    charge = Spending.objects.filter(id=request, by=by.id, population=dataset.population, stage="charged").first()
    if charge is None:
        with ledger.organisation(by) as home:
            home.refuse("read-cohort", "nothing has been charged for reading these rows")
    if dataset.definition is None:
        return _uploaded(dataset)
    reader = replace(by, purpose=PURPOSES[charge.as_logged.asked.use])
    details = {"dataset": dataset.title, "request": request, **(details or {})}
    members = gate.read(
        reader, gate.Cohort(request, _row_rule(dataset.id, dataset.definition), details=details, progress=progress)
    )
    layout = row_type(dataset.schema)
    counts = np.fromiter(map(len, members), np.int64, len(members)) // layout.itemsize
    return Table(dataset.schema, np.frombuffer(b"".join(members), layout), np.repeat(np.arange(len(members)), counts))


def _row_rule(id_: str, definition: Definition) -> RowRule:
    deriver, sensitive = Deriver(definition, year := localdate().year), sensitive_columns(definition)

    def rows(person: Resource, records: Sequence[Resource], withheld: frozenset[str]) -> bytes:
        derived = deriver.rows(person, records)
        for name in (name for name, categories in sensitive.items() if categories & withheld):
            derived[name] = missing_value(definition.schema.column(name))
        return derived.tobytes()

    return RowRule(
        id=id_,
        edition=msgspec.json.encode([EDITION, year, definition, sensitive], order="deterministic"),
        types=definition.types,
        size=definition.most_rows * row_type(definition.schema).itemsize,
        rows=rows,
    )


def _uploaded(dataset: Dataset) -> Table:
    unseal, layout, content = organisation_keys().details.open, row_type(dataset.schema), bytearray()
    for number in range(dataset.parts):
        sealed = UploadedRows.objects.filter(dataset=dataset.id, number=number).values_list("sealed", flat=True).first()
        if sealed is None:
            raise DatasetError(f"the rows of {dataset.name} have been removed")
        content += unseal(bytes(sealed), f"rows/{dataset.id}/{number}")
    count = len(content) // (8 + layout.itemsize)
    return Table(dataset.schema, np.frombuffer(content, layout, offset=8 * count), np.frombuffer(content, "<i8", count))
