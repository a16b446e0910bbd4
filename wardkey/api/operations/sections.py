"""Chooses the records in each section of a patient summary, by the same rules and wording as the portal's chart."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from ehr.fhir.clinical.denials import denied_by
from ehr.fhir.codec import Resource
from ehr.fhir.elements import first
from ehr.metadata.summaries import ListSummary
from wardkey.portal.present import layouts
from wardkey.portal.present.chart import Chart, ListItem
from wardkey.portal.present.listing import Layout, Table
from wardkey.portal.present.observations.series import LABORATORY, OTHER, SURVEYS, VITALS, by_kind, flagged, ranked
from wardkey.portal.present.status import stands
from wardkey.portal.present.tabs.lists import MEDICINES, is_taken

MOST_LISTED = 100  # in a section that is not required. Those that are required are never cut short.
_NEVER_DONE = ("not-done", "preparation")
_SAYS_NONE = re.compile(r"\W*(no|nil|none) (known|current)\b", re.IGNORECASE)


@dataclass(frozen=True)
class Heading:
    title: str
    loinc: str
    types: tuple[str, ...]
    layout: Layout
    required: bool = False


@dataclass(frozen=True)
class Section:
    heading: Heading
    records: list[Resource]
    table: Table
    more: int  # that the reader may see, and that were left out for length
    is_whole: bool  # whether the rules withhold no such record from this reader


PROBLEMS = Heading("Problems", "11450-4", ("Condition",), layouts.PROBLEM, required=True)
ALLERGIES = Heading("Allergies and intolerances", "48765-2", ("AllergyIntolerance",), layouts.ALLERGY, required=True)
MEDICATIONS = Heading("Medicines", "10160-0", MEDICINES, layouts.MEDICINE, required=True)
ALERTS = Heading("Alerts", "104605-1", ("Flag",), layouts.OTHER)
IMMUNIZATIONS = Heading("Immunizations", "11369-6", ("Immunization",), layouts.IMMUNIZATION)
RESULTS = Heading("Latest results", "30954-2", ("Observation",), layouts.RESULT)
PROCEDURES = Heading("Procedures", "47519-4", ("Procedure",), layouts.PROCEDURE)
DEVICES = Heading("Medical devices", "46264-8", ("Device",), layouts.OTHER)
VITAL_SIGNS = Heading("Latest vital signs", "8716-3", ("Observation",), layouts.RESULT)
PAST_PROBLEMS = Heading("Past problems", "11348-0", ("Condition",), layouts.PROBLEM)
SOCIAL_HISTORY = Heading("Social history", "29762-2", ("Observation",), layouts.RESULT)
PLANS = Heading("Plan of care", "18776-5", ("CarePlan",), layouts.PLAN)

# All that a summary reads.
TYPES = frozenset(
    {"Patient", "Condition", "AllergyIntolerance", *MEDICINES, "Medication", "Flag", "Immunization", "Observation"}
    | {"Procedure", "Device", "CarePlan"}
)


def sections_of(chart: Chart, is_whole: Callable[[Sequence[str]], bool]) -> list[Section]:
    """Returns the sections. `is_whole` says whether the reader is sure to see every record of some types."""
    sections = []
    for heading, items in _listed(chart):
        shown, whole = items if heading.required else items[:MOST_LISTED], is_whole(heading.types)
        # "No known allergy" is no fact for a reader from whom an allergy may be withheld.
        records = [
            one for one in chart.open(shown) if not says_none(chart, one) or (whole and not chart.is_contradicted(one))
        ]
        if records or heading.required:
            table = heading.layout.table(chart, heading.title, records)
            sections.append(Section(heading, records, table, len(items) - len(shown), whole))
    return sections


def says_none(chart: Chart, record: Resource) -> bool:
    """Whether the record only says that there is nothing, as "No known allergy" does, by its code or in words."""
    if denied_by(record):
        return True
    is_listed = record["resourceType"] in (*PROBLEMS.types, *ALLERGIES.types, *MEDICINES)
    return is_listed and not first(record, "reaction") and bool(_SAYS_NONE.match(chart.entry(record).title))


def _listed(chart: Chart) -> Iterator[tuple[Heading, list[ListItem]]]:
    def those(heading: Heading, keep: Callable[[ListSummary], bool]) -> tuple[Heading, list[ListItem]]:
        return heading, [one for one in chart.listed(*heading.types) if keep(one.summary)]

    def happened(summary: ListSummary) -> bool:
        return not summary.struck and summary.state not in _NEVER_DONE

    kinds = by_kind(chart.listed("Observation"))
    tests = kinds[LABORATORY] + [series for series in flagged(chart, kinds) if series.kind == OTHER]
    yield those(PROBLEMS, stands)
    yield those(ALLERGIES, stands)
    yield those(MEDICATIONS, is_taken)
    yield those(ALERTS, stands)
    yield those(IMMUNIZATIONS, happened)
    yield RESULTS, [series.latest for series in ranked(chart, tests)]
    yield those(PROCEDURES, happened)
    yield those(DEVICES, stands)
    yield VITAL_SIGNS, [series.latest for series in ranked(chart, kinds[VITALS])]
    yield those(PAST_PROBLEMS, lambda summary: not stands(summary) and not summary.struck)
    yield SOCIAL_HISTORY, [one.latest for one in kinds[SURVEYS] if one.latest.summary.group == "social-history"]
    yield those(PLANS, is_taken)
