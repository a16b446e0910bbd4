"""Holds a file lock for each write transaction, each lone write, and the checkpoint that closing can run.

SQLite's own busy handler sleeps and retries, which starves some writers for seconds; the kernel's queue does not.
The lock also keeps a write from overlapping a checkpoint, which SQLite before 3.51.3 is reported to mishandle.
"""

import fcntl
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from django.db.backends.sqlite3 import base


class DatabaseWrapper(base.DatabaseWrapper):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._lock: int | None = None
        self.execute_wrappers.append(self._queue_writes)

    def _queue_writes(self, execute: Callable[..., Any], sql: str, *args: Any) -> Any:
        if self._lock is not None or sql.lstrip(" \n(")[:6].upper() == "SELECT":
            return execute(sql, *args)
        self._acquire()
        with self._released_unless_in_transaction():
            return execute(sql, *args)

    def _commit(self) -> None:
        with self._released_unless_in_transaction():
            super()._commit()  # type: ignore[misc]

    def _rollback(self) -> None:
        with self._released_unless_in_transaction():
            super()._rollback()  # type: ignore[misc]

    def _close(self) -> None:
        self._acquire()
        try:
            super()._close()  # type: ignore[misc]
        finally:
            self._release()

    @contextmanager
    def _released_unless_in_transaction(self) -> Iterator[None]:
        try:
            yield
        finally:
            if self.connection is None or not self.connection.in_transaction:
                self._release()

    def _acquire(self) -> None:
        if self._lock is None:
            self._lock = os.open(f"{self.settings_dict['NAME']}.lock", os.O_CREAT | os.O_RDWR, 0o600)
            fcntl.flock(self._lock, fcntl.LOCK_EX)

    def _release(self) -> None:
        if self._lock is not None:
            os.close(self._lock)
            self._lock = None
