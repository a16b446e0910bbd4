"""The web server: granian, with one thread for Django in each of its processes."""

import atexit
import os
import resource
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection

from django.conf import settings
from django.core.handlers.wsgi import WSGIHandler
from django.urls import reverse
from granian import Granian
from granian.constants import HTTPModes, Interfaces
from granian.http import HTTP1Settings
from granian.log import LogLevels
from granian.rsgi import impl

from privacy.keys import masters
from wardkey.logs import DiscreetFormatter
from wardkey.serving import watchdog
from wardkey.serving.gateway import PIECE, Gateway

_MOST_OPEN_FILES = 65_536


def run(address: str, port: int, processes: int) -> None:
    logs = {
        "formatters": {"discreet": {"()": DiscreetFormatter}},
        "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "discreet"}},
        "loggers": {"_granian": {"handlers": ["stderr"], "propagate": False}},
    }
    _allow_many_connections()
    # The time-out also ends silent and idle connections. Only HTTP/1 has one, so HTTP/2 is not offered.
    http = HTTP1Settings(header_read_timeout=min(3000 * settings.WARDKEY_STALL_SECONDS, 60_000), max_buffer_size=PIECE)
    server = Granian(
        "wardkey.wsgi:application", address=address, port=port, interface=Interfaces.RSGI, workers=processes,
        http=HTTPModes.http1, http1_settings=http, websockets=False,
        respawn_failed_workers=True, respawn_interval=0, workers_kill_timeout=5,
        log_level=LogLevels.error, log_dictconfig=logs,
    )  # fmt: skip
    # The arguments are sent again to each new process, so it gets the master keys as they are by then.
    server.serve(target_loader=partial(_load, watchdog.watch(), masters.in_memory), wrap_loader=False)


def _allow_many_connections() -> None:
    """Under the usual limit of 1,024 open files, as many silent connections would keep everyone else out."""
    usual, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _MOST_OPEN_FILES if most == resource.RLIM_INFINITY else min(most, _MOST_OPEN_FILES)
    with suppress(ValueError):  # macOS reports a higher limit than it grants
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(usual, wanted), most))


def _load(line: Connection, master_keys: dict[str, bytes]) -> WSGIHandler:
    """Runs in each of granian's own children. Their parent serves no request, so it imports no view."""
    from wardkey.wsgi import application

    # isort: split
    from ehr.importers.uploads import LARGEST_UPLOAD  # not before `wardkey.wsgi` has set Django up

    watchdog.report(line)
    masters.keep_loaded(master_keys)
    # This runs once Django's thread has finished its work. If Python went on to free the answers that are still on
    # their way, a thread of granian's would wake in the dying interpreter and abort the process.
    atexit.register(os._exit, 0)
    larger_bodies = {reverse("imports"): LARGEST_UPLOAD}
    # Granian has no setting for the adapter between its connections and the application. It looks this name up next.
    vars(impl)["AsyncIORSGIApp"] = lambda application, loop, _: Gateway(application, loop, larger_bodies)
    return application
