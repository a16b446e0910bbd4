"""The chart as one page sees it: lists of unopened records, the records that it has opened, and their names."""

import re
from collections.abc import Collection, Container, Iterable
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cached_property
from itertools import starmap
from operator import attrgetter
from typing import Any

from msgspec import Struct

from ehr.fhir.clinical.denials import contradicting, denied_by
from ehr.fhir.codec import Resource
from ehr.fhir.dates import date_elements
from ehr.fhir.elements import first, text, values
from ehr.fhir.references import references_in
from ehr.gate.queries.browsing import LazyChart
from ehr.metadata.columns import SUMMARY, TIME
from ehr.metadata.summaries import ListSummary
from wardkey.portal.present import modifiers, status
from wardkey.portal.present.dates import When, when
from wardkey.portal.present.status import Badge
from wardkey.portal.present.values import name_of
from wardkey.portal.present.wording import concept, concepts, joined, without_tag, words

_REFERENCE = re.compile(r"[A-Z][A-Za-z]+/\w[\w.-]*", re.ASCII)
_NAMED = {"Patient", "Practitioner", "RelatedPerson", "Person", "Organization", "Location"}
_TITLES = ("code", "vaccineCode", "medicationCodeableConcept", "suppliedItem.itemCodeableConcept", "description")
_OF_THE_PATIENT = {  # records that can't be older than the patient
    *("AllergyIntolerance", "Condition", "Encounter", "Immunization", "Observation", "Procedure", "DiagnosticReport"),
    *("MedicationRequest", "MedicationStatement", "MedicationDispense", "MedicationAdministration"),
}
_KINDS = {
    "AllergyIntolerance": "Allergy",
    "Condition": "Problem",
    "DiagnosticReport": "Report",
    "DocumentReference": "Note",
    "MedicationRequest": "Prescription",
    "Observation": "Result",
}


@dataclass(frozen=True, slots=True)
class RecordLine:
    """What every list says of a record. `path` follows the chart's URL, and is empty if the record has no page."""

    path: str
    kind: str
    title: str
    when: When
    badges: tuple[Badge, ...]
    labels: tuple[Badge, ...]  # shown beside the title on every page: its modifiers, then its sensitivity
    void: str
    cautions: tuple[str, ...]  # its unknown modifiers in full


class ListItem(Struct, gc=False):
    """A record's place in a list, which is known without opening it."""

    type: str
    id: str
    seconds: float
    summary: ListSummary
    cell: Any = None  # of the further column that the list was asked for


def kind(resource_type: str) -> str:
    return _KINDS.get(resource_type) or words(resource_type) or "Record"


def key(resource: Resource) -> str:
    return f"{text(resource, 'resourceType')}/{text(resource, 'id')}"


def path(resource: Resource) -> str:
    return f"records/{key(resource)}/" if _REFERENCE.fullmatch(key(resource)) else ""


def dated(resource: Resource) -> When:
    """A note that has no date of its own is shown with that of its visit."""
    return when(resource, *date_elements(resource), "context.period")


