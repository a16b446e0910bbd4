"""Follows one record's references to its contained resources and into the directory."""

from functools import cached_property

from ehr.fhir.codec import Resource, decode
from ehr.fhir.elements import Element, elements, text
from ehr.fhir.references import key_of, target_of
from ehr.gate.store.directory import Directory
from ehr.gate.store.records import RecordStore
from ehr.metadata.ids import in_directory
from ehr.metadata.records import Link, RecordMetadata
from privacy.models import organisation_keys

MOST_NAMES = 4  # of one place or practitioner


class References:
    def __init__(self, record: RecordMetadata, resource: Resource) -> None:
        self.record = record
        self._links = {link.key: link for link in record.links}
        self._contained = {f"#{text(one, 'id')}": one for one in elements(resource, "contained")}

    @cached_property
    def _store(self) -> RecordStore:
        """It fetches all that the record cites in the directory with one statement, and keeps it."""
        store = RecordStore(organisation_keys(), keep=True)
        store.by_id(link.id for link in self._links.values() if link.found)
        return store

    def contained(self, reference: Element) -> Element | None:
        return self._contained.get(key_of(reference) or "")

    def link(self, reference: Element) -> Link | None:
        return self._links.get(key_of(reference) or "")

    def in_directory(self, link: Link | None) -> RecordMetadata | None:
        found = self._store.by_id([link.id]) if link and link.found and in_directory(link.id) else {}
        return next((one.metadata for one in found.values() if not one.metadata.void), None)

    def cited_by(self, entry: RecordMetadata, element: str) -> RecordMetadata | None:
        """Returns the entry of the directory to which this element of another entry refers."""
        [links] = Directory(store=self._store).links([entry])
        return self.in_directory(next((link for link in links if link.element == element), None))

    def content(self, entry: RecordMetadata) -> Resource:
        resource: Resource = decode(self._store.content(self._store.by_id([entry.id])[entry.id]))
        return resource


def searched_for(reference: str) -> str:
    """Returns the identifier in a conditional reference, or else the id. A numeric id may be only a serial number."""
    target = target_of(reference)
    name = target.names[0]
    if "?" in name:
        return name.partition("?")[2]
    return "" if target.id.isdigit() else target.id
