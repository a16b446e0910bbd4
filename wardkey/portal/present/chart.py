"""The records released for one page, indexed so that references read as names."""

import re
from collections.abc import Container, Iterable
from dataclasses import dataclass
from datetime import date
from typing import Any

from ehr.fhir.codec import Resource
from wardkey.portal.present import status
from wardkey.portal.present.dates import When, when
from wardkey.portal.present.fields import concept, concepts, each, first, joined, text, without_tag, words
from wardkey.portal.present.status import Badge
from wardkey.portal.present.values import name_of

_REFERENCE = re.compile(r"[A-Z][A-Za-z]+/\w[\w.-]*", re.ASCII)
_NAMED = {"Patient", "Practitioner", "RelatedPerson", "Person", "Organization", "Location"}
_TITLES = ("code", "vaccineCode", "medicationCodeableConcept", "suppliedItem.itemCodeableConcept", "description")
_DATES = (
    *("effectiveDateTime", "effectivePeriod", "effectiveInstant", "onsetDateTime", "onsetPeriod"),
    *("performedDateTime", "performedPeriod", "occurrenceDateTime", "occurrencePeriod", "authoredOn"),
    *("whenHandedOver", "billablePeriod", "period", "date", "dateTime", "started", "start", "startDate"),
    *("recordedDate", "recorded", "dateAsserted", "authored", "issued", "created"),
)
_KINDS = {
    "AllergyIntolerance": "Allergy",
    "Condition": "Problem",
    "DiagnosticReport": "Report",
    "DocumentReference": "Note",
    "MedicationRequest": "Prescription",
    "Observation": "Result",
}


@dataclass(frozen=True, slots=True)
class Entry:
    """What every list says of a record. `path` follows the chart's URL, and is empty if the record has no page."""

    path: str
    kind: str
    title: str
    when: When
    badges: tuple[Badge, ...]
    labels: tuple[Badge, ...]
    void: str


def kind(resource_type: str) -> str:
    return _KINDS.get(resource_type) or words(resource_type) or "Record"


def key(resource: Resource) -> str:
    return f"{text(resource, 'resourceType')}/{text(resource, 'id')}"


def path(resource: Resource) -> str:
    return f"records/{key(resource)}/" if _REFERENCE.fullmatch(key(resource)) else ""


def dated(resource: Resource) -> When:
    return when(resource, *(at for at in _DATES if at in resource), "context.period")


def newest_first(resources: Iterable[Resource]) -> list[Resource]:
    return sorted(resources, key=lambda resource: dated(resource).seconds, reverse=True)


class Chart:
    """`readable` holds the types that the reader may see, which is how "none" is told from "not shown"."""

    def __init__(self, resources: Iterable[Resource], *, readable: Container[str], today: date) -> None:
        self.resources = tuple(resources)
        self.readable = readable
        self.today = today
        self._by_type: dict[str, list[Resource]] = {}
        for resource in self.resources:
            self._by_type.setdefault(text(resource, "resourceType"), []).append(resource)
        self._by_key = {key(resource): resource for resource in self.resources}

    def of(self, *types: str) -> list[Resource]:
        """The records of those types, newest first."""
        return newest_first(resource for name in types for resource in self._by_type.get(name, ()))

    def resolve(self, reference: Any, within: Resource) -> Resource | None:
        target = text(reference, "reference")
        if target.startswith("#"):
            contained = (item for item in each(within, "contained") if isinstance(item, dict))
            return next((item for item in contained if text(item, "id") == target[1:]), None)
        return self._by_key.get(target)

    def name(self, reference: Any, within: Resource) -> str:
        """What a reference points to, or nothing if that was not released."""
        target = self.resolve(reference, within)
        name = without_tag(text(reference, "display")) or (_own_title(target) if target else "")
        reason = status.void(target) if target else ""
        return f"{name} ({reason.lower()})" if name and reason else name

    def names(self, resource: Resource, *paths: str) -> str:
        return joined(*(self.name(item, resource) for at in paths for item in each(resource, at)), by=", ")

    def reasons(self, resource: Resource) -> str:
        return joined(*concepts(resource, "reasonCode"), self.names(resource, "reasonReference", "addresses"), by=", ")

    def entry(self, resource: Resource) -> Entry:
        name = kind(text(resource, "resourceType"))
        return Entry(
            path=path(resource),
            kind=name,
            title=self.name(first(resource, "medicationReference"), resource) or _own_title(resource) or name,
            when=dated(resource),
            badges=status.badges(resource),
            labels=status.labels(resource),
            void=status.void(resource),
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
