"""The one thread that runs Django, and the order in which it serves those who wait for it."""

import atexit
import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Hashable
from queue import SimpleQueue

_log = logging.getLogger("wardkey.serving")


class Turns:
    """Clients take turns, one task each, so one client's backlog delays the others by little."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._backlogs: dict[Hashable, deque[Callable[[], object]]] = {}
        self._line: SimpleQueue[Hashable] = SimpleQueue()  # each client that has a backlog, but the one being served
        threading.Thread(target=self._serve, name="django", daemon=True).start()
        atexit.register(self._finish)

    def add(self, client: Hashable, task: Callable[[], object]) -> None:
        """Any thread may call this."""
        with self._lock:
            if client in self._backlogs:
                self._backlogs[client].append(task)
            else:
                self._backlogs[client] = deque([task])
                self._line.put(client)

    def _finish(self) -> None:
        """A process that is asked to stop first completes the work that it has taken on."""
        while self._backlogs:
            time.sleep(0.01)

    def _serve(self) -> None:
        while True:
            self._take_turn(self._line.get())

    def _take_turn(self, client: Hashable) -> None:
        backlog = self._backlogs[client]
        try:
            backlog.popleft()()
        except BaseException:  # even SystemExit must not end the only thread that answers
            _log.exception("a request failed outside Django's handling")
        with self._lock:
            if backlog:
                self._line.put(client)
            else:
                del self._backlogs[client]
