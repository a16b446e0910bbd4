"""A chart's Apps tab and a user's own list: launching an app, seeing what it has read, and cutting it off."""

from collections.abc import Mapping
from typing import Any

from authlib.common.urls import add_params_to_uri
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseRedirect
from django.http.response import HttpResponseBase
from django.shortcuts import render
from django.utils.timezone import get_default_timezone
from django.views.decorators.http import require_POST

from ehr import gate
from ehr.fhir import search
from ehr.fhir.elements import text
from ehr.smart import connections, grants, registry, scopes
from ehr.smart.connections import Connection, Use
from ehr.smart.launches import new_launch
from ehr.smart.registry import Registration
from policies.actors import ANY_TYPE, Actor
from policies.editing.wording import capital, listed
from wardkey.api.bearer import base_url
from wardkey.portal.apps import wording
from wardkey.portal.apps.authorizing import leading_to
from wardkey.portal.chart.opening import open_chart
from wardkey.portal.consent.words import TOPICS
from wardkey.portal.patients.naming import identities
from wardkey.portal.posting import done
from wardkey.portal.present.dates import when
from wardkey.portal.present.wording import concept, joined
from wardkey.portal.sending.once import repeatable
from wardkey.portal.viewer import Viewer, viewer_of
from wardkey.portal.workflows.steps import own
from wardkey.web.access import page

_VISITS = 10  # the latest, of which staff can give an app one as its context


@page
def in_a_chart(request: HttpRequest, actor: Actor, patient: str) -> HttpResponseBase:
    opened, viewer = open_chart(request, patient), viewer_of(request)
    apps, permissions = _launchable(viewer), opened.release.permissions
    context: dict[str, Any] = {"offers": [_offer(viewer, one) for one in apps]}
    if any(one["takes_visit"] for one in context["offers"]) and "Encounter" in opened.release.readable:
        context["visits"] = _visits(actor, patient)
    if permissions.can("read-access-log", "log"):
        found, own_chart = connections.in_chart(actor, patient), "self" in permissions.context.ties
        context |= {
            "watching": True,
            "connections": [_connection(one, viewer, own_chart, found.categories) for one in found.connections],
            "uses": [_use(one, viewer) for one in found.uses],
            "since": found.since,
        }
    urls = (url for one in apps for url in (one.launch_url, *one.redirect_urls))
    return leading_to(opened.render("apps/in_a_chart.html", context), request, urls)


@page
@require_POST
@repeatable
def launch(request: HttpRequest, actor: Actor, patient: str) -> HttpResponse:
    gate.read(actor, gate.Record("Patient", patient))
    app = next((one for one in _launchable(viewer_of(request)) if one.id == request.POST.get("app")), None)
    if app is None:
        raise Http404
    if encounter := request.POST.get("encounter", "") if viewer_of(request).account.organisation_id else "":
        gate.read(actor, gate.Record("Encounter", own(patient, encounter)))
    session = request.session.session_key or ""
    value = new_launch(app=app.id, account=actor.id, session=session, patient=patient, encounter=encounter)
    return HttpResponseRedirect(
        add_params_to_uri(app.launch_url, {"iss": base_url(request), "launch": value}), status=303
    )


@page
def my_apps(request: HttpRequest, actor: Actor) -> HttpResponse:
    viewer, found = viewer_of(request), connections.connections_of(actor)
    people = identities(actor, (one.patient for one in found if one.patient))
    shown = [_connection(one, viewer) | {"person": people.get(one.patient)} for one in found]
    return render(request, "apps/mine.html", {"connections": shown})


@page
@require_POST
def cut_off(request: HttpRequest, actor: Actor) -> HttpResponse:
    id_, account, patient = (request.POST.get(name, "") for name in ("app", "account", "patient"))
    named = all(one.replace("-", "").isalnum() for one in (id_, account, patient or "none"))
    if not named or (app := registry.approved([id_]).get(id_)) is None:
        raise Http404
    grants.cut_off(by=actor, account=account, app=app, patient=patient)
    news = (
        f"{app.name} is cut off, and gets nothing more. To have it delete what it has, ask {app.maker or 'its maker'}."
    )
    return (
        done(request, news, "apps", patient)
        if "in_chart" in request.POST and patient
        else done(request, news, "my-apps")
    )


def _launchable(viewer: Viewer) -> list[Registration]:
    return [
        one for one in registry.approved().values() if one.launch_url and one.serves(viewer.account.organisation_id)
    ]


def _offer(viewer: Viewer, app: Registration) -> dict[str, Any]:
    may = wording.sentences(grants.offered(viewer.account, viewer.role, app.scopes), viewer.role)
    return {"app": app, "may": may, "takes_visit": viewer.account.organisation_id and scopes.ENCOUNTER in app.scopes}


def _visits(actor: Actor, patient: str) -> list[tuple[str, str, bool]]:
    """Lists the latest visits. Only one that is under way is preselected, or an app could write in an old one."""
    latest = search.parse("Encounter", [("_sort", "-date")], get_default_timezone(), str)
    found = gate.read(actor, gate.Search(patient, ["Encounter"], where=latest, count=_VISITS)).resources
    current = next((one["id"] for one in found if text(one, "status") == "in-progress"), "")
    return [
        (one["id"], joined(when(one, "period.start").day, concept(one, "type") or "Visit"), one["id"] == current)
        for one in found
    ]


def _connection(
    found: Connection, viewer: Viewer, own_chart: bool = False, categories: Mapping[str, str] | None = None
) -> dict[str, Any]:
    account, is_own = found.account, found.account.id == viewer.account.id
    shown = {
        "app": found.app,
        "account": account,
        "patient": found.patient,
        "until": found.until,
        "by": "you" if is_own else account.display_name,
        "may": [line.text for line in wording.lines(found.scopes, viewer.role if is_own else None)],
        "may_cut_off": is_own or (own_chart and account.role == "proxy"),
    }
    if categories and account.organisation_id is None:
        ticked = [name for code, name in TOPICS if categories[code] not in found.withheld]
        shown["topics"] = "; ".join(ticked) or "None"
    return shown


def _use(use: Use, viewer: Viewer) -> dict[str, Any]:
    read = [ANY_TYPE] if ANY_TYPE in use.read else use.read
    return {
        "app": use.app,
        "by": "you" if use.account.id == viewer.account.id else use.account.display_name,
        "read": capital(listed(sorted(map(wording.records, read)))) if read else "Nothing",
        "wrote": use.wrote,
        "requests": use.requests,
        "last": use.last,
    }
