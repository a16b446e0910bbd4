"""The rows that each projection table should hold, given the log.

To add a projection, teach `replay.World` its changes and add a `Table` here. `wardkey audit compare` and `rebuild` then
cover it.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import msgspec
from django.db.models import Model

from policies import models
from policies.engine import events as e
from policies.engine.replay import Patient, World
from policies.ledger.account_requests import row_of
from policies.ledger.budget_tables import span

Row = tuple[Any, ...]


@dataclass
class Replayed:
    """What the events of one chain add up to."""

    chain: str
    world: World = field(default_factory=World)
    versions: list[Row] = field(default_factory=list)
    cohorts: list[Row] = field(default_factory=list)
    records: dict[str, tuple[int, str]] = field(default_factory=dict)  # the version and commitment last logged

    @property
    def patient(self) -> Patient:
        return self.world.patients.get(self.chain, Patient())

    def apply(self, event: e.Event) -> None:
        self.world.apply(event)
        for change in event.changes:
            match change:
                case e.PolicySet():
                    self.versions.append((change.version, change.text, event.actor, event.time))
                case e.RecordsWritten():
                    self.records.update((id_, (version, commitment)) for id_, version, commitment in change.records)
                case e.CohortRead() if change.members:
                    self.cohorts.append((event.seq, *span(change)))
                case e.Erased():
                    self.records.clear()


class Table(NamedTuple):
    noun: str
    model: type[Model]
    key: tuple[str, ...]
    columns: tuple[str, ...]  # any others, such as credentials, are neither compared nor rebuilt
    rows: Callable[[Replayed], Iterable[Row]]  # the key, then the columns
    owner: str = ""  # the column that names a patient's chain; none if the rows follow from the organisation's
    blank: Row | None = None  # columns that mean the same as no row
    fresh: Callable[[Row], Mapping[str, Any]] = lambda key: {}  # the other columns of a row that has to be made again


def _provision(patient: Patient, consent: str) -> str:
    return msgspec.json.encode(patient.consents[consent], order="deterministic").decode()


# A table comes after those that it refers to.
TABLES = (
    Table(
        "organisation",
        models.Organisation,
        ("id",),
        ("kind", "sealed_name"),
        lambda log: ((one.id, one.kind, one.sealed) for one in log.world.organisations.values()),
    ),
    Table(
        "account",
        models.Account,
        ("id",),
        ("role", "organisation_id", "groups", "is_active"),
        lambda log: (
            (one.id, one.role, one.organisation, " ".join(one.groups), one.active)
            for one in log.world.accounts.values()
        ),
        fresh=lambda key: {"username": key[0], "password": "!"},
    ),
    Table(
        "account request",
        models.AccountRequest,
        ("account",),
        ("seq", "by", "time", "text"),
        lambda log: map(row_of, log.world.account_requests.values()),
    ),
    Table("policy", models.PolicyVersion, ("version",), ("text", "published_by", "time"), lambda log: log.versions),
    Table(
        "proposal",
        models.Proposal,
        ("by",),
        ("base", "text"),
        lambda log: ((by, one.base, one.text) for by, one in log.world.proposals.items()),
    ),
    Table(
        "budget",
        models.Budget,
        ("population",),
        ("epsilon", "delta", "share", "unreviewed"),
        lambda log: map(msgspec.structs.astuple, log.world.budget_ledger.budgets.values()),
    ),
    Table(
        "share of a budget",
        models.Share,
        ("population", "account"),
        ("epsilon",),
        lambda log: ((*holder, epsilon) for holder, epsilon in log.world.budget_ledger.shares.items()),
    ),
    Table(
        "spending",
        models.Spending,
        ("id",),
        ("population", "use", "epsilon", "delta", "by", "stage"),
        lambda log: (
            (*msgspec.structs.astuple(one.asked), one.by, one.stage)
            for one in log.world.budget_ledger.requests.values()
        ),
    ),
    Table("part of a cohort", models.CohortPart, ("seq",), ("first", "last"), lambda log: log.cohorts),
    Table(
        "relationship",
        models.Relationship,
        ("tie", "holder"),
        ("start", "end"),
        lambda log: ((one.tie, one.holder, one.start, one.end) for one in log.patient.relationships.values()),
        owner="patient",
    ),
    Table(
        "consent",
        models.Consent,
        ("id",),
        ("provision", "sealed", "end"),
        lambda log: (
            (id_, _provision(log.patient, id_), log.patient.sealed_terms[id_], root.end)
            for id_, root in log.patient.consents.items()
        ),
        owner="patient",
    ),
    Table(
        "hold or erasure",
        models.Retention,
        (),
        ("held", "erased_under"),
        lambda log: [(log.patient.held, log.patient.erased_under)],
        owner="patient",
        blank=(False, None),
    ),
)
