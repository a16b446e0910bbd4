"""The pages of emergency access: look the patient up, then choose them and give the reason."""

from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils.timezone import localdate
from django.views.decorators.http import require_POST

from ehr import gate
from ehr.gate.queries.patients import LOOK_UPS_AN_HOUR, TooOften
from ehr.workflows import emergency
from policies.actors import Actor
from wardkey.portal.chart.opening import open_chart
from wardkey.portal.emergency.forms import ReasonForm, StrangerForm
from wardkey.portal.patients.forms import SearchForm
from wardkey.portal.patients.naming import identities
from wardkey.portal.posting import done, posted
from wardkey.portal.present.banner import identity
from wardkey.portal.sending.searches import searching
from wardkey.portal.viewer import viewer_of
from wardkey.web.access import page


@page
@searching(unless="patient")
def look_up(request: HttpRequest, actor: Actor) -> HttpResponse:
    _require_clinician(request)
    if (patient := request.POST.get("patient", "")).isalnum():
        return _open(request, actor, patient)
    form = SearchForm(posted(request))
    form.fields["name"].widget.attrs["autofocus"] = not form.is_bound
    found, status = None, 200
    if form.is_valid() and not form.criteria.terms:
        form.add_error(None, "Give a name, a birth date or a record number.")
    if form.is_valid():
        try:
            found = gate.read(actor, gate.LookUp(form.criteria))
        except TooOften:
            status = 429
            form.add_error(
                None,
                f"You have made {LOOK_UPS_AN_HOUR} emergency look-ups in the last hour, which is the limit. Ask a"
                " colleague to look, or register the patient as unidentified.",
            )
    context = {
        "form": form,
        "found": found,
        "patients": [identity(one, localdate()) for one in found.patients] if found else [],
        "reason": ReasonForm(),
        "running": [] if found else _running(actor),
    }
    return render(request, "emergency/look_up.html", context, status=status)


@page
def break_glass(request: HttpRequest, actor: Actor, patient: str) -> HttpResponse:
    _require_clinician(request)
    return _open(request, actor, patient)


@page
def unidentified(request: HttpRequest, actor: Actor) -> HttpResponse:
    _require_clinician(request)
    form = StrangerForm(posted(request))
    if form.is_valid():
        grant = emergency.register_unidentified(by=actor, reason=form.reason, sex=form.cleaned_data["sex"])
        return redirect("chart", patient=grant.patient)
    return render(request, "emergency/unidentified.html", {"form": form})


@page
@require_POST
def end(request: HttpRequest, actor: Actor, patient: str) -> HttpResponse:
    _require_clinician(request)
    if patient in {grant.patient for grant in emergency.running_grants(actor)}:  # or it has just run out
        emergency.end_emergency(by=actor, patient=patient)
    return done(request, "Your emergency access to that record has ended.", "emergency")


def _open(request: HttpRequest, actor: Actor, patient: str) -> HttpResponse:
    form = ReasonForm(posted(request))
    if form.is_valid():
        emergency.break_glass(by=actor, patient=patient, reason=form.reason)
        return redirect("chart", patient=patient)
    context = {"form": form, "patient_id": patient}
    # The patient is named only to someone who may see the name already. To others any id gives the same page.
    if "identity" in gate.permissions(actor, patient).verdicts("read").kinds:
        context["patient"] = open_chart(request, patient).context()["banner"].patient
    return render(request, "emergency/reason.html", context)


def _running(actor: Actor) -> list[dict[str, object]]:
    grants = emergency.running_grants(actor)
    people = identities(actor, [grant.patient for grant in grants])
    return [{"id": grant.patient, "patient": people.get(grant.patient), "end": grant.end} for grant in grants]


def _require_clinician(request: HttpRequest) -> None:
    if not viewer_of(request).has("break-glass"):
        raise Http404
