"""One part of the installation as a process, which can be killed, started again and measured. It needs Linux."""

import os
import re
import signal
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

PATIENCE_SECONDS = 300


def wait_until(is_done: Callable[[], object], what: str, pause: float = 0.1) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not is_done():
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {what}")
        time.sleep(pause)


class Part:
    def __init__(
        self, command: Sequence[str], environment: Mapping[str, str], log: Path, user: str | None = None
    ) -> None:
        self._command, self._environment, self._user, self.log = command, environment, user, log
        self._is_wanted = True
        self.start()

    def start(self) -> None:
        if not self._is_wanted:
            raise RuntimeError("the rehearsal has ended")
        with self.log.open("ab") as log:
            self._process = subprocess.Popen(
                self._command, env=self._environment, user=self._user, cwd="/", stdout=log, stderr=log,
                stdin=subprocess.DEVNULL, start_new_session=True,
            )  # fmt: skip

    @property
    def is_running(self) -> bool:
        return self._process.poll() is None

    def kill(self) -> None:
        """Sends SIGKILL to the process and all of its descendants, as when their container dies."""
        self._process.send_signal(signal.SIGSTOP)  # so that it starts no child meanwhile
        for pid in self._family():
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        self._process.wait()

    def close(self, *, gently: bool) -> None:
        """Ends it for good."""
        self._is_wanted = False
        if gently:
            self._process.send_signal(signal.SIGINT)
        else:
            self.kill()
        self._process.wait()

    def megabytes(self) -> float:
        """The proportional set size, which counts memory that the processes share once."""
        total = 0
        for pid in self._family():
            with suppress(OSError):
                total += sum(
                    map(int, re.findall(r"^Pss:\s*(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text(), re.M))
                )
        return total / 1024

    def _family(self) -> list[int]:
        family = [self._process.pid] if self.is_running else []
        for pid in family:
            with suppress(OSError):
                for children in Path(f"/proc/{pid}/task").glob("*/children"):
                    family += map(int, children.read_text().split())
        return family
