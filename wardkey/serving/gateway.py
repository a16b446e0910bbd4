"""Stands between granian's connections and the one thread that runs Django, so that no client can hold that thread.

An event loop does all the waiting. Django gets a request only when its whole body has arrived, and a long answer is
taken from Django a piece at a time, as fast as the client reads. Bodies stay in memory, and never reach a file.
"""

import asyncio
import io
import sys
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http import HTTPStatus
from typing import Any, NamedTuple, TypeVar
from weakref import WeakValueDictionary

from django.conf import settings
from django.core.handlers.wsgi import WSGIHandler
from django.http import StreamingHttpResponse, parse_cookie
from granian.rsgi import RSGIProtocolClosed, RSGIReadError, Scope

TURNED_AWAY = "wardkey.turned_away"  # in the WSGI environment: the status with which Django must refuse the request
LARGEST_BODY = "wardkey.largest_body"  # in the same place: the limit for this request's path, in bytes
MOST_HELD = 384 * 2**20  # bytes of bodies and answers on their way, in each web process: more than the largest upload
PIECE = 64 * 2**10
SLOWEST_RATE = 8 * 2**10  # bytes a second
# The longest silences, in multiples of WARDKEY_STALL_SECONDS. A reader's progress shows only once the kernel has sent a
# third of its buffer of some megabytes, which takes minutes at the slowest rate.
SENDER_PATIENCE, READER_PATIENCE = 3, 30

_LONGEST_MEDIA_HEADER = 1024  # Django takes quadratic time to split one, before any middleware runs
_CHECKS_A_PASSWORD = frozenset({"/sign-in/", "/first-sign-in/", "/password/reset/"})
_TURNS_AT_ONCE = 2  # of one client in Django's queue: one is answered while the next waits

_T = TypeVar("_T")


class _Answer(NamedTuple):
    status: int
    headers: list[tuple[str, str]]
    content: bytes
    stream: StreamingHttpResponse | None = None


class _Transfers:
    """Counts the memory of all transfers. When it runs out, the client that has been silent longest is cut off."""

    def __init__(self) -> None:
        self.held = 0
        self.waiting: dict[_Transfer, asyncio.Timeout] = {}  # in the order in which their waits began

    def make_room(self) -> None:
        while self.held > MOST_HELD and self.waiting:
            transfer = next(iter(self.waiting))
            timeout = self.waiting.pop(transfer)
            transfer.hold(0)
            if not timeout.expired():
                timeout.reschedule(0)


class _Transfer:
    """One request's share of the memory, and the time that its client has left."""

    def __init__(self, among: _Transfers) -> None:
        self._among, self._held = among, 0
        self.allow(SENDER_PATIENCE)

    def allow(self, patience: int) -> None:
        self._patience = self._seconds_left = float(patience * settings.WARDKEY_STALL_SECONDS)

    def hold(self, size: int) -> None:
        self._among.held += size - self._held
        self._held = size

    def moved(self, size: int) -> None:
        """Progress earns time, so a slow line is served and a trickle is not."""
        self._seconds_left = min(self._seconds_left + size / SLOWEST_RATE, self._patience)

    async def wait(self, step: Awaitable[_T], holding: int) -> _T:
        """Raises TimeoutError if the client is too slow."""
        self.hold(holding + PIECE)  # the connection has buffers of its own
        self._among.make_room()
        began = time.monotonic()
        try:
            async with asyncio.timeout(self._seconds_left) as self._among.waiting[self]:
                return await step
        finally:
            self._among.waiting.pop(self, None)
            self._seconds_left -= time.monotonic() - began


