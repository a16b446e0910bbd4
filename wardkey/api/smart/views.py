"""The token endpoint, and the document in which a client finds it."""

from django.http import HttpRequest, HttpResponse, JsonResponse
from django.urls import reverse
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_POST, require_safe

from policies.oauth.client_keys import ALGORITHMS
from wardkey.api.smart.server import METHOD, TokenServer
from wardkey.portal.signin.attempts import address
from wardkey.web.access import public


def token_url(request: HttpRequest) -> str:
    return request.build_absolute_uri(reverse("token"))


@public
@require_safe
def configuration(request: HttpRequest) -> HttpResponse:
    return JsonResponse(
        {
            "token_endpoint": token_url(request),
            "grant_types_supported": ["client_credentials"],
            "token_endpoint_auth_methods_supported": [METHOD],
            "token_endpoint_auth_signing_alg_values_supported": list(ALGORITHMS.values()),
            "scopes_supported": ["system/*.rs", "system/*.cu", "system/*.read", "system/*.write"],
            "capabilities": ["client-confidential-asymmetric", "permission-v1", "permission-v2"],
            "code_challenge_methods_supported": ["S256"],  # SMART requires the member; no grant here has a code
        }
    )


@public
@csrf_exempt  # no cookie counts here
@require_POST
def token(request: HttpRequest) -> HttpResponse:
    return TokenServer(token_url(request), address(request)).create_token_response(request)
