"""The pages on which the pharmacist, billing and the insurer deal with one thing from their queue."""

from decimal import Decimal
from typing import Any

from django import forms
from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from ehr import gate
from ehr.fhir.codec import Resource
from ehr.fhir.elements import first, text, values
from ehr.fhir.modifiers import unknown_modifiers
from ehr.fhir.status import is_void
from ehr.workflows import billing, insurer, pharmacy
from ehr.workflows.queues.listing import QueuedTask, Task
from ehr.workflows.saving import version_of
from policies.actors import Actor
from wardkey.portal.chart.opening import browse_chart, open_chart
from wardkey.portal.posting import done, posted
from wardkey.portal.present.chart import Chart
from wardkey.portal.present.dates import period
from wardkey.portal.present.doses import doses
from wardkey.portal.present.tabs.claims import case_of, claim_of
from wardkey.portal.present.tabs.lists import CLAIMS, MEDICINES
from wardkey.portal.present.values import quantity
from wardkey.portal.present.wording import concept, joined, words
from wardkey.portal.viewer import viewer_of
from wardkey.portal.workflows.fields import Versioned, amount, radios
from wardkey.portal.workflows.offers import safety
from wardkey.portal.workflows.steps import attempt, own
from wardkey.web.access import page

_SELF = "self"


class DispenseForm(Versioned):
    def __init__(self, data: Any, task: Task) -> None:
        super().__init__(data, initial={"after": version_of(task.record)})
        if unknown_modifiers(task.record):
            self.fields["modifiers_checked"] = forms.BooleanField(
                label="I have checked with the prescriber",
                error_messages={"required": pharmacy.UNCHECKED},
            )
        if task.has_new_allergy:
            self.fields["allergy_checked"] = forms.BooleanField(
                label="The prescriber knows of the allergy, and wants it dispensed",
                error_messages={"required": pharmacy.NEW_ALLERGY},
            )


class DeclineForm(Versioned):
    reason = radios("Why?", pharmacy.REASONS)


class BillForm(Versioned):
    def __init__(self, data: Any, task: Task) -> None:
        diagnoses = {one["id"]: joined(text(one, "code.coding.code"), concept(one, "code")) for one in task.diagnoses}
        seen = {"after": version_of(task.replaces or task.record), "diagnoses": list(diagnoses)}
        super().__init__(data, initial=seen | (_as_billed(task, task.replaces) if task.replaces else {}))
        payers = {one.id: one.name for one in task.payers} | {_SELF: "The patient (self-paid): no insurer is told"}
        self.fields["payer"] = radios("Who pays?", payers)
        self.fields["charge"] = amount(f"Charge, in {settings.WARDKEY_CURRENCY}", Decimal(0), billing.LARGEST_CHARGE)
        if diagnoses:
            self.fields["diagnoses"] = forms.MultipleChoiceField(
                label="Diagnoses on the claim", choices=diagnoses, required=False, widget=forms.CheckboxSelectMultiple
            )


def _as_billed(task: Task, bill: Resource) -> dict[str, Any]:
    billed = {code for one in values(bill, "diagnosis.diagnosisCodeableConcept") if (code := concept(one, ""))}
    return {
        "payer": next((one.id for one in task.payers if one.name == text(bill, "insurer.display")), _SELF),
        "charge": insurer.charged(bill),
        "diagnoses": [one["id"] for one in task.diagnoses if concept(one, "code") in billed],
    }


class RemainderForm(Versioned):
    charge = amount("Amount to bill the patient", Decimal(0), billing.LARGEST_CHARGE)
    charge.help_text = "The rest is written off. Enter 0 to write off all of it."


class ApproveForm(Versioned):
    paid = amount("Amount to pay", Decimal(0), billing.LARGEST_CHARGE)


class DenyForm(Versioned):
    reason = radios("Why?", insurer.REASONS)


def _sent(request: HttpRequest, answer: str) -> Any:
    """Returns the posted data if it is for this answer. The page has one form for each answer."""
    return posted(request) if request.POST.get("answer") == answer else None


@page
def dispense(request: HttpRequest, actor: Actor, patient: str, record: str) -> HttpResponse:
    try:
        task = gate.read(actor, QueuedTask(pharmacy.queue_of(actor), own(patient, record)))
    except gate.Refused as refusal:
        # A pharmacy loses the chart with its last prescription. The answer is the same for one that never existed.
        if refusal.restricted or not viewer_of(request).has("dispense"):
            raise
        return render(request, "care/not_waiting.html", status=404)
    order, seen = task.record, {"after": version_of(task.record)}
    yes = DispenseForm(_sent(request, "yes"), task)
    no = DeclineForm(_sent(request, "no"), initial=seen, auto_id="no_%s")

    def hand_over(given: dict[str, Any]) -> HttpResponse:
        pharmacy.dispense(by=actor, prescription=record, **given)
        return done(request, "The prescription is dispensed.", "work")

    def decline(given: dict[str, Any]) -> HttpResponse:
        pharmacy.decline(by=actor, prescription=record, **given)
        return done(request, "The prescription is declined, and goes back to the prescriber.", "work")

    if response := attempt(yes, hand_over) or attempt(no, decline):
        return response

    def present(chart: Chart) -> dict[str, Any]:
        entry = chart.entry(order)
        facts = {
            "Directions": doses(order),
            "Quantity": quantity(first(order, "dispenseRequest.quantity")),
            "Supply": quantity(first(order, "dispenseRequest.expectedSupplyDuration")),
            "Prescriber": chart.names(order, "requester"),
            "Written": entry.when.full,
        }
        return {
            "entry": entry,
            "pairs": [pair for pair in facts.items() if pair[1]],
            "safety": safety(chart, leaving_out=record),
        }

    opened, context = browse_chart(request, patient, [*MEDICINES, "Medication"], present)
    return opened.render("care/dispense.html", context | _answers(task, yes, no), tab="Medicines")


