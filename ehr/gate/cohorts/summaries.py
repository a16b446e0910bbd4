"""What a dataset takes from one chart, kept sealed under the patient's key so that the next cohort need not open it.

A summary holds for one revision of the chart and one set of verdicts. It is never a consent: that is decided afresh.
"""

import hashlib
import logging
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import msgspec
from django.db import Error as DatabaseFailure
from django.db import connection
from django.db.transaction import atomic

from audit import sql
from ehr.fhir.codec import Resource, decode
from ehr.fhir.duplicates import facts_across_charts
from ehr.fhir.elements import elements, text
from ehr.fhir.modifiers import own_modifiers
from ehr.gate.access import ChartAccess
from ehr.gate.store.records import RecordStore
from ehr.models.records import Summary
from policies import ledger
from policies.actors import Actor
from policies.engine import Verdicts, cohorts
from policies.engine.cohorts import Form
from policies.engine.context import DecisionContext
from policies.engine.terms import Action
from policies.ledger import Permissions
from privacy.keys.cipher import Keys, Unreadable

_log = logging.getLogger("wardkey.research")

_RECORDS_AT_ONCE = 500  # with more in memory, the garbage collector costs more than the statements that are saved
_LENGTH = 4  # bytes that say how much of a summary is not padding
_HERITAGE = tuple(f"http://hl7.org/fhir/us/core/StructureDefinition/us-core-{name}" for name in ("race", "ethnicity"))

_SIZES = "SELECT owner, count(*) FROM ehr_record WHERE type {types} AND owner {owners} GROUP BY owner"
# A summary is stored only while its chart is at the revision that was read, so none outlives an erasure.
_STORE = """
INSERT INTO ehr_summary (recipe, owner, revision, stamp, sealed) SELECT %s, n.* FROM {new}, ehr_chart c
 WHERE c.id = n.owner AND c.revision = n.revision
    ON CONFLICT (recipe, owner)
    DO UPDATE SET revision = excluded.revision, stamp = excluded.stamp, sealed = excluded.sealed
"""
_FROM_VALUES = "(SELECT %s AS owner, %s AS revision, %s, %s) n"
_FROM_ARRAYS = "unnest(%b::text[], %b::bigint[], %b::text[], %b::bytea[]) n (owner, revision, stamp, sealed)"


class RowRule(NamedTuple):
    """How a dataset makes one person's rows."""

    id: str  # of the dataset
    edition: bytes  # differs whenever `rows` could give something else for the same records
    types: frozenset[str]
    size: int  # the most that `rows` gives. Every summary is padded to it, so its length tells nothing.
    # From the Patient, the permitted records of those types, and the sensitive categories that are withheld.
    rows: Callable[[Resource, Sequence[Resource], frozenset[str]], bytes]


class Eligibility(NamedTuple):
    """What holds for all patients whose consents have one form."""

    member: bool
    timed: Form = ()  # the consents, if one of them has a period
    stamp: str = ""  # of the summaries that hold for these patients; empty if none is kept
    shared: Permissions | None = None  # None if each chart has to be decided on its own


class Candidate(NamedTuple):
    """A consenting patient's chart, as the cohort found it."""

    keys: Keys
    revision: int
    position: int  # the length of the patient's chain
    eligibility: Eligibility


class _Contents(NamedTuple):
    """What research may use of one chart."""

    person: Resource
    records: list[Resource]
    withheld: frozenset[str]  # the categories that research is denied, whether or not the chart has any
    active: bool  # False for a chart that another has replaced


class _SharedPermissions(Permissions):
    """One table of verdicts for all who gave the same consents. It belongs to no chain, so it can log nothing."""

    def __init__(self, context: DecisionContext, verdicts: Verdicts) -> None:
        self.context, self._verdicts = context, verdicts

    def verdicts(self, action: Action) -> Verdicts:
        return self._verdicts


