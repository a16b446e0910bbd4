"""Writes that reach beyond one chart's records: a record that moves to another patient, and a patient's new number."""

import dataclasses
import secrets
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from msgspec.structs import replace

from ehr.fhir.codec import Resource
from ehr.fhir.references import identifiers_of, key_of, references_in, target_of
from ehr.fhir.subjects import owner_references
from ehr.fhir.types import kinds_of
from ehr.gate.changes.edits import Edit
from ehr.gate.changes.records import Change, ChartChanges
from ehr.gate.merges.copying import copy_records
from ehr.gate.reading import Asked
from ehr.gate.source_lookups import AwaitedMerge
from ehr.gate.store import blind_index
from ehr.gate.store.remnants import Move
from ehr.metadata.ids import owner_of, record_id
from ehr.metadata.records import RecordMetadata
from ehr.metadata.resolving import CONTENTS, is_parent
from ehr.metadata.submissions import Conflict, Fault, InvalidRecord, Submission
from ehr.redaction import Unrestorable
from ehr.review_queue import open_review
from policies.ledger import Chain

MOST_REVIEWED = 1000  # records that one review lists

_MOVED = "it has moved here from another patient's chart, which keeps its history"
_SHARED = "another patient's record has this id too, and both are kept"
_REVIEWED = "; the privacy officer will check whose it is"
_OF_A_FAMILY = ("Account", "Coverage", "Person", "RelatedPerson")  # one of these can rightly be in several charts
# Two patients' allergies or diagnoses are often alike to the letter. Their results are not.
_RESULTS = ("DiagnosticReport", "DocumentReference", "ImagingStudy", "Media", "Observation", "Specimen")
_MAY_DIFFER = frozenset({"id", "meta", "text", "status", "issued"})


@dataclass
class SourceChanges(ChartChanges):
    """What a source sends for one chart. A record that another chart holds under the same id may leave that one."""

    _: KW_ONLY
    source: str
    held_by: dict[Submission, str] = field(default_factory=dict)  # the chart that each may be moving from
    held_under: dict[Submission, str] = field(default_factory=dict)  # and the source that it has there
    # Those whose id other patients' records have as well, each with one of those charts. They stay where they are.
    shared_with: dict[Submission, str] = field(default_factory=dict)
    renumberings: list[tuple[str, str]] = field(default_factory=list)  # the patient's id, as it was and as it is
    awaited: list[AwaitedMerge] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.notices: list[Fault] = []
        self._doubtful: dict[str, list[dict[str, Any]]] = defaultdict(list)
        self._reidentified: list[Fault] = []

    @property
    def asked(self) -> Asked:
        asked = super().asked
        return asked._replace(kinds={*asked.kinds, "identity"}) if self.renumberings or self.awaited else asked

    @property
    def others(self) -> Collection[str]:
        return set(self.held_by.values())

    def apply(self, edit: Edit) -> None:
        self.__post_init__()
        held = {
            one: found
            for one, chart in self.held_by.items()
            if (found := _held(edit.peers[chart], self.held_under[one], one))
        }
        late = {one for one, record in held.items() if edit.is_late(one, record)}
        edit.outcomes["unchanged"] += len(late)
        ChartChanges(self.patient, [one for one in self.submissions if one not in late], self.new).apply(edit)
        for one in (one for one in (*held, *self.shared_with) if one not in late and _has_entered(edit, one)):
            record = held.get(one)
            first = edit.peers[owner_of(record.id)] if record else None
            if record and first and (one.live or _is_same_record(one.resource, first.content(record))):
                _move(first, record, edit, edit.id_of(one), one)
                self._note(edit, one, first.chain.name, _MOVED)
            else:
                self._note(edit, one, first.chain.name if first else self.shared_with[one], _SHARED)
        self._reidentified = [one for one in edit.reidentified if one.for_officer]

    def _note(self, edit: Edit, submission: Submission, other: str, what: str) -> None:
        """Two patients' bundles can share every id, so only the first record of each sort gets a notice."""
        listed = self._doubtful[other]
        if not any(notice.reason.startswith(what) for notice in self.notices):
            self.notices.append(Fault(submission, what if submission.live else what + _REVIEWED))
        if not submission.live and len(listed) < MOST_REVIEWED:
            listed.append({"type": submission.type, "key": submission.key, "moved": what == _MOVED})

    def then(self, chain: Chain, ids: Sequence[str]) -> None:
        about, subject = {"source": self.source}, chain.actor.id
        for other, records in self._doubtful.items():
            if records:
                case = about | {"other": other, "records": records}
                open_review(chain, "move", f"{other} {chain.head.seq}", case, subject=subject)
        for change in self._reidentified:
            open_review(chain, "identity", str(chain.head.seq), about | {"reason": change.reason}, subject=subject)
        for old, new in self.renumberings:
            chain.record("merge", details=about | {"renumbered": True})
            alias = blind_index.patient_term(self.source, f"Patient/{new}"), chain.name + blind_index.ALIAS
            was, is_now = ((blind_index.former_term(self.source, key), chain.name) for key in (old, new))
            blind_index.update({is_now}, {alias, was})
        if self.awaited:
            chain.record("merge", details=about | {"awaited": True})
            blind_index.update(set(), {one.entry(self.source) for one in self.awaited})


@dataclass
class SeveralSources(Change):
    """What one message brings for the same chart under different sources, as after a merge."""

    changes: Sequence[SourceChanges]

    @property
    def asked(self) -> Asked:
        return self.changes[0].asked._replace(kinds={kind for one in self.changes for kind in one.asked.kinds})

    @property
    def others(self) -> Collection[str]:
        return {chart for one in self.changes for chart in one.others}

    def apply(self, edit: Edit) -> None:
        for one in self.changes:
            one.apply(edit)

    def then(self, chain: Chain, ids: Sequence[str]) -> None:
        for one in self.changes:
            one.then(chain, ids)


