"""Registering a client, and rotating and revoking its keys."""

from collections.abc import Callable, Mapping

from django import forms
from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse

from ehr.administration import approvals, partners
from policies import ledger
from policies.actors import Actor
from policies.engine import Policy
from policies.models import Client
from policies.oauth import clients
from policies.oauth.client_keys import ALGORITHMS
from wardkey.api.bearer import base_url
from wardkey.api.smart.server import token_url
from wardkey.portal.administration.access import attempt
from wardkey.portal.log import words
from wardkey.portal.partners.forms import KeyForm, RegistrationForm, TermsForm
from wardkey.portal.posting import done, posted
from wardkey.web.access import page


@page
def listing(request: HttpRequest, actor: Actor) -> HttpResponse:
    return render(request, "partners/list.html", {"clients": clients.all_clients(by=actor)})


@page
def register(request: HttpRequest, actor: Actor) -> HttpResponse:
    form = RegistrationForm(posted(request), policy=_policy(actor))
    made = attempt(form, lambda: partners.register(by=actor, **form.client))
    if form.is_valid() and made is None:
        messages.success(request, "Once a privacy officer approves, you will find the client's details under Partners.")
        return redirect("account-requests")
    if made:
        return done(request, "The client is registered. Send the partner the details below.", "partner", client=made.pk)
    context = {"form": form, "heading": "Register a client", "submit_label": "Register", "all_optional": True}
    return render(request, "partners/step.html", context | {"cancel_url": reverse("partners")})


@page
def client_page(request: HttpRequest, actor: Actor, client: str) -> HttpResponse:
    found = _find(actor, client)
    context = {
        "client": found,
        "keys": [(key["kid"], ALGORITHMS[key["kty"]]) for key in found.keys],
        "purposes": [f"{words.purpose(code)} ({code})" for code in found.purposes.split()],
        "base": base_url(request),
        "token_url": token_url(request),
        "waiting": approvals.waiting(by=actor, to_approve=False, account=client),
    }
    return render(request, "partners/client.html", context)


@page
def terms(request: HttpRequest, actor: Actor, client: str) -> HttpResponse:
    found = _find(actor, client)
    now = {"purposes": found.purposes.split(), "scopes": found.scopes, "per_minute": found.per_minute}
    form = TermsForm(posted(request), initial=now, policy=_policy(actor), roles=[found.account.role])
    effect = (
        "Narrower terms take effect at once. A privacy officer must approve any other change. A change of purposes or"
        " scopes ends the client's tokens."
    )
    return _step(
        request,
        found,
        form,
        lambda: partners.set_terms(by=actor, client=client, terms=form.terms),
        {"submit_label": "Change the terms", "effect": effect, "done": "The terms are changed."},
    )


@page
def add_key(request: HttpRequest, actor: Actor, client: str) -> HttpResponse:
    found, form = _find(actor, client), KeyForm(posted(request))
    effect = (
        "A new key works beside the others until you revoke them. A JWKS URL replaces all keys, and a key replaces a"
        " JWKS URL. A privacy officer must approve the change."
    )
    return _step(
        request,
        found,
        form,
        lambda: partners.add_keys(by=actor, client=client, **form.cleaned_data),
        {"submit_label": "Add a key", "effect": effect, "done": "It is added.", "all_optional": True},
    )


@page
def revoke(request: HttpRequest, actor: Actor, client: str) -> HttpResponse:
    found, kid = _find(actor, client), request.GET.get("kid")
    if kid is not None and all(key["kid"] != kid for key in found.keys):
        raise Http404
    which = "All keys of this client stop working" if kid is None else f"The key {kid} stops working"
    wording = {"submit_label": "Revoke", "effect": f"{which}, and its tokens end at once.", "done": "It is revoked."}
    form = forms.Form(posted(request))
    return _step(request, found, form, lambda: clients.revoke(by=actor, client=client, kid=kid), wording, danger=True)


def _step(
    request: HttpRequest,
    client: Client,
    form: forms.Form,
    act: Callable[[], bool | None],
    wording: Mapping[str, object],
    *,
    danger: bool = False,
) -> HttpResponse:
    waits = attempt(form, act)
    back = reverse("partner", args=[client.pk])
    if form.is_valid():
        if not waits:  # or else the client's page says what waits
            messages.success(request, str(wording["done"]))
        return redirect(back)
    heading = f"{wording['submit_label']}: {client.account.display_name}"
    context = {**wording, "form": form, "heading": heading, "cancel_url": back, "danger": danger}
    return render(request, "partners/step.html", context)


def _find(actor: Actor, client: str) -> Client:
    if found := next((one for one in clients.all_clients(by=actor) if one.pk == client), None):
        return found
    raise Http404


def _policy(actor: Actor) -> Policy:
    with ledger.organisation(actor) as home:
        home.record("administer", details={"listed": "roles and organisations"})
    return home.context.policy
