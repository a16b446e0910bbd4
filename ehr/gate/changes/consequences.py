"""What follows from an edit for the rest of its chart: other records, consents, ties, indexes and views.

Each is worked out from the records that the edit touches, so that a write to a long chart costs what one to a short
chart does.
"""

from collections.abc import Iterator

from ehr.fhir.references import target_of
from ehr.fhir.subjects import listed_references, owner_references
from ehr.gate.access import as_all_depend_on, as_judged
from ehr.gate.changes.consents import ConsentChanges
from ehr.gate.changes.corrections import cuts_in
from ehr.gate.changes.edits import Edit
from ehr.gate.changes.queue_listings import listings
from ehr.gate.changes.ties import TieChanges
from ehr.gate.dependents.dependents import Dependents
from ehr.gate.dependents.following import follow_states
from ehr.gate.notes.retelling import moves_what_is_withheld
from ehr.gate.store import blind_index
from ehr.gate.store.directory import Directory
from ehr.gate.store.link_index import LinkIndex
from ehr.metadata.ids import in_directory
from ehr.metadata.neighbours import TooMany, citing
from ehr.metadata.parties import unmatched_parties
from ehr.metadata.records import RecordMetadata
from ehr.metadata.resolving import is_parent, resolve_chart
from ehr.metadata.submissions import Fault, InvalidRecord, Submission

NOT_THEIRS = "it is not about this patient"
_MANY = 200  # records in one write, past which it is quicker to resolve the whole chart


class Consequences:
    """Raises `InvalidRecord`. Like the edit, it is worked out with no lock held."""

    def __init__(self, edit: Edit, directory: Directory) -> None:
        self.edit, self.consents = edit, ConsentChanges(edit.chain)
        self.link_index: LinkIndex | None = None
        self._notices: list[Fault] = []
        self.dependents: Dependents | None = None
        if edit.is_chart:
            self._resolve(directory)
            written = [(edit.records[id_], one) for id_, one in edit.written.items() if one]
            faults = [fault for record, one in written for fault in self._faults(record, one, directory)]
            if faults := faults or list(self.consents.overflowing()):
                raise InvalidRecord(*faults)
            self.dependents = follow_states(edit, lambda: self._resolve(directory))
            self._notices = [*edit.reidentified, *unmatched_parties(written)]
        self._changed = changed = self._differing()
        if not edit.is_chart and edit.revision and 0 < len(changed) <= _MANY:
            self.link_index = LinkIndex.if_current(edit.store)
        self.sealed = [edit.store.seal_metadata(record) for record in changed]
        self.redone = self._records_to_redo()  # in every view; None if that is all of them
        self.index_entries = self._index_entries()
        self.cuts = cuts_in(edit, changed if edit.is_chart else ())
        self.ties = TieChanges(edit, changed)
        if self.link_index:
            self.link_index.update(edit.before, changed)

    @property
    def doubts(self) -> list[Fault]:
        return [*self.consents.doubts, *self._notices]

    def _differing(self) -> list[RecordMetadata]:
        return [record for id_, record in self.edit.records.items() if record != self.edit.before.get(id_)]

    def _resolve(self, directory: Directory) -> None:
        edit, written = self.edit, {record.id: record for record in self._differing()}
        around = directory.around(edit.store.keys, edit.extractor.vocabulary.edition)
        if edit.is_whole or len(written) > _MANY:
            edit.fetch_all()
            edit.records = resolve_chart(edit.records, around)
        elif written:
            self.link_index = LinkIndex(edit.store)
            before = {id_: edit.before[id_] for id_ in written if id_ in edit.before}
            stored, resolved = self.link_index.resolve(before, written, around)
            edit.know(stored)
            edit.records |= resolved

    def _faults(self, record: RecordMetadata, submission: Submission, directory: Directory) -> Iterator[Fault]:
        if record.withdrawn:
            if record.type == "Consent":
                self.consents.end(record, submission)
            return
        content, patient = self.edit.contents[record.id], self.edit.chain.name
        listed = [key for key in listed_references(content) if target_of(submission.meaning(key)).type == "Patient"]
        own = {link.key for link in record.links if link.found and link.id == patient}
        if not own.issuperset(owner_references(content) + listed):
            yield Fault(submission, NOT_THEIRS)
        elif record.type == "Consent":
            yield from self.consents.add(record, submission, self.edit.records[patient], directory)

    def _records_to_redo(self) -> set[str] | None:
        """The unchanged records that may now be redacted differently, or None if any may be."""
        if not self.edit.is_chart:
            return None  # the directory's links are resolved when it is read
        before, judged_anew = self.edit.before, []
        if moves_what_is_withheld(self.edit.chain, before, self._changed):
            return None
        for record in (one for one in self._changed if one.id in before):
            if record.type == "Patient" and as_all_depend_on(record) != as_all_depend_on(before[record.id]):
                return None
            if record.type != "Patient" and as_judged(record) != as_judged(before[record.id]):
                judged_anew.append(record)
        if not judged_anew:
            return set()
        if self.link_index is None:
            return None
        parts = {link.id for record in judged_anew for link in record.links if link.found and is_parent(record, link)}
        try:
            found = parts | self.link_index.having([citing(record.id) for record in judged_anew])
        except TooMany:
            return None
        return {id_ for id_ in found if not in_directory(id_)}

    def _index_entries(self) -> tuple[set[blind_index.Entry], set[blind_index.Entry]]:
        """The blind index's entries that the edit can have changed, before and after it."""
        edit, owner = self.edit, self.edit.chain.name
        if not edit.is_chart:
            before, after = (blind_index.directory_entries(one.values()) for one in (edit.before, edit.records))
            return before, after
        listed = listings(edit, self._changed, self.link_index)
        old, new = (
            blind_index.patient_terms(chart.get(owner))
            | blind_index.file_terms(chart.values())
            | {blind_index.queue_term(*one) for one in queued}
            for chart, queued in zip((edit.before, edit.records), listed, strict=True)
        )
        # Only the whole chart tells that it no longer waits for the directory. Until then it is resolved in vain.
        awaited = blind_index.awaiting_terms(edit.before.values())
        new |= blind_index.awaiting_terms(edit.records.values()) | (set() if edit.is_whole else awaited)
        return {(term, owner) for term in old | awaited}, {(term, owner) for term in new}
