"""The three operations that a source can deliver: store a record, delete one, and merge two patients."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import NamedTuple

from ehr.fhir.codec import Resource
from ehr.fhir.references import identifiers_of, names_of, target_of
from ehr.metadata.submissions import Place, Revise

_NOWHERE = Place()


@dataclass(slots=True, eq=False)
class Put:
    """A new record, or a new version. It cites others as Type/id, by their ids in the source."""

    resource: Resource
    _: KW_ONLY
    key: str = ""  # its id in the source, if that is not the resource's
    revise: Revise | None = None  # for a partial update: used in place of the resource, if the record is stored
    withdrawn: bool = False  # the source has deleted it
    as_of: int | None = None  # when the source last changed it, if that differs from the delivery's time
    movable: bool = True  # whether the same id in another patient's chart is this very record
    place: Place = _NOWHERE
    # These are set for an entry in a file:
    url: str = ""
    neighbours: Mapping[str, str] = field(default_factory=dict)  # the Type/key that each of its references means
    condition: str = ""  # a search by identifier. The record that matches is this one, whatever its id.
    if_absent: bool = False  # a record that matches the condition stays as it is, unless it has the resource's own id
    derived: bool = False  # it was converted from a format that says less than FHIR
    repeated: bool = False  # the import holds this identity more than once

    def __post_init__(self) -> None:
        self.key = self.key or self.resource["id"]

    @property
    def type(self) -> str:
        name: str = self.resource["resourceType"]
        return name

    @property
    def is_bare_deletion(self) -> bool:
        return self.withdrawn and self.resource.keys() <= {"resourceType", "id"}

    @property
    def names(self) -> list[str]:
        return names_of(self.type, self.key, self.url, identifiers_of(self.resource))

    def meaning(self, reference: str) -> str:
        return self.neighbours.get(reference, reference)


class Delete(NamedTuple):
    """The record leaves its chart, which keeps its history."""

    reference: str  # Type/id
    place: Place = _NOWHERE

    def as_put(self) -> Put:
        name, key, _ = target_of(self.reference)
        return Put({"resourceType": name}, key=key, withdrawn=True, place=self.place)


class Merge(NamedTuple):
    """Two Patient ids are one person's. If the survivor has no chart yet, the old one's chart takes its id."""

    old: str
    survivor: str
    place: Place = _NOWHERE
    is_late: bool = False  # the source has since merged the same two again, so this must not reverse that
    old_source: str = ""  # the source that gave the old id, if it is another one. Both charts must then exist.


Operation = Put | Delete | Merge


class Rejection(NamedTuple):
    operation: Put | Merge
    reason: str  # quotes no patient data
