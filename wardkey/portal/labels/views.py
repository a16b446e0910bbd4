"""Correcting one record's labels, releasing it to the patient, and adding a value set for all of them."""

from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.views.decorators.http import require_POST

from ehr import gate
from ehr.metadata.ids import owner_of
from ehr.metadata.labels import ValueSetError
from ehr.metadata.labels.marks import CATEGORY_NAMES
from ehr.metadata.submissions import Conflict
from ehr.oversight import relabelling
from ehr.redaction.stamp import ACT_CODE, UNLABELLED
from policies.actors import Actor
from policies.models import Account
from wardkey.portal.chart.opening import open_chart
from wardkey.portal.labels.forms import NONE, LabelsForm, ValueSetForm
from wardkey.portal.labels.offer import may_label
from wardkey.portal.policy.editor import Desk
from wardkey.portal.posting import done, posted
from wardkey.portal.present.dates import moment
from wardkey.web.access import page


@page
def correct(request: HttpRequest, actor: Actor, patient: str, name: str, record: str) -> HttpResponse:
    if owner_of(record) != patient:
        raise Http404
    [resource] = gate.read(actor, gate.Record(name, record)).resources
    if not may_label(actor, resource):
        raise Http404
    version, security = int(resource["meta"]["versionId"]), resource["meta"]["security"]
    found = [one["code"] for one in security if one.get("system") == ACT_CODE and one["code"] in CATEGORY_NAMES]
    unlabelled, back = UNLABELLED in security, reverse("record", args=[patient, name, record])
    initial = {"categories": found or ([] if unlabelled else [NONE]), "version": version}
    form = LabelsForm(posted(request), initial=initial)
    if form.is_valid():
        if form.cleaned_data["version"] == version:
            gate.write(actor, [gate.CorrectLabels(name, record, form.cleaned_data["categories"])])
            messages.success(request, "The labels have been saved.")
            # The new labels can put the record out of this clinician's own sight.
            return redirect(back if _still_shown(actor, patient, name, record) else reverse("chart", args=[patient]))
        messages.error(request, "The record has changed, so your labels were not saved. Read it again first.")
        return redirect(back)
    opened = open_chart(request, patient)
    context = {"form": form, "entry": opened.chart.entry(resource), "unlabelled": unlabelled, "back": back}
    return opened.render("labels/correct.html", context)


@page
@require_POST
def release(request: HttpRequest, actor: Actor, patient: str, name: str, record: str, version: int) -> HttpResponse:
    if owner_of(record) != patient:
        raise Http404
    try:
        gate.write(actor, [gate.ReleaseToPatient(name, record, version)])
    except (Conflict, gate.WriteContention):
        messages.error(request, "The record has changed, or has been released already. Read it again first.")
    else:
        messages.success(request, "You have released the record.")
    return redirect("record", patient, name, record)


def _still_shown(actor: Actor, patient: str, name: str, record: str) -> bool:
    found = gate.read(actor, gate.Search(patient, [name], ids=[record]))
    return bool(found.resources)


@page
def value_sets(request: HttpRequest, actor: Actor) -> HttpResponse:
    desk = Desk(request, actor)
    if "resume" in request.POST:
        relabelling.resume(by=actor)
        return redirect("value-sets")
    form = ValueSetForm(posted(request), request.FILES or None)
    if form.is_valid():
        given = form.cleaned_data
        try:
            document = given["file"].read(relabelling.LARGEST_FILE + 1)
            relabelling.add_value_set(by=actor, document=document, category=given["category"], screen=given["screen"])
        except ValueSetError as error:
            form.add_error("file", str(error))
        else:
            return done(request, "The value set has been added.", "value-sets")
    added = relabelling.value_sets(by=actor)
    accounts = Account.objects.in_bulk({one.added_by for one in added})
    rows = [(one, CATEGORY_NAMES[one.category], moment(one.added), accounts.get(one.added_by)) for one in added]
    return desk.render(
        "labels/value_sets.html", "Labels", {"form": form, "rows": rows, "work": relabelling.unfinished()}
    )
