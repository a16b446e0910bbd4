"""Gives search results a URL, so that Back and Reload show them again instead of a browser's error.

A search is sent by POST, since a name must reach no URL, history or proxy's log. The browser is then led on to an
address that holds the search encrypted, under a key that ends with the session. Each visit searches and logs anew.
"""

from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from typing import Any, TypeVar, cast

from django.http import HttpRequest, HttpResponseRedirect, QueryDict
from django.http.response import HttpResponseBase
from django.utils.crypto import salted_hmac

from privacy.keys.cipher import Sealer, Unreadable

_View = TypeVar("_View", bound=Callable[..., HttpResponseBase])
_PARAMETER = "search"
_LONGEST = 2048  # bytes, so that the address passes any proxy. No valid search is longer.
_PADDING = 128


def searching(unless: str = "") -> Callable[[_View], _View]:
    """Marks a view whose POST only reads, unless it has that field. It goes inside `page`, and reads `request.POST`."""

    def mark(view: _View) -> _View:
        @wraps(view)
        def addressed(request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponseBase:
            if request.method != "POST":
                _restore(request)
            elif unless not in request.POST and _is_navigation(request) and (address := _address(request)):
                return HttpResponseRedirect(address, status=303)
            return view(request, *args, **kwargs)

        vars(addressed)["searches_unless"] = unless
        return cast(_View, addressed)

    return mark


def is_search(request: HttpRequest, view: object) -> bool:
    unless = getattr(view, "searches_unless", None)
    return unless is not None and unless not in request.POST


def _is_navigation(request: HttpRequest) -> bool:
    """A script's request, such as a picker's, leaves nothing in the browser's history."""
    return "text/html" in request.headers.get("Accept", "")


def _address(request: HttpRequest) -> str | None:
    fields = request.POST.copy()
    fields.pop("csrfmiddlewaretoken", None)
    if len(text := fields.urlencode().encode()) > _LONGEST:
        return None
    sealed = _sealer(request).seal(text + b"&" * (-len(text) % _PADDING), request.path)
    query = request.GET.copy()
    query[_PARAMETER] = urlsafe_b64encode(sealed).decode()
    return f"{request.path}?{query.urlencode()}"


def _restore(request: HttpRequest) -> None:
    """The address of another session's search leads to the empty form."""
    if _PARAMETER in request.GET:
        with suppress(Unreadable, ValueError):
            text = _sealer(request).open(urlsafe_b64decode(request.GET[_PARAMETER]), request.path)
            request.POST = QueryDict(text.rstrip(b"&"))
            request.method = "POST"


def _sealer(request: HttpRequest) -> Sealer:
    return Sealer(salted_hmac(__name__, request.session.session_key or "", algorithm="sha256").digest(), "search")
