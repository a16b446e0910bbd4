"""The OAuth endpoints that need no session, and the documents in which a client finds them."""

from collections.abc import Callable
from typing import Any
from urllib.parse import urljoin

from django.http import HttpRequest, HttpResponse, JsonResponse
from django.urls import path, reverse
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_POST, require_safe

from ehr.smart import identity, scopes
from policies.oauth.client_keys import ALGORITHMS
from wardkey.api.bearer import base_url
from wardkey.api.smart.clients import BY_SECRET, SIGNED
from wardkey.api.smart.server import Server
from wardkey.web.access import public

CAPABILITIES = (
    "launch-ehr", "launch-standalone", "authorize-post", "client-public", "client-confidential-symmetric",
    "client-confidential-asymmetric", "sso-openid-connect", "context-banner", "context-ehr-patient",
    "context-ehr-encounter", "context-standalone-patient", "permission-offline", "permission-online",
    "permission-patient", "permission-user", "permission-v1", "permission-v2",
)  # fmt: skip
_ON_RESOURCES = [
    *(f"{context}/*.{letters}" for context in ("patient", "user", "system") for letters in ("rs", "cruds", "read")),
    *("system/*.cu", "system/*.write"),
]


def endpoints(site: str) -> dict[str, str]:
    """Returns the OAuth URLs by their names in the CapabilityStatement. `site` is any absolute URL of this server."""
    routes = {name: name for name in ("token", "authorize", "introspect", "revoke")} | {"manage": "my-apps"}
    return {name: urljoin(site, reverse(route)) for name, route in routes.items()}


def _server_metadata(request: HttpRequest) -> dict[str, Any]:
    urls = endpoints(base_url(request))
    return {
        "issuer": base_url(request),
        "jwks_uri": request.build_absolute_uri(reverse("signing-keys")),
        "authorization_endpoint": urls["authorize"],
        "token_endpoint": urls["token"],
        "introspection_endpoint": urls["introspect"],
        "revocation_endpoint": urls["revoke"],
        "management_endpoint": urls["manage"],
        "grant_types_supported": ["authorization_code", "refresh_token", "client_credentials"],
        "response_types_supported": ["code"],
        "token_endpoint_auth_methods_supported": [SIGNED, *BY_SECRET],
        "token_endpoint_auth_signing_alg_values_supported": list(ALGORITHMS.values()),
        "code_challenge_methods_supported": ["S256"],
        "scopes_supported": [*scopes.PLAIN, *_ON_RESOURCES],
    }


@public
@require_safe
def configuration(request: HttpRequest) -> HttpResponse:
    return JsonResponse(_server_metadata(request) | {"capabilities": CAPABILITIES})


@public
@require_safe
def openid_configuration(request: HttpRequest) -> HttpResponse:
    own = {
        "subject_types_supported": ["pairwise"],
        "id_token_signing_alg_values_supported": [identity.ALGORITHM],
        "claims_supported": ["iss", "sub", "aud", "iat", "exp", "nonce", "fhirUser"],
        "response_modes_supported": ["query"],
        "request_uri_parameter_supported": False,
    }
    return JsonResponse(_server_metadata(request) | own)


@public
@require_safe
def signing_keys(request: HttpRequest) -> HttpResponse:
    return JsonResponse(identity.public_keys())


def _form_endpoint(name: str) -> Callable[[HttpRequest], HttpResponse]:
    @public
    @csrf_exempt  # no cookie counts here
    @require_POST
    def view(request: HttpRequest) -> HttpResponse:
        server = Server(request)
        return (
            server.create_token_response(request) if name == "token" else server.create_endpoint_response(name, request)
        )

    return view


urlpatterns = [
    path("fhir/.well-known/smart-configuration", configuration),
    path("fhir/.well-known/openid-configuration", openid_configuration),
    path("oauth/jwks", signing_keys, name="signing-keys"),
    path("oauth/token", _form_endpoint("token"), name="token"),
    path("oauth/introspect", _form_endpoint("introspection"), name="introspect"),
    path("oauth/revoke", _form_endpoint("revocation"), name="revoke"),
]
