"""What a session has proved, and the middleware that keeps staff out until that includes a second factor."""

import time
from collections.abc import Callable

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.utils.deprecation import MiddlewareMixin

from policies.accounts import second_factor
from policies.models import Account

SECOND_FACTOR = "second-factor"  # in the session: the account whose code was entered
SIGNED_IN_AT = "signed-in-at"
FRESH_MINUTES = 15


def lacks_second_factor(request: HttpRequest) -> bool:
    user = request.user
    return (
        isinstance(user, Account) and second_factor.is_required(user) and request.session.get(SECOND_FACTOR) != user.id
    )


def is_fresh(request: HttpRequest) -> bool:
    """Whether the user has just signed in. Someone who finds a screen left open must not take over the account."""
    return bool(abs(time.time() - request.session.get(SIGNED_IN_AT, 0)) < FRESH_MINUTES * 60)


class SecondFactorMiddleware(MiddlewareMixin):
    def process_view(self, request: HttpRequest, view: Callable[..., object], *_: object) -> HttpResponse | None:
        if getattr(view, "access_rule", None) in ("public", "token") or not lacks_second_factor(request):
            return None
        if request.path == reverse("second-factor"):
            return None
        return redirect(reverse("second-factor", query={"next": request.get_full_path()}))
