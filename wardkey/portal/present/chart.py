"""The records of one page, indexed so that references read as names."""

import re
from collections.abc import Collection, Container, Iterable
from dataclasses import dataclass
from datetime import date
from operator import itemgetter
from typing import Any, NamedTuple

from ehr.fhir.codec import Resource
from ehr.fhir.dates import date_elements
from ehr.fhir.elements import first, text, values
from ehr.fhir.references import references_in
from ehr.gate.queries.browsing import LazyChart
from ehr.metadata.columns import SUMMARY, TIME
from ehr.metadata.summaries import ListSummary, summary_of
from wardkey.portal.present import modifiers, status
from wardkey.portal.present.dates import When, when
from wardkey.portal.present.status import Badge
from wardkey.portal.present.values import name_of
from wardkey.portal.present.wording import concept, concepts, joined, without_tag, words

_REFERENCE = re.compile(r"[A-Z][A-Za-z]+/\w[\w.-]*", re.ASCII)
_NAMED = {"Patient", "Practitioner", "RelatedPerson", "Person", "Organization", "Location"}
_TITLES = ("code", "vaccineCode", "medicationCodeableConcept", "suppliedItem.itemCodeableConcept", "description")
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


class ListItem(NamedTuple):
    """A record's place in a list, which is known without opening it."""

    type: str
    id: str
    seconds: float
    summary: ListSummary
    resource: Resource | None = None  # if it is open already

    @classmethod
    def of(cls, resource: Resource) -> "ListItem":
        name, id_ = text(resource, "resourceType"), text(resource, "id")
        return cls(name, id_, dated(resource).seconds, summary_of(resource), resource)


def kind(resource_type: str) -> str:
    return _KINDS.get(resource_type) or words(resource_type) or "Record"


def key(resource: Resource) -> str:
    return f"{text(resource, 'resourceType')}/{text(resource, 'id')}"


def path(resource: Resource) -> str:
    return f"records/{key(resource)}/" if _REFERENCE.fullmatch(key(resource)) else ""


def dated(resource: Resource) -> When:
    """A note that has no date of its own is shown with that of its visit."""
    return when(resource, *date_elements(resource), "context.period")


def newest_first(resources: Iterable[Resource]) -> list[Resource]:
    return sorted(resources, key=lambda resource: dated(resource).seconds, reverse=True)


class Chart:
    """`readable` holds the types that the reader may see, which is how "none" is told from "not shown".

    With a `lazy`, records are opened as they are asked for. `resources` holds only those that it began with.
    """

    def __init__(
        self, resources: Iterable[Resource], *, readable: Container[str], today: date, lazy: LazyChart | None = None
    ) -> None:
        self._lazy = lazy
        self.resources = tuple(resources)
        self.readable = readable
        self.today = today
        self._by_type: dict[str, list[Resource]] = {}
        for resource in self.resources:
            self._by_type.setdefault(text(resource, "resourceType"), []).append(resource)
        self._by_key = {key(resource): resource for resource in self.resources}
        self._followed: set[str] = set()  # references that have been looked for in the lazy chart

    @property
    def types(self) -> Collection[str]:
        return self._lazy.types if self._lazy else self._by_type.keys()

    def of(self, *types: str) -> list[Resource]:
        """Opens the records of those types, newest first."""
        if self._lazy:
            return newest_first(self.fetch(row[:2] for row in self._lazy.rows(types, TIME)))
        return newest_first(resource for name in types for resource in self._by_type.get(name, ()))

    def listed(self, *types: str) -> list[ListItem]:
        """The same, unopened."""
        if not self._lazy:
            return [ListItem.of(resource) for resource in self.of(*types)]
        rows = self._lazy.rows(types, TIME, SUMMARY)
        rows.sort(key=itemgetter(2), reverse=True)
        return [ListItem(*row) for row in rows]

    def open(self, items: Iterable[ListItem | Resource]) -> list[Resource]:
        items = [one.resource or one if isinstance(one, ListItem) else one for one in items]
        self.fetch((one.type, one.id) for one in items if isinstance(one, ListItem))
        return [self._by_key[f"{one.type}/{one.id}"] if isinstance(one, ListItem) else one for one in items]

    def citing(self, resource: Resource) -> Iterable[Resource]:
        """At least the records that refer to it."""
        if not self._lazy:
            return self.resources
        return self.fetch(self._lazy.citing(text(resource, "resourceType"), text(resource, "id")))

    def resolve(self, reference: Any, within: Resource) -> Resource | None:
        target = text(reference, "reference")
        if target.startswith("#"):
            contained = (item for item in values(within, "contained") if isinstance(item, dict))
            return next((item for item in contained if text(item, "id") == target[1:]), None)
        if (
            target.partition("/")[0] in self.types
            and self._lazy
            and not (target in self._by_key or target in self._followed)
        ):
            self._follow(target, within)
        return self._by_key.get(target)

    def _follow(self, target: str, within: Resource) -> None:
        """The other rows of the table will ask for theirs next, so all of that type are fetched at once."""
        name, own = target.partition("/")[0], text(within, "resourceType")
        rows = [within, *(one for one in self._by_key.values() if one["resourceType"] == own)]
        cited = {target} | {to for row in rows for _, to in references_in(row) if to.startswith(f"{name}/")}
        self._followed |= cited
        self.fetch((name, to.partition("/")[2]) for to in cited)

    def fetch(self, wanted: Iterable[tuple[str, str]]) -> list[Resource]:
        return self._keep(self._lazy.open(wanted)) if self._lazy else []

    def _keep(self, resources: list[Resource]) -> list[Resource]:
        self._by_key |= {f"{one['resourceType']}/{one['id']}": one for one in resources}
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

    def entry(self, resource: Resource) -> RecordLine:
        name = kind(text(resource, "resourceType"))
        return RecordLine(
            path=path(resource),
            kind=name,
            title=self.name(first(resource, "medicationReference"), resource) or _own_title(resource) or name,
            when=dated(resource),
            badges=status.badges(resource),
            labels=modifiers.warnings(resource) + status.labels(resource),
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
