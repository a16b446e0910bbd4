"""Sends each role to its work, and a patient or a proxy to their chart."""

from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils.timezone import localdate

from ehr import gate
from ehr.gate.queries.patients import LARGEST_PAGE
from policies.actors import Actor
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
def my_record(request: HttpRequest, actor: Actor) -> HttpResponse:
    if viewer_of(request).ties("read", "identity").isdisjoint({"self", "proxy"}):
        raise Http404
    found = gate.read(actor, gate.Patients(gate.Criteria(), count=LARGEST_PAGE)).patients
    if len(found) == 1:
        return redirect("chart", patient=found[0]["id"])
    return render(request, "home/people.html", {"patients": [identity(one, localdate()) for one in found]})
