"""Logging attempts to get in, and slowing those who make too many."""

from allauth.account.adapter import get_adapter
from allauth.core.internal import ratelimit
from django.core.cache import cache
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from policies import ledger
from policies.actors import NOBODY, Actor

STRANGER_FAILED = "stranger_failed"  # one of ACCOUNT_RATE_LIMITS
_REMEMBERED_SECONDS = 30 * 24 * 3600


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


def remember_address(request: HttpRequest, account: str) -> None:
    cache.set(f"regular/{account}/{address(request)}", True, _REMEMBERED_SECONDS)


def is_known_address(request: HttpRequest, account: str) -> bool:
    """Whether the account has signed in from this address lately. The address's limits then do not apply to it."""
    return bool(cache.get(f"regular/{account}/{address(request)}"))


def allows(request: HttpRequest, action: str, key: str | None = None, *, count: bool = True) -> bool:
    """Whether the request is within one of ACCOUNT_RATE_LIMITS."""
    options = {"app": "allauth.account", "limit_get": True, "dry_run": not count}
    return bool(ratelimit.consume(request, action=action, key=key, **options))


def too_many(request: HttpRequest, action: str, key: str | None = None) -> HttpResponse | None:
    """Counts the request against one of ACCOUNT_RATE_LIMITS, and gives the answer for one that is over it."""
    return None if allows(request, action, key) else paused(request)


def too_many_wrong_codes(request: HttpRequest) -> HttpResponse | None:
    """Right codes are not counted, since a whole hospital can take up its invitations from one address."""
    return None if allows(request, "enter_code", count=False) else paused(request)


def count_wrong_code(request: HttpRequest) -> None:
    allows(request, "enter_code")


def paused(request: HttpRequest) -> HttpResponse:
    log_pause(request)
    return render(request, "429.html", status=429)
