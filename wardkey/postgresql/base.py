"""Sets up each session, whatever the server, the role or DATABASE_URL would have chosen."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from django.conf import settings
from django.db import DEFAULT_DB_ALIAS, Error, connections
from django.db.backends.postgresql import base
from psycopg import OperationalError
from psycopg.pq import TransactionStatus

from wardkey import pulse


class DatabaseWrapper(base.DatabaseWrapper):
    limited = True

    def get_connection_params(self) -> dict[str, Any]:
        stall = settings.WARDKEY_STALL_SECONDS
        # A server that has vanished from the network is given up on in seconds. TCP's own limits are hours.
        patience = {
            "connect_timeout": stall, "keepalives_idle": stall, "keepalives_interval": 1,
            "tcp_user_timeout": 2000 * stall,
        }  # fmt: skip
        return patience | super().get_connection_params()

    def get_new_connection(self, conn_params: dict[str, Any]) -> Any:
        connection = super().get_new_connection(conn_params)
        connection.isolation_level = None  # or OPTIONS could override the session's level in each BEGIN
        return connection

    def init_connection_state(self) -> None:
        super().init_connection_state()
        self.configure_session()
        pulse.vouch_for(self)

    def note_progress(self) -> None:
        """An empty query restarts the server's count of idle time. If the lock is taken, a statement is running."""
        if (connection := self.connection) is not None and connection.lock.acquire(blocking=False):
            try:
                with suppress(OperationalError):  # the session is lost, which its owner will find
                    if connection.pgconn.transaction_status == TransactionStatus.INTRANS:
                        connection.pgconn.exec_(b"")
            finally:
                connection.lock.release()

    def _close(self) -> None:
        with self.connection.lock:  # psycopg's `close` does not take it, and would free what the pulse is using
            super()._close()  # type: ignore[misc]

    def configure_session(self) -> None:
        stall = 1000 * settings.WARDKEY_STALL_SECONDS if self.limited else 0
        chosen = {
            # The gate reads the state after it has waited for its locks. At any higher level it would be given the
            # state from before the wait, and would release a record to an account that has just been deactivated.
            "default_transaction_isolation": "read committed",
            # These end the session of a process that froze between two statements, or while it was being sent rows.
            "idle_in_transaction_session_timeout": stall,
            "tcp_user_timeout": stall,
            # Longer than those, so that whoever waits behind a frozen process is served in the end.
            "lock_timeout": 2 * stall,
        }
        with self.wrap_database_errors, self.connection.cursor() as cursor:
            cursor.execute("; ".join(f"SET {name} = '{value}'" for name, value in chosen.items()))


@contextmanager
def without_time_limits() -> Iterator[None]:
    """For a long transaction that holds up no request, such as a backup's. Enter it before the transaction."""
    connection = connections[DEFAULT_DB_ALIAS]
    if not isinstance(connection, DatabaseWrapper):
        yield
        return
    before, connection.limited = connection.limited, False
    try:
        connection.ensure_connection()
        connection.configure_session()
        yield
    finally:
        connection.limited = before
        if connection.connection is not None:
            with suppress(Error):  # the session is lost, and the next one starts with the limits
                connection.configure_session()
