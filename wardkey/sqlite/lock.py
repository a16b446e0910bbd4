"""The file lock at which SQLite's writers queue.

The holder signs the file with its process id and the time, so that the supervisor can find a holder that has frozen.
"""

import fcntl
import os
import struct
import threading
import time
from concurrent.futures import Future
from contextlib import suppress

from django.db import OperationalError

_SIGNATURE = struct.Struct("qd")  # the holder's process id, and when it last made progress by `time.monotonic`


class WriteLock:
    def __init__(self, database: object) -> None:
        self._path = f"{database}.lock"
        self._descriptor: int | None = None
        self._signed = 0.0
        self._closing = threading.Lock()  # the pulse signs from its own thread, and must not meet a closed descriptor

    @property
    def held(self) -> bool:
        return self._descriptor is not None

    def acquire(self, seconds: float) -> None:
        if self.held:
            return
        self._descriptor = self._take(seconds)
        if self._descriptor is None:
            holder, _ = self._signature()
            raise OperationalError(f"process {holder} has held the write lock for more than {seconds:g} seconds")
        self._signed = 0.0
        self.note_progress()

    def note_progress(self) -> None:
        with self._closing:
            if self._descriptor is not None and (now := time.monotonic()) - self._signed > 0.2:
                self._signed = now
                with suppress(OSError):  # a full disk
                    os.pwrite(self._descriptor, _SIGNATURE.pack(os.getpid(), now), 0)

    def release(self) -> None:
        with self._closing:
            if self._descriptor is not None:
                os.close(self._descriptor)
                self._descriptor = None

    def frozen_holder(self, seconds: float) -> int | None:
        """The process that holds the lock and has made no progress for this long, if there is one."""
        holder, signed = before = self._signature()
        if not holder or time.monotonic() - signed < seconds:
            return None
        # A signature outlasts its holder, so the lock may be free, or with someone who is about to sign.
        if (descriptor := self._take(0.5)) is not None:
            os.close(descriptor)
            return None
        return holder if self._signature() == before else None

    def _take(self, seconds: float) -> int | None:
        descriptor = os.open(self._path, os.O_CREAT | os.O_RDWR, 0o600)
        with suppress(BlockingIOError):
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return descriptor

        # `flock` has no time-out, and polling would starve some writers. So a thread stands in the kernel's queue.
        taken: Future[None] = Future()

        def queue() -> None:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            taken.set_result(None)

        threading.Thread(target=queue, daemon=True).start()
        try:
            taken.result(seconds)
        except BaseException as error:
            taken.add_done_callback(lambda _: os.close(descriptor))
            if isinstance(error, TimeoutError):
                return None
            raise
        return descriptor

    def _signature(self) -> tuple[int, float]:
        with suppress(FileNotFoundError, struct.error), open(self._path, "rb") as file:  # noqa: PTH123
            return _SIGNATURE.unpack(file.read())
        return 0, 0.0
