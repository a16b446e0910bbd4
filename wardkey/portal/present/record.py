"""The page of one record. An encounter's page also lists what was done in it."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from ehr.fhir.codec import Resource
from ehr.fhir.elements import text, texts
from wardkey.portal.present import layouts
from wardkey.portal.present.attachments import Attachment, attachments
from wardkey.portal.present.chart import Chart, RecordLine, key, newest_first
from wardkey.portal.present.listing import Group, Listing, Query, listing
from wardkey.portal.present.lists import MEDICINES, SUPPLIES
from wardkey.portal.present.notes import NOTES, without_copies
from wardkey.portal.present.outline import Field, outline

_ENCOUNTER_LINKS = ("encounter", "context", "context.encounter", "item.encounter")
_DONE = (
    ("Notes and reports", layouts.REPORT, NOTES),
    ("Problems", layouts.PROBLEM, ("Condition",)),
    ("Allergies", layouts.ALLERGY, ("AllergyIntolerance",)),
    ("Medicines", layouts.MEDICINE, (*MEDICINES, *SUPPLIES)),
    ("Procedures", layouts.PROCEDURE, ("Procedure",)),
    ("Immunizations", layouts.IMMUNIZATION, ("Immunization",)),
    ("Results", layouts.RESULT, ("Observation",)),
)


@dataclass(frozen=True, slots=True)
class Version:
    number: int
    saved: datetime
    by: str = ""


@dataclass(frozen=True, slots=True)
class Record:
    entry: RecordLine
    fields: tuple[Field, ...]
    attachments: tuple[Attachment, ...]
    contents: Listing | None
    versions: tuple[Version, ...]
    version: int | None
    outdated: bool


def types_for(resource: Resource) -> frozenset[str] | None:
    """The types that the record's page draws on. None is every type, since anything can be done in an encounter."""
    if text(resource, "resourceType") == "Encounter":
        return None
    found: set[str] = set()
    pending: list[Any] = [resource]
    while pending:
        node = pending.pop()
        if isinstance(node, dict):
            found.add(text(node, "reference").partition("/")[0])
            pending.extend(node.values())
        elif isinstance(node, list):
            pending.extend(node)
    return frozenset(name for name in found if name.isalpha())


def record(
    chart: Chart, resource: Resource, query: Query, versions: Sequence[Version] = (), version: int | None = None
) -> Record:
    """`version` is the number of the one given in `resource`, if that is not the latest."""
    ordered = tuple(sorted(versions, key=lambda item: item.number, reverse=True))
    latest = ordered[0].number if ordered else None
    return Record(
        entry=chart.entry(resource),
        fields=outline(chart, resource),
        attachments=attachments(resource),
        contents=_contents(chart, resource, query) if text(resource, "resourceType") == "Encounter" else None,
        versions=ordered,
        version=version or latest,
        outdated=version not in (None, latest),
    )


def _contents(chart: Chart, encounter: Resource, query: Query) -> Listing:
    own = key(encounter)
    linked = (
        item
        for item in chart.citing(encounter)
        if any(own in texts(item, f"{at}.reference") for at in _ENCOUNTER_LINKS)
    )
    done = without_copies(newest_first(linked))
    groups = [
        Group(title, layout, [item for item in done if text(item, "resourceType") in types])
        for title, layout, types in _DONE
    ]
    listed = {name for _, _, types in _DONE for name in types}
    groups.append(Group("Other records", layouts.OTHER, [r for r in done if text(r, "resourceType") not in listed]))
    return listing(chart, query, groups, "No other records to show for this encounter")
