"""The columns of a view: those of FHIR's search parameters, and those by which the portal lists records."""

import re
from calendar import month_name
from collections.abc import Callable, Mapping
from datetime import tzinfo
from functools import cache
from math import inf
from typing import Any

from ehr.fhir.codec import Resource
from ehr.fhir.dates import Span, date_elements, record_span
from ehr.fhir.elements import text, values
from ehr.fhir.identifiers import folded
from ehr.fhir.references import references_in
from ehr.fhir.search.columns import Column, Texts, search_columns
from ehr.fhir.types import kind_of
from ehr.metadata.records import RecordMetadata
from ehr.metadata.summaries import ListSummary, summary_of
from policies.engine.terms import Field

TIME, SUMMARY, KIND, REFERENCES = "list:time", "list:summary", "list:kind", "list:references"
WORDS, PRACTITIONERS = "list:words", "list:practitioners"

_NAMING = (
    "title", "code", "vaccineCode", "medicationCodeableConcept", "medicationReference", "contained.code", "description",
    "type", "item.productOrService",
)  # fmt: skip
_MONTH = re.compile(r"\d{4}-(0[1-9]|1[0-2])(?:-0?(\d\d?))?", re.ASCII)


@cache
def columns_of(name: str) -> Mapping[str, Column]:
    return {**search_columns(name), **_LISTS}


def _seconds(span: Span | None) -> float:
    """When it happened. An undated record sorts as the oldest."""
    return next((time / 1000 for time in span or () if time is not None), -inf)


def _references(resource: Resource, zone: tzinfo) -> Texts:
    return tuple(dict.fromkeys(key for _, key in references_in(resource)))


def _words(resource: Resource, zone: tzinfo) -> str:
    """What a person would type to find a record: its names and its date as recorded. A space precedes each word."""
    concepts = (one for path in _NAMING for one in values(resource, path))
    said = [text(one, "text", "coding.display", "display", "coding.code", "") for one in concepts]
    dates = (text(resource, name, f"{name}.start") for name in (*date_elements(resource), "context.period"))
    day = next(filter(None, dates), "")[:10]
    if parts := _MONTH.match(day):
        said += month_name[int(parts[1])], parts[2] or ""
    return " ".join(["", *dict.fromkeys(folded(" ".join([*said, day])))])


def _practitioners(resource: Resource, zone: tzinfo) -> Texts:
    return tuple(key for key in _references(resource, zone) if key.startswith("Practitioner/"))


_LISTS = {
    TIME: Column(float, lambda resource, zone: _seconds(record_span(resource, zone))),
    SUMMARY: Column(ListSummary, lambda resource, _: summary_of(resource)),
    KIND: Column(str, lambda resource, _: kind_of(resource)),
    REFERENCES: Column(Texts, _references),
    WORDS: Column(str, _words),
    PRACTITIONERS: Column(Texts, _practitioners),
}

# A record's metadata gives these cells too, without its content. It is taken from the whole record, so it serves only
# readers who have all of these fields.
FIELDS_FOR_METADATA: frozenset[Field] = frozenset({"unnamed", "notes"})
FROM_METADATA: Mapping[str, Callable[[RecordMetadata], Any]] = {
    TIME: lambda metadata: _seconds(metadata.dates),
    SUMMARY: lambda metadata: metadata.summary,
    KIND: lambda metadata: metadata.kind,
}
