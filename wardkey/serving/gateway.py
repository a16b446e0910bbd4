"""Stands between granian's connections and the one thread that runs Django, so that no client can hold that thread.

Most requests have no body and a short answer. They go straight to Django's thread, which answers them itself. An
event loop does all the waiting for the others: Django gets a request only when its whole body has arrived, and a long
answer leaves a piece at a time, as fast as the client reads. Bodies stay in memory, and never reach a file.
"""

import asyncio
import io
import sys
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Hashable, Iterator, Mapping
from concurrent.futures import Future
from functools import partial
from http import HTTPStatus
from typing import Any, TypeVar

from django.conf import settings
from django.core.handlers.wsgi import WSGIHandler
from django.http import StreamingHttpResponse, parse_cookie
from granian.log import logger
from granian.rsgi import HTTPProtocol, RSGIProtocolClosed, RSGIReadError, Scope
from granian.rsgi._impl._asyncio import AsyncIORSGIHTTPProtocol
from granian.rsgi.impl import AsyncIORSGIApp

from wardkey.serving.turns import Turns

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
_SHORT_ANSWER = 4 * PIECE  # granian would queue this much for a connection at once, even if it came in pieces

_T = TypeVar("_T")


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


class Gateway(AsyncIORSGIApp):
    """Takes the place of granian's own adapter, which would pass every request through the event loop."""

    def __init__(
        self, application: WSGIHandler, loop: asyncio.AbstractEventLoop, larger_bodies: Mapping[str, int]
    ) -> None:
        """`larger_bodies` gives the paths that take more than Django's usual limit, and how many bytes."""
        super().__init__(application, loop)  # type: ignore[no-untyped-call]
        self._application: Callable[..., Any] = application
        self._larger_bodies = larger_bodies
        self._turns = Turns()
        self._transfers = _Transfers()

    def on_request(self, proto: HTTPProtocol, scope: Scope) -> None:
        """Runs in granian's thread, which must not wait."""
        environ = _environ(scope)
        if environ.pop("HTTP_TRANSFER_ENCODING", None) or environ.get("CONTENT_LENGTH", "0") != "0":
            self._start_transfer(self._answer_with_body, environ, proto)
        else:
            self._turns.add(_client_of(environ), partial(self._answer, environ, proto, time.monotonic()))

    def _answer(self, environ: dict[str, Any], proto: HTTPProtocol, queued: float) -> None:
        """Runs in Django's thread."""
        if time.monotonic() - queued > 3 * settings.WARDKEY_STALL_SECONDS:  # refusing is what clears a backlog
            environ[TURNED_AWAY] = HTTPStatus.SERVICE_UNAVAILABLE
        headers: list[tuple[str, str]] = []
        try:
            response = self._application(environ, lambda _, given: headers.extend([(k, v.strip()) for k, v in given]))
            environ["wsgi.input"].close()
            if not response.streaming:
                response.close()
                if len(content := response.content) <= _SHORT_ANSWER:
                    return proto.write_bytes(response.status_code, headers, content)
            writer = AsyncIORSGIHTTPProtocol(proto).writer(response.status_code, headers)
            self._start_transfer(self._send, writer, response if response.streaming else content)
        finally:
            proto.close()  # it answers 500 if nothing else has been answered

    def _start_transfer(self, move: Callable[..., Coroutine[Any, Any, None]], *arguments: object) -> None:
        """Has the event loop run `move`, with a new transfer before these arguments."""

        async def run() -> None:
            transfer = _Transfer(self._transfers)
            try:
                await move(transfer, *arguments)
            except (TimeoutError, RSGIReadError, RSGIProtocolClosed):
                pass  # the client is gone, or as good as gone
            except Exception:
                logger.exception("the transfer of a body or an answer raised an exception")
            finally:
                transfer.hold(0)

        def start() -> None:
            self._tasks.add(task := self._loop.create_task(run()))  # the loop keeps only weak references
            task.add_done_callback(self._tasks.discard)

        self._loop.call_soon_threadsafe(start)

    def _in_django(self, client: Hashable, function: Callable[..., _T], *arguments: object) -> Awaitable[_T]:
        result: Future[_T] = Future()

        def run() -> None:
            try:
                result.set_result(function(*arguments))
            except BaseException as error:  # a SystemExit must not reach the event loop, which it would stop
                result.set_exception(error if isinstance(error, Exception) else RuntimeError())

        self._turns.add(client, run)
        return asyncio.wrap_future(result)

    async def _answer_with_body(self, transfer: _Transfer, environ: dict[str, Any], proto: HTTPProtocol) -> None:
        unread = aiter(AsyncIORSGIHTTPProtocol(proto).reader())
        await self._receive(environ, unread, transfer)
        await self._in_django(_client_of(environ), self._answer, environ, proto, time.monotonic())
        # A client that is still sending would see a broken connection, and not the refusal.
        while TURNED_AWAY in environ and (piece := await transfer.wait(anext(unread, b""), 0)):
            transfer.moved(len(piece))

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

    async def _send(self, transfer: _Transfer, writer: Any, answer: bytes | StreamingHttpResponse) -> None:
        async def write(content: bytes) -> None:
            for start in range(0, len(content), PIECE):
                await transfer.wait(writer.write_bytes(content[start : start + PIECE]), len(content))
                transfer.moved(min(PIECE, len(content) - start))

        transfer.allow(READER_PATIENCE)
        try:
            if isinstance(answer, bytes):
                return await write(answer)
            pieces = _gathered(iter(answer))
            while piece := await self._in_django(transfer, next, pieces, b""):
                await write(piece)
        except BaseException:
            writer.abort()  # otherwise the client would take the part that it has for the whole answer
            raise
        finally:
            if not isinstance(answer, bytes):
                self._turns.add(transfer, answer.close)


def _client_of(environ: dict[str, Any]) -> str:
    """A client is a token or a session. All sign-ins count as one client, since checking a password is slow."""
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
