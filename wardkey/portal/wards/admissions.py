"""Reception's pages for admitting, transferring and discharging."""

from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from ehr import gate
from ehr.workflows import team
from ehr.workflows.wards import admissions
from ehr.workflows.wards.admissions import Stay
from policies.actors import Actor
from policies.wards.wards import ward_names
from wardkey.portal.posting import done, posted
from wardkey.portal.wards.forms import AdmissionForm, DischargeForm, TransferForm
from wardkey.portal.workflows import steps
from wardkey.portal.workflows.reception import form_page
from wardkey.web.access import page


@page
def admit(request: HttpRequest, actor: Actor, patient: str) -> HttpResponse:
    steps.admit(actor, patient, "read-care-team", "identity")
    names = ward_names()
    form = AdmissionForm(posted(request), names, team.carers(actor))

    def save(given: dict[str, Any]) -> HttpResponse:
        admissions.admit(by=actor, patient=patient, **given)
        return done(request, f"The patient is admitted to {names[given['ward']]}.", "front-desk", patient)

    lede = "The ward's doctors and nurses can then open the chart, as far as the patient's consents allow."
    return steps.attempt(form, save) or form_page(request, patient, form, "Admit to a ward", lede, "Admit")


@page
def transfer(request: HttpRequest, actor: Actor, patient: str, record: str) -> HttpResponse:
    if not (stay := _stay(actor, patient, record)):
        return _is_over(request, patient)
    names = {id_: name for id_, name in ward_names().items() if id_ != stay.ward}
    form = TransferForm(posted(request), names)

    def save(given: dict[str, Any]) -> HttpResponse:
        admissions.transfer(by=actor, patient=patient, stay=record, **given)
        return done(request, f"The patient is transferred to {names[given['ward']]}.", "front-desk", patient)

    lede = _handover(actor, stay)
    return steps.attempt(form, save) or form_page(request, patient, form, "Transfer to another ward", lede, "Transfer")


@page
def discharge(request: HttpRequest, actor: Actor, patient: str, record: str) -> HttpResponse:
    if not (stay := _stay(actor, patient, record)):
        return _is_over(request, patient)
    form = DischargeForm(posted(request))

    def save(given: dict[str, Any]) -> HttpResponse:
        admissions.discharge(by=actor, patient=patient, stay=record, mistake=given["why"] == "mistake")
        return done(request, "The stay has ended.", "front-desk", patient)

    lede = f"{_handover(actor, stay)} After a mistake, access ends at once."
    return steps.attempt(form, save) or form_page(request, patient, form, "Discharge", lede, "End the stay")


@page
def confirm(request: HttpRequest, actor: Actor, patient: str, record: str) -> HttpResponse:
    if not (stay := _stay(actor, patient, record)):
        return _is_over(request, patient)
    form = forms.Form(posted(request))
    if form.is_valid():
        admissions.confirm_stay(by=actor, patient=patient)
        return done(request, "The stay is confirmed.", "front-desk", patient)
    lede = f"A stay ends by itself after weeks with no news of it. Confirm it if the patient is still on {stay.name}."
    return form_page(request, patient, form, "Confirm the stay", lede, "The patient is still here")


def _stay(actor: Actor, patient: str, record: str) -> Stay | None:
    return next((one for one in admissions.stays_of(by=actor, patient=patient) if one.record == record), None)


def _is_over(request: HttpRequest, patient: str) -> HttpResponse:
    messages.warning(request, "That stay has ended already.")
    return redirect("front-desk", patient)


def _handover(actor: Actor, stay: Stay) -> str:
    minutes = gate.permissions(actor).context.policy.handover_minutes
    return f"{stay.name} keeps the chart for a handover of {minutes} minutes." if stay.ward and minutes else ""
