"""Whether the database would take a write now. Every read is logged, so without one no chart is served."""

import os
import tempfile
from pathlib import Path

from django.conf import settings
from django.db import DEFAULT_DB_ALIAS, Error, connections
from django.db.transaction import atomic, set_rollback

from audit import chains
from wardkey.sqlite import base as sqlite

_ROOM = 256 * 1024  # bytes


def write_failure() -> str | None:
    """Why a write would fail. It asks for new space, since a full disk still takes some writes to old pages."""
    connection = connections[DEFAULT_DB_ALIAS]
    patience = settings.WARDKEY_STALL_SECONDS / 4
    try:
        if isinstance(connection, sqlite.DatabaseWrapper):
            return _sqlite_failure(connection, patience)
        _try_postgresql(patience)
    except Error as error:
        cause = str(error).partition("\n")[0]
        if getattr(error.__cause__, "sqlstate", None) == "53100":
            return f"the disk of the PostgreSQL server at {connection.settings_dict['HOST'] or 'localhost'} is full"
        return f"the database takes no writes: {cause}"
    return None


def _sqlite_failure(connection: sqlite.DatabaseWrapper, patience: float) -> str | None:
    folder = Path(connection.settings_dict["NAME"]).parent
    try:
        with tempfile.TemporaryFile(dir=folder) as file:
            file.write(os.urandom(_ROOM))  # a file system that compresses would store zeros in no space
    except OSError as error:
        return f"the disk of {folder} takes no writes: {os.strerror(error.errno or 0).lower()}"
    if not connection.write_lock.held:
        connection.write_lock.acquire(patience)
        with atomic():  # which meets another program's lock too, and ends by releasing ours
            pass
    return None


def _try_postgresql(patience: float) -> None:
    with atomic(), connections[DEFAULT_DB_ALIAS].cursor() as cursor:
        cursor.execute(
            "SELECT set_config('lock_timeout', %s, true), set_config('work_mem', '64kB', true),"
            " set_config('temp_tablespaces', '', true)",
            [str(round(1000 * patience))],
        )
        chains.lock([])
        cursor.execute("DELETE FROM audit_unsealed WHERE false")  # a standby or a read-only session refuses even this
        # These rows outgrow `work_mem` and go to a file beside the tables, which needs no privilege and leaves nothing.
        cursor.execute(f"SELECT count(*) FROM generate_series(1, {_ROOM // 14})")
        set_rollback(True)
