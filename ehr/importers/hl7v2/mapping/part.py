"""Collects the operations for the segments of a message that are about one patient."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple, Protocol

from ehr.fhir.codec import Resource
from ehr.fhir.elements import Element
from ehr.fhir.identifiers import HL7_SOURCE
from ehr.gate.source_lookups import NumberedPatient
from ehr.importers.hl7v2.datatypes import people
from ehr.importers.hl7v2.datatypes.codes import filled, some
from ehr.importers.hl7v2.datatypes.times import Times
from ehr.importers.hl7v2.mapping import labels
from ehr.importers.hl7v2.mapping.labels import Labels
from ehr.importers.hl7v2.mapping.numbers import RecordNumber, key_of, real_id
from ehr.importers.hl7v2.memory import Memory, MessageTime
from ehr.importers.hl7v2.message import Field, Message, Segment, absent
from ehr.importers.hl7v2.patches import Patch, patched
from ehr.importers.hl7v2.senders import Sender
from ehr.importers.operations import Delete, Operation, Put
from ehr.metadata.submissions import Place

# All feeds and files open their charts in one source, since a record number with its authority is the same in each.
SOURCE = HL7_SOURCE
# The name of a list in a patient's memory. A visit, order or document that came from another chart keeps its source.
OTHER_SOURCES = "other sources"
OLDER = "a newer message has been stored, and stands where the two differ"
# Reception works with these whoever the patient is, so a protected patient's chart is flagged instead.
_OF_REGISTRATION = ("Patient", "Coverage")


class ChartIdentity(NamedTuple):
    """How a patient's chart is known."""

    source: str
    key: str  # the patient's id in that source
    origin: str  # the key of their first record number, which stays the same if the number changes
    exists: bool


class History(Protocol):
    """What earlier messages and imports have stored."""

    def patients_numbered(self, number: RecordNumber) -> Sequence[NumberedPatient]:
        """The Patients that have an identifier with this value, whatever its leading zeros and its authority."""

    def was_erased(self, number: RecordNumber) -> bool:
        """Whether an erased patient had this number, whatever its leading zeros."""

    def prefetch(self, names: Iterable[str]) -> None:
        """Reads several memories in one statement, so that recalling them takes no more."""

    def sources_of(self, origin: str) -> set[str]:
        """The sources under which records of the patient who began with that record number may be stored."""

    def are_merged(self, origin: str, identity: ChartIdentity) -> bool:
        """Whether the chart that began with that record number and this one are now one person's."""

    def recall(self, name: str, identity: ChartIdentity) -> Memory:
        """Changes to it are saved with the message, under the key of that chart."""


class MessageContext(NamedTuple):
    """What all parts of a message share."""

    message: Message
    type: str
    event: str
    times: Times
    when: MessageTime
    sender: Sender
    history: History
    default: RecordNumber  # gives the authority of a number that names none


