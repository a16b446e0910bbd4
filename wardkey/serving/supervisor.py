"""Starts the web server, worker, listener and scheduler, each in a process of its own, and keeps them running."""

import logging
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress

import msgspec
from django.conf import settings
from django.db import connection

from ehr.jobs import broker
from privacy.keys import masters
from wardkey.serving.health import readiness
from wardkey.serving.ports import ADDRESS, CannotServe, check_port
from wardkey.sqlite.lock import WriteLock

MOST_WEB_PROCESSES = 64
_GRACE_SECONDS = 10
_LONGEST_PAUSE_SECONDS = 30

_log = logging.getLogger("wardkey.serving")


class _Child:
    def __init__(self, part: str, *numbers: int) -> None:
        self.part, self._numbers = part, numbers
        self._pause = 0.25
        self._restart_at: float | None = None
        self._start()

    def _start(self) -> None:
        # The child imports what this process does, and nothing from the folder that it happens to be started in.
        inherited = {"PYTHONPATH": os.pathsep.join(sys.path), "WARDKEY_HOME": str(settings.WARDKEY_HOME)}
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", "wardkey.serving.child", self.part, *map(str, self._numbers)],
            env=os.environ | inherited,
            stdin=subprocess.PIPE,
            start_new_session=True,  # Ctrl-C reaches the supervisor alone, which stops the parts in order
        )
        assert self.process.stdin
        with suppress(BrokenPipeError):  # with the keys, it starts while Vault is down
            os.write(self.process.stdin.fileno(), msgspec.json.encode(masters.in_memory) + b"\n")
        self._started, self._restart_at = time.monotonic(), None

    def revive(self) -> None:
        """Restarts the process if it has ended, after a pause that doubles while it keeps failing."""
        now = time.monotonic()
        if self._restart_at is None and self.process.poll() is not None:
            self.stop()
            ran_well = now - self._started > 2 * _LONGEST_PAUSE_SECONDS
            self._pause = 0.5 if ran_well else min(2 * self._pause, _LONGEST_PAUSE_SECONDS)
            self._restart_at = now + self._pause
            _log.error("the %s process ended with status %d; starting it again", self.part, self.process.returncode)
        elif self._restart_at is not None and now >= self._restart_at:
            self._start()

    def stop(self) -> None:
        self.process.terminate()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(_GRACE_SECONDS)
        self.process.kill()
        self.process.communicate()


def serve(port: int, on_ready: Callable[[str], object], web_processes: int | None = None) -> None:
    """Serves until Ctrl-C or SIGTERM. Calls `on_ready` once, with the base URL, when /health would first answer 200."""
    web_processes = count_web_processes(web_processes)
    check_port(port)
    masters.keep_loaded()
    broker.tidy()
    asked_to_stop: list[int] = []
    with ExitStack() as ending:
        for number in (signal.SIGINT, signal.SIGTERM):
            ending.callback(signal.signal, number, signal.signal(number, lambda sent, _: asked_to_stop.append(sent)))
        children = []
        # They stop in reverse, so the sequencer outlasts everything that logs.
        for part, numbers in {"scheduler": (), "worker": (), "listener": (), "web": (port, web_processes)}.items():
            children.append(_Child(part, *numbers))
            ending.callback(children[-1].stop)
        announced = False
        while not asked_to_stop:
            for child in children:
                child.revive()
            _free_write_lock(children)
            if not announced and _is_ready(port):
                announced = True
                on_ready(f"http://{ADDRESS}:{port}")
            time.sleep(0.2)


def _free_write_lock(children: list[_Child]) -> None:
    """PostgreSQL ends a frozen process's transaction itself. SQLite has no server, so the supervisor does it."""
    if connection.vendor != "sqlite":
        return
    holder = WriteLock(connection.settings_dict["NAME"]).frozen_holder(settings.WARDKEY_STALL_SECONDS)
    if holder is None:
        return
    with suppress(ProcessLookupError, PermissionError):
        if os.getsid(holder) in {child.process.pid for child in children}:
            _log.error("process %d froze while it held the database's write lock; replacing it", holder)
            os.kill(holder, signal.SIGKILL)
        else:  # not ours to end, but most likely a command that was suspended with Ctrl-Z
            _log.error("process %d stands still and holds the database's write lock; resume or end it", holder)
            os.kill(holder, signal.SIGCONT)


def count_web_processes(asked: int | None) -> int:
    if asked is not None and not 1 <= asked <= MOST_WEB_PROCESSES:
        raise CannotServe(f"the number of web processes must be between 1 and {MOST_WEB_PROCESSES}")
    return asked or min(max(os.cpu_count() or 2, 2), 8)


def _is_ready(port: int) -> bool:
    try:
        socket.create_connection((ADDRESS, port), timeout=1).close()
        return all(readiness().values())
    except OSError:
        return False
    finally:
        connection.close()
