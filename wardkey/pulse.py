"""Tells a process that is working in a transaction from one that has frozen in it.

A long chart can take longer to label or redact than a frozen process may keep its locks. So a thread reports progress
on its process's open transactions, but only while the process uses a processor: not when it is suspended, asleep or
deadlocked.
"""

import os
import threading
import time
from functools import cache
from typing import Protocol
from weakref import WeakValueDictionary

from django.conf import settings

_BUSY = 0.05  # the share of a processor that counts as work


class Connection(Protocol):
    def note_progress(self) -> None:
        """Called from the pulse's thread. It does nothing outside a transaction."""


_connections: WeakValueDictionary[int, Connection] = WeakValueDictionary()


def vouch_for(connection: Connection) -> None:
    _connections[id(connection)] = connection
    _start(os.getpid())


@cache
def _start(process: int) -> None:
    """Starts the thread once in each process, since a forked child inherits no threads."""
    threading.Thread(target=_beat, name="pulse", daemon=True).start()


def _beat() -> None:
    while True:
        pause, before = min(settings.WARDKEY_STALL_SECONDS / 4, 1), time.process_time()
        time.sleep(pause)
        if time.process_time() - before > _BUSY * pause:
            _note_progress()


def _note_progress() -> None:
    for reference in _connections.valuerefs():  # a copy, so other threads may go on adding
        if connection := reference():
            connection.note_progress()
