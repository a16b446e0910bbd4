"""Gate queries that encrypt one chart's part of an export, and that decide on it again when it is fetched."""

import hashlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from audit.tlog.entry import ORGANISATION
from ehr.disclosure.exports.models import Order
from ehr.disclosure.exports.selection import PROVENANCE, Selection, with_their_provenance, without_attached
from ehr.fhir.binaries import BINARY, DOCUMENT
from ehr.fhir.codec import encode
from ehr.fhir.types import CHART_TYPES, kinds_of
from ehr.gate.access import ChartAccess
from ehr.gate.reader import ChartReader
from ehr.gate.reading import Asked, ChartQuery, Query, answer_one, must_be_told
from ehr.gate.rendering import ReleasedRecord
from ehr.marks import Disclosure, Marker, recipient_of
from ehr.metadata.notes import is_note
from ehr.metadata.records import RecordMetadata
from policies.actors import Actor
from policies.engine.context import DecisionContext
from policies.ledger.interval import Changes, Interval

DELETED = "Bundle"  # the type of the files that list withdrawn records


class Packed(NamedTuple):
    parcels: Mapping[str, bytes]  # by type, sealed under the owner's key
    restricted: bool
    cites: set[str]  # records of the directory, each as Type/id


class _Parcel(msgspec.Struct, array_like=True):
    digest: bytes  # what the decision rested on
    versions: list[str]  # each as ID/VERSION
    content: bytes


@dataclass
class Pack(Query[Packed]):
    """Makes parcels of what the actor may see of these types in one chart, or of these `ids` in the directory.

    With an `interval`, a record is left out if it was not written in the interval and the actor would have got the same
    copy of it at every moment of the interval. The records that were withdrawn in the interval are listed.
    """

    owner: str
    export: str
    types: Collection[str]
    selection: Selection
    ids: Collection[str] | None = None
    interval: Interval | None = None

    def run(self, actor: Actor) -> Packed:
        answer = answer_one(actor, _Packing(self))
        (records, digest, withdrawn), by_type, parcels = answer.value, defaultdict(list), {}
        for record in records:
            by_type[record.type].append(record)
        if withdrawn:
            listed = _Parcel(b"", sorted(f"{one.id}/{one.version}" for one in withdrawn), b"")
            parcels[DELETED] = answer.chart.seal_export(msgspec.msgpack.encode(listed), _place(self.export, DELETED))
        for name, some in by_type.items():
            # The directory is read again when it is fetched, so only its ids are kept.
            content = _lines(some, self.selection, Disclosure(self.owner, answer.event)) if digest else b""
            parcel = _Parcel(digest, sorted(f"{one.id}/{one.version}" for one in some), content)
            parcels[name] = answer.chart.seal_export(msgspec.msgpack.encode(parcel), _place(self.export, name))
        return Packed(
            parcels, must_be_told(answer.chart.permissions), {cited for one in records for cited in one.cites}
        )


class _Contents(NamedTuple):
    records: list[ReleasedRecord]
    digest: bytes = b""
    withdrawn: Sequence[RecordMetadata] = ()


@dataclass
class _Packing(ChartQuery[_Contents]):
    pack: Pack
    marked = True

    @property
    def asked(self) -> Asked:
        return _asked(self.pack.owner, self.pack.export, self.pack.types)

    def answer(self, chart: ChartReader) -> _Contents:
        pack = self.pack
        if pack.ids is not None:
            return _Contents(_release(chart, pack.selection.matching(chart.open(sorted(pack.ids), types=pack.types))))
        records, withdrawn = self._changed(chart, pack.interval) if pack.interval else (chart.open_all(pack.types), [])
        order = pack.selection.order
        records = pack.selection.matching(without_attached(records) if order.binaries_as_documents else records)
        if order.provenance != "all":
            records = with_their_provenance(records, latest=order.provenance == "latest")
        return _Contents(_release(chart, records), _decision_digest(chart), withdrawn)

    def _changed(self, chart: ChartReader, interval: Interval) -> tuple[list[ReleasedRecord], list[RecordMetadata]]:
        """Returns the records that are new to the reader, and those that were withdrawn."""
        order, stored = self.pack.selection.order, chart.metadata(chart.readable(self.pack.types))
        visible = sorted(id_ for id_, one in stored.items() if chart.access.shows(one))
        changes = interval.of(self.pack.owner, chart.permissions.context.time)
        same = set(visible).difference(changes.written)
        if chart.access.verdicts.restricted:
            same -= _affected(chart, [stored[id_] for id_ in same], changes)
        for earlier in _earlier_access(chart.access, changes.contexts):
            tied = not order.through or order.through in earlier.verdicts.request.ties
            same = same - chart.shown_otherwise(same, earlier) if tied else set()
        if order.binaries_as_documents:  # a document comes again to say that its file has changed
            files = (stored[id_] for id_ in visible if id_ not in same and stored[id_].type == BINARY)
            same -= {id_ for one in files for id_ in one.parents if id_ in same and stored[id_].type == DOCUMENT}
        if order.provenance != "all":  # which goes with its record, however old
            same = {id_ for id_ in same if stored[id_].type != PROVENANCE}
        withdrawn = chart.withdrawn(stored[id_] for id_ in changes.written & stored.keys())
        files = (one for one in stored.values() if one.type == BINARY and not changes.written.isdisjoint(one.parents))
        withdrawn += (one for one in files if _left_with_its_record(one, chart, order))
        return chart.open([id_ for id_ in visible if id_ not in same]), withdrawn


