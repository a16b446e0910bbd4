"""Stores one message: all of it or none, once however often it comes, in one transaction with what is remembered."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

import msgspec

from audit.tlog.entry import ORGANISATION
from ehr.feeds.memories import Memories, Overtaken
from ehr.fhir.types import CHART_TYPES
from ehr.gate import source_lookups
from ehr.gate.store import blind_index
from ehr.gate.store.shredding import ERASED
from ehr.importers.hl7v2.faults import BadMessage, Condition, Location, Notice
from ehr.importers.hl7v2.mapping.events import map_message, names_to_prefetch
from ehr.importers.hl7v2.mapping.numbers import RecordNumber
from ehr.importers.hl7v2.mapping.part import OTHER_SOURCES, SOURCE, Home, PatientPart
from ehr.importers.hl7v2.memory import Memory
from ehr.importers.hl7v2.message import MOST_NOTICES, Message
from ehr.importers.hl7v2.senders import Sender
from ehr.importers.operations import Operation, Put
from ehr.importers.report import Receipt
from ehr.importers.source import Rejected, Source
from ehr.review_queue import open_review
from policies import clock
from policies.actors import Actor
from policies.engine import links
from policies.ledger import Chain, flags

_ATTEMPTS = 20
_MOST_KNOWN = 100_000  # entries of the directory
_SECOND_CHART = (
    "a second chart was opened, though one has this number under another authority or with other leading zeros;"
    " the privacy officer will check, and the feed may need --authority"
)
_decode = msgspec.json.Decoder(Memory).decode


class PatientErased(BadMessage):
    """Such a message must not be kept either."""


class Stored(NamedTuple):
    receipt: Receipt  # its notices are among the `notices`
    notices: list[Notice]
    is_repeat: bool = False


class News(NamedTuple):
    sent: int
    records: int


Then = Callable[[News], None]


class MessageStore:
    """For one sender's messages, one after another."""

    def __init__(self, actor: Actor, sender: Sender) -> None:
        self._actor, self.sender = actor, sender
        self._sources: dict[str, Source] = {}
        self._known: set[tuple[str, str]] = set()  # what the directory has, which need not be looked up again

    def store(self, message: Message, then: Then = lambda news: None) -> Stored:
        """Raises `BadMessage`, or the gate's `Refused`. `then` commits with a message that is no repeat."""
        for _ in range(_ATTEMPTS):
            try:
                return self._attempt(message, then)
            except Overtaken:
                continue  # another connection has stored news of the same patient, which the next attempt meets
        raise BadMessage(Location(), "other messages kept changing its records; send it again", Condition.INTERNAL)

    def _attempt(self, message: Message, then: Then) -> Stored:
        past, name = _Past(), f"message\0{self.sender.name}\0{message.text}"
        past.prefetch([name, *names_to_prefetch(message, self.sender)])
        if (seen := past.recall(name)).notes:
            receipt = Receipt(patients=dict.fromkeys(seen.lists["charts"], ""))
            receipt.outcomes["unchanged"] = int(seen.notes["records"])
            return Stored(receipt, [], is_repeat=True)
        if not (parts := map_message(message, self.sender, past, clock.now())):
            then(News(clock.now(), 0))
            return Stored(Receipt(), message.notices)
        if other := next((part for part in parts if part.home.source != parts[0].home.source), None):
            reason = "its patients' charts came from different sources; send a message for each"
            raise BadMessage(other.segments[0].at(3), reason, Condition.UNKNOWN_KEY)
        operations = [one for part in parts for one in part.operations if not self._is_known(part, one)]
        past.recall(name, parts[0].home).notes["records"] = str(max(len(operations), 1))

        def finish(chains: Mapping[str, Chain]) -> None:
            past.save(seen, parts, chains)
            then(News(parts[0].when.sent[0], len(operations)))

        receipt = self._deliver(parts, operations, finish)
        receipt.patients = dict.fromkeys(seen.lists["charts"], "") | receipt.patients
        receipt.outcomes["unchanged"] += not operations
        remarks = (Notice(_location(message, one.line), _without_place(one.reason)) for one in receipt.notices)
        return Stored(receipt, [*message.notices, *islice(remarks, MOST_NOTICES)])

    def _is_known(self, part: PatientPart, operation: Operation) -> bool:
        return isinstance(operation, Put) and (part.home.source, operation.key) in self._known

    def _deliver(
        self, parts: Sequence[PatientPart], operations: list[Operation], then: Callable[[Mapping[str, Chain]], None]
    ) -> Receipt:
        name, message = parts[0].home.source, parts[0].message
        others = {source for part in parts for source in part.memory.lists.get(OTHER_SOURCES, ())}
        if name not in self._sources:
            self._sources[name] = Source(self._actor, name, live=self.sender.live)
        details = {"source": self.sender.name, "message": message.header[10].get()[:200]}
        try:
            receipt = self._sources[name].deliver(
                operations, details=details, then=lambda chains, _: then(chains), other_sources=others
            )
        except Rejected as rejected:
            if any(reason == ERASED for _, reason in rejected.rejections):
                command = f"wardkey erase readmit NUMBER@AUTHORITY --source {SOURCE}"
                reason = f"this patient has been erased; `{command}` lets them come back"
                raise PatientErased(Location("PID", field=3), reason, Condition.UNKNOWN_KEY) from None
            operation, reason = rejected.rejections[0]
            raise BadMessage(_location(message, operation.place.line), reason, Condition.INTERNAL) from None
        if len(self._known) < _MOST_KNOWN:
            puts = (one for one in operations if isinstance(one, Put))
            self._known.update((name, one.key) for one in puts if one.type not in CHART_TYPES)
        return receipt


