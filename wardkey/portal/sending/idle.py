"""What a page's script needs to warn of the idle limit, and to send a form after its user has signed in again."""

from django.conf import settings
from django.http import HttpRequest, JsonResponse
from django.middleware.csrf import get_token
from django.utils.crypto import salted_hmac

from policies.actors import Actor
from wardkey.portal.signin.guard import SIGNED_IN_AT
from wardkey.web.access import page


def session_facts(request: HttpRequest) -> dict[str, str | int]:
    """Returns what the script needs. The browser stores it, so the account is identified by a keyed hash."""
    return {
        "account": salted_hmac(__name__, str(request.user.pk), algorithm="sha256").hexdigest()[:16],
        "since": str(request.session.get(SIGNED_IN_AT, "")),
        "seconds": settings.SESSION_COOKIE_AGE,
    }


@page
def renew(request: HttpRequest, actor: Actor) -> JsonResponse:
    """Any request renews the session. This one also gives the token that forms need since the latest sign-in."""
    return JsonResponse(session_facts(request) | {"token": get_token(request)})
