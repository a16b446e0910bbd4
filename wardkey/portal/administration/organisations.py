"""The insurers, pharmacies and partner hospitals that this one works with."""

from django.core.paginator import Paginator
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import reverse

from ehr.disclosure.transfers import is_required, require_transfers
from policies.accounts import organisations
from policies.actors import Actor
from policies.engine.events import HOME
from wardkey.portal.administration.forms import KINDS, OrganisationForm, OutsiderForm, PremisesForm
from wardkey.portal.posting import done, posted
from wardkey.web.access import page

_PAGE = 50


@page
def listing(request: HttpRequest, actor: Actor) -> HttpResponse:
    form = OrganisationForm(posted(request))
    if form.is_valid():
        if organisations.add_organisation(by=actor, **form.cleaned_data):
            return done(request, "The organisation is added. Now invite its users.", "organisations")
        form.add_error("name", "An organisation of this kind has that name already.")
    rows = [(one, KINDS[one.organisation.kind]) for one in organisations.all_organisations(by=actor)]
    context = {"form": form, "page": Paginator(rows, _PAGE).get_page(request.GET.get("page"))}
    return render(request, "administration/organisations.html", context)


@page
def address(request: HttpRequest, actor: Actor, organisation: str) -> HttpResponse:
    known = organisations.all_organisations(by=actor)
    found = next((one for one in known if one.organisation.id == organisation), None)
    if found is None:
        raise Http404
    now = {"address": found.address, "asymmetric": is_required(organisation)}
    form = (PremisesForm if organisation == HOME else OutsiderForm)(posted(request), initial=now)
    if form.is_valid():
        organisations.set_address(by=actor, organisation=organisation, address=form.cleaned_data["address"])
        if "asymmetric" in form.changed_data:
            require_transfers(by=actor, organisation=organisation, required=form.cleaned_data["asymmetric"])
        return done(request, "The changes are saved.", "organisations")
    context = {"form": form, "heading": found.organisation.name, "cancel_url": reverse("organisations")}
    return render(request, "administration/step.html", context)
