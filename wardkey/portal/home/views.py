"""The home pages. Staff go to their work, and a patient or a proxy to the chart."""

from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils.timezone import localdate

from ehr import gate
from ehr.gate.queries.patients import LARGEST_PAGE
from policies.actors import Actor
from wardkey.portal.home.to_do import items_for
from wardkey.portal.navigation import MENU
from wardkey.portal.present.banner import identity
from wardkey.portal.viewer import viewer_of
from wardkey.web.access import page


@page
def home(request: HttpRequest, actor: Actor) -> HttpResponse:
    viewer = viewer_of(request)
    first = next((entry for entry in MENU if entry.offered(viewer)), None)
    return redirect(first.route) if first else render(request, "home/nothing.html")


@page
def to_do(request: HttpRequest, actor: Actor) -> HttpResponse:
    """It gives counts and names nobody, so it adds to no patient's log."""
    viewer = viewer_of(request)
    if not (items := items_for(viewer)):
        raise Http404
    counted = [(one, one.waiting(viewer)) for one in items if one.waiting]
    context = {
        "waiting": [(one, count) for one, count in counted if count],
        "clear": [one for one, count in counted if not count],
        "places": [one for one in items if not one.waiting],
    }
    return render(request, "home/to_do.html", context)


@page
def my_record(request: HttpRequest, actor: Actor) -> HttpResponse:
    if viewer_of(request).ties("read", "identity").isdisjoint({"self", "proxy"}):
        raise Http404
    found = gate.read(actor, gate.Patients(gate.Criteria(), count=LARGEST_PAGE)).patients
    if len(found) == 1:
        return redirect("chart", patient=found[0]["id"])
    return render(request, "home/people.html", {"patients": [identity(one, localdate()) for one in found]})
