"""Calling another FHIR server, with a bearer token or as a SMART backend service.

Credentials go only to the origins that the operator has named, on every hop of a redirect.
"""

import io
import secrets
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from email.utils import parsedate_to_datetime
from functools import partial
from http.client import HTTPException, HTTPResponse
from typing import Any, NamedTuple, TypeVar, cast
from urllib.error import HTTPError
from urllib.parse import urlencode, urljoin, urlsplit
from urllib.request import HTTPRedirectHandler, Request, build_opener

import msgspec
from joserfc import jwt

from privacy.watermarks.transcripts import ALGORITHMS, RecipientKey

_T = TypeVar("_T")
FHIR_JSON = "application/fhir+json"
LONGEST_ANSWER = 128 * 2**20  # bytes, other than of an export's file
LONGEST_PAUSE = 120  # seconds
_LOOPBACK = ("127.0.0.1", "::1", "localhost")
_TIMEOUT, _TRIES, _MOST_REDIRECTS, _USUAL_PAUSE = 120, 10, 5, 2
_LONGEST_REFUSAL = 2**16
_BUSY = (429, 502, 503, 504)


class PullError(Exception):
    """`cause` is in Wardkey's own words. What the server `said` may be patient data, so it is never stored."""

    def __init__(self, cause: str, said: str = "") -> None:
        super().__init__(f"{cause}: {said}" if said else cause)
        self.cause = cause


class Declined(PullError):
    """The server has answered with an error."""

    def __init__(self, status: int, cause: str, said: str) -> None:
        super().__init__(cause, said)
        self.status = status


class TooLarge(PullError):
    pass


class Postponed(PullError):
    """The server has asked for a longer pause than the caller will wait."""

    def __init__(self, seconds: float) -> None:
        super().__init__(f"the server has asked not to be called again for {seconds:,.0f} seconds")
        self.seconds = seconds


class BackendService(NamedTuple):
    client: str
    key: RecipientKey
    kid: str
    scope: str
    token_url: str = ""  # if the server does not publish it


class _NoRedirects(HTTPRedirectHandler):
    def redirect_request(self, *args: Any) -> None:
        return None


def origin_of(url: str) -> str:
    """Raises `PullError` for an address that is not https, unless it is on this machine."""
    with suppress(ValueError):
        address = urlsplit(url)
        is_safe = address.scheme == "https" or (address.scheme == "http" and address.hostname in _LOOPBACK)
        if is_safe and (host := address.hostname) and "@" not in address.netloc and url.isascii() and url.isprintable():
            port = address.port or (443 if address.scheme == "https" else 80)
            return f"{address.scheme}://{f'[{host}]' if ':' in host else host}:{port}"
    raise PullError("the address must begin with https:// and have no password, as in https://hospital.example/fhir")


def resolved(base: str, link: str) -> str:
    try:
        return urljoin(base, link)
    except ValueError:
        raise PullError("the server gave a link that is not an address") from None


def wait(seconds: float) -> None:
    if seconds > LONGEST_PAUSE:
        raise Postponed(seconds)
    time.sleep(seconds)


