"""Stores one message atomically, and only once however often it is sent."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

from ehr.feeds.memories import ConcurrentUpdate
from ehr.fhir.types import CHART_TYPES
from ehr.gate.store.shredding import ERASED
from ehr.importers.hl7v2.faults import BadMessage, Condition, Location, Notice, PatientErased
from ehr.importers.hl7v2.history import StoredHistory
from ehr.importers.hl7v2.mapping.events import map_message, names_to_prefetch
from ehr.importers.hl7v2.mapping.part import OTHER_SOURCES, PatientPart
from ehr.importers.hl7v2.message import MOST_NOTICES, Message
from ehr.importers.hl7v2.senders import Sender
from ehr.importers.operations import Operation, Put
from ehr.importers.report import Receipt
from ehr.importers.source import Delivery, Rejected, Source, deliver_all
from policies import clock
from policies.actors import Actor
from policies.ledger import Chain

_ATTEMPTS = 20
_MOST_KNOWN = 100_000  # entries of the directory


class Stored(NamedTuple):
    receipt: Receipt  # its notices are among the `notices`
    notices: list[Notice]
    is_repeat: bool = False


class Arrival(NamedTuple):
    sent: int
    records: int


Then = Callable[[Arrival], None]


class MessageStore:
    """Stores one sender's messages, one at a time."""

    def __init__(self, actor: Actor, sender: Sender) -> None:
        self._actor, self.sender = actor, sender
        self._sources: dict[str, Source] = {}
        self._known: set[tuple[str, str]] = set()  # what the directory has, which need not be looked up again

    def store(self, message: Message, then: Then = lambda arrival: None) -> Stored:
        """Raises `BadMessage`, or the gate's `Refused`. `then` commits with a message that is no repeat."""
        for _ in range(_ATTEMPTS):
            try:
                return self._attempt(message, then)
            except ConcurrentUpdate:
                continue  # another connection has stored a message for the same patient, so this one is mapped again
        raise BadMessage(Location(), "other messages kept changing its records; send it again", Condition.INTERNAL)

    def _attempt(self, message: Message, then: Then) -> Stored:
        history, name = StoredHistory(), f"message\0{self.sender.name}\0{message.text}"
        history.prefetch([name, *names_to_prefetch(message, self.sender)])
        if (seen := history.recall(name)).notes:
            receipt = Receipt(patients=dict.fromkeys(seen.lists["charts"], ""))
            receipt.outcomes["unchanged"] = int(seen.notes["records"])
            return Stored(receipt, [], is_repeat=True)
        if not (parts := map_message(message, self.sender, history, clock.now())):
            then(Arrival(clock.now(), 0))
            return Stored(Receipt(), message.notices)
        groups, records = _by_source(parts), len(self._operations(parts))
        history.recall(name, groups[-1][0].identity).notes["records"] = str(max(records, 1))

        def finish(chains: Mapping[str, Chain]) -> None:
            for some in groups:
                history.save(seen, some, chains)
            then(Arrival(parts[0].when.sent[0], records))

        receipt = self._deliver(message, groups, finish)
        receipt.patients = dict.fromkeys(seen.lists["charts"], "") | receipt.patients
        receipt.outcomes["unchanged"] += not records
        remarks = (Notice(_location(message, one.line), _without_place(one.reason)) for one in receipt.notices)
        return Stored(receipt, [*message.notices, *islice(remarks, MOST_NOTICES)])

    def _operations(self, parts: Sequence[PatientPart]) -> list[Operation]:
        """Leaves out the practitioners, places and payers that the directory is known to have."""
        return [
            one
            for part in parts
            for one in part.operations
            if not (isinstance(one, Put) and (part.identity.source, one.key) in self._known)
        ]

    def _delivery(self, parts: Sequence[PatientPart]) -> Delivery:
        if (name := parts[0].identity.source) not in self._sources:
            self._sources[name] = Source(self._actor, name, live=self.sender.live)
        others = {source for part in parts for source in part.memory.lists.get(OTHER_SOURCES, ())}
        return Delivery(self._sources[name], self._operations(parts), others)

    def _deliver(
        self, message: Message, groups: Sequence[Sequence[PatientPart]], then: Callable[[Mapping[str, Chain]], None]
    ) -> Receipt:
        deliveries = list(map(self._delivery, groups))
        details = {"source": self.sender.name, "message": message.header[10].get()[:200]}
        try:
            receipt = deliver_all(deliveries, details=details, then=lambda chains, _: then(chains))
        except Rejected as rejected:
            if any(reason == ERASED for _, reason in rejected.rejections):
                raise PatientErased(Location("PID", field=3)) from None
            operation, reason = rejected.rejections[0]
            raise BadMessage(_location(message, operation.place.line), reason, Condition.INTERNAL) from None
        for source, operations, _ in deliveries if len(self._known) < _MOST_KNOWN else ():
            puts = (one for one in operations if isinstance(one, Put))
            self._known.update((source.name, one.key) for one in puts if one.type not in CHART_TYPES)
        return receipt


def _by_source(parts: Sequence[PatientPart]) -> list[list[PatientPart]]:
    """Groups the patients of a message, such as a swap of beds, by the source that opened their charts."""
    groups = defaultdict(list)
    for part in parts:
        groups[part.identity.source].append(part)
    return list(groups.values())


def _location(message: Message, line: int) -> Location:
    return next((one.at() for one in message.segments if one.at().line == line), Location())


def _without_place(reason: str) -> str:
    """A remark begins with the segment, which a notice has by itself."""
    return reason.partition(": ")[2] or reason