@page
def bill(request: HttpRequest, actor: Actor, patient: str, record: str) -> HttpResponse:
    task = gate.read(actor, QueuedTask("unbilled", own(patient, record)))
    old = task.replaces
    is_cancelling = old is not None and request.POST.get("answer") == "no"
    form = BillForm(None if is_cancelling else posted(request), task)
    cancelling = Versioned(_sent(request, "no") if old else None, initial=form.initial, auto_id="no_%s")

    def save(given: dict[str, Any]) -> HttpResponse:
        payer, diagnoses = given.pop("payer"), given.pop("diagnoses", ())
        if payer == _SELF:
            billing.mark_self_paid(by=actor, encounter=record, **given)
        else:
            billing.claim(by=actor, encounter=record, insurer=payer, diagnoses=diagnoses, **given)
        if old:
            return done(
                request, "The new bill is filed, and the old one cancelled.", "chart-section", patient, "claims"
            )
        return done(
            request, "The encounter is marked as self-paid." if payer == _SELF else "The claim is filed.", "work"
        )

    def cancel(given: dict[str, Any]) -> HttpResponse:
        billing.cancel(by=actor, bill=record, **given)
        return done(request, "The bill is cancelled.", "chart-section", patient, "claims")

    if response := attempt(form, save) or attempt(cancelling, cancel):
        return response
    if old:
        opened, claim = browse_chart(request, patient, CLAIMS, lambda chart: case_of(chart, old))
        context = {"claim": claim, "stands": not is_void(old), "no": cancelling, "task": task, "form": form}
        return opened.render("care/correct_bill.html", context, tab="Claims")
    opened, visit = open_chart(request, patient), task.record
    pairs = [("When", period(visit, "period")), ("Setting", words(text(visit, "class.display", "class.code")))]
    context = {"task": task, "entry": opened.chart.entry(visit), "pairs": pairs, "form": form}
    return opened.render("care/bill.html", context, tab="Claims")


@page
def remainder(request: HttpRequest, actor: Actor, patient: str, record: str) -> HttpResponse:
    task = gate.read(actor, QueuedTask("remainders", own(patient, record)))
    seen = {"after": version_of(task.record), "charge": task.remainder and task.remainder.amount}
    form = RemainderForm(posted(request), initial=seen)

    def save(given: dict[str, Any]) -> HttpResponse:
        billing.bill_remainder(by=actor, claim=record, **given)
        return done(request, "The patient is billed." if given["charge"] else "The remainder is written off.", "work")

    if response := attempt(form, save):
        return response
    opened, claim = browse_chart(request, patient, CLAIMS, lambda chart: case_of(chart, task.record))
    return opened.render("care/remainder.html", {"claim": claim, "task": task, "form": form}, tab="Claims")


@page
def adjudicate(request: HttpRequest, actor: Actor, patient: str, record: str) -> HttpResponse:
    task = gate.read(actor, QueuedTask("claims", own(patient, record)))
    seen = {"after": version_of(task.record), "paid": insurer.charged(task.record)}
    yes = ApproveForm(_sent(request, "yes"), initial=seen)
    no = DenyForm(_sent(request, "no"), initial=seen, auto_id="no_%s")

    def approve(given: dict[str, Any]) -> HttpResponse:
        insurer.approve(by=actor, claim=record, **given)
        return done(request, "The claim is approved.", "work")

    def deny(given: dict[str, Any]) -> HttpResponse:
        insurer.deny(by=actor, claim=record, **given)
        return done(request, "The claim is denied.", "work")

    if response := attempt(yes, approve) or attempt(no, deny):
        return response
    # A former insurer may read nothing of the banner, and the read needs something that it may.
    opened, claim = browse_chart(request, patient, ["Claim"], lambda chart: claim_of(chart, [task.record]))
    return opened.render("care/adjudicate.html", {"claim": claim} | _answers(task, yes, no), tab="Claims")


def _answers(task: Task, yes: forms.Form, no: forms.Form) -> dict[str, Any]:
    return {"task": task, "yes": yes, "no": no, "form": no if no.is_bound else yes}