class Gateway:
    """An RSGI application."""

    def __init__(self, application: WSGIHandler, larger_bodies: Mapping[str, int]) -> None:
        """`larger_bodies` gives the paths that take more than Django's usual limit, and how many bytes."""
        self._application: Callable[..., Any] = application
        self._larger_bodies = larger_bodies
        self._django = ThreadPoolExecutor(1, "django")
        self._transfers = _Transfers()
        self._turns: WeakValueDictionary[str, asyncio.Semaphore] = WeakValueDictionary()

    async def __call__(self, scope: Scope, protocol: Any) -> None:
        environ, transfer, unread = _environ(scope), _Transfer(self._transfers), None
        try:
            if environ.pop("HTTP_TRANSFER_ENCODING", None) or environ.get("CONTENT_LENGTH", "0") != "0":
                unread = aiter(protocol.reader())
                await self._receive(environ, unread, transfer)
            queued = time.monotonic()
            async with self._turns.setdefault(_client_of(environ), asyncio.Semaphore(_TURNS_AT_ONCE)):
                answer = await self._in_django(self._answer, environ, queued)
            environ["wsgi.input"].close()
            if answer.stream is None and len(answer.content) <= PIECE:
                protocol.write_bytes(answer.status, answer.headers, answer.content)
            else:
                await self._send(answer, protocol.writer(answer.status, answer.headers), transfer)
            # A client that is still sending would see a broken connection, and not the refusal.
            while unread and TURNED_AWAY in environ and (piece := await transfer.wait(anext(unread, b""), 0)):
                transfer.moved(len(piece))
        except (TimeoutError, RSGIReadError, RSGIProtocolClosed):
            pass  # the client is gone, or as good as gone
        finally:
            transfer.hold(0)

    def _in_django(self, function: Callable[..., _T], *arguments: object) -> Awaitable[_T]:
        return asyncio.get_running_loop().run_in_executor(self._django, function, *arguments)

    async def _receive(self, environ: dict[str, Any], pieces: AsyncIterator[bytes], transfer: _Transfer) -> None:
        body, refusal = io.BytesIO(), None
        declared = int(environ.get("CONTENT_LENGTH", 0))
        environ[LARGEST_BODY] = self._larger_bodies.get(environ["PATH_INFO"], settings.DATA_UPLOAD_MAX_MEMORY_SIZE)
        try:
            while not refusal:
                if max(declared, body.tell()) > environ[LARGEST_BODY]:
                    refusal = HTTPStatus.REQUEST_ENTITY_TOO_LARGE
                elif body.tell() > PIECE and self._transfers.held > MOST_HELD:  # by bodies that wait for Django
                    refusal = HTTPStatus.SERVICE_UNAVAILABLE
                elif (piece := await transfer.wait(anext(pieces, None), body.tell())) is None:
                    break
                else:
                    transfer.moved(body.write(piece))
        except TimeoutError:
            refusal = HTTPStatus.REQUEST_TIMEOUT
        except RSGIReadError:
            refusal = HTTPStatus.BAD_REQUEST
        if refusal:
            environ[TURNED_AWAY], body = refusal, io.BytesIO()
        transfer.hold(body.tell())
        environ["CONTENT_LENGTH"], environ["wsgi.input"] = str(body.tell()), body
        body.seek(0)

    def _answer(self, environ: dict[str, Any], queued: float) -> _Answer:
        if time.monotonic() - queued > 3 * settings.WARDKEY_STALL_SECONDS:  # or a backlog might never clear
            environ[TURNED_AWAY] = HTTPStatus.SERVICE_UNAVAILABLE
        headers: list[tuple[str, str]] = []
        response = self._application(environ, lambda _, given: headers.extend((k, v.strip()) for k, v in given))
        if isinstance(response, StreamingHttpResponse):
            return _Answer(response.status_code, headers, b"", response)
        response.close()
        return _Answer(response.status_code, headers, response.content)

    async def _send(self, answer: _Answer, writer: Any, transfer: _Transfer) -> None:
        async def write(content: bytes) -> None:
            for start in range(0, len(content), PIECE):
                await transfer.wait(writer.write_bytes(content[start : start + PIECE]), len(content))
                transfer.moved(min(PIECE, len(content) - start))

        transfer.allow(READER_PATIENCE)
        try:
            await write(answer.content)
            pieces = _gathered(iter(answer.stream or ()))
            while answer.stream and (piece := await self._in_django(next, pieces, b"")):
                await write(piece)
        except BaseException:
            writer.abort()  # or what has been sent would pass for the whole
            raise
        finally:
            if answer.stream:
                with suppress(RuntimeError):  # the process is ending
                    self._django.submit(answer.stream.close)


def _client_of(environ: dict[str, Any]) -> str:
    """Clients take turns, so a backlog of one delays the others by little. Slow sign-ins count as one client."""
    if environ["REQUEST_METHOD"] == "POST" and environ["PATH_INFO"] in _CHECKS_A_PASSWORD:
        return "signing in"
    token: str = environ.get("HTTP_AUTHORIZATION", "")
    return token or parse_cookie(environ.get("HTTP_COOKIE", "")).get(settings.SESSION_COOKIE_NAME, "")


def _gathered(parts: Iterator[bytes]) -> Iterator[bytes]:
    """Joins short parts, such as the rows of a table, since each piece waits for a turn in Django's thread."""
    piece = bytearray()
    try:
        for part in parts:
            piece += part
            if len(piece) >= PIECE:
                yield bytes(piece)
                piece.clear()
    except Exception:
        if piece:
            yield bytes(piece)  # it may end with the view's own notice of the failure
        raise
    yield bytes(piece)


def _environ(scope: Scope) -> dict[str, Any]:
    host, _, port = scope.server.rpartition(":")
    environ: dict[str, Any] = {
        "REQUEST_METHOD": scope.method,
        "SCRIPT_NAME": "",
        "PATH_INFO": scope.path.encode().decode("latin-1"),
        "QUERY_STRING": scope.query_string.encode().decode("latin-1"),
        "SERVER_NAME": host,
        "SERVER_PORT": port,
        "SERVER_PROTOCOL": f"HTTP/{scope.http_version}",
        "REMOTE_ADDR": scope.client.rpartition(":")[0].strip("[]"),
        "wsgi.url_scheme": "http",
        "wsgi.input": io.BytesIO(),
        "wsgi.errors": sys.stderr,
    }
    for name, value in scope.headers.items():
        if "_" in name:  # X_Forwarded_For must not pass for the header that the proxy sets
            continue
        key = name.upper().replace("-", "_")
        key = key if key in ("CONTENT_TYPE", "CONTENT_LENGTH") else f"HTTP_{key}"
        repeated = key in environ and key != "CONTENT_LENGTH"
        environ[key] = f"{environ[key]}{'; ' if key == 'HTTP_COOKIE' else ','}{value}" if repeated else value
    for key in ("CONTENT_TYPE", "HTTP_ACCEPT"):
        if len(environ.get(key, "")) > _LONGEST_MEDIA_HEADER:
            environ[key], environ[TURNED_AWAY] = "", HTTPStatus.REQUEST_HEADER_FIELDS_TOO_LARGE
    return environ