class Chart:
    """`readable` holds the types that the reader may see, which is how "none" is told from "not shown".

    While the gate's read lasts, `lazy` lists further records and opens them. After it, only the opened ones are known.
    """

    def __init__(
        self, resources: Iterable[Resource], *, readable: Container[str], today: date, lazy: LazyChart | None = None
    ) -> None:
        self._lazy, self.readable, self.today = lazy, readable, today
        self.types: Collection[str] = lazy.types if lazy else ()  # that can be listed and opened
        self._by_key = {key(resource): resource for resource in resources}
        self._followed: set[str] = set()  # references that have been looked for

    @property
    def resources(self) -> Collection[Resource]:
        """Those that are open."""
        return self._by_key.values()

    def listed(self, *types: str, column: str = "", encounter: str = "") -> list[ListItem]:
        """The records of those types, unopened and newest first. With an `encounter`, those that were made in it."""
        columns = filter(None, (TIME, SUMMARY, column))
        rows = self._lazy.rows(types, *columns, encounter=encounter) if self._lazy else ()
        return sorted(starmap(ListItem, rows), key=attrgetter("seconds"), reverse=True)

    def open(self, items: Iterable[ListItem]) -> list[Resource]:
        wanted = [(one.type, one.id) for one in items]
        self.fetch(one for one in wanted if "/".join(one) not in self._by_key)
        return [self._by_key["/".join(one)] for one in wanted]

    def of(self, *types: str) -> list[Resource]:
        """Opens every record of those types, and gives them newest first."""
        self.open(self.listed(*types))
        found = (one for one in self.resources if one.get("resourceType") in types)
        return sorted(found, key=lambda resource: dated(resource).seconds, reverse=True)

    def resolve(self, reference: Any, within: Resource) -> Resource | None:
        target = text(reference, "reference")
        if target.startswith("#"):
            contained = (item for item in values(within, "contained") if isinstance(item, dict))
            return next((item for item in contained if text(item, "id") == target[1:]), None)
        if target.partition("/")[0] in self.types and target not in self._by_key and target not in self._followed:
            self._follow(target, within)
        return self._by_key.get(target)

    def _follow(self, target: str, within: Resource) -> None:
        """Fetches the references of this type from all rows at once, since the other rows will need theirs next."""
        name, own = target.partition("/")[0], text(within, "resourceType")
        rows = [within, *(one for one in self.resources if one["resourceType"] == own)]
        cited = {target} | {to for row in rows for _, to in references_in(row) if to.startswith(f"{name}/")}
        self._followed |= cited
        self.fetch((name, to.partition("/")[2]) for to in cited)

    def fetch(self, wanted: Iterable[tuple[str, str]]) -> list[Resource]:
        """Opens records by type and id. What is missing or withheld is left out."""
        resources = self._lazy.open(wanted) if self._lazy else []
        self._by_key |= {key(one): one for one in resources}
        return resources

    def name(self, reference: Any, within: Resource) -> str:
        """What a reference points to, or nothing if that was not released."""
        target = self.resolve(reference, within)
        name = without_tag(text(reference, "display")) or (_own_title(target) if target else "")
        reason = status.void(target) if target else ""
        name = f"{name} ({reason.lower()})" if name and reason else name
        return modifiers.with_cautions(name, target) if target else name

    def names(self, resource: Resource, *paths: str) -> str:
        return joined(*(self.name(item, resource) for at in paths for item in values(resource, at)), by=", ")

    def reasons(self, resource: Resource) -> str:
        return joined(*concepts(resource, "reasonCode"), self.names(resource, "reasonReference", "addresses"), by=", ")

    def is_contradicted(self, resource: Resource) -> bool:
        """Whether it says that there is nothing, as "No known allergy" does, and an open record says otherwise."""
        if not (denied_by(resource) and status.current(resource)):
            return False
        return any(map(status.current, contradicting(resource, self.resources)))

    @cached_property
    def _born(self) -> float:
        return when(
            next((one for one in self.resources if one.get("resourceType") == "Patient"), None), "birthDate"
        ).seconds

    def _doubts(self, resource: Resource, moment: When) -> tuple[Badge, ...]:
        """Returns a badge for a date that can't be true. It allows one day for a date that has no time zone."""
        name, grace = text(resource, "resourceType"), timedelta(1)
        if name in _OF_THE_PATIENT and moment.on and moment.seconds < self._born - grace.total_seconds():
            return (Badge("Dated before birth", "warning"),)
        if name in ("Observation", "Condition") and moment.on and moment.on > self.today + grace:
            return (Badge("Dated in the future", "warning"),)
        return ()

    def entry(self, resource: Resource) -> RecordLine:
        name, moment = kind(text(resource, "resourceType")), dated(resource)
        return RecordLine(
            path=path(resource),
            kind=name,
            title=self.name(first(resource, "medicationReference"), resource) or _own_title(resource) or name,
            when=moment,
            badges=(Badge("No longer true", "warning"),) if self.is_contradicted(resource) else status.badges(resource),
            labels=modifiers.warnings(resource) + self._doubts(resource, moment) + status.labels(resource),
            void=status.void(resource),
            cautions=modifiers.cautions(resource),
        )


def _own_title(resource: Resource) -> str:
    resource_type = text(resource, "resourceType")
    if resource_type in _NAMED:
        return name_of(resource)
    if resource_type in ("Claim", "ClaimResponse", "ExplanationOfBenefit"):
        return concept(resource, "item.productOrService")
    if resource_type == "Coverage":
        return text(resource, "payor.display") or concept(resource, "type")
    # A care plan's first category is a profile's marker, and its last says what the plan is for.
    category = concepts(resource, "category")[-1:] if resource_type.endswith(("Plan", "Team")) else []
    title = text(resource, "title") or concept(resource, *_TITLES) or text(resource, "name", "deviceName.name")
    return title or joined(*category) or concept(resource, "type", "procedureCode", "relationship")
