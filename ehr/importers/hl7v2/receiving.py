"""Stores and acknowledges a feed's messages. One that fails is queued, and can be replayed."""

import logging
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice

from django.conf import settings
from django.db import InterfaceError, OperationalError

from ehr import gate
from ehr.feeds import activity, failures
from ehr.feeds.models import Failure, Feed
from ehr.importers.hl7v2 import acknowledgements
from ehr.importers.hl7v2.datatypes import people
from ehr.importers.hl7v2.faults import BadMessage, Condition, Location, PatientErased
from ehr.importers.hl7v2.mapping.identification import MRG_NUMBERS, PID_NUMBERS
from ehr.importers.hl7v2.mapping.numbers import RecordNumber, default_number, real_id, record_numbers
from ehr.importers.hl7v2.mapping.part import SOURCE
from ehr.importers.hl7v2.message import Message, Segment, header_if_any
from ehr.importers.hl7v2.senders import Sender
from ehr.importers.hl7v2.storing import Arrival, MessageStore, Stored
from policies.actors import Actor

# After one of these a message is neither stored for certain nor refused, so it gets no answer.
DATABASE_ERRORS = (OperationalError, InterfaceError)

_ABOUT_PATIENTS = re.compile(rb"(?:PID|MRG)[^\w\s][^\r\n]{0,8192}", re.IGNORECASE)
_TYPE = re.compile(r"[A-Z]{3}(\^[A-Z][0-9A-Z]{2})?")
_MOST_SEGMENTS = 200
_log = logging.getLogger("wardkey.feeds")


class Receiver:
    def __init__(self, feed: Feed, sender: Sender) -> None:
        self.feed, self._store = feed, MessageStore(feed.actor, sender)

    def receive(self, data: bytes) -> bytes:
        """Returns the acknowledgement, if any, once the message or its failure has committed.

        Raises `DATABASE_ERRORS`.
        """
        enhanced = self._store.sender.settings.enhanced
        try:
            stored = self._stored(data)
        except BadMessage as fault:
            activity.note_failure(self.feed, str(fault))
            if not (isinstance(fault, PatientErased) or fault.condition is Condition.TOO_LONG):
                failures.keep(self.feed, data, str(fault), _heading(data), self._mentions(data))
            return acknowledgements.refusal(data, fault, enhanced=enhanced)
        return acknowledgements.acceptance(data, stored.notices, enhanced=enhanced)

    def replay(self, failure: Failure) -> str | None:
        """Returns the cause if it fails again. Otherwise it has left the queue."""
        try:
            if data := failures.content_of(failure):
                self._stored(data)
        except PatientErased:
            pass
        except BadMessage as fault:
            failures.failed_again(failure, str(fault))
            return str(fault)
        failure.delete()
        return None

    def _stored(self, data: bytes) -> Stored:
        own = self._store.sender.settings
        try:
            message = Message(data, own.codec)
            if settings.WARDKEY_PRODUCTION and not own.accepts_tests and message.header[11].code in ("T", "D"):
                reason = "this is a production system, and the feed was not added with --accept-tests"
                raise BadMessage(message.header.at(11), reason, Condition.PROCESSING_ID)
            stored = self._store.store(message, self._count)
        except (BadMessage, *DATABASE_ERRORS):
            raise
        except gate.Refused as refusal:
            raise BadMessage(Location(), f"the feed may not write this: {refusal.reason}", Condition.INTERNAL) from None
        except Exception:
            _log.exception("a message of the feed %s could not be stored", self.feed.name)
            reason = "Wardkey failed to store it; the listener's log says where"
            raise BadMessage(Location(), reason, Condition.INTERNAL) from None
        if stored.is_repeat:
            activity.note_success(self.feed, 0, as_of=None)
        elif stored.notices:
            activity.note_notice(self.feed, str(stored.notices[0]))
        return stored

    def _count(self, arrival: Arrival) -> None:
        activity.note_success(self.feed, arrival.records, as_of=arrival.sent)

    def _mentions(self, data: bytes) -> Iterator[failures.Mention]:
        """The patients whom a failed message may be about. It may not parse, so each PID and MRG is read alone."""
        header = header_if_any(data)
        default = default_number(header, self._store.sender.settings.authority)
        for found in islice(_ABOUT_PATIENTS.finditer(data), _MOST_SEGMENTS):
            text = found[0].decode(self._store.sender.settings.codec, "replace")
            segment = Segment(text, header.encoding._replace(field=text[3]), Location(text[:3].upper()))
            yield from _mentions_in(segment, default)


def replay_failures(*, by: Actor, feed: Feed, ids: Iterable[int] | None = None) -> dict[int, str | None]:
    """Tries them in the order in which they came, as the feed. Returns the cause for each that has failed again."""
    receiver = Receiver(feed, Sender.of(feed))
    return {one.id: receiver.replay(one) for one in failures.start_work_on(by=by, feed=feed, ids=ids, to="replay")}


def _mentions_in(segment: Segment, default: RecordNumber) -> Iterator[failures.Mention]:
    is_pid = segment.name == "PID"
    fields = PID_NUMBERS if is_pid else MRG_NUMBERS
    with suppress(BadMessage):
        yield from (failures.Mention(key=(SOURCE, one.key)) for one in record_numbers(segment, fields, default))
    for field in (2, 3, 4, 19, 20) if is_pid else (1, 2, 4):
        yield from (failures.Mention(number=one.get()) for one in segment[field].repetitions if real_id(one))
    if is_pid and (born := segment[7].get()[:8]).isdecimal():
        family = people.name(segment[5]).get("family", "")
        yield failures.Mention(born=f"{born[:4]}-{born[4:6]}-{born[6:]}", family=family)


def _heading(data: bytes) -> failures.Heading:
    """The type and control id, by which the sender's engineer finds the message."""
    header = header_if_any(data)
    type_ = _TYPE.fullmatch(f"{header[9].code}^{header[9].get(2)}".rstrip("^"))
    return failures.Heading(type_[0] if type_ else "", header[10].get()[:60])
