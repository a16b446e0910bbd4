"""The web server: granian, with one thread in each of its processes."""

import multiprocessing
import os
import threading
from typing import Any

from granian import Granian
from granian.constants import Interfaces
from granian.log import LogLevels

from wardkey.logs import DiscreetFormatter
from wardkey.wsgi import application


def run(address: str, port: int, processes: int) -> None:
    logs = {
        "formatters": {"discreet": {"()": DiscreetFormatter}},
        "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "discreet"}},
        "loggers": {"_granian": {"handlers": ["stderr"], "propagate": False}},
    }
    server = Granian(
        "wardkey.wsgi:application", address=address, port=port, interface=Interfaces.WSGI, workers=processes,
        blocking_threads=1, respawn_failed_workers=True, respawn_interval=0, workers_kill_timeout=5,
        log_level=LogLevels.error, log_dictconfig=logs,
    )  # fmt: skip
    server.serve(target_loader=_load, wrap_loader=False)


def _load() -> Any:
    """Runs in each of granian's own children, which would otherwise outlive it and keep the port."""
    threading.Thread(target=_end_with_parent, daemon=True).start()
    return application


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