@dataclass
class PatientPart:
    context: MessageContext
    segments: Sequence[Segment]  # its PID and those that follow
    number: RecordNumber
    identity: ChartIdentity
    memory: Memory
    operations: list[Operation] = field(default_factory=list)
    labels: set[str] = field(default_factory=set)  # the patient's and the visit's labels, which each record takes
    encounter: Element | None = None  # a reference to the visit
    needs_flag: bool = False  # the patient has become protected, and their chart is yet to be flagged
    lookalikes: Sequence[str] = ()  # for a new chart: the stored charts that may be the same person's

    def __post_init__(self) -> None:
        self.message, self.times, self.when = self.context.message, self.context.times, self.context.when
        self.event, self.sender, self.origin = self.context.event, self.context.sender, self.identity.origin
        self._shares_ids = False
        self.subject = {"reference": f"Patient/{self.identity.key}"}
        self._in_directory: set[str] = set()
        self._by_name: dict[str, list[Segment]] = defaultdict(list)
        for segment in self.segments:
            self._by_name[segment.name].append(segment)

    def all(self, name: str) -> list[Segment]:
        return self._by_name[name]

    def first(self, name: str) -> Segment:
        return next(iter(self._by_name[name]), None) or absent(name)

    def own_key(self, *parts: object) -> str:
        """For a record that has no id of its own, such as an allergy."""
        return key_of(self.sender.name, self.origin, *parts)

    def recall(self, name: str) -> Memory:
        """The memory of a visit, order or document. In files, two patients' may share a number by chance."""
        memory = self.context.history.recall(name, self.identity)
        holder = memory.notes.setdefault("patient", self.origin)
        if holder != self.origin and (others := self.context.history.sources_of(holder) - {self.identity.source}):
            self.memory.lists[OTHER_SOURCES] = sorted(others.union(self.memory.lists.get(OTHER_SOURCES, ())))
        if holder != self.origin and self.context.history.are_merged(holder, self.identity):
            memory.notes["patient"] = self.origin
        elif holder != self.origin and not self.sender.live:
            memory = self.context.history.recall(f"{name}/{self.origin}", self.identity)
            memory.notes["patient"], self._shares_ids = self.origin, not self.sender.named
        return memory

    def claims(self, memory: Memory, at: Segment, *, deletes: bool = False) -> bool:
        """Whether the record is now this patient's. A late message for its former patient does not move it back."""
        holder, former = memory.notes["patient"], memory.lists.get("former patients", [])
        is_newest = not (deletes and self.origin in former) and memory.accepts("patient", self.origin, self.when)
        if is_newest and holder != self.origin:
            memory.lists["former patients"] = sorted({*former, holder} - {self.origin})
            memory.notes["patient"] = self.origin
        elif holder != self.origin:
            self.message.notice(at.at(), "skipped: a newer message has given this record to another patient")
        return memory.notes["patient"] == self.origin

    def flags(self, memory: Memory, said: dict[str, Labels], *, secondary: bool = False) -> set[str]:
        """The labels of all flags that are set. Only a newer message that is not `secondary` clears a flag."""
        for name, codes in said.items():
            may_say = codes or (codes is not None and not secondary)
            if may_say and memory.accepts(f"flag {name}", codes, self.when):
                memory.lists[f"flag {name}"] = codes or []
        return {code for name, codes in memory.lists.items() if name.startswith("flag ") for code in codes}

    def put(self, resource: Resource, at: Segment, *, labelled: Iterable[str] = (), **how: Any) -> Element:
        """Stores a record whole, and returns a reference to it."""
        security = self._security(resource, labelled)
        self._add(resource | filled(meta=filled(security=security)), at, **how)
        return reference_to(resource)

    def patch(
        self,
        blank: Resource,
        patch: Patch,
        at: Segment,
        memory: Memory,
        *,
        when: MessageTime | None = None,
        secondary: bool = False,
        always: Patch | None = None,
        labelled: Iterable[str] = (),
        then: Callable[[Resource], Resource] = lambda resource: resource,
        replaces_stored: bool = False,
        **how: Any,
    ) -> None:
        """Changes those elements of a record for which this message is the newest. `blank` is the record without them.

        `always` holds what follows from all messages so far, and `then` finishes the patched record.
        With `replaces_stored`, what is stored is replaced instead.
        """
        accepts = partial(memory.accepts, when=when or self.when, secondary=secondary)
        newest = {name: value for name, value in patch.items() if accepts(name, value)}
        if len(newest) < len(patch) and not secondary:
            self.message.notice(at.at(), OLDER)
        security = {one["code"]: [one] for one in self._security(blank, labelled)}
        relabelled = {
            f"meta.security/{code}": security.get(code) for code in [*memory.lists.get("labels", ()), *security]
        }
        memory.lists["labels"] = list(security)
        derived = (always or {}) | relabelled
        changed = filled(subject=blank.get("subject")) | newest | derived
        revise = None if replaces_stored else lambda stored: then(patched(stored, changed))
        self._add(then(patched(blank, patch | derived)), at, revise=revise, **how)

    def _security(self, resource: Resource, own: Iterable[str]) -> list[Element]:
        return labels.codings([*(() if resource["resourceType"] in _OF_REGISTRATION else self.labels), *own])

    def amend(self, name: str, key: str, patch: Patch, at: Segment, **owner: Element) -> None:
        """Changes a record that an earlier message stored, and that this one says no more about."""
        named = {"resourceType": name, "id": key, **owner}
        self._add(patched(named, patch), at, revise=partial(patched, patch=patch), movable=False)

    def _add(self, resource: Resource, at: Segment, **how: Any) -> None:
        # A repeated id moves no record out of another patient's chart, and is put before the officer.
        self.operations.append(Put(resource, place=place_of(at), repeated=self._shares_ids, **how))

    def delete(self, name: str, key: str, at: Segment) -> None:
        self.operations.append(Delete(f"{name}/{key}", place=place_of(at)))

    def replace_list(self, memory: Memory, name: str, keys: Iterable[str], at: Segment) -> list[str] | None:
        """Takes these as all that the sender now lists. Returns those that it has dropped, or None if it is older."""
        name, listed = f"{name} of {self.sender.name}", list(keys)
        if not memory.accepts(name, listed, self.when):
            self.message.notice(at.at(), OLDER)
            return None
        dropped = sorted(set(memory.lists.get(name, ())).difference(listed))
        memory.lists[name] = listed
        return dropped

    def in_directory(self, resource: Resource, at: Segment) -> Element:
        """Adds a practitioner, place or organisation, unless it is there. Returns a reference to it."""
        if resource["id"] not in self._in_directory:
            self._in_directory.add(resource["id"])
            self.operations.append(Put(resource, revise=lambda stored: None, place=place_of(at)))
        return reference_to(resource)

    def practitioners(self, segment: Segment, number: int) -> list[Element]:
        """References to those in a field of XCNs."""
        return some(self._practitioner(one, segment) for one in segment[number].repetitions)

    def _practitioner(self, xcn: Field, at: Segment) -> Element | None:
        id_, name = real_id(xcn), people.name(xcn, 2)
        if not (id_ or name):
            return None
        is_npi = "NPI" in (xcn[9].code, xcn[13].code)
        identifier = people.identifier(id_, "NPI" if is_npi else "", people.system_of(xcn[9]))
        key = key_of("practitioner", id_, people.authority_of(xcn[9])) if id_ else key_of("practitioner", name)
        found = filled(resourceType="Practitioner", id=key, identifier=some([identifier]), name=some([name]))
        spelt = " ".join([*name.get("prefix", ()), *name.get("given", ()), name.get("family", "")]).strip()
        return self.in_directory(found, at) | filled(display=spelt)


def reference_to(resource: Resource) -> Element:
    return {"reference": f"{resource['resourceType']}/{resource['id']}"}


def patch_of(*said: tuple[str, Field, Any]) -> Patch:
    """From each path, the field that speaks of it, and its value. An empty field says nothing, and a null deletes."""
    return {path: None if own.is_null else value for path, own, value in said if value or value == 0 or own.is_null}


def grouped(segments: Iterable[Segment], head: str, *members: str) -> Iterator[list[Segment]]:
    """Each segment of that name, with the members that follow it directly. Local Z segments part nothing."""
    group: list[Segment] = []
    for segment in segments:
        if group and segment.name in members:
            group.append(segment)
        elif not segment.name.startswith("Z"):
            yield from [group] if group else ()
            group = [segment] if segment.name == head else []
    yield from [group] if group else ()


def place_of(segment: Segment) -> Place:
    """The line and the entry lead a fault of the gate's back to the segment."""
    return Place("", segment.at().line, str(segment.at()))
