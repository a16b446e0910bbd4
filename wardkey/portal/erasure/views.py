"""The pages on which erasure is requested, held, declined or approved, and the certificates."""

from collections.abc import Callable
from functools import wraps

from django import forms
from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils.http import content_disposition_header
from django.utils.text import capfirst

from ehr.oversight.erasure import register as erasures
from ehr.oversight.erasure import requests
from ehr.oversight.reviews import ReviewError
from policies.actors import Actor
from wardkey.portal.chart.opening import open_chart
from wardkey.portal.erasure.charts import chart_rows
from wardkey.portal.erasure.forms import ApproveForm, AskForm, DeclineForm, HoldForm
from wardkey.portal.patients.naming import identities
from wardkey.portal.posting import done, posted, settled
from wardkey.portal.viewer import viewer_of
from wardkey.web.access import page

_HELD = "The record, or a chart that is linked to it, is under a legal hold."
_View = Callable[[HttpRequest, Actor, str], HttpResponse]


def _unless_erased(view: _View) -> _View:
    """Tells an officer that the chart has been erased. Anyone else gets the answer for a chart that never existed."""

    @wraps(view)
    def guarded(request: HttpRequest, actor: Actor, patient: str) -> HttpResponse:
        if _decides(request) and erasures.is_erased(patient):
            return settled(request, f"The record {patient} has been erased already.", "erasures")
        return view(request, actor, patient)

    return guarded


@page
@_unless_erased
def ask(request: HttpRequest, actor: Actor, patient: str) -> HttpResponse:
    form = AskForm(posted(request))

    def act() -> None:
        if "withdraw" in request.POST:
            requests.withdraw_erasure(by=actor, patient=patient)
        else:
            requests.ask_erasure(by=actor, patient=patient, reason=form.cleaned_data["reason"])

    if _done(form, act):
        return redirect("erasure-ask", patient=patient)
    status = requests.erasure_status(by=actor, patient=patient)
    officer = _decides(request)
    context = {
        "form": form,
        "asked": status.request,
        "blocked": bool(status.held),
        "held": patient in status.held,
        "holds": status.holds,
        "officer": officer,
        "others": len(status.charts) - 1,
        "charts": chart_rows(actor, status) if officer else [],
    }
    return open_chart(request, patient).render("erasure/ask.html", context)


@page
@_unless_erased
def hold(request: HttpRequest, actor: Actor, patient: str) -> HttpResponse:
    status = _status(request, actor, patient)
    held = patient in status.held
    form = HoldForm(posted(request), initial={"held": not held})
    if _done(form, lambda: requests.set_hold(by=actor, patient=patient, **form.cleaned_data)):
        return redirect("erasure-ask", patient=patient)
    return open_chart(request, patient).render("erasure/hold.html", {"form": form, "held": held, "holds": status.holds})


@page
@_unless_erased
def decline(request: HttpRequest, actor: Actor, patient: str) -> HttpResponse:
    form, obstacle = DeclineForm(posted(request)), _obstacle(actor, _status(request, actor, patient))
    if not obstacle and _done(form, lambda: requests.decline_erasure(by=actor, patient=patient, **form.cleaned_data)):
        return done(request, "The request is declined.", "reviews")
    return open_chart(request, patient).render("erasure/decline.html", {"form": form, "obstacle": obstacle})


@page
@_unless_erased
def approve(request: HttpRequest, actor: Actor, patient: str) -> HttpResponse:
    status = _status(request, actor, patient)
    form = ApproveForm(posted(request), initial={"charts": " ".join(status.charts)})
    obstacle = _obstacle(actor, status) or (_HELD if status.held else "")
    if not obstacle and form.is_valid():
        try:
            erased = requests.erase(by=actor, patient=patient, charts=form.cleaned_data["charts"].split() or [patient])
        except ReviewError as error:
            # A fresh page lists the charts as they now are, and asks for the approval again.
            messages.error(request, _sentence(error))
            return redirect("erasure-approve", patient=patient)
        said = (
            "The record is erased. Its reference is"
            if len(erased) == 1
            else "The charts are erased. Their references are"
        )
        return done(request, f"{said} {', '.join(erased)}.", "erasures")
    context = {"form": form, "obstacle": obstacle, "charts": chart_rows(actor, status), "count": len(status.charts)}
    return open_chart(request, patient).render("erasure/approve.html", context)


@page
def register(request: HttpRequest, actor: Actor) -> HttpResponse:
    found = erasures.read_register(by=actor)
    people = identities(actor, found.held)
    context = {"register": found, "held": [(id_, people.get(id_)) for id_ in found.held]}
    return render(request, "erasure/register.html", context)


@page
def certificate(request: HttpRequest, actor: Actor, erased: str) -> HttpResponse:
    note = erasures.certificate(by=actor, patient=erased)
    disposition = content_disposition_header(True, f"erasure-{erased}.txt")
    return HttpResponse(note, content_type="text/plain; charset=utf-8", headers={"Content-Disposition": disposition})


def _done(form: forms.Form, act: Callable[[], None]) -> bool:
    if not form.is_valid():
        return False
    try:
        act()
    except ReviewError as error:
        form.add_error(None, _sentence(error))
    return not form.errors


def _sentence(error: ReviewError) -> str:
    return f"{capfirst(str(error))}."


def _decides(request: HttpRequest) -> bool:
    return viewer_of(request).has("erase")


def _status(request: HttpRequest, actor: Actor, patient: str) -> requests.ErasureStatus:
    if not _decides(request):
        raise Http404
    return requests.erasure_status(by=actor, patient=patient)


def _obstacle(actor: Actor, status: requests.ErasureStatus) -> str:
    """Returns why the actor can't decide the request, so that the page says so before the form is sent."""
    if status.request is None or status.request.conclusion:
        return "No request to erase this record is waiting."
    if status.request.review.subject == actor.id:
        return "You entered this request, so another privacy officer or the operator must decide it."
    return ""
