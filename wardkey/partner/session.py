"""Calling a Wardkey as a SMART backend service."""

import secrets
import time
from collections.abc import Mapping
from http.client import HTTPResponse
from typing import Any, TypeVar
from urllib.error import HTTPError
from urllib.parse import urlencode, urlsplit
from urllib.request import HTTPRedirectHandler, Request, build_opener

import msgspec
from joserfc import jwt

from privacy.watermarks.transcripts import ALGORITHMS, RecipientKey

_T = TypeVar("_T")
_LOOPBACK = ("127.0.0.1", "::1", "localhost")
_TIMEOUT, _LONGEST_PAUSE, _TRIES = 120, 120, 10
_LONGEST_ANSWER = 2**24


class PullError(Exception):
    """The message is shown to the user as it is."""


class _NoRedirects(HTTPRedirectHandler):
    def redirect_request(self, *args: Any) -> None:
        return None


class Session:
    def __init__(self, base: str, client: str, key: RecipientKey, kid: str, scope: str) -> None:
        address = urlsplit(base)
        if address.scheme != "https" and (address.scheme != "http" or address.hostname not in _LOOPBACK):
            raise PullError("the address must begin with https://, as in https://hospital.example/fhir")
        self.base, self.key = base.rstrip("/"), key
        self._origin = f"{address.scheme}://{address.netloc}/"
        self._client, self._kid, self._scope = client, kid, scope
        self._token, self._renew_at = "", 0.0

    def ask(self, method: str, url: str, body: bytes | None = None, **headers: str) -> HTTPResponse:
        for _ in range(_TRIES):
            sent = {"Authorization": f"Bearer {self._fresh_token()}", **headers}
            answer = self._send(method, url, body, {name.replace("_", "-"): value for name, value in sent.items()})
            if answer.status not in (429, 503) or "Retry-After" not in answer.headers:
                break
            pause(answer)
        return _accepted(answer)

    def _fresh_token(self) -> str:
        if time.monotonic() >= self._renew_at:
            found = _accepted(self._send("GET", f"{self.base}/.well-known/smart-configuration", None, {}))
            endpoint = json_of(found, _Configuration).token_endpoint
            claims = {"iss": self._client, "sub": self._client, "aud": endpoint, "exp": int(time.time()) + 240}
            algorithm = ALGORITHMS[self.key.key_type]
            header = {"alg": algorithm, "kid": self._kid}
            form = {
                "grant_type": "client_credentials",
                "scope": self._scope,
                "client_assertion_type": "urn:ietf:params:oauth:client-assertion-type:jwt-bearer",
                "client_assertion": jwt.encode(header, claims | {"jti": secrets.token_hex(16)}, self.key, [algorithm]),
            }
            granted = json_of(_accepted(self._send("POST", endpoint, urlencode(form).encode(), {})), _Granted)
            self._token, self._renew_at = granted.access_token, time.monotonic() + granted.expires_in / 2
        return self._token

    def _send(self, method: str, url: str, body: bytes | None, headers: Mapping[str, str]) -> Any:
        if not url.startswith(self._origin):
            raise PullError(f"the server points to an address outside {self._origin}, which gets no token")
        try:
            request = Request(url, body, dict(headers), method=method)
            return build_opener(_NoRedirects).open(request, timeout=_TIMEOUT)
        except HTTPError as answer:
            return answer
        except OSError as error:
            raise PullError(f"{self._origin} can't be reached: {getattr(error, 'reason', error)}") from None


class _Configuration(msgspec.Struct):
    token_endpoint: str


class _Granted(msgspec.Struct):
    access_token: str
    expires_in: int


class _Refusal(msgspec.Struct):
    """The body of an error response: an OAuth error or an OperationOutcome."""

    error: str = ""
    error_description: str = ""
    issue: list[dict[str, Any]] = []


def json_of(answer: HTTPResponse, kind: type[_T]) -> _T:
    with answer:
        try:
            return msgspec.json.decode(answer.read(_LONGEST_ANSWER), type=kind)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise PullError(f"the answer ({answer.status}) is not a Wardkey's: {error}") from None


def pause(answer: HTTPResponse) -> None:
    answer.close()
    seconds = answer.headers.get("Retry-After", "")
    time.sleep(min(int(seconds), _LONGEST_PAUSE) if seconds.isascii() and seconds.isdigit() else 2)


def _accepted(answer: HTTPResponse) -> HTTPResponse:
    if answer.status < 300:
        return answer
    refusal = json_of(answer, _Refusal)
    said = " ".join(str(one.get("diagnostics", "")) for one in refusal.issue) or refusal.error_description
    shown = "".join(filter(str.isprintable, (said or refusal.error)[:500]))
    raise PullError(f"the server refused ({answer.status}): {shown}")
