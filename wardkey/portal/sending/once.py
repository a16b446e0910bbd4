"""Makes every form act once, and answers a repeat as it answered the first.

Django masks the CSRF token anew for each page that it draws. So two requests with the same token, cookie, address and
fields are one form that was sent twice, and no form needs a key of its own. The first request claims a row before its
view runs. A repeat finds the row, waits for the answer if need be, and never reaches the view.

A form has acted if it leads on to another page, if it logged a change, or if its view called `keep`. Any other, such as
one that is shown again with its errors, gives up its row, so that the gate decides afresh what a repeat may show.

Most views therefore need nothing. A view that is `csrf_exempt` calls `claim` before it acts, and one that only searches
is marked with `searching`. The page of a decision that has been made answers with `posting.settled`, and not with 404.
"""

import hashlib
import logging
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from http import HTTPStatus
from typing import Literal, TypeVar

import msgspec
from django.conf import settings
from django.db import InterfaceError, OperationalError
from django.http import HttpRequest, HttpResponse
from django.http.response import HttpResponseBase
from django.shortcuts import render
from django.utils.crypto import salted_hmac

from audit.tlog.entry import ORGANISATION
from policies import clock, ledger
from policies.actors import Actor
from privacy.keys.cipher import Keys
from wardkey.portal.sending.models import SentForm
from wardkey.portal.sending.searches import is_search

# In milliseconds since the first request began.
REMEMBERED = 86_400_000
PAGE_SHOWN_AGAIN = 15 * 60_000  # it can hold a code, which whoever finds the screen later must not get
SESSION_HANDED_OVER = 30_000  # to a double click, whose first answer the browser threw away
WAITED_FOR = 10_000

_TOKEN, _PLACE = "csrfmiddlewaretoken", "answer"
_log = logging.getLogger("wardkey.portal")
_View = TypeVar("_View", bound=Callable[..., HttpResponseBase])


class _Answer(msgspec.Struct, frozen=True):
    status: int
    headers: dict[str, str]
    cookies: dict[str, str]  # each as its Set-Cookie header
    body: bytes
    account: str  # that was signed in when the answer left
    session: str  # that the request came with
    next_session: str  # another, if the form signed someone in or changed their password
    access: dict[str, bytes]  # the grounds on which the account read each chart that the body may show


@dataclass(slots=True)
class _Sending:
    keys: Keys
    kept: bool = False
    repeated: _Answer | None = None

    @property
    def id(self) -> str:
        return self.keys.pseudonym("form", "").hex()


class OnceMiddleware:
    """Must come before the session and message middleware, so that their cookies are stored with the response."""

    def __init__(self, get_response: Callable[[HttpRequest], HttpResponseBase]) -> None:
        self.get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponseBase:
        response = self.get_response(request)
        if (sending := vars(request).get("sending")) is None:
            return response
        if sending.repeated:
            _repeat_cookies(response, sending.repeated)
            return response
        try:
            _finish(request, response, sending)
        except (OperationalError, InterfaceError):
            _log.exception("a form was answered, and its answer could not be kept")
        return response

    def process_view(self, request: HttpRequest, view: object, *_: object) -> HttpResponse | None:
        """A view that is exempt from the check for CSRF reads its own body. If it is a form's, it calls `claim`."""
        if request.method != "POST" or getattr(view, "csrf_exempt", False) or is_search(request, view):
            return None
        return None if getattr(view, "is_repeatable", False) else claim(request)


def repeatable(view: _View) -> _View:
    """Marks a view whose form changes nothing and stays on the screen, so that each press is a new request."""
    vars(view)["is_repeatable"] = True
    return view


def claim(request: HttpRequest) -> HttpResponse | None:
    """Returns the answer to a repeat, or None if the request is to be acted on."""
    if not (request.POST.get(_TOKEN) and request.COOKIES.get(settings.CSRF_COOKIE_NAME)):
        return None  # the check for CSRF refuses it
    sending = _Sending(_keys(request))
    while True:
        row, is_first = SentForm.objects.get_or_create(id=sending.id, defaults={"began": clock.now()})
        if is_first:
            vars(request)["sending"] = sending
            return None
        age = abs(clock.now() - row.began)
        if row.sealed_answer:
            return _repeat(request, sending, bytes(row.sealed_answer), age)
        if row.sealed_answer is not None or age >= WAITED_FOR:
            return _sent_already(request, "unfinished" if row.sealed_answer is None else "failed")
        time.sleep(0.05)


