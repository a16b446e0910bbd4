"""Sends the sequenced log to the SIEM, in order and at least once.

The log itself is the queue. A bookmark moves only when a connection has ended well, so after any failure the stream
goes on from the last event that is known to have arrived.
"""

import logging
import threading
import time
from typing import NamedTuple

from django.conf import settings
from django.db import connection

from audit import tallies
from audit.keyfiles import KeyFileError
from audit.models import Bookmark, Leaf
from policies import clock, ledger
from policies.actors import Actor
from policies.engine.policy import OPERATOR
from wardkey.serving.presence import exclusive
from wardkey.siem.messages import messages
from wardkey.siem.settings import Receiver
from wardkey.siem.transport import Undelivered, connected

CONNECTION_SECONDS = 10  # about as much as is sent again after a failure
LONGEST_PAUSE_SECONDS = 30
LATE_MS = 5 * 60_000
_FOLLOWER = "siem"
_BATCH = 500

_log = logging.getLogger("wardkey.siem")


class StreamError(ValueError):
    """The message is shown to the operator as it is."""


class Backlog(NamedTuple):
    position: int  # of the first event that is not known to have arrived
    events: int
    age: int  # of that event, in milliseconds


def backlog() -> Backlog:
    position = Bookmark.of(_FOLLOWER)
    time = Leaf.objects.filter(position=position).values_list("event__time", flat=True).first()
    return Backlog(position, tallies.tree_size() - position, 0 if time is None else max(clock.now() - time, 0))


def announce(by: Actor, receiver: Receiver) -> None:
    """Logs that the log is being read. Once for each run, since an event for each batch would feed the stream."""
    with ledger.organisation(by) as home:
        home.record("read-log", details={"streamed to": f"{receiver.host}:{receiver.port}"})


def deliver(receiver: Receiver) -> int:
    """Sends over one connection, until no event is left or its time is up. Returns how many. Raises `Undelivered`.

    Only one process sends at a time, which keeps the order. The others get 0.
    """
    with exclusive(_FOLLOWER) as ours:
        position = start = Bookmark.of(_FOLLOWER)
        if not (ours and (batch := messages(start, _BATCH))):
            return 0
        deadline = time.monotonic() + CONNECTION_SECONDS
        with connected(receiver) as line:
            while batch:
                line.send(batch)
                position += len(batch)
                late = time.monotonic() > deadline
                if late or len(batch) < _BATCH or not (batch := messages(position, _BATCH)):
                    line.linger()
                    batch = [] if late else messages(position, _BATCH)
        Bookmark.advance(_FOLLOWER, start, position)
        return position - start


def seek(*, by: Actor, position: int | None) -> int:
    """Has the stream go on from this position, or with None from the end of the log. Returns the position."""
    size = tallies.tree_size()
    position = size if position is None else position
    if not 0 <= position <= size:
        raise StreamError(f"the log's positions run from 0 to {size:,}")
    with ledger.organisation(by) as home:
        home.record("administer", details={"SIEM stream moved": [Bookmark.of(_FOLLOWER), position]})
        Bookmark.objects.update_or_create(follower=_FOLLOWER, defaults={"position": position})
    return position


def run(stop: threading.Event) -> None:
    """The scheduler's thread. It keeps running after any failure, and logs each new cause once."""
    receiver: Receiver | None = settings.WARDKEY_SIEM
    pause, announced, trouble = 0.0, False, ""
    while receiver and not stop.wait(pause):
        try:
            if not announced:
                announce(Actor(OPERATOR, "the stream to the SIEM"), receiver)
                announced = True
            pause, trouble = 0 if deliver(receiver) else 0.5, ""
            continue
        except (Undelivered, KeyFileError, ledger.Refused) as error:
            if trouble != (trouble := str(error)):
                _log.error("events wait: %s", trouble)
        except Exception:
            _log.exception("the stream to the SIEM failed, and will be tried again")
            connection.close()
        pause = min(2 * pause + 0.5, LONGEST_PAUSE_SECONDS)
