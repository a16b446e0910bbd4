"""Kills a web process that has frozen, so that granian replaces it. The kernel would keep giving it connections."""

import logging
import multiprocessing
import os
import signal
import threading
import time
from contextlib import suppress
from multiprocessing.connection import Connection

from django.conf import settings

_log = logging.getLogger("wardkey.serving")


def watch() -> Connection:
    """Runs in the web server's first process. Returns the pipe that each of its children passes to `report`."""
    heard, line = multiprocessing.Pipe(duplex=False)
    threading.Thread(target=_listen, args=[heard], daemon=True).start()
    return line


def report(line: Connection) -> None:
    """Runs in each child. It sends heartbeats, and ends the child when the parent ends, so that the port is freed."""
    threading.Thread(target=_beat, args=[line], daemon=True).start()


def _beat(line: Connection) -> None:
    if parent := multiprocessing.parent_process():
        with suppress(BrokenPipeError):
            while parent.is_alive():
                line.send(os.getpid())
                parent.join(0.5)
        os._exit(1)


def _listen(heard: Connection) -> None:
    """It counts its own rounds and not the clock, so a machine that wakes from sleep loses no process."""
    silent_rounds: dict[int, int] = {}
    while True:
        time.sleep(1)
        silent_rounds = {process: rounds + 1 for process, rounds in silent_rounds.items() if _is_ours(process)}
        while heard.poll():
            silent_rounds[heard.recv()] = 0
        for process, rounds in silent_rounds.items():
            if rounds == settings.WARDKEY_STALL_SECONDS + 1:
                _log.error("web process %d froze; replacing it", process)
                with suppress(ProcessLookupError):
                    os.kill(process, signal.SIGKILL)


def _is_ours(process: int) -> bool:
    with suppress(ProcessLookupError, PermissionError):
        return os.getpgid(process) == os.getpgrp()
    return False
