"""Process logs, as one JSON object a line, that can't carry patient data."""

import json
import logging
import time
import traceback
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from django.core.exceptions import MiddlewareNotUsed
from django.http import HttpRequest
from django.http.response import HttpResponseBase

_requests = logging.getLogger("wardkey.requests")


class DiscreetFormatter(logging.Formatter):
    """Says where an exception was raised and of what type, but not its message, which can quote a record."""

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat("T", "milliseconds"),
            "level": record.levelname,
            "logger": record.name,
            "process": record.process,
            "message": _message(record),
            **getattr(record, "figures", {}),
        }
        errors, error = [], record.exc_info[1] if record.exc_info else None
        while error is not None:
            errors.append(_described(error))
            error = error.__cause__
        return json.dumps(line | {"errors": errors} if errors else line)


def _message(record: logging.LogRecord) -> str:
    if record.name.startswith(("django.request", "django.security")):
        route = _route(getattr(record, "request", None))
        return "request failed" if route is None else f"request failed at route {route!r}"
    if record.name.startswith("wardkey"):
        return record.getMessage()
    # Libraries put an exception's text among the arguments, or below the first line.
    return (str(record.msg) if record.exc_info else record.getMessage()).partition("\n")[0]


def _described(error: BaseException) -> dict[str, Any]:
    frames = traceback.extract_tb(error.__traceback__)
    return {
        "type": f"{type(error).__module__}.{type(error).__qualname__}",
        "at": [f"{frame.filename}:{frame.lineno} {frame.name}" for frame in frames],
    }


def _route(request: object) -> str | None:
    """The pattern that the path matched, which holds no id and no query."""
    match = getattr(request, "resolver_match", None)
    return match.route if match else None


def timed(get_response: Callable[[HttpRequest], HttpResponseBase]) -> Callable[[HttpRequest], HttpResponseBase]:
    """Middleware: a line for each request, at the level INFO."""
    if not _requests.isEnabledFor(logging.INFO):
        raise MiddlewareNotUsed

    def middleware(request: HttpRequest) -> HttpResponseBase:
        start = time.perf_counter()
        response = get_response(request)
        milliseconds = round(1000 * (time.perf_counter() - start), 1)
        figures = {"route": _route(request), "status": response.status_code, "milliseconds": milliseconds}
        _requests.info("request", extra={"figures": figures})
        return response

    return middleware
