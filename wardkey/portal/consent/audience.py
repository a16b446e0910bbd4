"""The pages "Who can see what" and "What would they see?"."""

from dataclasses import dataclass

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.http import urlencode
from django.utils.timezone import localdate

from ehr import gate
from ehr.consent.phrases import PURPOSES
from ehr.consent.proxies import last_day
from ehr.oversight.explanations.audience import Reach, WhoSees
from ehr.oversight.explanations.previews import OthersView, Preview, Side
from policies.actors import Actor
from policies.editing.wording import capital
from policies.engine.events import WARD
from policies.engine.terms import Field, Kind, Tie
from wardkey.portal.consent import words
from wardkey.portal.consent.choosing.forms import StaffForm
from wardkey.portal.consent.choosing.options import staff
from wardkey.portal.consent.opening import open_privacy
from wardkey.portal.posting import posted
from wardkey.portal.present.chart import Chart
from wardkey.portal.present.listing import Query, paged
from wardkey.web.access import page

_GROUPS: dict[str, set[Tie]] = {
    "Proxies": {"proxy"},
    "Care team": {"care"},
    "Hospital departments": {"order", "inpatient"},
    "Outside the hospital": {"referral", "member", "payer", "pharmacy"},
    "Hospital offices": {"staff"},
}
_SENT_TO_THEM: dict[Kind, str] = {
    "coverage": "cover with them",
    "past-medicine": "past prescriptions sent to them",
    "claim": "bills sent to them",
    "clinical": "their department's orders and results",
    "note": "their department's reports",
}
_SIDES: dict[Side, str] = {"shown": "They can see", "hidden": "Hidden from them", "beyond": "Beyond their role"}
_FIELDS: dict[Field, str] = {
    "contact": "address and phone",
    "ssn": "Social Security number",
    "national-ids": "passport and licence numbers",
    "money": "charges",
}


@dataclass(frozen=True, slots=True)
class Row:
    handle: str
    name: str
    about: str
    sees: str
    hidden: str
    open_topics: str
    closed_topics: list[str]
    notes_hidden: bool  # a note that nobody has labelled goes with any closed topic


def row(reach: Reach, *, own: bool = False) -> Row:
    """`own` is for a reader who is the patient."""
    closed = "none" in reach.categories.values()
    labels = words.KINDS | {kind: label for kind, label in _SENT_TO_THEM.items() if kind in reach.addressed}
    if closed and "note" not in reach.addressed:
        labels["note"] = "notes that a clinician has cleared"
    sees = [
        label
        for kind, label in labels.items()
        if reach.kinds.get(kind, "none") != "none" and not ("proxy" in reach.ties and kind in ("log", "consent"))
    ]
    if any(extent != "none" for kind, extent in reach.kinds.items() if kind != "consent"):
        sees += [label for field, label in _FIELDS.items() if field in reach.fields]
    hidden = [label for kind, label in words.KINDS.items() if reach.kinds.get(kind) == "none"]
    if "some" in reach.kinds.values():
        hidden.append("the records that a privacy choice keeps from them")
    topics = [(label, reach.categories[code]) for code, label in words.TOPICS if code in reach.categories]
    opened = [label + " (in part)" * (extent == "some") for label, extent in topics if extent != "none"]
    about = [words.role(reach.role) if reach.name else "", reach.organisation * ("staff" not in reach.ties)]
    if reach.handle.startswith(WARD):
        about = [
            f"{capital(words.everyone_in(reach.role))} on duty, while {'you are' if own else 'the patient is'} there"
        ]
    elif reach.assigned and reach.name:
        about.append("for this visit or stay, or while covering for a colleague")
    if reach.until:
        about.append(f"until {words.day(last_day(reach.until))}")
    return Row(
        handle=reach.handle,
        name=reach.name or capital(words.everyone_in(reach.role)),
        about=" · ".join(filter(None, about)),
        sees=capital("; ".join(sees)),
        hidden=capital("; ".join(hidden)),
        open_topics="Can see all of them" if {extent for _, extent in topics} == {"all"} else "; ".join(opened),
        closed_topics=[label for label, extent in topics if extent == "none"],
        notes_hidden=closed and reach.kinds.get("note", "none") != "none",
    )


def _group(reach: Reach) -> str:
    if "emergency" in reach.ties:
        return "Using emergency access now"
    return next((heading for heading, ties in _GROUPS.items() if ties & reach.ties), "Others")


@page
def overview(request: HttpRequest, actor: Actor, patient: str) -> HttpResponse:
    privacy = open_privacy(request, patient)
    audience = gate.read(actor, WhoSees(patient))
    form = None
    if audience.whole and not privacy.on_paper:
        form = StaffForm(posted(request))
        form.search_in(of=staff())
        if form.is_valid():
            return redirect(f"{privacy.url('privacy-preview')}?{urlencode(form.cleaned_data)}")
    groups: dict[str, list[Row]] = {heading: [] for heading in ("Using emergency access now", *_GROUPS, "Others")}
    for reach in sorted(audience.reaches, key=lambda reach: (reach.role, reach.name)):
        groups[_group(reach)].append(row(reach, own=privacy.own))
    research = [
        (PURPOSES.get(purpose, purpose), any(extent != "none" for extent in reach.kinds.values()), row(reach))
        for purpose, reach in audience.research.items()
    ]
    context = {
        "whole": audience.whole,
        "groups": [(heading, rows) for heading, rows in groups.items() if rows],
        "emergency": [row(reach) for reach in audience.emergency],
        "research": research,
        "form": form,
    }
    return privacy.render("overview", "privacy", context)


@page
def preview(request: HttpRequest, actor: Actor, patient: str) -> HttpResponse:
    privacy = open_privacy(request, patient)
    if not (handle := request.GET.get("of")):
        return redirect(privacy.url("privacy"))
    side: Side = next((one for one in _SIDES if one == request.GET.get("show")), "shown")

    def present(seen: OthersView) -> dict[str, object]:
        chart = Chart((), readable=seen.chart.readable, today=localdate(), lazy=seen.chart)
        listed = paged(range(len(seen.sides[side].ids)), Query.of(request.GET))
        records = chart.fetch(seen.sides[side].newest(listed.start_index() - 1, listed.end_index()))
        return {
            "row": row(seen.reach, own=privacy.own),
            "sides": [(key, label, len(seen.sides[key].ids), key == side) for key, label in _SIDES.items()],
            "heading": _SIDES[side],
            "page": listed,
            "entries": list(map(chart.entry, records)),
        }

    return privacy.render("preview", "privacy", gate.read(actor, Preview(patient, handle, present)))
