"""The pages about duplicate charts: reception's report, the officer's decision, and the list of linked charts."""

from typing import Any

from django import forms
from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.timezone import localdate
from django.views.decorators.http import require_POST

from ehr import gate
from ehr.oversight import reviews
from ehr.workflows import duplicates, reception
from ehr.workflows.entries.demographics import Demographics
from ehr.workflows.saving import CareError
from policies.actors import Actor
from wardkey.portal.chart.opening import open_chart
from wardkey.portal.patients.forms import SearchForm
from wardkey.portal.patients.naming import identities
from wardkey.portal.posting import done, posted
from wardkey.portal.present.banner import identity
from wardkey.portal.present.wording import joined
from wardkey.portal.workflows.fields import prose, radios
from wardkey.portal.workflows.offers import linked_charts
from wardkey.portal.workflows.reception_forms import DuplicateForm
from wardkey.portal.workflows.steps import admit, attempt
from wardkey.web.access import page


class DecisionForm(forms.Form):
    same = radios(
        "Are these one person?",
        {
            "yes": "Yes, link the charts",
            "keep-first": "Yes, merge the other chart into the first",
            "keep-other": "Yes, merge the first chart into the other",
            "no": "No, keep them apart",
        },
    )
    note = prose("Note", rows=3, longest=reviews.LONGEST_NOTE, required=False, help_text="If they stay apart, say why")


class UnlinkForm(forms.Form):
    reason = prose("Why should this chart be unlinked?", rows=3, longest=reviews.LONGEST_NOTE)


@page
def report(request: HttpRequest, actor: Actor, patient: str) -> HttpResponse:
    """Offers the likely duplicates, or what a search finds, as for a patient who came in unidentified."""
    permissions = admit(actor, patient, "ask-link", "identity")
    opened, search = open_chart(request, patient), SearchForm(request.POST)
    if search.is_valid() and search.criteria != gate.Criteria():
        found = list(gate.read(actor, gate.Patients(search.criteria, count=reception.MOST_LIKELY)).patients)
    else:
        found = reception.likely_duplicates(by=actor, particulars=Demographics.of(opened.chart.of("Patient")[0]))
    others = (
        identity(one, localdate()) for one in found if one["id"] not in (patient, *duplicates.linked_to(permissions))
    )
    charts = {one.id: joined(one.name, one.born and f"born {one.born}", one.mrn, one.address) for one in others}
    form = DuplicateForm(posted(request, "report"), charts)

    def save(given: dict[str, Any]) -> HttpResponse:
        duplicates.ask_to_link(by=actor, patient=patient, **given)
        return done(request, "The privacy officer has been asked to link the charts.", "front-desk", patient)

    context = {"form": form, "search": search, "charts": charts}
    return attempt(form, save) or opened.render("care/duplicate.html", context)


def review_page(actor: Actor, case: reviews.ReviewCase) -> dict[str, Any]:
    other = case.about["other"]
    return {"other": identities(actor, [other]).get(other), "form": DecisionForm()}


@page
@require_POST
def decide(request: HttpRequest, actor: Actor, review: str) -> HttpResponse:
    case = reviews.read_review(by=actor, review=review)
    form = DecisionForm(request.POST)
    try:
        if not form.is_valid():
            raise CareError("Say whether they are one person.")
        answer, note = form.cleaned_data["same"], form.cleaned_data["note"]
        survivor = {"keep-first": case.review.owner, "keep-other": case.about.get("other")}.get(answer) or ""
        duplicates.decide(by=actor, review=review, same=answer != "no", note=note, survivor=survivor)
    except CareError as error:
        messages.error(request, str(error))
        return redirect("review", review)
    return done(request, "The review is closed.", "reviews")


@page
def linked(request: HttpRequest, actor: Actor, patient: str) -> HttpResponse:
    opened, permissions = open_chart(request, patient), gate.permissions(actor, patient)
    if not (others := linked_charts(permissions)):
        raise Http404
    form = UnlinkForm(posted(request)) if permissions.can("link") else None
    is_retired = duplicates.merged_into(permissions) is not None

    def save(given: dict[str, Any]) -> HttpResponse:
        duplicates.unlink(by=actor, patient=patient, **given)
        return done(request, "The merge is undone." if is_retired else "The chart is unlinked.", "chart", patient)

    if form and (response := attempt(form, save)):
        return response
    known = identities(actor, others)
    context = {
        "patients": list(known.values()),
        "closed": len(others) - len(known),
        "form": form,
        "is_retired": is_retired,
        "has_linked_charts": False,
    }
    return opened.render("care/linked.html", context)
