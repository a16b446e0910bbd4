"""The pages that correct, stop, withdraw or retract a record, and that resolve two conflicting edits."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from django.http import Http404, HttpRequest, HttpResponse
from django.urls import reverse

from ehr import gate
from ehr.fhir.codec import Resource
from ehr.fhir.status import A_DUPLICATE, is_in_error
from ehr.fhir.types import kind_of
from ehr.metadata.columns import REFERENCES
from ehr.metadata.ids import owner_of
from ehr.metadata.summaries import summary_of
from ehr.workflows import charting, prescribing, referring, saving
from ehr.workflows.saving import Changed, FormEntry, version_of
from policies.actors import Actor
from policies.models import Account
from wardkey.portal.chart.opening import browse_chart, open_chart
from wardkey.portal.posting import done, posted, settled
from wardkey.portal.present.chart import Chart, ListItem
from wardkey.portal.present.dates import moment
from wardkey.portal.present.tabs.lists import CLAIMS
from wardkey.portal.present.wording import concept, joined
from wardkey.portal.workflows.entry_forms import MistakeForm
from wardkey.portal.workflows.fields import EntryForm, Versioned
from wardkey.portal.workflows.offers import act_on, form_for
from wardkey.portal.workflows.steps import admit, attempt, own, warn_of_prescriptions
from wardkey.web.access import page

_MOST_LISTED = 50
_FOLLOWS = {
    "Encounter": "Any bill for it is cancelled, and billing and the insurer are notified.",
    "MedicationRequest": "The pharmacy is notified.",
    "Condition": "An unanswered claim that includes it is cancelled, and goes back to billing.",
}


@page
def correct(request: HttpRequest, actor: Actor, patient: str, name: str, record: str) -> HttpResponse:
    latest = _writable(actor, patient, name, record)
    if (form_class := form_for(latest)) is None:
        raise Http404
    form = form_class(posted(request), of=form_class.ENTRY.of(latest), after=version_of(latest))
    if form.is_bound and (seen := Versioned(request.POST)).is_valid():  # the choices are those that its author had
        after = seen.cleaned_data["after"]
        base = (
            latest if after == version_of(latest) else gate.read(actor, gate.Record(name, record, after)).resources[0]
        )
        form = form_class(request.POST, of=form_class.ENTRY.of(base), after=after)
    back = ("front-desk", patient) if name == "Patient" else ("record", patient, name, record)
    context = {"lede": "Saving makes a new version. The earlier ones are kept.", "heading": "Correct this entry"}
    context |= {"cancel_url": reverse(back[0], args=back[1:])} | (
        {"heading": "Edit details"} if name == "Patient" else {}
    )

    def save(given: dict[str, Any]) -> HttpResponse:
        try:
            saving.correct(by=actor, record=record, after=given["after"], entry=form.entry())
        except Changed:
            clash = _conflict(actor, record, form, form_class.ENTRY.of(base))
            return open_chart(request, patient).render("care/conflict.html", context | clash, status=409)
        warn_of_prescriptions(request, actor, patient, form.entry())
        return done(request, "The change is saved.", *back)

    if response := attempt(form, save):
        return response
    opened = open_chart(request, patient)
    entry = opened.chart.entry(latest)  # named above the form only if it has a modifier, which no field shows
    return opened.render("care/form.html", context | {"form": form, "subject": entry if entry.cautions else None})


def _conflict(actor: Actor, record: str, form: EntryForm, base: FormEntry) -> dict[str, Any]:
    """Returns the differences, and a form that holds the latest version with the author's changes applied."""
    release = gate.read(actor, gate.Record(base.TYPE, record))
    mine, theirs, last = form.entry(), base.of(release.resources[0]), release.history[-1]
    my_changes, their_changes = mine.differences(base), theirs.differences(base)
    merged = replace(theirs, **{name: getattr(mine, name) for name in my_changes})
    rows = [
        {
            "label": form[name].label,
            "theirs": form.in_words(name, theirs) if name in their_changes else None,
            "mine": form.in_words(name, mine) if name in my_changes else None,
        }
        for name in form.fields
        if name in my_changes or name in their_changes
    ]
    return {
        "form": type(form)(of=merged, after=last.version),
        "rows": rows,
        "author": Account.objects.get(id=last.by).display_name,
        "saved": moment(last.time),
        "in_error": is_in_error(release.resources[0]),
    }