@dataclass
class Unpack(Query[bytes]):
    """Returns a parcel of the type `name` as NDJSON, under the rules as they stand now.

    It is given as it was packed only if the rules and the chart are as they were. Otherwise its records are read again.
    The event names all of the export's `types`, so that the log does not show which of them the patient has.
    """

    owner: str
    export: str
    types: Collection[str]
    selection: Selection
    name: str
    sealed: bytes

    def run(self, actor: Actor) -> bytes:
        answer = answer_one(actor, _Unpacking(self))
        found = answer.value
        return (
            found if isinstance(found, bytes) else _lines(found, self.selection, Disclosure(self.owner, answer.event))
        )


@dataclass
class _Unpacking(ChartQuery[bytes | list[ReleasedRecord]]):
    parcel: Unpack
    marked = True

    @property
    def asked(self) -> Asked:
        own = self.parcel
        asked = _asked(own.owner, own.export, [own.name] if own.owner == ORGANISATION else own.types)
        return asked._replace(details={**asked.details, "download": True})

    def answer(self, chart: ChartReader) -> bytes | list[ReleasedRecord]:
        own = self.parcel
        parcel = msgspec.msgpack.decode(chart.open_export(own.sealed, _place(own.export, own.name)), type=_Parcel)
        versions = {id_: int(number) for id_, _, number in (one.partition("/") for one in parcel.versions)}
        if own.name == DELETED:
            stored = chart.metadata(chart.readable(own.types))
            listed, order = [stored[id_] for id_ in versions if id_ in stored], own.selection.order
            files = (one for one in listed if one.type == BINARY and _left_with_its_record(one, chart, order))
            return _deletions([*chart.withdrawn(listed), *files], order, chart.permissions.actor)
        if own.owner == ORGANISATION or parcel.digest != _decision_digest(chart):
            return _release(chart, own.selection.matching(chart.open(versions, types=[own.name])))
        chart.released |= versions
        return parcel.content


def _asked(owner: str, export: str, types: Collection[str]) -> Asked:
    details = {"types": None if CHART_TYPES.issubset(types) else sorted(types), "export": export}
    if owner == ORGANISATION:
        return Asked(owner, "read-directory", (), details)
    return Asked(owner, "search", kinds_of(types), details)


def _release(chart: ChartReader, records: list[ReleasedRecord]) -> list[ReleasedRecord]:
    """Makes the event commit to these records alone, and not to those that a filter has dropped."""
    chart.released = {one.id: one.version for one in records}
    return records


def _lines(records: Iterable[ReleasedRecord], selection: Selection, disclosure: Disclosure) -> bytes:
    tag = encode(Marker(None).tag(disclosure))
    return b"".join(selection.line(record, tag) for record in records)


def _left_with_its_record(file: RecordMetadata, chart: ChartReader, order: Order) -> bool:
    """Whether an export gave this Binary as a resource, and the reader had it only through a record now withdrawn."""
    if file.withdrawn or chart.access.shows(file) or not chart.access.shows(replace(file, shadowed=False, parents=())):
        return False
    parents = chart.withdrawn(filter(None, map(chart.metadata_of, file.parents)))
    only_by_address = order.binaries_as_documents and DOCUMENT in order.types
    return any(one.type != DOCUMENT or not only_by_address for one in parents)


def _deletions(records: Sequence[RecordMetadata], order: Order, actor: Actor) -> bytes:
    """Returns the transaction in which Bulk Data lists deletions. A Binary is listed under both its types."""
    marker = Marker(recipient_of(actor))
    urls = (f"{name}/{marker.id_of(one.id)}" for one in records for name in (order.exported_as(one.type), one.type))
    entries = [{"request": {"method": "DELETE", "url": url}} for url in dict.fromkeys(urls)]
    return encode({"resourceType": DELETED, "type": "transaction", "entry": entries}) + b"\n" if entries else b""


def _rules(access: ChartAccess) -> bytes:
    permissions = access.permissions
    rules = permissions.context.policy_version, access.verdicts.request, permissions.sealed_terms
    return hashlib.sha256(msgspec.msgpack.encode(rules, order="deterministic")).digest()


def _decision_digest(chart: ChartReader) -> bytes:
    """Returns a value that changes with the reader's rules, and with any write or relabelling in the chart."""
    return _rules(chart.access) + chart.revision.to_bytes(8)


def _affected(chart: ChartReader, unchanged: Sequence[RecordMetadata], changes: Changes) -> set[str]:
    """Returns the unchanged records of which a restricted reader may now get more, because others have changed.

    A reference comes back when its target is no longer withheld. Only targets that the reader may see count, so that a
    change to a hidden record shows nowhere. Notes come when the patient trusts the scanner. Under a consent that picks
    records they always come, since a change to a withheld record can release a note and must not show itself.
    """
    cited = {link.id for one in unchanged for link in one.links if link.found and link.type != "Patient"}
    changed = chart.access.visible(chart.access.fetch(cited & changes.written, bodies=False))
    targets = {one.metadata.id for one in changed}
    notes_too = "trust-scanner" in changes.acts or bool(chart.access.verdicts.selectors)
    return {
        one.id for one in unchanged if (notes_too and is_note(one)) or any(link.id in targets for link in one.links)
    }


def _earlier_access(
    access: ChartAccess, contexts: Sequence[tuple[DecisionContext, Mapping[str, bytes]]]
) -> Iterator[ChartAccess]:
    """Yields the access under each earlier set of rules. It is only compared with, and releases nothing."""
    met = {_rules(access)}
    for context, terms in contexts:
        then = access.permissions.supposing(context, access.permissions.actor.purpose)
        then.sealed_terms = dict(terms)
        if (rules := _rules(earlier := access.of(then))) not in met:
            met.add(rules)
            yield earlier


def _place(export: str, name: str) -> str:
    return f"1/{export}/{name}"  # 1 is the parcel's format
