"""The home page of the hospital's staff and of insurers: the work that waits for them, oldest first."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import reverse
from django.utils.timezone import localdate

from ehr import gate
from ehr.fhir.claims import Money
from ehr.fhir.elements import text
from ehr.metadata.ids import owner_of
from ehr.metadata.queues import Queue
from ehr.workflows import duplicates, insurer, team
from ehr.workflows.queues.listing import Task, WorkQueue, queues_of
from policies.actors import Actor
from wardkey.portal.patients.forms import SearchForm
from wardkey.portal.patients.naming import identities
from wardkey.portal.present.banner import Identity, identity
from wardkey.portal.present.chart import Chart
from wardkey.portal.present.doses import doses
from wardkey.portal.present.status import Badge
from wardkey.portal.viewer import viewer_of
from wardkey.web.access import page

PER_PAGE = 25


class QueueSection(NamedTuple):
    heading: str
    nothing: str  # the text for an empty queue
    link: Callable[[str, str], str]  # from the patient's id and the record's


class WorkItem(NamedTuple):
    title: str
    url: str
    patient: Identity | None
    since: int
    detail: str = ""
    badges: tuple[Badge, ...] = ()


def _to(route: str) -> Callable[[str, str], str]:
    return lambda patient, record: reverse(route, args=[patient, record])


_SECTIONS: Mapping[Queue, QueueSection] = {
    "declined": QueueSection(
        "Declined by a pharmacy", "No pharmacy has sent a prescription back.", _to("stop-prescription")
    ),
    "encounters": QueueSection(
        "Open encounters",
        "No encounter is open. To open one, find the patient first.",
        lambda patient, _: reverse("add", args=[patient]),
    ),
    "prescriptions": QueueSection("Prescriptions to dispense", "No prescription is waiting.", _to("dispense")),
    "ward-orders": QueueSection("Ward orders to dispense", "No ward order is waiting.", _to("dispense")),
    "unbilled": QueueSection(
        "Encounters to bill", "No encounter is waiting. An encounter appears here when it is closed.", _to("bill")
    ),
    "remainders": QueueSection(
        "Claims paid in part", "No claim has a remainder to bill or write off.", _to("bill-remainder")
    ),
    "claims": QueueSection("Claims to review", "No claim is waiting.", _to("adjudicate")),
}


@page
def work(request: HttpRequest, actor: Actor) -> HttpResponse:
    viewer = viewer_of(request)
    if not viewer.has_desk:
        raise Http404
    queues = queues_of(viewer.role)
    sections = [_queue(actor, queue, request.GET.get(queue, "")) for queue in _SECTIONS if queue in queues]
    if viewer.has("relate"):
        sections += _front_desk(actor)
    meets_patients = viewer.has("relate") or "encounters" in queues
    context: dict[str, Any] = {"sections": sections, "search": SearchForm() if meets_patients else None}
    if viewer.may("write", "identity", "staff"):
        context |= {"action_url": reverse("register"), "action_label": "Register a patient"}
    return render(request, "home/work.html", context)


def _queue(actor: Actor, queue: Queue, after: str) -> dict[str, Any]:
    found = gate.read(actor, WorkQueue(queue, after=after, count=PER_PAGE))
    rows = [_row(queue, task) for task in found.tasks]
    return _SECTIONS[queue]._asdict() | {
        "name": queue,
        "rows": rows,
        "total": found.total,
        "capped": found.capped,
        "page": found,
    }


def _row(queue: Queue, task: Task) -> WorkItem:
    record, today = task.record, localdate()
    entry = Chart([], readable=(), today=today).entry(record)
    charged = insurer.charged(record) if queue == "claims" else None
    detail = f"{task.remainder} remains" if task.remainder else doses(record)
    allergies = tuple(Badge(f"Allergy: {name}", "danger") for name in task.allergies)
    return WorkItem(
        title=entry.title,
        url=_SECTIONS[queue].link(owner_of(record["id"]), record["id"]),
        patient=identity(task.patient, today) if task.patient else None,
        since=task.since,
        detail=detail if charged is None else str(Money(charged, text(record, "total.currency"))),
        badges=allergies + entry.labels + (Badge("Claim denied", "warning"),) * task.denied,
    )


def _front_desk(actor: Actor) -> list[dict[str, Any]]:
    def section(name: str, heading: str, nothing: str, title: str, since: Mapping[str, int]) -> dict[str, Any]:
        known = identities(actor, list(since)[:PER_PAGE])
        rows = [
            WorkItem(title, reverse("front-desk", args=[id_]), known[id_], time)
            for id_, time in since.items()
            if id_ in known
        ]
        more = len(since) > PER_PAGE
        return {"name": name, "heading": heading, "nothing": nothing, "rows": rows, "total": len(rows), "capped": more}

    unassigned = team.unassigned(actor)
    reported = {one.owner: one.opened for one in duplicates.awaiting_officer(actor)}
    everyone = f"Every patient who was registered in the last {team.NEW_FOR_DAYS} days has a care team."
    return [
        section("new", "New patients with no care team", everyone, "Assign a care team", unassigned),
        section(
            "reported",
            "With the privacy officer",
            "None of your reports of duplicate charts is waiting.",
            "Duplicate chart",
            reported,
        ),
    ]
