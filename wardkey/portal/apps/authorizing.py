"""The authorization endpoint, and the page on which a user approves an app."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from authlib.oauth2.rfc6749 import OAuth2Error, OAuth2Request
from authlib.oauth2.rfc6749.requests import BasicOAuth2Payload
from csp.decorators import csp_update
from django.core import signing
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.http.response import HttpResponseBase
from django.shortcuts import render
from django.urls import reverse
from django.utils.timezone import localdate
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_http_methods

from ehr import gate
from ehr.metadata.labels import CATEGORIES
from ehr.smart import addresses, grants, scopes
from ehr.smart.grants import Approval
from ehr.smart.launches import Launch, open_launch
from ehr.smart.registry import Registration
from policies.actors import Actor
from wardkey.api.smart.flows import PARAMETERS
from wardkey.api.smart.server import Server
from wardkey.portal.apps import wording
from wardkey.portal.apps.forms import ApprovalForm
from wardkey.portal.patients.forms import SearchForm
from wardkey.portal.posting import posted
from wardkey.portal.present.banner import identity
from wardkey.portal.viewer import Viewer, viewer_of
from wardkey.web.access import page, public

_SALT, _SECONDS = "wardkey.authorize", 1800
_LISTED = 25  # patients to choose from


@public
@csrf_exempt  # it changes nothing
@require_http_methods(["GET", "POST"])
def authorize(request: HttpRequest) -> HttpResponse:
    """Checks the request and redirects to the approval page, since another site's POST brings no session cookie."""
    server = Server(request)
    try:
        sent = server.get_consent_grant(request).request.payload.data
    except OAuth2Error as error:
        return server.handle_error_response(None, error) if error.redirect_uri else _stopped(request, error)
    kept = signing.dumps({name: sent[name] for name in PARAMETERS if name in sent}, salt=_SALT, compress=True)
    return HttpResponseRedirect(reverse("app-approve", query={"request": kept}), status=303)


@page
def approve(request: HttpRequest, actor: Actor) -> HttpResponseBase:
    try:
        sent = signing.loads(request.GET.get("request", ""), salt=_SALT, max_age=_SECONDS)
        asking = _Authorization.of(request, sent)
    except signing.BadSignature:
        return _stopped(request, OAuth2Error("The request has expired."))
    except OAuth2Error as error:
        return _stopped(request, error)
    if "deny" in request.POST:
        return asking.answer(None)
    if not asking.app.serves(asking.viewer.account.organisation_id):
        return asking.show("unfit", {"why": f"It is for {' and '.join(asking.app.users)} of this hospital."}, 403)
    launch = open_launch(sent["launch"], app=asking.app.id, account=actor.id) if sent.get("launch") else None
    if sent.get("launch") and launch is None:
        return asking.show(
            "unfit", {"why": "Its launch has expired or is not yours. Open it again from the chart."}, 400
        )
    return asking.decide(launch)


def leading_to(response: HttpResponse, request: HttpRequest, urls: Iterable[str]) -> HttpResponseBase:
    """Lets the page's forms redirect to these URLs. A browser checks each redirect, the app's own ones too."""
    origins = (addresses.origin_of(url) for url in urls)
    # A content security policy can't name an IPv6 address.
    allowed = ["https:", *("http:" if one.startswith("http://[") else one for one in origins)]
    return csp_update({"form-action": allowed})(lambda _: response)(request)


@dataclass
class _Authorization:
    """An authorization request that Authlib has found valid."""

    request: HttpRequest
    server: Server
    flow: Any
    viewer: Viewer

    @classmethod
    def of(cls, request: HttpRequest, sent: Mapping[str, str]) -> "_Authorization":
        server, asked = Server(request), OAuth2Request[Any, Any]("GET", request.build_absolute_uri())
        asked.payload = BasicOAuth2Payload(sent)
        return cls(request, server, server.get_consent_grant(asked, request.user), viewer_of(request))

    @property
    def app(self) -> Registration:
        app: Registration = self.flow.client.app
        return app

    def decide(self, launch: Launch | None) -> HttpResponseBase:
        viewer, session = self.viewer, self.request.session.session_key or ""
        personal, offered = viewer.account.organisation_id is None, self._offered(launch)
        if self._wants_records() and not scopes.on_resources(offered):
            return self.show("unfit", {"why": "It asks only for what your account may not do."}, 403)
        patient = launch.patient if launch else self.request.POST.get("patient", "")
        if not patient and (personal or scopes.needs_patient(offered)):
            asked = SearchForm(self.request.POST)
            found = gate.read(viewer.actor, gate.Patients(asked.criteria, count=_LISTED)) if asked.is_valid() else None
            if not (personal and found and found.total == 1):
                people = [identity(one, localdate()) for one in found.patients] if found else []
                return self.show("choose", {"form": asked, "people": people, "more": found and found.more})
            patient = found.records[0].id
        encounter = launch.encounter if launch and scopes.ENCOUNTER in offered else ""
        approval = Approval(viewer.actor, offered, patient, launched=bool(launch), encounter=encounter, session=session)
        # A clinician has just read what the app gets, and pressed its button. Going on without them is more than that.
        if launch and not personal and scopes.OFFLINE not in offered and launch.is_first_use_in(session):
            return self.answer(approval)
        form = ApprovalForm(posted(self.request, "allow"), offered, viewer.role)
        if form.is_valid():
            categories = form.cleaned_data.get("categories", ()) if personal else CATEGORIES
            days = form.cleaned_data.get("days", 0)
            chosen = approval._replace(scopes=form.scopes, categories=categories, days=days)
            declined = [one for one in offered if one not in chosen.scopes or (one == scopes.OFFLINE and not days)]
            return self.answer(chosen._replace(declined=declined))
        shown = patient and identity(gate.read(viewer.actor, gate.Record("Patient", patient)).resources[0], localdate())
        also = wording.sentences([one for one in offered if one in (scopes.OPENID, scopes.FHIR_USER)])
        return self.show("approve", {"form": form, "person": shown, "personal": personal, "also": also})

    def answer(self, approval: Approval | None) -> HttpResponse:
        return self.server.create_authorization_response(self.flow.request, approval, self.flow)

    def show(self, template: str, context: Mapping[str, Any], status: int = 200) -> HttpResponseBase:
        url = self.flow.redirect_uri
        shared = {"app": self.app, "origin": addresses.origin_of(url).removesuffix(":")}
        response = render(self.request, f"apps/{template}.html", {**shared, **context}, status=status)
        return leading_to(response, self.request, [url, *self.app.redirect_urls, *self.app.origins])

    def _wants_records(self) -> bool:
        return bool(scopes.on_resources(self.flow.request.scope.split()))

    def _offered(self, launch: Launch | None) -> list[str]:
        """Returns the scopes to offer, without those for a context that this launch does not have."""
        lacking = [scopes.LAUNCH] * (launch is None) + [scopes.ENCOUNTER] * (not (launch and launch.encounter))
        asked = (one for one in self.flow.request.scope.split() if one not in lacking)
        return grants.offered(self.viewer.account, self.viewer.role, asked)


def _stopped(request: HttpRequest, error: OAuth2Error) -> HttpResponse:
    """Shows the error on a page of Wardkey's, so that nobody is sent to an unregistered address."""
    return render(request, "apps/stopped.html", {"why": error.description or error.error}, status=400)
