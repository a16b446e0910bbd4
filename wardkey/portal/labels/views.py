"""Correcting one record's labels, and releasing it to the patient."""

from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.views.decorators.http import require_POST

from ehr import gate
from ehr.fhir.systems import ACT_CODE
from ehr.metadata.ids import owner_of
from ehr.metadata.labels.marks import CATEGORY_NAMES
from ehr.metadata.submissions import Conflict, InvalidRecord
from ehr.redaction.stamp import UNKNOWN_CODE, UNLABELLED
from policies.actors import Actor
from wardkey.portal.chart.opening import open_chart
from wardkey.portal.labels.forms import NONE, LabelsForm
from wardkey.portal.labels.offer import may_label
from wardkey.portal.posting import posted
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
    unknown = UNKNOWN_CODE in security
    ticked = found or ([] if unlabelled or unknown else [NONE])
    form = LabelsForm(posted(request), initial={"categories": ticked, "version": version, "seen": " ".join(found)})
    if form.is_valid():
        given = form.cleaned_data
        seen = given["seen"].split() if "seen" in request.POST else found
        try:
            gate.write(
                actor, [gate.CorrectLabels(name, record, given["categories"], after=given["version"], seen=seen)]
            )
        except (Conflict, gate.WriteContention):
            messages.error(request, "The record has changed, so your labels were not saved. Read it again first.")
            return redirect(back)
        except InvalidRecord as invalid:
            messages.error(request, f"Your labels were not saved: {invalid}.")
            return redirect(back)
        messages.success(request, "The labels have been saved.")
        if set(found).difference(seen, given["categories"]):
            messages.warning(request, "The record gained a label while your form was open, and has kept it.")
        # The new labels can put the record out of its corrector's own sight.
        return redirect(back if _still_shown(actor, patient, name, record) else reverse("chart", args=[patient]))
    opened = open_chart(request, patient)
    context = {"form": form, "entry": opened.chart.entry(resource), "back": back}
    context |= {"unlabelled": unlabelled, "unknown": unknown}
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
