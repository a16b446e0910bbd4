"""Finds the visits, records and authors that a consent can name, in the reader's own view of the chart."""

from collections.abc import Callable, Collection, Iterable, Sequence
from operator import itemgetter
from textwrap import shorten
from typing import Any, TypeVar

from django.core.paginator import Page
from django.utils.timezone import localdate

from ehr import gate
from ehr.consent.phrases import plural
from ehr.fhir.codec import Resource
from ehr.fhir.identifiers import folded
from ehr.gate.queries.browsing import LazyChart
from ehr.metadata.columns import PRACTITIONERS, TIME, WORDS
from ehr.metadata.keywords import matching
from wardkey.portal.consent.opening import Privacy
from wardkey.portal.picker import Choice, ChoiceList, Source, page_of
from wardkey.portal.present.chart import Chart, key, kind
from wardkey.portal.present.modifiers import with_cautions
from wardkey.portal.present.values import answer, name_of
from wardkey.portal.present.wording import joined

_T = TypeVar("_T")
RECORD_TYPES = (
    "Condition", "MedicationRequest", "Observation", "DiagnosticReport", "Procedure", "Immunization",
    "DocumentReference", "Claim",
)  # fmt: skip
_ALSO_CALLED = {"Condition": "diagnosis", "MedicationRequest": "medicines medications drugs", "Claim": "bills"}


def records(privacy: Privacy, types: Collection[str]) -> Source | None:
    """Returns a source for a picker, or None if the reader may see no record of these types."""
    readable = privacy.opened.release.readable.intersection(types)
    return _Records(privacy, readable) if readable else None


def named(privacy: Privacy, references: Collection[str]) -> list[Choice]:
    """Those of these records and practitioners that the reader may see."""
    chart = privacy.opened.chart
    found = [_choice_of(chart, one) for one in chart.resources if key(one) in references]
    closed = {*references} - {one.value for one in found}
    wanted = [(name, id_) for name, _, id_ in (one.partition("/") for one in closed)]
    if types := privacy.opened.release.readable.intersection(name for name, _ in wanted):
        found += _browse(privacy, types, lambda lazy: _choices(lazy, wanted))
    if ids := [id_ for name, id_ in wanted if name == "Practitioner"]:
        people = gate.read(privacy.actor, gate.Directory(["Practitioner"], ids=ids)).resources
        found += [Choice(key(one), name_of(one)) for one in people if name_of(one)]
    return found


def practitioners(privacy: Privacy) -> ChoiceList:
    """The directory's practitioners whom the records cite."""
    types = {"Patient", "AllergyIntolerance", "Consent", "Encounter", *RECORD_TYPES}

    def cited(lazy: LazyChart) -> set[str]:
        return set[str]().union(*set(map(itemgetter(2), lazy.rows(types, PRACTITIONERS))))

    def choices(value: str) -> list[Choice]:
        if value and not value.startswith("Practitioner/"):
            return []
        return named(privacy, [one for one in _browse(privacy, types, cited) if value in ("", one)])

    return choices


class _Records(Source):
    """Newest first. Only the records on the page are opened."""

    def __init__(self, privacy: Privacy, types: Collection[str]) -> None:
        super().__init__()
        self._privacy, self._types = privacy, types

    def search(self, words: Sequence[str], page: str) -> Page[Choice]:
        def present(lazy: LazyChart) -> Page[Choice]:
            found: list[tuple[Any, ...]] = []
            for name in sorted(self._types):
                # A word such as "prescription" matches every record of its kind.
                own = folded(f"{kind(name)} {plural(name)} {_ALSO_CALLED.get(name, '')}")
                if rest := [word for word in words if not any(one.startswith(word) for one in own)]:
                    matches = matching(rest)
                    found += (row for row in lazy.rows([name], TIME, WORDS) if matches(row[3]))
                else:
                    found += lazy.rows([name], TIME)
            found.sort(key=itemgetter(2), reverse=True)
            listed: Page[Any] = page_of(found, page)
            listed.object_list = _choices(lazy, (row[:2] for row in listed))
            return listed

        return _browse(self._privacy, self._types, present)

    def _choice(self, value: str) -> Choice | None:
        found = named(self._privacy, [value]) if value.partition("/")[0] in self._types else []
        return next((one for one in found if one.value == value), None)


def _browse(privacy: Privacy, types: Collection[str], present: Callable[[LazyChart], _T]) -> _T:
    return gate.read(privacy.actor, gate.Browse(privacy.patient, types, present))[1]


def _choices(lazy: LazyChart, wanted: Iterable[tuple[str, str]]) -> list[Choice]:
    chart = Chart((), readable=lazy.readable, today=localdate(), lazy=lazy)
    return [_choice_of(chart, one) for one in chart.fetch(wanted)]


def _choice_of(chart: Chart, resource: Resource) -> Choice:
    entry = chart.entry(resource)
    title = with_cautions(entry.title, resource)
    sort = "" if resource["resourceType"] == "Encounter" else entry.kind
    note = joined(sort, entry.void, entry.when.time, shorten(answer(resource), 60, placeholder="…"))
    return Choice(key(resource), f"{title}, {entry.when}" if entry.when else title, note)
