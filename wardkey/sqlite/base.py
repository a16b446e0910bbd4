"""Holds a file lock for each write transaction, each lone write, and the checkpoint that closing can run.

SQLite's own busy handler sleeps and retries, which starves some writers for seconds; the kernel's queue does not.
The lock also keeps a write from overlapping a checkpoint, which SQLite before 3.51.3 is reported to mishandle.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from django.conf import settings
from django.db import OperationalError
from django.db.backends.sqlite3 import base

from wardkey import pulse
from wardkey.sqlite.lock import WriteLock


class DatabaseWrapper(base.DatabaseWrapper):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.write_lock = WriteLock(self.settings_dict["NAME"])
        # Longer than it takes to end a frozen holder, so that whoever waits behind one is served in the end.
        self.lock_timeout: float = 2 * settings.WARDKEY_STALL_SECONDS
        self.execute_wrappers.append(self._queue_writes)

    def get_new_connection(self, conn_params: dict[str, Any]) -> Any:
        # Only another program can make SQLite itself wait. The wait must end before the waiter passes for frozen.
        connection = super().get_new_connection(conn_params | {"timeout": settings.WARDKEY_STALL_SECONDS / 2})
        if not self.write_lock.held:
            self.write_lock = WriteLock(self.settings_dict["NAME"])  # Django renames the database for a test run
        pulse.vouch_for(self)
        return connection

    def note_progress(self) -> None:
        self.write_lock.note_progress()

    def _queue_writes(self, execute: Callable[..., Any], sql: str, *args: Any) -> Any:
        if self.write_lock.held or sql.lstrip(" \n(")[:6].upper() == "SELECT":
            self.write_lock.note_progress()
            return execute(sql, *args)
        self.write_lock.acquire(self.lock_timeout)
        with self._released_unless_in_transaction():
            return execute(sql, *args)

    def _commit(self) -> None:
        with self._released_unless_in_transaction():
            super()._commit()  # type: ignore[misc]

    def _rollback(self) -> None:
        with self._released_unless_in_transaction():
            super()._rollback()  # type: ignore[misc]

    def _close(self) -> None:
        # Only the last connection runs a checkpoint, and while another holds the lock this one is not the last.
        with suppress(OperationalError):
            self.write_lock.acquire(self.lock_timeout)
        try:
            super()._close()  # type: ignore[misc]
        finally:
            self.write_lock.release()

    @contextmanager
    def _released_unless_in_transaction(self) -> Iterator[None]:
        try:
            yield
        finally:
            if self.connection is None or not self.connection.in_transaction:
                self.write_lock.release()
