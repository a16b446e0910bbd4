"""Clinical notes, each shown once."""

from collections.abc import Sequence
from dataclasses import dataclass

from django.core.paginator import Page

from ehr.fhir.codec import Resource
from ehr.fhir.elements import first, text, texts
from ehr.fhir.modifiers import unknown_modifiers
from wardkey.portal.present import status
from wardkey.portal.present.attachments import Attachment, attachments
from wardkey.portal.present.chart import Chart, RecordLine
from wardkey.portal.present.listing import Query, paged
from wardkey.portal.present.wording import joined

NOTES = ("DocumentReference", "DiagnosticReport")
NOTES_PER_PAGE = 15


@dataclass(frozen=True, slots=True)
class Note:
    entry: RecordLine
    byline: str
    attachments: tuple[Attachment, ...]


@dataclass(frozen=True)
class Notes:
    notes: tuple[Note, ...]
    page: "Page[Resource]"


def without_copies(resources: Sequence[Resource]) -> list[Resource]:
    """Drops each report that only repeats a document of the same encounter and standing."""
    documents = {
        (text(item, "context.encounter.reference"), status.void(item), data)
        for item in resources
        if text(item, "resourceType") == "DocumentReference"
        for data in texts(item, "content.attachment.data")
    }

    def is_copy(report: Resource) -> bool:
        forms = texts(report, "presentedForm.data")
        held = {(text(report, "encounter.reference"), status.void(report), data) for data in forms}
        repeats = bool(held) and held <= documents and not first(report, "result", "conclusion")
        return repeats and not unknown_modifiers(report)

    return [item for item in resources if not is_copy(item)]


def notes(chart: Chart, query: Query) -> Notes:
    written = [
        item
        for item in without_copies(chart.of(*NOTES))
        if text(item, "resourceType") == "DocumentReference" or first(item, "presentedForm")
    ]
    page = paged(written, query, NOTES_PER_PAGE)
    return Notes(tuple(_note(chart, item) for item in page.object_list), page)


def _note(chart: Chart, resource: Resource) -> Note:
    byline = joined(chart.names(resource, "author", "performer"), chart.names(resource, "custodian"))
    return Note(chart.entry(resource), byline, attachments(resource))
