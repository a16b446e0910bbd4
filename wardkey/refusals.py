"""Answers to requests that the server could not take on, each in the form that its interface uses for errors."""

import sys
from collections.abc import Callable
from http import HTTPStatus

from django.db import InterfaceError, OperationalError
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.http.response import HttpResponseBase
from django.template.loader import render_to_string
from django.views import defaults

from policies.ledger import CommitUnknown
from wardkey.api.outcomes import Issue, outcome
from wardkey.rates import TooOften
from wardkey.serving.gateway import LARGEST_BODY, TURNED_AWAY

# For each status: FHIR's issue type, a heading, and what to do.
_WORDS = {
    400: ("structure", "The request arrived damaged", "Its body was cut off or malformed. Send it again."),
    408: ("timeout", "The request arrived too slowly", "Nothing was changed. Check your connection and send it again."),
    413: ("too-long", "The request is too large", "Send it in parts, or use the `wardkey` command."),
    429: ("throttled", "Too many requests", "Wait a minute, then try again."),
    503: ("transient", "Wardkey is not available", "The server or its database is not answering. Try again shortly."),
}


def refusal(request: HttpRequest, status: int, advice: str = "", retry_after: int = 1) -> HttpResponse:
    """Needs neither the database nor a session."""
    code, heading, usual_advice = _WORDS[status]
    advice = advice or usual_advice
    if status == HTTPStatus.REQUEST_ENTITY_TOO_LARGE:
        advice = f"At most {request.META[LARGEST_BODY] >> 20} MB can be sent here, and nothing was stored. {advice}"
    response: HttpResponse
    if request.path.startswith("/fhir"):
        response = JsonResponse(outcome(Issue(code, f"{heading}. {advice}")), content_type="application/fhir+json")
    elif request.path.startswith(("/api/", "/oauth/")):
        response = JsonResponse({"detail": f"{heading}. {advice}"})
    else:
        words = {"status": int(status), "heading": heading, "advice": advice}
        response = HttpResponse(render_to_string("refusal.html", words))
    response.status_code = status
    if status in (HTTPStatus.TOO_MANY_REQUESTS, HTTPStatus.SERVICE_UNAVAILABLE):
        response["Retry-After"] = str(retry_after)
    return response


def too_often(request: HttpRequest, error: TooOften) -> HttpResponse:
    return refusal(request, HTTPStatus.TOO_MANY_REQUESTS, f"{error} Try again later.", error.retry_after)


def turning_away(get_response: Callable[[HttpRequest], HttpResponseBase]) -> Callable[[HttpRequest], HttpResponseBase]:
    """Middleware: a request that the gateway did not receive whole, or in time, reaches no view."""

    def middleware(request: HttpRequest) -> HttpResponseBase:
        status = request.META.get(TURNED_AWAY)
        return refusal(request, int(status)) if status else get_response(request)

    return middleware


def server_error(request: HttpRequest) -> HttpResponse:
    """Django calls this while it handles an exception from any view or middleware."""
    error = sys.exception()
    if isinstance(error, OperationalError | InterfaceError) and not isinstance(error, CommitUnknown):
        return refusal(request, HTTPStatus.SERVICE_UNAVAILABLE)
    return defaults.server_error(request)
