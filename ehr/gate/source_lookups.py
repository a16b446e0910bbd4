"""Looks up the charts and records that a source's ids mean. It opens metadata only, so nothing is logged."""

from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from audit import sql
from audit.tlog.entry import ORGANISATION
from ehr.fhir.identifiers import bare
from ehr.fhir.references import target_of
from ehr.gate.store import blind_index
from ehr.gate.store.directory import Directory
from ehr.gate.store.link_index import LinkIndex
from ehr.gate.store.origins import holders as holders
from ehr.gate.store.records import RecordStore
from ehr.metadata.ids import record_id
from ehr.metadata.neighbours import TooMany, identified_by
from ehr.metadata.records import RecordMetadata
from policies.engine import links
from policies.engine.events import RelationshipSet
from privacy.models import DataKey


class AwaitedMerge(NamedTuple):
    """A source has merged a stored chart with a Patient that had not come yet."""

    chart: str
    key: str  # of that Patient
    survives: bool  # whether that Patient does

    def entry(self, source: str) -> blind_index.Entry:
        return blind_index.merging_term(source, self.key, survives=self.survives), self.chart


class KnownPatients(NamedTuple):
    charts: dict[str, list[str]]  # that each reference could mean
    aliases: set[str]  # the references that use a later key than the one that their chart was opened under
    former: set[str]  # the keys that a renumbering has replaced
    awaited: list[AwaitedMerge]
    survivors: dict[str, str]  # for each of these charts that has been merged, the one that now holds its records

    def survivor_of(self, chart: str) -> str:
        return self.survivors.get(chart, chart)


class NumberedPatient(NamedTuple):
    """A stored Patient that was found by an identifier's value."""

    chart: str
    survivor: str  # the chart itself, unless it has been merged
    source: str
    key: str
    identifiers: tuple[str, ...]  # each as SYSTEM|VALUE
    born: str


def patients(source: str, references: Collection[str], keys: Collection[str]) -> KnownPatients:
    """`keys` are the ids of the Patients that are arriving. It takes two statements."""
    named = {one: [blind_index.patient_term(source, name) for name in target_of(one).names] for one in references}
    former = {blind_index.former_term(source, key): key for key in keys}
    merging = {blind_index.merging_term(source, key, survives=so): (key, so) for key in keys for so in (True, False)}
    found = blind_index.owners([*(term for some in named.values() for term in some), *former, *merging])
    owners = {one: next((found[term] for term in some if term in found), []) for one, some in named.items()}
    charts = {one: sorted({id_.removesuffix(blind_index.ALIAS) for id_ in some}) for one, some in owners.items()}
    awaited = [AwaitedMerge(chart, *merging[term]) for term in merging.keys() & found.keys() for chart in found[term]]
    return KnownPatients(
        charts,
        {one for one, some in owners.items() if some and all(id_.endswith(blind_index.ALIAS) for id_ in some)},
        {key for term, key in former.items() if term in found},
        sorted(awaited),
        survivors({*(id_ for some in charts.values() for id_ in some), *(one.chart for one in awaited)}),
    )


def survivors(charts: Iterable[str]) -> dict[str, str]:
    """Follows each merged chart to the last survivor."""
    rows = sql.rows_among("SELECT patient, holder FROM policies_relationship WHERE tie = 'link' AND patient", charts)
    found = {chart: into for chart, holder in rows if (into := links.merged_into([RelationshipSet("link", holder)]))}
    further = survivors(set(found.values())) if found else {}
    return {chart: further.get(into, into) for chart, into in found.items()}


def current_chart(source: str, key: str) -> str | None:
    """The chart that now holds the records of the source's Patient with this id."""
    known = patients(source, [reference := f"Patient/{key}"], ())
    return next(map(known.survivor_of, known.charts[reference]), None)


def charts_awaiting(source: str, files: Collection[str]) -> dict[str, list[str]]:
    """For the id of each Binary, the charts in which an attachment waits for it."""
    terms = {blind_index.file_term(source, key): key for key in files}
    return {terms[term]: charts for term, charts in blind_index.owners(terms).items()}


def keys_matching(source: str, owner: str, searches: Collection[str]) -> dict[str, set[str]]:
    """For each search by identifier, the ids in the source of that owner's records which match."""
    if owner == ORGANISATION:
        return {one: {record.key for record in some} for one, some in Directory().matching(source, searches).items()}
    if (key := DataKey.objects.filter(owner=owner).first()) is None:
        return {}
    store, names = RecordStore(key.unwrap()), {one: target_of(one).names[0] for one in searches}
    try:
        records = store.by_id(LinkIndex(store).having(list(map(identified_by, names.values()))))
    except TooMany:
        records = store.by_type({target_of(one).type for one in searches})
    found: dict[str, set[str]] = {name: set() for name in names.values()}
    for record in (one.metadata for one in records.values()):
        if record.source == source and not record.withdrawn:
            for name in found.keys() & record.names:
                found[name].add(record.key)
    return {one: found[name] for one, name in names.items()}


def patients_numbered(values: Collection[str]) -> list[NumberedPatient]:
    """The Patients, of any source, that have an identifier with one of these values in any system."""
    found = blind_index.owners([f"identifier:{bare(value)}" for value in values])
    stored = [patient for _, patient in _patients({chart for some in found.values() for chart in some})]
    merged = survivors(one.id for one in stored)
    return [
        NumberedPatient(one.id, merged.get(one.id, one.id), one.source, one.key, one.identifiers, one.person.birth)
        for one in stored
        if one.person
    ]


def id_of(owner: str, source: str, name: str, key: str) -> str:
    """Wardkey's id for a source's record in this chart, or in the directory. It is empty if the chart is erased."""
    stored = DataKey.objects.filter(owner=owner).first()
    return record_id(stored.unwrap(), source, name, key) if stored else ""


def last_updated(chart: str) -> int | None:
    """When the source last changed this chart's Patient, if it has said so."""
    return next((patient.revised for _, patient in _patients([chart])), None)


def records_by_chart(source: str, charts: Collection[str]) -> Iterator[tuple[RecordMetadata, list[RecordMetadata]]]:
    """For those of the charts whose Patient came from the source: that Patient, and the source's current records.

    A retired chart's records are in its survivor. They are listed here unless the survivor is listed by itself.
    """
    merged = survivors(charts)
    for store, patient in (one for one in _patients(charts) if one[1].source == source):
        survivor = _patients([merged[patient.id]] if patient.id in merged else [])
        stores = [store, *(other for other, one in survivor if one.source != source)]
        records = (one.metadata for each in stores for one in each.stream())
        yield patient, [one for one in records if one.source == source and not (one.withdrawn or one.derived)]


def _patients(charts: Collection[str]) -> Iterator[tuple[RecordStore, RecordMetadata]]:
    """The store and the Patient of each chart that has not been erased, in order of id."""
    for key in DataKey.objects.filter(owner__in=charts).order_by("owner") if charts else ():
        store = RecordStore(key.unwrap())
        yield from ((store, one.metadata) for one in store.by_id([key.owner]).values())
