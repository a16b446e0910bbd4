"""Bearer tokens, in the Authorization header only: a cookie opens nothing here, and a URL is no place for a secret."""

from django.conf import settings
from rest_framework.authentication import BaseAuthentication
from rest_framework.exceptions import AuthenticationFailed, Throttled
from rest_framework.request import Request

from policies.oauth.clients import within_rate
from policies.oauth.tokens import bearer_of
from wardkey.api.caller import Caller
from wardkey.api.outcomes import Issue, Problem
from wardkey.web import rates

_TOO_OFTEN = Issue("throttled", "This client has used up its requests for this minute.")


def base_url(request: Request) -> str:
    return f"{request.scheme}://{request.get_host()}/fhir"


class BearerAuthentication(BaseAuthentication):
    def authenticate(self, request: Request) -> tuple[Caller, Caller] | None:
        scheme, _, token = request.META.get("HTTP_AUTHORIZATION", "").partition(" ")
        if scheme.lower() != "bearer":
            return None
        if (actor := bearer_of(token.strip())) is None:
            raise AuthenticationFailed
        is_client = actor.scopes is not None
        if is_client and not request.path.startswith("/fhir"):
            raise AuthenticationFailed  # a client's token is for the FHIR API alone
        if not is_client or settings.WARDKEY_REQUESTS_PER_MINUTE:  # a client's default is its registered rate
            try:
                rates.admit(request, actor, employed=bool(actor.employer))
            except rates.TooOften as error:
                raise Throttled(error.retry_after, str(error)) from None
        if is_client and not within_rate(actor.id):
            raise Problem(429, _TOO_OFTEN)
        caller = Caller(actor, base_url(request))
        return caller, caller

    def authenticate_header(self, request: Request) -> str:
        return 'Bearer realm="Wardkey"'
