"""The tabs of a chart. A view fetches a section's types through the gate, calls its presenter and renders."""

from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass

from wardkey.portal.present import lists
from wardkey.portal.present.chart import Chart
from wardkey.portal.present.claims import claims
from wardkey.portal.present.details import PEOPLE, details
from wardkey.portal.present.listing import Query
from wardkey.portal.present.lists import CLAIMS, MEDICINES, PLANS, SUPPLIES
from wardkey.portal.present.notes import NOTES, notes
from wardkey.portal.present.results import results
from wardkey.portal.present.summary import summary


@dataclass(frozen=True, slots=True)
class Section:
    slug: str
    label: str
    subjects: tuple[str, ...]  # the tab is offered to whoever may read any of these
    types: frozenset[str]  # what to fetch
    present: Callable[[Chart, Query], object]
    template: str


@dataclass(frozen=True, slots=True)
class Tab:
    label: str
    url: str
    current: bool


def _section(
    slug: str,
    label: str,
    present: Callable[[Chart, Query], object],
    subjects: tuple[str, ...],
    *,
    cites: Iterable[str] = (),
    template: str = "listing",
) -> Section:
    return Section(slug, label, subjects, frozenset(subjects).union(cites), present, f"chart/{template}.html")


_SUMMARISED = ("AllergyIntolerance", "Condition", "Observation", *MEDICINES)
_WITH_CARE = lists.CARE | {"Condition"}

SECTIONS = {
    section.slug: section
    for section in (
        _section("summary", "Summary", summary, _SUMMARISED, cites=("Encounter", "Medication"), template="summary"),
        _section("problems", "Problems", lists.problems, ("Condition", "AllergyIntolerance")),
        _section("medicines", "Medicines", lists.medicines, (*MEDICINES, *SUPPLIES), cites=("Condition", "Medication")),
        _section("results", "Results", results, ("Observation", "DiagnosticReport"), template="results"),
        _section("encounters", "Encounters", lists.encounters, ("Encounter",), cites=("Condition",)),
        _section("notes", "Notes", notes, NOTES, template="notes"),
        _section("care", "Procedures and care", lists.care, ("Procedure", "Immunization", *PLANS), cites=_WITH_CARE),
        _section("claims", "Claims", claims, CLAIMS, cites=("Condition", "Coverage"), template="claims"),
        _section("details", "Details", details, PEOPLE, template="details"),
        _section("coverage", "Coverage", lists.coverage, ("Coverage",)),
    )
}


def listed_under(name: str) -> Section:
    """The tab that lists records of this type."""
    listing = (one for one in reversed(SECTIONS.values()) if name in one.subjects)
    return next(listing, SECTIONS["care"])


def offered(readable: Container[str]) -> list[Section]:
    """The sections for a reader of those types. The first is where their chart opens."""
    return [section for section in SECTIONS.values() if any(name in readable for name in section.subjects)]
