"""Applies an export's filters and `_elements`. They see only redacted records, so a hidden value changes nothing."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress

from django.utils.timezone import get_default_timezone

from audit.tlog.entry import ORGANISATION
from ehr.disclosure.exports.models import Order
from ehr.fhir import dates, search
from ehr.fhir.binaries import BINARY, DOCUMENT, as_document
from ehr.fhir.codec import Resource, decode, encode
from ehr.fhir.elements import text, texts
from ehr.fhir.references import target_of
from ehr.fhir.search.subsets import parse_elements
from ehr.gate.rendering import ReleasedRecord
from ehr.marks import Marker, recipient_of
from ehr.marks.ids import PLAIN
from ehr.metadata.ids import owner_of
from policies.actors import Actor

PROVENANCE = "Provenance"
_OWN_ID = re.compile(rf"(?<![^/])(?:{PLAIN})(?![^/])")


class Selection:
    """The parsed filters and elements of one export. One instance serves a whole job or a whole file."""

    def __init__(self, order: Order, actor: Actor) -> None:
        self.order, self._recipient = order, recipient_of(actor)
        self._queries: dict[str, list[search.Query]] = defaultdict(list)
        for name, pairs in order.filters:
            self._queries[name].append(search.parse(name, pairs, get_default_timezone(), self._as_marked))
        types = {*map(order.exported_as, order.types)}
        self._subset = parse_elements(order.elements, types, lenient=True) if order.elements else None

    def matching(self, records: Iterable[ReleasedRecord]) -> list[ReleasedRecord]:
        """Returns the records that pass. A Binary must also pass the filters on DocumentReference."""
        return [one for one in records if self._passes(one, one.type) and self._passes_as_document(one)]

    def line(self, record: ReleasedRecord, tag: bytes) -> bytes:
        """Returns the record's line of NDJSON, with this Coding as its last tag."""
        json, is_document = record.tagged(tag), self.order.exported_as(record.type) != record.type
        if self._subset or is_document:
            resource = as_document(decode(json), self._patient(record)) if is_document else decode(json)
            json = encode(self._subset.of(resource) if self._subset else resource)
        return json + b"\n"

    def _passes_as_document(self, record: ReleasedRecord) -> bool:
        return self.order.exported_as(record.type) == record.type or self._passes(record, DOCUMENT)

    def _passes(self, record: ReleasedRecord, name: str) -> bool:
        if not (queries := self._queries.get(name)):
            return True
        resource = record.resource if name == record.type else as_document(record.resource, self._patient(record))
        return any(
            query.matches(resource) and (query.patients is None or self._patient(record) in query.patients)
            for query in queries
        )

    def _patient(self, record: ReleasedRecord) -> str:
        return "" if (owner := owner_of(record.id)) == ORGANISATION else Marker(self._recipient).id_of(owner)

    def _as_marked(self, reference: str) -> str:
        """Returns the reference as the exported records have it, from the caller's id or Wardkey's own."""
        marker = Marker(self._recipient)
        return _OWN_ID.sub(
            lambda own: marker.id_of(own[0]), marker.plain(reference.removeprefix(f"{self.order.base}/"))
        )


def without_attached(records: Sequence[ReleasedRecord]) -> list[ReleasedRecord]:
    """Leaves out each Binary that is the attachment of a DocumentReference among them, or it would come twice."""
    documents = (one.resource for one in records if one.type == DOCUMENT and b'"url":"Binary/' in one.json)
    attached = {url for one in documents for url in texts(one, "content.attachment.url")}
    return [one for one in records if one.type != BINARY or f"{BINARY}/{one.alias}" not in attached]


def with_their_provenance(records: Sequence[ReleasedRecord], *, latest: bool) -> list[ReleasedRecord]:
    """Keeps only the Provenances of the other records, or with `latest`, only the newest for each."""
    found: dict[str, list[tuple[float, str]]] = {one.alias: [] for one in records if one.type != PROVENANCE}
    for record in (one for one in records if one.type == PROVENANCE):
        resource = record.resource
        for target in found.keys() & {target_of(one).id for one in texts(resource, "target.reference")}:
            found[target].append((_recorded(resource), record.id))
    kept = {id_ for own in found.values() if own for _, id_ in ([max(own)] if latest else own)}
    return [one for one in records if one.type != PROVENANCE or one.id in kept]


def _recorded(provenance: Resource) -> float:
    with suppress(ValueError):
        return dates.span(text(provenance, "recorded"))[0]
    return float("-inf")
