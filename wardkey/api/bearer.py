"""Authenticates bearer tokens. Only the Authorization header counts, and never a cookie or a URL."""

from django.conf import settings
from django.http import HttpRequest
from rest_framework.authentication import BaseAuthentication
from rest_framework.exceptions import AuthenticationFailed, Throttled
from rest_framework.request import Request

from ehr.smart import tokens as app_tokens
from policies.actors import Actor
from policies.oauth import scopes
from policies.oauth.clients import within_rate
from policies.oauth.tokens import bearer_of
from wardkey.api.caller import Caller
from wardkey.web import rates


def base_url(request: Request | HttpRequest) -> str:
    return f"{request.scheme}://{request.get_host()}/fhir"


def bearer_token(authorization: str) -> str | None:
    """Returns the token in an Authorization header, or None if the header has another scheme."""
    scheme, _, token = authorization.partition(" ")
    return token.strip() if scheme.lower() == "bearer" else None


def actor_of(token: str) -> Actor | None:
    return app_tokens.bearer_of(token) if token.startswith(app_tokens.PREFIX) else bearer_of(token)


def count_for_app(actor: Actor) -> None:
    """Counts a request against the app's own rate limit. Raises `TooOften`.

    If the app shared its user's limit, it could keep the user from the page that disconnects it.
    """
    assert actor.app
    rates.spend(f"{actor.id}/{actor.app.id}", employed=bool(actor.employer))


class BearerAuthentication(BaseAuthentication):
    def authenticate(self, request: Request) -> tuple[Caller, Caller] | None:
        if (token := bearer_token(request.META.get("HTTP_AUTHORIZATION", ""))) is None:
            return None
        if (actor := actor_of(token)) is None:
            raise AuthenticationFailed
        if actor.scopes is not None and not scopes.opens(actor.scopes, request.path):
            raise AuthenticationFailed  # the token is for another API
        is_client = actor.purpose is not None
        try:
            if actor.app:
                count_for_app(actor)
            elif not is_client or settings.WARDKEY_REQUESTS_PER_MINUTE:  # a client's default is its registered rate
                rates.admit(request, actor, employed=bool(actor.employer))
        except rates.TooOften as error:
            raise Throttled(error.retry_after, str(error)) from None
        if is_client and not within_rate(actor.id):
            raise Throttled(60, "This client has used up its requests for this minute.")
        caller = Caller(actor, base_url(request))
        return caller, caller

    def authenticate_header(self, request: Request) -> str:
        return 'Bearer realm="Wardkey"'