@page
def mark_in_error(request: HttpRequest, actor: Actor, patient: str, name: str, record: str) -> HttpResponse:
    resource = _writable(actor, patient, name, record)
    if name not in charting.RETRACTABLE:
        raise Http404
    if is_in_error(resource):
        return settled(request, "This record is marked as entered in error already.", "record", patient, name, record)
    form = MistakeForm(posted(request), initial={"after": version_of(resource)})

    def save(given: dict[str, Any]) -> HttpResponse:
        charting.mark_in_error(by=actor, name=name, record=record, **given)
        with_entries = name == "Encounter" and given["reason"] != A_DUPLICATE
        what = "The encounter, and what was recorded in it, is" if with_entries else "The record is"
        return done(request, f"{what} marked as entered in error.", "record", patient, name, record)

    words = {"heading": "Mark as entered in error", "submit_label": "Mark as entered in error"}
    lede = f"It stays in the chart, struck out, with all its versions. {_FOLLOWS.get(name, '')}"
    return attempt(form, save) or _confirming(request, resource, words | {"form": form, "lede": lede})


@page
def stop(request: HttpRequest, actor: Actor, patient: str, record: str) -> HttpResponse:
    resource = _writable(actor, patient, "MedicationRequest", record)
    if not prescribing.can_be_stopped(resource):
        return settled(request, "This prescription has ended already.", "chart-section", patient, "medicines")
    form = Versioned(posted(request), initial={"after": version_of(resource)})

    def save(given: dict[str, Any]) -> HttpResponse:
        prescribing.stop(by=actor, prescription=record, **given)
        return done(request, "The prescription is stopped.", "chart-section", patient, "medicines")

    words = {"heading": "Stop this prescription", "submit_label": "Stop the prescription"}
    lede = "It is removed from the current medicines, and can't be dispensed. The pharmacy is notified."
    return attempt(form, save) or _confirming(request, resource, words | {"form": form, "lede": lede})


@page
def withdraw(request: HttpRequest, actor: Actor, patient: str, record: str) -> HttpResponse:
    admit(actor, patient, "refer", "clinical")
    resource = _writable(actor, patient, "ServiceRequest", record)
    if not summary_of(resource).last_day:
        raise Http404
    if not referring.can_be_withdrawn(resource):
        return settled(request, "This referral has ended already.", "record", patient, "ServiceRequest", record)
    form = Versioned(posted(request), initial={"after": version_of(resource)})

    def save(given: dict[str, Any]) -> HttpResponse:
        referring.withdraw(by=actor, referral=record, **given)
        # The actor's own access may have come from this referral.
        has_access = gate.permissions(actor, patient).can("read", "clinical")
        back = ("record", patient, "ServiceRequest", record) if has_access else ("home",)
        return done(request, "The referral is withdrawn.", *back)

    words = {"heading": "Withdraw this referral", "submit_label": "Withdraw the referral"}
    lede = "Its access ends at once, as does any onward referral. The recipient and the patient are notified."
    return attempt(form, save) or _confirming(request, resource, words | {"form": form, "lede": lede})


def _writable(actor: Actor, patient: str, name: str, record: str) -> Resource:
    [resource] = gate.read(actor, gate.Record(name, own(patient, record))).resources
    admit(actor, patient, act_on(resource), kind_of(resource))
    return resource


def _confirming(request: HttpRequest, resource: Resource, context: dict[str, Any]) -> HttpResponse:
    patient = owner_of(resource["id"])
    name, id_ = resource["resourceType"], resource["id"]

    def dispenses(chart: Chart, prescriptions: Iterable[str]) -> list[ListItem]:
        cited = {f"MedicationRequest/{one}" for one in prescriptions}
        return [one for one in chart.listed("MedicationDispense", column=REFERENCES) if not cited.isdisjoint(one.cell)]

    def resting_on_it(chart: Chart) -> tuple[list[Resource], int]:
        """Returns an encounter's entries or a prescription's dispensing records, and how many more there are."""
        if name != "Encounter":
            return chart.open(dispenses(chart, [id_])), 0
        made = [one for one in chart.listed(*chart.types, encounter=id_) if one.type not in ("Encounter", *CLAIMS)]
        found = {one.id: one for one in (*made, *dispenses(chart, (one.id for one in made))) if not one.summary.struck}
        listed = sorted(found.values(), key=lambda one: one.type == "Observation")[:_MOST_LISTED]
        return chart.open(listed), len(found) - len(listed)

    types = None if name == "Encounter" else ["MedicationDispense"] * (name == "MedicationRequest")
    opened, (resting, unlisted) = browse_chart(request, patient, types, resting_on_it)
    declined = [] if name == "Encounter" else resting
    more = {
        "subject": opened.chart.entry(resource),
        "declined": joined(*(concept(one, "statusReasonCodeableConcept") for one in declined)),
        "entries": [opened.chart.entry(one) for one in resting if name == "Encounter"],
        "unlisted": unlisted,
        "danger": True,
        "cancel_url": reverse("record", args=[patient, name, id_]),
    }
    return opened.render("care/form.html", context | more)
