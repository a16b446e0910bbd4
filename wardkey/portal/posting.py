"""Binding a form to its request, and the responses that follow a saved form."""

from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse

from policies.accounts import invitations
from wardkey.portal.sending import once


def posted(request: HttpRequest, field: str = "") -> Any:
    """Returns a form's data, or None to leave it unbound. On a page with several forms, name a `field` of this one."""
    return request.POST if request.method == "POST" and (not field or field in request.POST) else None


def done(request: HttpRequest, message: str, route: str, *arguments: object, **named: Any) -> HttpResponse:
    messages.success(request, message)
    response: HttpResponse = redirect(route, *arguments, **named)
    return response


def show_code(
    request: HttpRequest, name: str, code: str, done_url: str, *, needs_approval: bool = False
) -> HttpResponse:
    """An invitation's code is shown in the answer itself: a redirect would leave it in a session or a cookie."""
    once.keep(request)
    context = {"name": name, "code": code, "done_url": done_url, "needs_approval": needs_approval}
    context |= {"address": request.build_absolute_uri(reverse("first-sign-in")), "days": invitations.DAYS}
    return render(request, "consent/code.html", context)


def settled(request: HttpRequest, message: str, route: str, *arguments: object) -> HttpResponse:
    """Redirects away from the page of a decision that has been made, as when its reader presses Back."""
    messages.info(request, message)
    response: HttpResponse = redirect(route, *arguments)
    return response
