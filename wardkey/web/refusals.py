"""Answers to requests that the server could not take on, each in the form that its interface uses for errors."""

import sys
from datetime import timedelta
from http import HTTPStatus

from django.db import InterfaceError, OperationalError
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.template.loader import render_to_string
from django.utils import timezone
from django.utils.timesince import timeuntil
from django.views import defaults

from policies.ledger import CommitUnknown
from wardkey.api.outcomes import Issue, outcome
from wardkey.web.rates import TooOften

# For each status: FHIR's issue type, a heading, and what to do.
_WORDS = {
    400: ("structure", "The request arrived damaged", "Its body was cut off or malformed. Send it again."),
    408: ("timeout", "The request arrived too slowly", "Nothing was changed. Check your connection and send it again."),
    413: ("too-long", "The request is too large", "Nothing was stored. Send it in parts."),
    415: ("not-supported", "The request's charset is not supported", "Send it as UTF-8."),
    429: ("throttled", "Too many requests", ""),
    431: ("too-long", "A header is too long", "Content-Type and Accept have at most 1,024 characters each."),
    503: ("transient", "Wardkey is not available", "The server or its database is not answering. Try again shortly."),
}


def refusal(request: HttpRequest, status: int, cause: str = "", retry_after: int = 1, **page: bool) -> HttpResponse:
    """Needs neither the database nor a session."""
    code, heading, advice = _WORDS[status]
    advice = f"{cause} {advice}".strip()
    response: HttpResponse
    if request.path.startswith("/fhir"):
        response = JsonResponse(outcome(Issue(code, f"{heading}. {advice}")), content_type="application/fhir+json")
    elif request.path.startswith(("/api/", "/oauth/")):
        response = JsonResponse({"detail": f"{heading}. {advice}"})
    else:
        words = {"status": int(status), "heading": heading, "advice": advice}
        response = HttpResponse(render_to_string("refusal.html", words | page))
    response.status_code = status
    if status in (HTTPStatus.TOO_MANY_REQUESTS, HTTPStatus.SERVICE_UNAVAILABLE):
        response["Retry-After"] = str(retry_after)
    return response


def too_large(request: HttpRequest, limit: int) -> HttpResponse:
    size = f"{limit >> 20} MB" if limit >> 20 else f"{limit >> 10} KB"
    return refusal(request, HTTPStatus.REQUEST_ENTITY_TOO_LARGE, f"At most {size} can be sent here.")


def too_often(request: HttpRequest, error: TooOften, *, offer_emergency: bool = False) -> HttpResponse:
    now = timezone.now()
    wait = timeuntil(now + timedelta(seconds=error.retry_after + 59), now, depth=1)
    cause = f"{error} Try again in {wait}."
    return refusal(request, HTTPStatus.TOO_MANY_REQUESTS, cause, error.retry_after, offer_emergency=offer_emergency)


def server_error(request: HttpRequest) -> HttpResponse:
    """Django calls this while it handles an exception from any view or middleware."""
    error = sys.exception()
    if isinstance(error, OperationalError | InterfaceError) and not isinstance(error, CommitUnknown):
        return refusal(request, HTTPStatus.SERVICE_UNAVAILABLE)
    return defaults.server_error(request)
