"""Which parts are at work on this machine.

A part holds a file lock while it is. The kernel drops that lock however the process ends, so unlike a heartbeat it is
never stale, and it costs the database no writes.
"""

import fcntl
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from django.conf import settings


def present(part: str) -> AbstractContextManager[None]:
    return _locked(part, fcntl.LOCK_SH)


def is_present(part: str) -> bool:
    # Those who ask take turns, or one would mistake another's lock for the part's.
    try:
        with _locked("asking", fcntl.LOCK_EX), _locked(part, fcntl.LOCK_EX | fcntl.LOCK_NB):
            return False
    except BlockingIOError:
        return True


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