def keep(request: HttpRequest) -> None:
    """Marks the form as having acted, for a view that neither logs a change nor redirects."""
    if sending := vars(request).get("sending"):
        sending.kept = True


def forget_old() -> None:
    SentForm.objects.filter(began__lt=clock.now() - REMEMBERED).delete()


def _keys(request: HttpRequest) -> Keys:
    """The server stores neither the cookie nor the token, so the database and the master key together open no row."""
    files = []
    for field, sent in sorted(request.FILES.lists()):
        for file in sent:
            digest = hashlib.sha256()
            for piece in iter(partial(file.read, 2**20), b""):
                digest.update(piece)
            files.append((field, file.name, digest.digest()))
            file.seek(0)
    form = request.COOKIES[settings.CSRF_COOKIE_NAME], request.get_full_path(), sorted(request.POST.lists()), files
    return Keys("form", salted_hmac(__name__, ascii(form), algorithm="sha256").digest())


def _finish(request: HttpRequest, response: HttpResponseBase, sending: _Sending) -> None:
    row, account = SentForm.objects.filter(id=sending.id), _account(request)
    logged, leads_on = ledger.noted(account), response.has_header("Location")
    if response.status_code >= HTTPStatus.INTERNAL_SERVER_ERROR:
        row.update(sealed_answer=b"")  # part of it may have been committed, so it must not run again
    elif isinstance(response, HttpResponse) and (leads_on or sending.kept or ledger.has_changed()):
        answer = _Answer(
            response.status_code,
            dict(response.headers),
            {name: cookie.OutputString() for name, cookie in response.cookies.items()},
            response.content,
            account,
            _session(request),
            request.session.session_key or "",
            {chart: _access(account, chart) for chart in logged if chart != ORGANISATION and not leads_on},
        )
        row.update(sealed_answer=sending.keys.details.seal(msgspec.msgpack.encode(answer), _PLACE))
    else:
        row.delete()


def _repeat(request: HttpRequest, sending: _Sending, sealed: bytes, age: int) -> HttpResponse:
    first = msgspec.msgpack.decode(sending.keys.details.open(sealed, _PLACE), type=_Answer)
    if not (age < SESSION_HANDED_OVER and _session(request) == first.session != first.next_session):
        if _account(request) != first.account:
            return _sent_already(request, "done")
        signing_in = (settings.SESSION_COOKIE_NAME, settings.CSRF_COOKIE_NAME)
        first = msgspec.structs.replace(first, cookies={k: v for k, v in first.cookies.items() if k not in signing_in})
    lapsed = first.body and age >= PAGE_SHOWN_AGAIN
    if lapsed or any(_access(first.account, chart) != then for chart, then in first.access.items()):
        return _sent_already(request, "done")
    sending.repeated, vars(request)["sending"] = first, sending
    return HttpResponse(first.body, status=first.status, headers=first.headers)


def _repeat_cookies(response: HttpResponseBase, first: _Answer) -> None:
    """The cookies carry the message for the next page, and the new session if the form began one."""
    for name, cookie in first.cookies.items():
        response.cookies.pop(name, None)
        response.cookies.load(cookie)


def _access(account: str, chart: str) -> bytes:
    """Returns a hash that changes when the account's access to the chart does, as after a withdrawal or an erasure."""
    permissions = ledger.permissions(Actor(account, "portal"), chart)
    decided = permissions.context.decided(permissions.verdicts("read"), ())
    return hashlib.sha256(msgspec.json.encode([permissions.exists, decided], order="deterministic")).digest()


def _account(request: HttpRequest) -> str:
    return str(request.user.pk or "")


def _session(request: HttpRequest) -> str:
    return request.COOKIES.get(settings.SESSION_COOKIE_NAME, "")


def _sent_already(request: HttpRequest, state: Literal["done", "unfinished", "failed"]) -> HttpResponse:
    return render(request, "sent_already.html", {"state": state}, status=HTTPStatus.CONFLICT)