class Session:
    def __init__(
        self,
        base: str,
        credentials: BackendService | str,
        *,
        origins: Collection[str] = (),
        wait: Callable[[float], None] = wait,
    ) -> None:
        """`credentials` may be a bearer token, or empty for an open server. `origins` are trusted beside the base's."""
        self.base, self.wait, self._credentials = base.rstrip("/"), wait, credentials
        self._origin = origin_of(base)
        self._trusted = {self._origin, *map(origin_of, origins)}
        self._token, self._renew_at, self._quiet_until = "", 0.0, 0.0
        self._opener = build_opener(_NoRedirects)

    def trusts(self, url: str) -> bool:
        with suppress(PullError):
            return origin_of(url) in self._trusted
        return False

    def ask(
        self, method: str, url: str, body: bytes | None = None, *, signed: bool = True, **headers: str
    ) -> HTTPResponse:
        """Raises `PullError`. Only what is not `signed`, such as a link to a file store, may be at any origin."""
        url, renewed = resolved(f"{self.base}/", url), False
        if signed and not self.trusts(url):
            raise PullError(f"the server points to {origin_of(url)}, which gets no token unless it is named as trusted")
        if (left := self._quiet_until - time.monotonic()) > 0:  # a pause that the caller did not wait for
            raise Postponed(left)
        given = {"Accept": FHIR_JSON} | {name.replace("_", "-"): value for name, value in headers.items()}
        for attempt in range(1, _TRIES + 1):
            answer = self._follow(method, url, body, given, signed)
            if answer.status == 401 and signed and not renewed and isinstance(self._credentials, BackendService):
                self._renew_at, renewed = 0, True
                answer.close()
            elif answer.status in _BUSY and attempt < (_TRIES if "Retry-After" in answer.headers else 3):
                self.pause(answer)
            else:
                break
        return _accepted(answer)

    def pause(self, answer: HTTPResponse) -> None:
        """For as long as the answer's Retry-After says, in seconds or as a date."""
        answer.close()
        given, seconds = answer.headers.get("Retry-After", "").strip(), float(_USUAL_PAUSE)
        if given.isascii() and given.isdigit():
            seconds = float(given[:9])
        elif (until := time_in(answer, "Retry-After")) is not None:
            seconds = until - (time_in(answer, "Date") or time.time())
        self._quiet_until = time.monotonic() + seconds
        self.wait(max(seconds, 0.2))
        self._quiet_until = 0

    def _follow(self, method: str, url: str, body: bytes | None, headers: Mapping[str, str], signed: bool) -> Any:
        for _ in range(_MOST_REDIRECTS + 1):
            signed = signed and self.trusts(url)
            token = {"Authorization": f"Bearer {self._fresh_token()}"} if signed and self._credentials else {}
            answer = self._send(method, url, body, {**headers, **token})
            if method != "GET" or answer.status not in (301, 302, 303, 307, 308) or "Location" not in answer.headers:
                return answer
            answer.close()
            url = resolved(url, answer.headers["Location"])
        raise PullError(f"the server redirects more than {_MOST_REDIRECTS} times")

    def _fresh_token(self) -> str:
        if isinstance(service := self._credentials, str):
            return service
        if time.monotonic() >= self._renew_at:
            endpoint = service.token_url or self._token_endpoint()
            algorithm = ALGORITHMS[service.key.key_type]
            claims = {"iss": service.client, "sub": service.client, "aud": endpoint, "exp": int(time.time()) + 240}
            header = {"alg": algorithm, "kid": service.kid}
            form = {
                "grant_type": "client_credentials",
                "scope": service.scope,
                "client_assertion_type": "urn:ietf:params:oauth:client-assertion-type:jwt-bearer",
                "client_assertion": jwt.encode(
                    header, claims | {"jti": secrets.token_hex(16)}, service.key, [algorithm]
                ),
            }
            answer = self.ask("POST", endpoint, urlencode(form).encode(), signed=False, Accept="application/json")
            granted = json_of(answer, _Granted)
            self._token, self._renew_at = granted.access_token, time.monotonic() + granted.expires_in / 2
        return self._token

    def _token_endpoint(self) -> str:
        found = self.ask("GET", ".well-known/smart-configuration", signed=False, Accept="application/json")
        if not self.trusts(endpoint := json_of(found, _Configuration).token_endpoint):
            raise PullError(f"the server's token endpoint is at {origin_of(endpoint)}, which is not named as trusted")
        return endpoint

    def _send(self, method: str, url: str, body: bytes | None, headers: Mapping[str, str]) -> Any:
        origin = origin_of(url)
        if urlsplit(url).hostname in _LOOPBACK and origin not in self._trusted and self._origin.startswith("https"):
            raise PullError("the server points to an address on this machine")
        try:
            return self._opener.open(Request(url, body, dict(headers), method=method), timeout=_TIMEOUT)
        except HTTPError as answer:
            return answer
        except (HTTPException, ValueError):  # their messages quote the address, or a header
            raise PullError(f"{origin} gave an answer, a link or a token that is not valid in HTTP") from None
        except OSError as error:
            raise PullError(f"{origin} can't be reached: {getattr(error, 'reason', error)}") from None


class _Configuration(msgspec.Struct):
    token_endpoint: str


class _Granted(msgspec.Struct):
    access_token: str
    expires_in: int = 300


class _Refusal(msgspec.Struct):
    """The body of an error response: an OAuth error or an OperationOutcome."""

    error: str = ""
    error_description: str = ""
    issue: list[dict[str, Any]] = []


def time_in(answer: HTTPResponse, header: str) -> float | None:
    """In seconds since 1970."""
    with suppress(ValueError, OverflowError):
        return parsedate_to_datetime(answer.headers.get(header, "")).timestamp()
    return None


@contextmanager
def reading(answer: HTTPResponse) -> Iterator[None]:
    """Wraps a block that reads the answer to its end. Raises `PullError` if the answer was cut off."""
    with answer, suppress(OSError, HTTPException):
        yield
        if not answer.length:
            return
    raise PullError("the connection broke in the middle of an answer")


def lines_of(answer: HTTPResponse, longest: int) -> Iterator[bytes]:
    """A line of more than `longest` bytes comes in pieces. Raises `PullError` if the answer was cut off."""
    with reading(answer):
        # `HTTPResponse.readline` takes a chunked answer that breaks off between two chunks for a complete one.
        buffered = io.BufferedReader(cast(io.RawIOBase, answer), 2**16)
        yield from iter(partial(buffered.readline, longest + 1), b"")


def body_of(answer: HTTPResponse, most: int = LONGEST_ANSWER) -> bytes:
    pieces, size = [], 0
    with reading(answer):
        while piece := answer.read(2**20):
            pieces.append(piece)
            if (size := size + len(piece)) > most:
                raise TooLarge(f"an answer is larger than {most >> 20} MB")
    return b"".join(pieces)


def json_of(answer: HTTPResponse, kind: type[_T]) -> _T:
    try:
        return msgspec.json.decode(body_of(answer), type=kind, strict=False)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise PullError(f"the answer ({answer.status}) is not what FHIR asks for", str(error)) from None


def _accepted(answer: HTTPResponse) -> HTTPResponse:
    if answer.status < 300:
        return answer
    refusal = _Refusal()
    with answer, suppress(msgspec.DecodeError, UnicodeDecodeError, RecursionError, OSError, HTTPException):
        refusal = msgspec.json.decode(answer.read(_LONGEST_REFUSAL), type=_Refusal)
    said = " ".join(str(one.get("diagnostics", "")) for one in refusal.issue) or refusal.error_description
    shown = "".join(filter(str.isprintable, (said or refusal.error)[:500])).strip()
    what = "the credentials " if answer.status == 401 else ""
    raise Declined(answer.status, f"the server refused {what}({answer.status})", shown)
