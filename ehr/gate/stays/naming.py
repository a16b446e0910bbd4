"""Turns a record's references to places and practitioners into the handles of wards and accounts."""

from collections.abc import Iterator
from functools import cached_property

from ehr.fhir import stays
from ehr.fhir.codec import Resource, decode
from ehr.fhir.elements import Element, elements, text, texts
from ehr.fhir.references import key_of, target_of
from ehr.gate.store.directory import Directory
from ehr.gate.store.records import RecordStore
from ehr.metadata.ids import in_directory
from ehr.metadata.records import Link, RecordMetadata
from ehr.provisions.codes import RECIPIENT
from policies.engine.events import STAFF_NUMBER, WARD
from policies.wards.wards import WardFinder, staff_number_of, ward_id
from privacy.models import organisation_keys

_LEVELS = 6  # of places within places: a bed, a room, a ward, a wing, a building, a site
_MOST_NAMES = 4  # of one place or practitioner

Place = tuple[Element, list[str]]  # what says what kind of place it is, and its names


class Naming:
    """For the references of one record."""

    def __init__(self, record: RecordMetadata, resource: Resource) -> None:
        self._links = {link.key: link for link in record.links}
        self._contained = {f"#{text(one, 'id')}": one for one in elements(resource, "contained")}

    @cached_property
    def _store(self) -> RecordStore:
        """It fetches all that the record cites in the directory with one statement, and keeps it."""
        store = RecordStore(organisation_keys(), keep=True)
        store.by_id(link.id for link in self._links.values() if link.found)
        return store

    @cached_property
    def _wards(self) -> WardFinder:
        return WardFinder()

    def wards(self, entry: Element, *, only_known: bool = False) -> list[str]:
        """For an entry of an Encounter's `location`: the nearest ward that the place is, or is a part of.

        If that is no ward yet, each of its names is taken for a code, so that the stay counts once the ward is added.
        """
        places = [place for place in self._places(entry) if stays.could_be_ward(place[0]) and place[1]]
        for index, (kind, _) in enumerate(places):
            if stays.is_ward(kind):  # what lies within it is no ward, whatever it is called
                places = places[index : index + 1]
                break
        if known := next((id_ for _, names in places for name in names if (id_ := self._wards.find(name))), ""):
            return [WARD + known]
        return [] if only_known else [WARD + ward_id(name) for _, names in places[:1] for name in names[:_MOST_NAMES]]

    def _places(self, entry: Element) -> Iterator[Place]:
        """From the place itself outwards."""
        reference = next(iter(elements(entry, "location")), {})
        key, given = key_of(reference) or "", texts(reference, "identifier.value")
        if contained := self._contained.get(key):
            yield contained, stays.names_of_place(contained)
            return
        record = self._record(link := self._links.get(key))
        if record is None or record.type != "Location":
            searched = [_searched_for(link.means)] if link else []
            yield entry, list(dict.fromkeys(filter(None, [*given, *searched, text(reference, "display")])))
            return
        for _ in range(_LEVELS):
            location = decode(self._store.content(self._store.by_id([record.id])[record.id]))
            yield location, list(dict.fromkeys(stays.names_of_place(location)))
            if (record := self._cited(record, "partOf")) is None:
                return

    def practitioner(self, reference: Element) -> set[str]:
        """The handles by which that person's account is known, whether it has been opened yet or not."""
        if text(reference, "identifier.system") == RECIPIENT:
            handle = text(reference, "identifier.value")
            return {handle} if handle.startswith("user:") and handle[5:].isalnum() and len(handle) <= 37 else set()
        key = key_of(reference) or ""
        if contained := self._contained.get(key):
            is_person = contained.get("resourceType") == "Practitioner"
            return _numbers(texts(contained, "identifier.value")) if is_person else set()
        record = self._record(link := self._links.get(key))
        if record and record.type == "PractitionerRole":
            record = self._cited(record, "practitioner")
        if record and record.type == "Practitioner":
            return handles_of(record)
        if link is None or link.found or link.type != "Practitioner":
            return set()
        # The directory does not have them yet.
        names = texts(reference, "identifier.value") or [_searched_for(link.means)]
        return _numbers(names) | ({f"group:{link.id}"} if link.id else set())

    def _record(self, link: Link | None) -> RecordMetadata | None:
        found = self._store.by_id([link.id]) if link and link.found and in_directory(link.id) else {}
        return next((one.metadata for one in found.values() if not one.metadata.void), None)

    def _cited(self, record: RecordMetadata, element: str) -> RecordMetadata | None:
        [links] = Directory(store=self._store).links([record])
        return self._record(next((link for link in links if link.element == element), None))


def handles_of(practitioner: RecordMetadata) -> set[str]:
    """An account is linked to this very record of the directory, or has one of its numbers from any source."""
    values = [token.rpartition("|")[2] for token in practitioner.identifiers]
    # A server's own serial number can be someone else's staff number.
    own_id = [] if values and practitioner.key.isdigit() else [practitioner.key]
    return {f"group:{practitioner.id}", *_numbers([*own_id, *values])}


def _searched_for(reference: str) -> str:
    """The identifier that a conditional reference gives. An id alone says too little: it may be a serial number."""
    target = target_of(reference)
    name = target.names[0]
    if "?" in name:
        return name.partition("?")[2].rpartition("|")[2]
    return "" if target.id.isdigit() else target.id


def _numbers(codes: list[str]) -> set[str]:
    return {STAFF_NUMBER + number for code in codes[:_MOST_NAMES] if (number := staff_number_of(code))}
