"""Authlib's authorization server, with Wardkey's clients, flows and tokens."""

from typing import Any

from authlib.integrations.django_oauth2 import AuthorizationServer
from authlib.oauth2.rfc6749 import (
    InvalidClientError,
    InvalidGrantError,
    InvalidRequestError,
    OAuth2Error,
    OAuth2Request,
)
from django.core.cache import cache
from django.http import HttpRequest
from django.urls import reverse

from ehr.smart import grants, identity, scopes
from policies import ledger
from policies.actors import NOBODY, Actor
from policies.models import Token
from policies.oauth.clients import TOKEN_SECONDS, sign_in
from wardkey.api.bearer import base_url, count_for_app
from wardkey.api.smart import clients, flows, introspection
from wardkey.api.smart.clients import LaunchedApp, OAuthClient, Service
from wardkey.portal.signin.attempts import address
from wardkey.web import rates


def token_url(request: HttpRequest) -> str:
    return request.build_absolute_uri(reverse("token"))


class Server(AuthorizationServer[OAuthClient, Any]):
    """An instance serves one request, since the audiences are the URLs at which that request arrived."""

    defer_anonymous_errors = False  # an error goes only to an address that an officer has approved

    def __init__(self, request: HttpRequest) -> None:
        super().__init__(Service, Token)
        self._request, self.base = request, base_url(request)
        self.register_client_auth_method(clients.SIGNED, clients.Assertion(token_url(request)))
        self.register_client_auth_method(clients.PUBLIC, clients.authenticate_public)
        self.register_client_auth_method(introspection.BEARER, introspection.authenticate_bearer)
        self.register_grant(flows.ServiceFlow)
        self.register_grant(flows.CodeFlow, [flows.S256Only()])
        self.register_grant(flows.RefreshFlow)
        self.register_token_generator("client_credentials", self._service_token)
        self.register_token_generator("default", self._app_tokens)
        self.register_endpoint(introspection.Introspection)
        self.register_endpoint(introspection.Revocation)

    def create_oauth2_request(self, request: Any) -> Any:
        """Accepts the request that the approval page builds from the app's earlier parameters."""
        return request if isinstance(request, OAuth2Request) else super().create_oauth2_request(request)

    def query_client(self, client_id: str) -> OAuthClient | None:
        return clients.find(client_id)

    def save_token(self, token: dict[str, Any], request: Any) -> None:
        """Does nothing: each token has been stored with the event that logs it."""

    def handle_error_response(self, request: Any, error: OAuth2Error) -> Any:
        """A client's refusals are logged once a minute, or a flood of attempts would be a flood of events."""
        client = getattr(request, "client", None)
        is_known = isinstance(client, OAuthClient) and not error.redirect_uri
        if is_known and cache.add(f"refused-client/{client.get_client_id()}", True, 60):  # type: ignore[union-attr]
            details = {"refused": str(error.error)}
            if isinstance(client, LaunchedApp):  # its address may be a patient's
                actor = Actor(NOBODY, f"the app {client.app.name}")
            else:
                actor, details["address"] = Actor(client.get_client_id(), "API"), address(self._request)  # type: ignore[union-attr]
            with ledger.organisation(actor) as home:
                home.record_refusal("sign-in", details)
        return super().handle_error_response(request, error)

    def _service_token(self, client: Service, scope: str, request: Any, **_: Any) -> dict[str, Any]:
        purposes = client.row.purposes.split()
        if (purpose := request.form.get("purpose", purposes[0])) not in purposes:
            raise InvalidRequestError("The purpose is not one of those that are registered for this client.")
        try:
            token = sign_in(client.row, scope.split(), purpose, address(self._request))
        except ledger.Refused:
            raise InvalidClientError("The client has been changed or deactivated.") from None
        return {"access_token": token, "token_type": "bearer", "expires_in": TOKEN_SECONDS, "scope": scope}

    def _app_tokens(self, user: flows.PresentedToken, scope: str, **_: Any) -> dict[str, Any]:
        try:
            count_for_app(user.held.actor)
            access, refresh, held = grants.exchange(user.held, user.token, scope.split())
        except rates.TooOften as error:
            raise clients.TooOften(str(error)) from None
        except grants.NotIssued as error:
            raise InvalidGrantError(str(error)) from None
        seconds, granted = (held.expires - held.issued) // 1000, held.terms.scopes
        answer = {"access_token": access, "token_type": "Bearer", "expires_in": seconds, "scope": " ".join(granted)}
        if refresh:
            answer["refresh_token"] = refresh
        if scopes.OPENID in granted:
            answer["id_token"] = identity.id_token(held, self.base, user.held.terms.nonce)
        return answer | identity.launch_context(held)
