"""The demo's two HL7 feeds, and the sender that trickles messages to them over MLLP."""

import socket
from contextlib import ExitStack
from pathlib import Path

import msgspec
from django.conf import settings
from django.utils.timezone import localtime

from audit.keyfiles import replace_secret_file
from ehr.feeds.models import Feed
from ehr.feeds.register import set_feed
from policies.actors import operator
from wardkey.demo.synthetic.inpatients import ADT, LAB, Inpatients
from wardkey.serving.mllp import frames
from wardkey.serving.ports import ADDRESS

_LONGEST_ANSWER, _PATIENCE = 2**16, 10


def add_feeds(names: tuple[str, ...] = (ADT, LAB)) -> list[Feed]:
    """Gives each a port that is free now, so that demos can run side by side."""
    with ExitStack() as probes:
        ports = [probes.enter_context(socket.create_server((ADDRESS, 0))).getsockname()[1] for _ in names]
    return [
        set_feed(by=operator(), name=name, port=port, admits=name == ADT)
        for name, port in zip(names, ports, strict=True)
    ]


def move_from_taken_ports() -> None:
    """Another program may have taken a feed's port since the demo last ran."""
    for name, port in Feed.objects.filter(name__in=(ADT, LAB), port__isnull=False).values_list("name", "port"):
        try:
            socket.create_server((ADDRESS, port)).close()
        except OSError:
            add_feeds((name,))


def has_sender() -> bool:
    """A demo that version 0.4.0 or an earlier one built has none."""
    return _file().exists()


def save(inpatients: Inpatients) -> None:
    replace_secret_file(_file(), msgspec.json.encode(inpatients).decode())


def send_next() -> None:
    """Raises `OSError` if the message gets no answer, and then the next call has the same event to tell of.

    A message that Wardkey refuses, as it does for an erased patient, is on the Feeds page, and is not sent again.
    """
    inpatients = msgspec.json.decode(_file().read_bytes(), type=Inpatients)
    message = inpatients.next_message(localtime())
    if message and (feed := Feed.objects.filter(name=message.feed, listening=True).first()):
        with socket.create_connection((ADDRESS, feed.port), _PATIENCE) as listener:
            listener.sendall(frames.framed(message.data))
            if not next(frames.messages(listener, _LONGEST_ANSWER), None):
                raise ConnectionError("the listener gave no answer")
    save(inpatients)


def _file() -> Path:
    return Path(settings.WARDKEY_HOME) / "inpatients.json"
