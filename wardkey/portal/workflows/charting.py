"""Adding to a chart. While an encounter is open, what is added goes into it unless the author says otherwise."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, cast

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.views.decorators.http import require_POST

from ehr import gate
from ehr.fhir.stays import LABORATORY, RADIOLOGY, UNDER_WAY
from ehr.workflows import charting, prescribing, referring, team
from ehr.workflows.entries.clinical import Document, labels_of
from ehr.workflows.entries.measures import VITALS
from ehr.workflows.queues.listing import writes_any
from ehr.workflows.saving import CareError, version_of
from policies.actors import Actor
from policies.engine.terms import Kind
from wardkey.portal.chart.opening import browse_chart, open_chart
from wardkey.portal.notes.reviewing import after_referral
from wardkey.portal.posting import done, posted
from wardkey.portal.present.chart import Chart
from wardkey.portal.present.tabs.lists import MEDICINES
from wardkey.portal.viewer import viewer_of
from wardkey.portal.workflows import entry_forms
from wardkey.portal.workflows.fields import EntryForm, Versioned
from wardkey.portal.workflows.offers import Safety, safety
from wardkey.portal.workflows.steps import admit, attempt, own, warn_of_prescriptions
from wardkey.web.access import page

_NO_ENCOUNTER = "none"


class Start(NamedTuple):
    label: str
    hint: str
    act: str
    kind: Kind


STARTS: Mapping[str, Start] = {
    "vitals": Start("Record vital signs", "Fill in those that were taken.", "write", "clinical"),
    "result": Start("Record a result", "From a test or a laboratory.", "write", "clinical"),
    "diagnosis": Start("Record a diagnosis", "It is added to the problem list.", "write", "clinical"),
    "allergy": Start("Record an allergy", "Or record that no allergy is known.", "write", "allergy"),
    "note": Start("Write a note", "You choose the sensitive categories that it mentions.", "write", "note"),
    "document": Start("Attach a document", "A letter, a report or a picture.", "write", "note"),
    "order": Start("Order a test", "The laboratory or radiology can then see the order.", "write", "clinical"),
    "imaging": Start("Report on imaging", "Radiology and the patient's clinicians see it.", "write", "note"),
    "prescription": Start("Prescribe", "One supply, from the pharmacy that you choose.", "prescribe", "medicine"),
    "referral": Start("Refer", "Opens the chart to a colleague or a partner hospital for a time.", "refer", "clinical"),
}
# A department writes only its own records.
_OF_A_DEPARTMENT = {LABORATORY: ["result"], RADIOLOGY: ["imaging"]}
_ENTRIES: Mapping[str, type[EntryForm]] = {
    "result": entry_forms.ResultForm,
    "diagnosis": entry_forms.DiagnosisForm,
    "allergy": entry_forms.AllergyForm,
    "note": entry_forms.NoteForm,
}


@page
def start(request: HttpRequest, actor: Actor, patient: str) -> HttpResponse:
    chain = admit(actor, patient, "write", "clinical")
    opened, (visits, orders) = browse_chart(
        request, patient, ["Encounter", "ServiceRequest"], lambda chart: (_open_encounters(chart), _open_orders(chart))
    )
    viewer = viewer_of(request)
    treats = writes_any(viewer.role, "clinical")
    offered = (
        [name for name in STARTS if name != "imaging"] if treats else _OF_A_DEPARTMENT.get(viewer.account.role, [])
    )
    context = {
        "treats": treats,
        "starts": [(reverse(f"add-{n}", args=[patient]), STARTS[n]) for n in offered if chain.can(*STARTS[n][2:])],
        "visits": [(opened.chart.entry(one), one["id"], version_of(one)) for one in visits],
        "orders": [(opened.chart.entry(one), one["id"], version_of(one)) for one in orders],
    }
    return opened.render("care/start.html", context)


@page
def open_encounter(request: HttpRequest, actor: Actor, patient: str) -> HttpResponse:
    admit(actor, patient, "write", "clinical")
    form = entry_forms.EncounterForm(posted(request))

    def save(given: dict[str, Any]) -> HttpResponse:
        charting.open_encounter(by=actor, patient=patient, **given)
        return done(request, "The encounter is open.", "add", patient)

    lede = "If the reason is sensitive, the encounter, its entries and its claim are all labelled as sensitive."
    context = {"form": form, "heading": "Open an encounter", "lede": lede, "submit_label": "Open the encounter"}
    context["cancel_url"] = reverse("add", args=[patient])
    return attempt(form, save) or open_chart(request, patient).render("care/form.html", context)


@page
@require_POST
def close_encounter(request: HttpRequest, actor: Actor, patient: str, record: str) -> HttpResponse:
    def close(after: int) -> HttpResponse:
        charting.close_encounter(by=actor, encounter=own(patient, record), after=after)
        return done(
            request, "The encounter is closed, and has gone to billing.", "record", patient, "Encounter", record
        )

    return _button_pressed(request, actor, patient, close)


@page
@require_POST
def complete_order(request: HttpRequest, actor: Actor, patient: str, record: str) -> HttpResponse:
    def complete(after: int) -> HttpResponse:
        charting.complete_order(by=actor, order=own(patient, record), after=after)
        return done(request, "The order is completed.", "add", patient)

    return _button_pressed(request, actor, patient, complete)


def _button_pressed(
    request: HttpRequest, actor: Actor, patient: str, save: Callable[[int], HttpResponse]
) -> HttpResponse:
    """Handles a form that is only a button. `save` is given the version of the record that the page showed."""
    admit(actor, patient, "write", "clinical")
    form = Versioned(request.POST)
    try:
        return save(form.cleaned_data["after"] if form.is_valid() else 0)
    except CareError as error:
        messages.error(request, str(error))
        return redirect("add", patient)


@page
def vitals(request: HttpRequest, actor: Actor, patient: str) -> HttpResponse:
    def save(given: dict[str, Any]) -> None:
        readings = {code: given.pop(code) for code in VITALS}
        charting.record_vitals(by=actor, patient=patient, readings=readings, **given)

    return _add(request, actor, patient, "vitals", entry_forms.VitalsForm(posted(request)), save)


@page
def entry(request: HttpRequest, actor: Actor, patient: str, what: str) -> HttpResponse:
    form = _ENTRIES[what](posted(request))

    def save(given: dict[str, Any]) -> None:
        charting.record(by=actor, patient=patient, entry=form.entry(), encounter=given["encounter"])
        warn_of_prescriptions(request, actor, patient, form.entry())

    return _add(request, actor, patient, what, form, save)


@page
def document(request: HttpRequest, actor: Actor, patient: str) -> HttpResponse:
    form = entry_forms.UploadForm(posted(request), request.FILES or None)

    def save(given: dict[str, Any]) -> None:
        within = {"encounter": given["encounter"], "content": given["file"].read()}
        charting.attach(by=actor, patient=patient, document=cast(Document, form.entry()), **within)

    return _add(request, actor, patient, "document", form, save)


@page
def order(request: HttpRequest, actor: Actor, patient: str) -> HttpResponse:
    def save(given: dict[str, Any]) -> None:
        charting.order(by=actor, patient=patient, **given)

    return _add(request, actor, patient, "order", entry_forms.OrderForm(posted(request)), save)


@page
def imaging(request: HttpRequest, actor: Actor, patient: str) -> HttpResponse:
    def save(given: dict[str, Any]) -> None:
        charting.report_imaging(by=actor, patient=patient, **given)

    return _add(request, actor, patient, "imaging", entry_forms.ImagingReportForm(posted(request)), save)


@page
def prescription(request: HttpRequest, actor: Actor, patient: str) -> HttpResponse:
    form = entry_forms.PrescriptionForm(
        posted(request), on_a_ward=prescribing.is_on_a_ward(gate.permissions(actor, patient))
    )

    def save(given: dict[str, Any]) -> None:
        # The prescriber's confirmation holds only for the medicine that the warning named.
        confirmed = request.POST.get("despite") == given["medicine"]
        try:
            prescribing.prescribe(by=actor, patient=patient, despite_allergy=confirmed, **given)
        except prescribing.Allergic:
            box = forms.CheckboxInput({"value": given["medicine"]})
            form.fields["despite"] = forms.BooleanField(label="Prescribe it despite the allergy", widget=box)
            form.data = form.data.copy()  # type: ignore[attr-defined]
            form.data.pop("despite", None)
            form.order_fields(["medicine", "despite"])
            raise

    return _add(request, actor, patient, "prescription", form, save)


@page
def referral(request: HttpRequest, actor: Actor, patient: str) -> HttpResponse:
    def save(given: dict[str, Any]) -> None:
        referring.refer(by=actor, patient=patient, **given)

    form = entry_forms.ReferralForm(posted(request), team.carers(actor).exclude(id=actor.id))
    return _add(request, actor, patient, "referral", form, save)


def _add(
    request: HttpRequest,
    actor: Actor,
    patient: str,
    what: str,
    form: forms.Form,
    save: Callable[[dict[str, Any]], None],
) -> HttpResponse:
    heading, lede, act, kind = STARTS[what]
    admit(actor, patient, act, kind)

    def present(chart: Chart) -> tuple[list[dict[str, Any]], Safety | None]:
        return _open_encounters(chart, form.data.get("encounter")), safety(chart) if what == "prescription" else None

    types = ["Encounter", *(MEDICINES if what == "prescription" else ())]
    opened, (visits, warnings) = browse_chart(request, patient, types, present)
    _offer_encounters(form, opened.chart, visits)

    def saved(given: dict[str, Any]) -> HttpResponse:
        encounter = given.get("encounter", _NO_ENCOUNTER)
        save(given | {"encounter": "" if encounter == _NO_ENCOUNTER else encounter})
        if what == "referral" and (to_the_notes := after_referral(request, actor, patient)):
            return to_the_notes
        message = "The prescription has been sent." if what == "prescription" else "It is saved in the chart."
        return done(request, message, "add", patient)

    context = {"form": form, "heading": heading, "lede": lede, "cancel_url": reverse("add", args=[patient])}
    context |= {"all_optional": what == "vitals"}
    if what == "prescription":
        context |= {"safety": warnings, "submit_label": "Send the prescription"}
    return attempt(form, saved) or opened.render("care/form.html", context)


def _open_encounters(chart: Chart, chosen: str | None = None) -> list[dict[str, Any]]:
    """Returns the open encounters, and the `chosen` one even if a colleague has closed it in the meantime."""
    visits = chart.listed("Encounter")
    return chart.open(one for one in visits if one.summary.state in UNDER_WAY or one.id == chosen)


def _open_orders(chart: Chart) -> list[dict[str, Any]]:
    current = (one for one in chart.listed("ServiceRequest") if one.summary.state in ("active", "on-hold"))
    return list(filter(charting.awaits_department, chart.open(current)))


def _offer_encounters(form: forms.Form, chart: Chart, visits: list[dict[str, Any]]) -> None:
    if not visits:
        return
    names = {one["id"]: f"{(shown := chart.entry(one)).title}, {shown.when.full}" for one in visits}
    form.fields["encounter"] = forms.ChoiceField(choices=names | {_NO_ENCOUNTER: "Outside any encounter"})
    if "categories" in form.fields:  # an author's labels replace those that the encounter would lend
        form.initial = {"categories": labels_of(visits[0]) or None}