@dataclass
class MoveRecords(Change):
    """A user moves records to another patient. Each submission amends one, and names that patient."""

    patient: str
    to: str
    submissions: list[Submission]
    moved_as: dict[Submission, str] = field(default_factory=dict)  # each one's id in that chart, once it is stored

    @property
    def asked(self) -> Asked:
        types = {one.type for one in self.submissions}
        return Asked(self.patient, "write", kinds_of(types), {"moved": sorted(types)})

    @property
    def others(self) -> Collection[str]:
        return [self.to]

    def apply(self, edit: Edit) -> None:
        target, records = edit.peers[self.to], {one: edit.shown(one.type, one.record or "") for one in self.submissions}
        keys = {record.id: secrets.token_hex(8) for record in records.values()}
        if len(keys) < len(records):
            raise InvalidRecord(Fault(self.submissions[-1], "one write changes a record once"))
        for sent, record in records.items():
            if sent.after not in (None, record.version):
                raise Conflict(Fault(sent, "someone else has changed the record in the meantime"))
            try:
                target.take([self._arriving(edit, sent, record, keys)])
            except InvalidRecord as invalid:
                raise InvalidRecord(*(fault._replace(submission=sent) for fault in invalid.faults)) from None
            except Unrestorable:
                raise InvalidRecord(Fault(sent, Unrestorable.reason)) from None
            self.moved_as[sent] = id_ = target.ids.pop()
            _move(edit, record, target, id_, sent)
            # It may have had its labels from records that stay behind.
            target.records[id_] = replace(target.records[id_], carried=target.records[id_].carried | record.categories)

    def _arriving(self, edit: Edit, sent: Submission, record: RecordMetadata, keys: Mapping[str, str]) -> Submission:
        """A new record, whole, whose links lead to the other patient and to what moves with it."""
        whole, _ = edit.amended(sent, record)
        cited = {link.key: link.id for link in record.links}
        meanings = dict.fromkeys(owner_references(whole.resource), f"Patient/{self.to}")
        for _, key in references_in(whole.resource):
            name, id_, _ = target_of(whole.meaning(key))
            if new := keys.get(cited.get(key, id_)):
                meanings[key] = f"{name}/{new}"
        neighbours = {**whole.neighbours, **meanings}
        return dataclasses.replace(whole, record=None, after=None, key=keys[record.id], neighbours=neighbours)


def _held(edit: Edit, source: str, submission: Submission) -> RecordMetadata | None:
    edit.fetch([id_ := record_id(edit.store.keys, source, submission.type, submission.key)])
    record = edit.records.get(id_)
    return record if record and not record.withdrawn else None


def _has_entered(edit: Edit, submission: Submission) -> bool:
    """Whether the write puts the record into this chart, where it was not before."""
    before, after = (chart.get(edit.id_of(submission)) for chart in (edit.before, edit.records))
    return after is not None and not after.withdrawn and (before is None or before.withdrawn)


def _move(first: Edit, record: RecordMetadata, second: Edit, id_: str, submission: Submission) -> None:
    """The second chart has taken the record as `id_`. It gets a clinician's labels too, and the parts that it lacks."""
    counted, arrived = first.outcomes.copy(), second.records[id_]
    first.withdraw(record.id, submission)
    first.moves.append(Move(record.id, id_))
    # A source may delete a report's specimens or results as it moves the report. They were the other patient's too.
    contents = (link.id for link in record.links if link.found and link.element in {*CONTENTS, "specimen"})
    first.moves += [
        Move(one, second.chain.name, is_certain=False) for one in contents if owner_of(one) == first.chain.name
    ]
    parts = _move_parts(first, record, second, {link.key for link in arrived.links})
    links = tuple(replace(link, means=parts.get(link.key, link.means)) for link in arrived.links)
    second.records[id_] = replace(arrived, links=links, carried=arrived.carried | record.chosen)
    first.outcomes = counted  # it is counted where it arrives


def _move_parts(first: Edit, record: RecordMetadata, second: Edit, cited: Collection[str]) -> dict[str, str]:
    """Returns what each reference to a part means in the second chart. A part that other records share is copied."""
    links = [link for link in record.links if link.found and link.key in cited and is_parent(record, link)]
    first.fetch(link.id for link in links)
    meanings = {}
    for key, part in ((link.key, first.records[link.id]) for link in links if link.id in first.records):
        second.fetch([id_ := record_id(second.store.keys, part.source, part.type, part.key)])
        meanings[key] = f"{part.type}/{id_}"
        if not part.withdrawn and (id_ not in second.records or second.records[id_].withdrawn):
            copy_records(first, second, [part], home=False)
            if set(part.parents) <= {record.id}:
                first.withdraw(part.id)
    return meanings


def _is_same_record(one: Resource, other: Resource) -> bool:
    """Whether two patients' records with one id are a record and its correction, and no accident of numbering."""
    name = one["resourceType"]
    if not set(identifiers_of(one)).isdisjoint(identifiers_of(other)):
        return name not in _OF_A_FAMILY and one.get("code") == other.get("code")
    return name in _RESULTS and _stated(one) == _stated(other)


def _stated(resource: Resource) -> Resource:
    """The resource without what changes when it is refiled: its references, id, status and times of issue."""

    def is_reference(value: Any) -> bool:
        return type(value) is dict and key_of(value) is not None

    kept = ((name, value) for name, value in resource.items() if name not in _MAY_DIFFER and not is_reference(value))
    return {name: value for name, value in kept if not (type(value) is list and all(map(is_reference, value)))}
