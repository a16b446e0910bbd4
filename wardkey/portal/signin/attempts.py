"""Logging attempts to get in, and slowing those who make too many."""

from allauth.account.adapter import get_adapter
from allauth.core.internal import ratelimit
from django.core.cache import cache
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from policies import ledger
from policies.actors import NOBODY, Actor


def address(request: HttpRequest) -> str:
    return str(get_adapter().get_client_ip(request))


def via(request: HttpRequest) -> str:
    return f"portal, from {address(request)}"


def log(request: HttpRequest, account: str, act: str, *, failed: bool = False, **details: str) -> None:
    details["address"] = address(request)
    with ledger.organisation(Actor(account, "portal")) as home:
        if failed:
            home.record_refusal(act, details)
        else:
            home.record(act, details=details)


def log_pause(request: HttpRequest) -> None:
    """Once a minute for each address, or a flood of attempts would be a flood of events."""
    if cache.add(f"paused/{address(request)}", True, 60):
        log(request, NOBODY, "sign-in", failed=True, refused="too many attempts")


def too_many(request: HttpRequest, action: str, key: str | None = None) -> HttpResponse | None:
    """Counts the request against one of ACCOUNT_RATE_LIMITS, and gives the answer for one that is over it."""
    if ratelimit.consume(request, app="allauth.account", action=action, key=key, limit_get=True):
        return None
    log_pause(request)
    return render(request, "429.html", status=429)
