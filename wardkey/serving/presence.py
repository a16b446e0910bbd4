"""Tells which parts of Wardkey are running.

A running part holds a lock, either in PostgreSQL or on a file beside SQLite. The lock is released however the process
ends. So unlike a heartbeat it is never stale, and it costs the database no writes.
"""

import fcntl
import os
import threading
import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress

from django.conf import settings
from django.db import Error, connection

_LOCK = 0x574B04  # a class of advisory lock, beside those of `audit.chains`
_HELD = """SELECT 1 FROM pg_locks WHERE locktype = 'advisory' AND classid::bigint = %s AND objid::bigint = %s
    AND database = (SELECT oid FROM pg_database WHERE datname = current_database()) LIMIT 1"""


def present(part: str) -> AbstractContextManager[None]:
    return _in_database(part) if connection.vendor == "postgresql" else _locked(part, fcntl.LOCK_SH)


def is_present(part: str) -> bool:
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute(_HELD, [_LOCK, _number(part)])
            return cursor.fetchone() is not None
    # Those who ask take turns, or one would mistake another's lock for the part's.
    try:
        with _locked("asking", fcntl.LOCK_EX), _locked(part, fcntl.LOCK_EX | fcntl.LOCK_NB):
            return False
    except BlockingIOError:
        return True


@contextmanager
def exclusive(duty: str) -> Iterator[bool]:
    """Tries to lock this duty for the calling thread, without waiting. Yields whether it got the lock."""
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute(f"SELECT pg_try_advisory_lock({_LOCK}, {_number(duty)})")
            ours = cursor.fetchone()[0]
            try:
                yield ours
            finally:
                if ours:
                    cursor.execute(f"SELECT pg_advisory_unlock({_LOCK}, {_number(duty)})")
        return
    with ExitStack() as held:
        ours = False
        with suppress(BlockingIOError):
            held.enter_context(_locked(duty, fcntl.LOCK_EX | fcntl.LOCK_NB))
            ours = True
        yield ours


def _number(part: str) -> int:
    return zlib.crc32(part.encode()) >> 1


@contextmanager
def _in_database(part: str) -> Iterator[None]:
    ended, tried = threading.Event(), threading.Event()

    def hold() -> None:
        """On a connection of its own, and again each second, since a restart of the database drops the lock."""
        while not ended.is_set():
            try:
                with connection.cursor() as cursor:
                    cursor.execute(f"SELECT pg_advisory_lock_shared({_LOCK}, {_number(part)})")
            except Error:
                connection.close()
            tried.set()
            ended.wait(1)
        connection.close()

    holder = threading.Thread(target=hold, daemon=True)
    holder.start()
    tried.wait()
    try:
        yield
    finally:
        ended.set()
        holder.join()


@contextmanager
def _locked(name: str, mode: int) -> Iterator[None]:
    folder = settings.WARDKEY_HOME / "run"
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    descriptor = os.open(folder / f"{name}.lock", os.O_CREAT | os.O_RDWR, 0o600)
    try:
        fcntl.flock(descriptor, mode)
        yield
    finally:
        os.close(descriptor)
