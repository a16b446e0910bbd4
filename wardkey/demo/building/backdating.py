"""The clock under which the demo's past is played.

Wardkey has no setting or argument for the time of an event. This replaces the two library functions from which it takes
the time, in this process alone, and only while a new demo is built. The witness starts afterwards, by the real clock.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from unittest.mock import patch

from django.conf import settings
from django.db import connection
from django.utils import timezone

from wardkey.demo.home import DemoError

_real_time_ns = time.time_ns


class PastClock:
    """It runs at the usual speed, never goes back, and never passes the real time."""

    def __init__(self, start: datetime) -> None:
        self._behind = _lag_of(start)

    def skip_to(self, moment: datetime) -> None:
        self._behind = min(self._behind, _lag_of(moment))

    def time_ns(self) -> int:
        return _real_time_ns() - self._behind

    def now(self) -> datetime:
        return datetime.fromtimestamp(self.time_ns() / 1e9, UTC)


def _lag_of(moment: datetime) -> int:
    return max(_real_time_ns() - int(moment.timestamp() * 1e9), 0)


@contextmanager
def backdated(start: datetime) -> Iterator[PastClock]:
    if not settings.WARDKEY_DEMO or connection.introspection.table_names():
        raise DemoError("only a new demo can be given a past")
    clock = PastClock(start)
    with patch.object(time, "time_ns", clock.time_ns), patch.object(timezone, "now", clock.now):
        yield clock
