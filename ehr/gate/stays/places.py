"""Turns an Encounter's locations into the handles of wards."""

from collections.abc import Iterator
from functools import cached_property

from ehr.fhir import stays
from ehr.fhir.elements import Element, elements, text, texts
from ehr.gate.stays.references import MOST_NAMES, References, searched_for
from policies.engine.events import WARD
from policies.wards.wards import WardFinder, ward_id

_LEVELS = 6  # of places within places: a bed, a room, a ward, a wing, a building, a site

Place = tuple[Element, list[str]]  # the element that says what kind of place it is, and its names


class Places:
    """Finds the wards that one Encounter names."""

    def __init__(self, references: References) -> None:
        self._references = references

    @cached_property
    def _wards(self) -> WardFinder:
        return WardFinder()

    def wards(self, entry: Element, *, only_known: bool = False) -> list[str]:
        """Returns the nearest ward that an entry of `location` is, or is a part of.

        If that is no ward yet, each of its names is taken for a code, so that the stay counts once the ward is added.
        """
        places = [place for place in self._outwards(entry) if stays.could_be_ward(place[0]) and place[1]]
        for index, (kind, _) in enumerate(places):
            if stays.is_ward(kind):  # a place within a ward is no ward, whatever it is called
                places = places[index : index + 1]
                break
        if known := next((id_ for _, names in places for name in names if (id_ := self._wards.find(name))), ""):
            return [WARD + known]
        return [] if only_known else [WARD + ward_id(name) for _, names in places[:1] for name in names[:MOST_NAMES]]

    def _outwards(self, entry: Element) -> Iterator[Place]:
        """Yields the place itself, and then each place that it is a part of."""
        references, reference = self._references, next(iter(elements(entry, "location")), {})
        if contained := references.contained(reference):
            yield contained, stays.names_of_place(contained)
            return
        record = references.in_directory(link := references.link(reference))
        if record is None or record.type != "Location":
            searched = [searched_for(link.means).rpartition("|")[2]] if link else []
            names = [*texts(reference, "identifier.value"), *searched, text(reference, "display")]
            yield entry, list(dict.fromkeys(filter(None, names)))
            return
        for _ in range(_LEVELS):
            location = references.content(record)
            yield location, list(dict.fromkeys(stays.names_of_place(location)))
            if (record := references.cited_by(record, "partOf")) is None:
                return