class Summaries:
    def __init__(self, actor: Actor, rule: RowRule, context: DecisionContext, purpose: str) -> None:
        self.rule, self._types = rule, rule.types | {"Patient"}
        self._actor, self._context, self._purpose = actor, context, purpose

    def eligibility(self, form: Form) -> Eligibility:
        if not cohorts.admits(self._context, form, self._purpose):
            return Eligibility(False)
        parts = [part for root in form for part in root.walk()]
        timed = form if any(part.start is not None or part.end is not None for part in parts) else ()
        if any(part.selector for part in parts):  # what its sealed terms match is worked out each time
            return Eligibility(True, timed)
        context = cohorts.under(self._context, form)
        verdicts = context.verdicts("aggregate", self._purpose)
        if verdicts.minds_addressee:
            return Eligibility(True, timed)
        view = msgspec.json.encode([self.rule.edition, verdicts.table(), verdicts.fields], order="deterministic")
        return Eligibility(True, timed, hashlib.sha256(view).hexdigest()[:16], _SharedPermissions(context, verdicts))

    def open(self, chart: Candidate, sealed: bytes) -> bytes | None:
        """Returns None for a damaged summary, which the caller makes again."""
        try:
            padded = RecordStore(chart.keys).cipher.open(sealed, self._place(chart))
        except Unreadable:
            return None
        return padded[_LENGTH : _LENGTH + int.from_bytes(padded[:_LENGTH])]

    def renew(self, charts: Sequence[Candidate]) -> Iterator[tuple[Candidate, bytes]]:
        """Opens these charts. One that has moved past its `revision` is used as it is, and its summary is not kept."""
        fresh = []
        for some in self._batches(charts):
            stores, own = [RecordStore(chart.keys) for chart in some], self._own_permissions(some)
            _fetch_ahead(stores, self._types)
            for chart, store in zip(some, stores, strict=True):
                rows = self._rows_if_possible([(chart.eligibility.shared or own[store.owner], store)])
                if rows is not None and (stamp := chart.eligibility.stamp):
                    padded = len(rows).to_bytes(_LENGTH) + rows.ljust(self.rule.size, b"\0")
                    fresh.append((store.owner, chart.revision, stamp, store.cipher.seal(padded, self._place(chart))))
                yield chart, rows or b""
        _store(self.rule.id, fresh)

    def combined(self, charts: Sequence[Candidate]) -> bytes:
        """The rows of one person with several charts, each read under its own consents. No summary is kept."""
        own = self._own_permissions(charts)
        opened = [(chart.eligibility.shared or own[chart.keys.owner], RecordStore(chart.keys)) for chart in charts]
        return self._rows_if_possible(opened) or b""

    def _batches(self, charts: Sequence[Candidate]) -> Iterator[list[Candidate]]:
        """Many short charts are fetched together, and a long one alone."""
        test, types = sql.one_of(self._types)
        sizes: dict[str, int] = {}
        for some in sql.chunks(chart.keys.owner for chart in charts):
            among, owners = sql.one_of(some)
            sizes.update(sql.rows(_SIZES.format(types=test, owners=among), [*types, *owners]))
        batch: list[Candidate] = []
        records = 0
        for chart in charts:
            size = sizes.get(chart.keys.owner, 0)
            if batch and records + size > _RECORDS_AT_ONCE:
                yield batch
                batch, records = [], 0
            batch.append(chart)
            records += size
        if batch:
            yield batch

    def _own_permissions(self, charts: Sequence[Candidate]) -> dict[str, Permissions]:
        """For the charts that share none, since a selector needs its consent's id and sealed terms."""
        patients = [chart.keys.owner for chart in charts if not chart.eligibility.shared]
        return {
            patient: chain.supposing(self._context._replace(consents=chain.context.consents), self._purpose)
            for patient, chain in (ledger.unlocked(self._actor, *patients) if patients else {}).items()
        }

    def _rows_if_possible(self, charts: Sequence[tuple[Permissions, RecordStore]]) -> bytes | None:
        """None if a person's records raise any error. A job that failed on one would tell that they have it."""
        try:
            found = [one for permissions, store in charts if (one := self._contents(permissions, store))]
            if not found:
                return b""
            person, records, withheld, _ = found[0] if len(found) == 1 else _merged(found)
            return self.rule.rows(person, records, withheld)
        except DatabaseFailure:
            raise
        except Exception:
            _log.exception("a chart could not be read for a dataset, and was left out")
            return None

    def _contents(self, permissions: Permissions, store: RecordStore) -> _Contents | None:
        access = ChartAccess(permissions, "aggregate", store)
        stored = store.by_type(self._types, bodies=True)
        identity = stored.pop(store.owner, None)
        if identity is None or not access.shows(identity.metadata):
            return None
        if own_modifiers(patient := decode(store.content(identity))):  # it may say that this is no real patient
            return None
        visible = access.visible(record for _, record in sorted(stored.items()) if not record.metadata.void)
        person = _coarse(patient) if "identity" in access.fields else {}
        withheld = access.denied_categories("clinical")
        return _Contents(person, list(access.redact(visible)), withheld, patient.get("active") is not False)

    def _place(self, chart: Candidate) -> str:
        return f"summary/{self.rule.id}/{chart.revision}/{chart.eligibility.stamp}"


def _merged(charts: list[_Contents]) -> _Contents:
    """An active chart's identity comes first, and the others fill its gaps. A fact in two charts counts once."""
    charts = sorted(charts, key=lambda chart: not chart.active)
    person = {name: value for chart in reversed(charts) for name, value in chart.person.items() if value}
    records: list[Resource] = []
    known: set[Hashable] = set()
    for chart in charts:
        stated = list(map(facts_across_charts, chart.records))
        records += (record for record, own in zip(chart.records, stated, strict=True) if not own <= known)
        known.update(*stated)
    return _Contents(person, records, frozenset().union(*(chart.withheld for chart in charts)), active=True)


def _fetch_ahead(stores: Sequence[RecordStore], types: frozenset[str]) -> None:
    """If one chart is damaged, each store fetches its own records later, and only that chart fails."""
    with suppress(Unreadable, msgspec.DecodeError):
        RecordStore.fetch_ahead(stores, types, bodies=True)


def _store(dataset: str, fresh: Sequence[tuple[str, int, str, bytes]]) -> None:
    if not fresh:
        return
    with atomic():
        if connection.vendor == "postgresql":
            sql.execute(_STORE.format(new=_FROM_ARRAYS), [dataset, *map(list, zip(*fresh, strict=True))])
        else:
            sql.execute_many(_STORE.format(new=_FROM_VALUES), [(dataset, *row) for row in fresh])


def _coarse(patient: Resource) -> Resource:
    """All that research gets of who someone is: no name, identifier, street or day of birth."""
    died = text(patient, "deceasedDateTime")[:4]
    return {
        "gender": text(patient, "gender"),
        "birthDate": text(patient, "birthDate")[:4],
        "deceasedBoolean": bool(died) or patient.get("deceasedBoolean") is True,
        "deceasedDateTime": died,
        "address": [
            {part: text(one, part) for part in ("district", "city", "state")} for one in elements(patient, "address")
        ],
        "extension": [one for one in elements(patient, "extension") if one.get("url") in _HERITAGE],
    }


def forget_summaries(dataset: str) -> None:
    Summary.inside_the_gate.filter(recipe=dataset).delete()