def _location(message: Message, line: int) -> Location:
    return next((one.at() for one in message.segments if one.at().line == line), Location())


def _without_place(reason: str) -> str:
    """A remark begins with the segment, which a notice has by itself."""
    return reason.partition(": ")[2] or reason


class _Past:
    """The stored side of `mapping.part.Past`, for one message."""

    def __init__(self) -> None:
        self._stored = Memories()
        self._recalled: dict[str, Memory] = {}
        self._homes: dict[str, Home] = {}
        self._numbered: dict[str, list[source_lookups.NumberedPatient]] = {}
        self._new: set[str] = set()  # the names under which nothing was stored

    def patients_numbered(self, number: RecordNumber) -> Sequence[source_lookups.NumberedPatient]:
        if number.value not in self._numbered:
            values = [one.value for one in (number, *number.paddings)]
            self._numbered[number.value] = source_lookups.patients_numbered(values)
        return self._numbered[number.value]

    def prefetch(self, names: Iterable[str]) -> None:
        self._stored.fetch(names)

    def sources_of(self, origin: str) -> set[str]:
        memory = self.recall(origin)
        return set(filter(None, [memory.notes.get("source"), *memory.lists.get(OTHER_SOURCES, ())]))

    def are_merged(self, origin: str, home: Home) -> bool:
        if "source" not in (notes := self.recall(origin).notes):
            return False
        survivor = source_lookups.current_chart(notes["source"], notes["key"])
        return survivor is not None and survivor == source_lookups.current_chart(home.source, home.key)

    def recall(self, name: str, home: Home | None = None) -> Memory:
        if name not in self._recalled:
            self._recalled[name] = _decode(stored) if (stored := self._stored.read(name)) else Memory()
            self._new.update(() if stored else [name])
        if home:
            self._homes[name] = home
        return self._recalled[name]

    def save(self, receipt: Memory, parts: Sequence[PatientPart], chains: Mapping[str, Chain]) -> None:
        charts = _charts(parts, chains)
        for part in parts:
            if part.home[:2] != (SOURCE, part.number.key) and part.number.key in self._new:
                _note_alias(part.number.key, charts[part.home.key])
        for part in parts:
            _flag(part, charts[part.home.key], chains)
            _report_duplicates(part, chains.get(charts[part.home.key]))
        receipt.lists["charts"] = list(dict.fromkeys(charts.values()))
        kept = ((name, charts[home.key]) for name, home in self._homes.items() if home.key in charts)
        self._stored.write({name: (chart, msgspec.json.encode(self._recalled[name])) for name, chart in kept}, chains)


def _flag(part: PatientPart, chart: str, chains: Mapping[str, Chain]) -> None:
    """Once each time that the source protects the patient, so that an officer's lifting of the flag lasts."""
    if part.needs_flag and (chain := chains.get(source_lookups.survivors([chart]).get(chart, chart))):
        flags.set_unless_standing(chain, f"The source {part.sender.name} has the patient as a VIP or as protected.")
        part.memory.notes["flagged"] = "yes"


def _report_duplicates(part: PatientPart, chain: Chain | None) -> None:
    """A laboratory that sends the hospital's numbers under its own authority would open a second chart for each."""
    if chain is None:
        return
    linked = {chain.name, *links.linked(chain.context.relationships)}
    for other in [one for one in part.lookalikes if one not in linked][:1]:
        how = "under another authority or with other leading zeros"
        reason = f"The source {part.sender.name} sent the other chart's record number, {how}."
        open_review(chain, "link", f"{other} same number", {"other": other, "reason": reason}, subject=chain.actor.id)
        part.message.notice(part.segments[0].at(3), _SECOND_CHART)


def _note_alias(key: str, chart: str) -> None:
    """An erasure then marks this record number too, though the chart was opened under another id."""
    blind_index.update(set(), {(blind_index.patient_term(SOURCE, f"Patient/{key}"), chart + blind_index.ALIAS)})


def _charts(parts: Sequence[PatientPart], chains: Mapping[str, Chain]) -> dict[str, str]:
    """The chart of each patient, by their id in the source."""
    keys, written = {part.home.key for part in parts}, [one for one in chains.values() if one.name != ORGANISATION]
    if len(keys) == len(written) == 1 and not links.linked(written[0].context.relationships):
        return dict.fromkeys(keys, written[0].name)
    known = source_lookups.patients(parts[0].home.source, [f"Patient/{key}" for key in keys], ())
    if not all(known.charts.values()):
        raise Overtaken  # by an erasure, which the next attempt meets
    return {key: known.charts[f"Patient/{key}"][0] for key in keys}
