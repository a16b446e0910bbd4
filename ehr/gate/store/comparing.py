"""Comparing the stored records with the commitments in the log. It opens every record, and releases none of it."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import msgspec
from django.db.models import Exists, OuterRef
from django.db.models.functions import Length

from audit import sql
from audit.keyfiles import KeyFileError
from ehr.fhir.digests import digest_of
from ehr.gate.store.records import RecordStore
from ehr.metadata import records as metadata_format
from ehr.metadata.ids import owner_of
from ehr.metadata.records import RecordMetadata
from ehr.models.records import Batch, Body, Chart, Record
from policies.actors import Actor
from policies.ledger import reconciling
from policies.ledger.chain_reader import Difference, Replayed
from policies.ledger.reconciling import Check, Progress
from privacy.keys.cipher import Unreadable
from privacy.models import DataKey

_RECORDS_AT_ONCE = 500
_BYTES_AT_ONCE = 8 * 2**20

# A digest covers each number as it was spelt when the body was written.
_as_spelt = msgspec.json.Decoder(float_hook=msgspec.Raw).decode

_Place = tuple[str, int, int]  # of a body: record, version, batch


def compare_with_log(actor: Actor, progress: Progress) -> Iterator[Difference]:
    """Every difference between the log and the projections, the events' own rows, the keys and the records."""
    owners = [
        (Record.inside_the_gate.all(), "owner"),
        (Chart.inside_the_gate.all(), "id"),
        (DataKey.objects.all(), "owner"),
    ]
    yield from reconciling.compare(by=actor, progress=progress, also=Check(_chart, owners))
    strays = _published_bodies().filter(~Exists(Record.inside_the_gate.filter(id=OuterRef("record"))))
    for record in strays.values_list("record", flat=True).distinct().iterator():
        yield Difference(owner_of(record), "content of record", record, "it belongs to no stored record")


def _published_bodies() -> Any:
    return Body.inside_the_gate.filter(~Exists(Batch.inside_the_gate.filter(id=OuterRef("batch"))))


def _chart(log: Replayed) -> Iterator[Difference]:
    key, store = DataKey.objects.filter(owner=log.chain).first(), None
    if key and log.patient.erased_under is not None:
        yield Difference(log.chain, "key", "", "it is still stored, though the log has the patient erased")
    elif key:
        try:
            store = RecordStore(key.unwrap())
        except KeyFileError:
            yield Difference(log.chain, "key", "", "no master key on disk opens it")
    elif log.records:
        yield Difference(log.chain, "key", "", "it has been deleted, and the log has no erasure")
    if log.records and not Chart.inside_the_gate.filter(id=log.chain).exists():
        yield Difference(log.chain, "chart", "", "it is in the log, and missing from the table")
    for record, problem in _records(log, store):
        yield Difference(log.chain, "record", record, problem)


def _records(log: Replayed, store: RecordStore | None) -> Iterator[tuple[str, str]]:
    stored = set(Record.inside_the_gate.filter(owner=log.chain).values_list("id", flat=True))
    yield from ((id_, "it has been deleted") for id_ in sorted(log.records.keys() - stored))
    unlogged = "it is stored, and not in the log" if log.patient.erased_under is None else "it outlived the erasure"
    yield from ((id_, unlogged) for id_ in sorted(stored - log.records.keys()))
    if store is None:
        return
    for ids in sql.chunks(sorted(stored & log.records.keys()), _RECORDS_AT_ONCE):
        sound = []
        for row in Record.inside_the_gate.filter(id__in=ids).order_by("id"):
            found = _metadata(store, row, *log.records[row.id])
            if isinstance(found, str):
                yield row.id, found
            else:
                sound.append(found)
        yield from _bodies(store, sound)


def _metadata(store: RecordStore, row: Record, version: int, commitment: str) -> RecordMetadata | str:
    """The metadata if it is what was logged, or else what is wrong."""
    try:
        encoded = store.cipher.open(bytes(row.facts), f"{row.id}/{row.version}/facts")
        metadata = metadata_format.decode(encoded)
    except (Unreadable, msgspec.DecodeError):
        return "it is corrupt"
    if row.version < version:
        return f"it has been rolled back to version {row.version}; the log has version {version}"
    if row.version > version:
        return f"it is at version {row.version}, and the log ends at version {version}"
    if store.commitment(metadata, encoded) != commitment:
        return "its labels, links or digests are not those that were last logged"
    if (row.type, row.batch) != (metadata.type, metadata.versions[-1].batch):
        return "its row differs from the record in type or batch"
    return metadata


def _bodies(store: RecordStore, records: list[RecordMetadata]) -> Iterator[tuple[str, str]]:
    digests = {
        (metadata.id, n, one.batch): one.digest for metadata in records for n, one in enumerate(metadata.versions, 1)
    }
    rows = _published_bodies().filter(record__in=[metadata.id for metadata in records])
    sizes = {row[:3]: row[3] for row in rows.values_list("record", "version", "batch", Length("sealed"))}
    for record, version, _ in sorted(digests.keys() - sizes.keys()):
        yield record, f"the content of version {version} has been deleted"
    for record, version, _ in sorted(sizes.keys() - digests.keys()):
        yield record, f"it has content for version {version} that is not in the log"
    for places in _loads({place: size for place, size in sorted(sizes.items()) if place in digests}):
        some = Body.inside_the_gate.filter(record__in={one[0] for one in places}, version=places[0][1])
        for record, version, batch, sealed in some.values_list("record", "version", "batch", "sealed"):
            digest = digests.get((record, version, batch))
            if digest and (problem := _body(store, f"{record}/{version}", bytes(sealed), digest)):
                yield record, f"the content of version {version} {problem}"


def _loads(sizes: dict[_Place, int]) -> Iterator[list[_Place]]:
    """Bodies of one version number, few enough to hold at once."""
    by_version = defaultdict(list)
    for place in sizes:
        by_version[place[1]].append(place)
    for places in by_version.values():
        load, total = list[_Place](), 0
        for place in places:
            if load and total + sizes[place] > _BYTES_AT_ONCE:
                yield load
                load, total = [], 0
            load.append(place)
            total += sizes[place]
        yield load


def _body(store: RecordStore, place: str, sealed: bytes, digest: bytes) -> str | None:
    try:
        return None if digest_of(_as_spelt(store.cipher.open(sealed, place))) == digest else "has been replaced"
    except (Unreadable, msgspec.DecodeError):
        return "is corrupt"
