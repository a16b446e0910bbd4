"""The list of registered apps: an administrator registers and changes them, and an officer approves."""

from collections.abc import Mapping
from typing import Any

from django import forms
from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse

from ehr.smart import registry
from ehr.smart.registry import ListedApp, Registration
from policies import ledger
from policies.actors import Actor
from policies.editing.wording import capital, listed
from wardkey.api.bearer import base_url
from wardkey.portal.administration.access import attempt
from wardkey.portal.apps import wording
from wardkey.portal.apps.forms import RegistrationForm
from wardkey.portal.posting import done, posted
from wardkey.web.access import page

_ANSWERS = {"approve": "The app is approved.", "decline": "The request is closed."}


@page
def listing(request: HttpRequest, actor: Actor) -> HttpResponse:
    return render(request, "apps/list.html", {"apps": registry.list_apps(by=actor)})


@page
def register(request: HttpRequest, actor: Actor) -> HttpResponse:
    return _editing(request, actor, None)


@page
def change(request: HttpRequest, actor: Actor, app: str) -> HttpResponse:
    return _editing(request, actor, _find(actor, app).latest)


@page
def app_page(request: HttpRequest, actor: Actor, app: str) -> HttpResponse:
    found, form, how = _find(actor, app), forms.Form(posted(request)), request.POST.get("answer", "")
    if how in _ANSWERS:
        code = request.POST.get("request", "")
        attempt(form, lambda: registry.answer(by=actor, app=app, request=code, approve=how == "approve"))
        if form.is_valid():
            return done(request, _ANSWERS[how], "app-list")
    return _shown(request, found, {"form": form})


@page
def remove(request: HttpRequest, actor: Actor, app: str) -> HttpResponse:
    name, form = _find(actor, app).latest.name, forms.Form(posted(request))
    if form.is_valid():
        registry.remove(by=actor, app=app)
        return done(request, f"{name} is removed, and cut off for everyone.", "app-list")
    effect = "It is cut off for every user at once, and its client id stops working. It keeps what it has read."
    context = {"form": form, "heading": f"Remove {name}", "effect": effect, "submit_label": "Remove", "danger": True}
    return render(request, "administration/step.html", context | {"cancel_url": reverse("app", args=[app])})


def _editing(request: HttpRequest, actor: Actor, before: Registration | None) -> HttpResponse:
    ledger.require(ledger.permissions(actor), "register-app")
    form = RegistrationForm(posted(request), before)

    def submit() -> str:
        registry.register(by=actor, app=(app := form.registration()))
        return app.id

    if app := attempt(form, submit):
        messages.success(request, "It takes effect once a privacy officer approves it.")
        # The secret is in this one answer, and so in no cookie and no session.
        return _shown(request, _find(actor, app), {"secret": form.secret}) if form.secret else redirect("app", app)
    context = {"form": form, "heading": f"Change {before.name}" if before else "Register an app"}
    return render(request, "apps/register.html", context | {"cancel_url": reverse("app-list")})


def _shown(request: HttpRequest, found: ListedApp, context: Mapping[str, Any]) -> HttpResponse:
    now, asked = (one and _described(one) for one in (found.approved, found.waiting))
    shown = {
        "found": found,
        "base": base_url(request),
        "now": now and [(label, values, False) for label, values in now.items()],
        "asked": asked and [(label, values, bool(now) and now[label] != values) for label, values in asked.items()],  # type: ignore[index]
    }
    return render(request, "apps/app.html", {**shown, **context})


def _described(app: Registration) -> dict[str, list[str]]:
    proof = ["Not at all: it is a public app"]
    if app.secret_digest:
        proof = [f"With a client secret, whose hash begins {app.secret_digest[:8]}"]
    elif app.jwks_url or app.keys:
        proof = (
            [f"With the keys at {app.jwks_url}"] if app.jwks_url else [f"With the key {key['kid']}" for key in app.keys]
        )
    return {
        "Name": [app.name],
        "Run by": [app.maker or "Not given"],
        "For": [capital(listed(app.users))],
        "It may at most": wording.sentences(app.scopes),
        "Scopes": [" ".join(app.scopes)],
        "Redirect URLs": list(app.redirect_urls),
        "Launch URL": [app.launch_url or "None"],
        "Origins": [one for one in app.all_origins if "//" in one] or ["None"],
        "It proves itself": proof,
    }


def _find(actor: Actor, app: str) -> ListedApp:
    if found := next((one for one in registry.list_apps(by=actor) if one.latest.id == app), None):
        return found
    raise Http404
