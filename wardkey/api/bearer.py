"""Bearer tokens, in the Authorization header only: a cookie opens nothing here, and a URL is no place for a secret."""

from rest_framework.authentication import BaseAuthentication
from rest_framework.exceptions import AuthenticationFailed
from rest_framework.request import Request

from policies.tokens import bearer_of
from wardkey.api.caller import Caller


def base_url(request: Request) -> str:
    return f"{request.scheme}://{request.get_host()}/fhir"


class BearerAuthentication(BaseAuthentication):
    def authenticate(self, request: Request) -> tuple[Caller, Caller] | None:
        scheme, _, token = request.META.get("HTTP_AUTHORIZATION", "").partition(" ")
        if scheme.lower() != "bearer":
            return None
        if (actor := bearer_of(token.strip())) is None:
            raise AuthenticationFailed
        caller = Caller(actor, base_url(request))
        return caller, caller

    def authenticate_header(self, request: Request) -> str:
        return 'Bearer realm="Wardkey"'
