"""Gives a page about a patient its banner, tabs and notices, from the same logged read as its content.

opened, visits = browse_chart(request, patient, ["Encounter"], lambda chart: chart.open(chart.listed("Encounter")[:5]))
return opened.render("area/page.html", {"visits": visits})
"""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import reverse
from django.utils.timezone import localdate

from ehr import gate
from ehr.fhir.codec import Resource
from ehr.gate.queries.browsing import LazyChart
from ehr.gate.source_lookups import survivors
from ehr.redaction.obligations import NOTICE, has_notice
from ehr.workflows.duplicates import merged_into
from policies.ledger import Permissions
from wardkey.portal import navigation
from wardkey.portal.present.banner import BANNER_TYPES, banner
from wardkey.portal.present.chart import Chart
from wardkey.portal.present.sections import Tab, offered
from wardkey.portal.viewer import viewer_of
from wardkey.portal.workflows.offers import linked_charts

_T = TypeVar("_T")


@dataclass(frozen=True, slots=True)
class OpenChart:
    request: HttpRequest
    release: gate.Release
    chart: Chart

    def context(self, tab: str = "") -> dict[str, Any]:
        """`tab` is the label of the current tab, where the page's address does not lie under that tab's."""
        release, permissions = self.release, self.release.permissions
        chart_url = reverse("chart", args=[release.patient])
        own = [(section.label, f"{chart_url}{section.slug}/") for section in offered(release.readable)]
        tabs, actions = self._links(permissions, navigation.CHART_TABS, navigation.CHART_ACTIONS)
        if survivor := merged_into(permissions):  # a retired chart takes no more records
            actions = [(label, url) for label, url in actions if url != reverse("add", args=[release.patient])]
        return {
            "patient_id": release.patient,
            "chart_url": chart_url,
            "banner": banner(self.chart),
            "tabs": [Tab(label, url, label == tab or self.request.path.startswith(url)) for label, url in own + tabs],
            "chart_actions": actions,
            "has_linked_charts": bool(linked := linked_charts(permissions)),
            "merged_into": survivor,
            "all_are_merged_here": bool(linked) and _are_merged(linked, into=release.patient),
            "legal_notice": NOTICE["display"] if any(map(has_notice, self.chart.resources)) else "",
            "restricted": release.restricted,
            "emergency_until": release.emergency_until,
        }

    def render(
        self, template: str, context: Mapping[str, Any] | None = None, *, tab: str = "", status: int = 200
    ) -> HttpResponse:
        return render(self.request, template, {**self.context(tab), **(context or {})}, status=status)

    def _links(self, permissions: Permissions, *tables: Iterable[navigation.ChartLink]) -> list[list[tuple[str, str]]]:
        viewer, patient = viewer_of(self.request), self.release.patient
        return [
            [
                (link.label, reverse(link.route, kwargs={"patient": patient}))
                for link in table
                if link.offered(viewer) and link.needs[1] in permissions.verdicts(link.needs[0]).kinds
            ]
            for table in tables
        ]


def _are_merged(charts: Collection[str], *, into: str) -> bool:
    merged = survivors(charts)
    return all(merged.get(chart) == into for chart in charts)


def open_chart(request: HttpRequest, patient: str, types: Collection[str] = ()) -> OpenChart:
    """Opens the banner's records, and every record of `types`. Raises `Refused`."""
    return browse_chart(request, patient, types, lambda chart: chart.of(*types))[0]


def browse_chart(
    request: HttpRequest, patient: str, types: Collection[str] | None, present: Callable[[Chart], _T]
) -> tuple[OpenChart, _T]:
    """Opens the banner's records and those that `present` picks. It may run twice, so it must change nothing."""
    today = localdate()

    def look(lazy: LazyChart) -> tuple[_T, Collection[Resource]]:
        chart = Chart((), readable=lazy.readable, today=today, lazy=lazy)
        chart.of(*BANNER_TYPES)
        return present(chart), chart.resources

    wanted = None if types is None else BANNER_TYPES.union(types)
    release, (content, resources) = gate.read(viewer_of(request).actor, gate.Browse(patient, wanted, look))
    return OpenChart(request, release, Chart(resources, readable=release.readable, today=today)), content
