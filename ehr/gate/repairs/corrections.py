"""After a restore, repeats the deletions, moves, retractions, cuts and added labels that the newer log tells of.

A later review of a note is lost, and may have withheld more than the backup's. So that note waits for a review again.
"""

from collections import defaultdict
from collections.abc import Collection

from msgspec.structs import replace

from ehr.fhir.codec import encode
from ehr.fhir.digests import digest_of
from ehr.fhir.elements import elements
from ehr.fhir.removals import without
from ehr.fhir.systems import ACT_CODE, CONFIDENTIALITY
from ehr.gate.changes.corrections import Corrections, restrictions
from ehr.gate.changes.edits import Edit
from ehr.gate.repairs.locked import editing
from ehr.gate.store import remnants
from ehr.gate.store.remnants import Move
from ehr.metadata.ids import owner_of
from ehr.metadata.labels.corrections import correction_of
from ehr.metadata.labels.handling import NOPAT
from ehr.metadata.notes import is_note, with_choice, with_review
from ehr.metadata.records import RecordMetadata
from ehr.metadata.submissions import Submission
from policies import ledger
from policies.actors import Actor
from policies.engine.events import Event, RecordsWritten
from policies.ledger import Details


class LaterCorrections:
    """Adds up the corrections of the replayed events. For each record, the last one counts."""

    def __init__(self) -> None:
        self._removed: set[str] = set()
        self._returned_by_officer: set[str] = set()
        self._moves: dict[str, Move] = {}
        self._labels: dict[str, frozenset[str]] = {}
        self._restricted: dict[str, set[str]] = {}
        self._cut: dict[str, set[str]] = {}
        self._reviewed: set[str] = set()
        self._trusts_scanner: dict[str, bool] = {}  # by patient

    def add(self, event: Event, details: Details) -> None:
        if event.act == "review-note":
            written = (one for one in event.changes if isinstance(one, RecordsWritten))
            self._reviewed.update(id_ for one in written for id_, _, _ in one.records)
        elif event.act == "trust-scanner":
            self._trusts_scanner[event.chain] = bool(details["trusted"])
        logged = Corrections.logged_in(details)
        for id_ in logged.returned:
            self._removed.discard(id_)
            self._moves.pop(id_, None)
        # Only an officer's ruling is sure to bring a record back with the content that it had.
        self._returned_by_officer.update(logged.returned if event.act == "correct-charts" else ())
        self._returned_by_officer.difference_update(logged.removed)
        self._removed.update(logged.removed)
        for move in map(Move._make, logged.moved):
            if move.is_certain or move.left not in self._moves:
                self._moves[move.left] = move
        self._labels |= {id_: frozenset(labels) for id_, labels in logged.labelled.items()}
        for known, more in ((self._restricted, logged.restricted), (self._cut, logged.cut)):
            for id_, some in more.items():
                known.setdefault(id_, set()).update(some)

    def repeat(self, actor: Actor, merged: Collection[str]) -> None:
        """It is safe to call this again. The records of `merged` charts are brought back by `follow_merges` alone."""
        by_chart = defaultdict(list)
        named = self._removed.union(self._returned_by_officer, self._labels, self._reviewed, self._trusts_scanner)
        for id_ in sorted(named.union(self._restricted, self._cut)):
            by_chart[owner_of(id_)].append(id_)
        for chart in (chart for chart in by_chart if ledger.permissions(actor, chart).exists):
            with editing(actor, chart, act="relabel", details={"after a restore": True}) as edits:
                (edit := edits[chart]).fetch(by_chart[chart])
                for id_ in (id_ for id_ in by_chart[chart] if id_ in edit.records and not edit.records[id_].erased):
                    record = edit.records[id_] = self._protected(edit.records[id_])
                    if id_ in self._removed and not record.withdrawn:
                        edit.withdraw(id_)
                    elif id_ in self._returned_by_officer and record.withdrawn and chart not in merged:
                        edit.restore(id_)
                    if (id_ in self._cut or id_ in self._restricted) and not edit.records[id_].withdrawn:
                        _amend(edit, edit.records[id_], self._cut.get(id_, ()), self._restricted.get(id_, set()))

    def _protected(self, record: RecordMetadata) -> RecordMetadata:
        if record.id in self._trusts_scanner:
            record = with_choice(record, trusted=self._trusts_scanner[record.id])
        if record.id in self._reviewed and (is_note(record) or record.versions[-1].review):
            # Labels that were given before the lost review must not release the note either.
            record = with_review(record, confirmed=None, by="", time=0, cleared_of=frozenset(), labelled_blind=True)
        return _with_labels(record, self._labels.get(record.id, frozenset()))

    def note_moves(self, actor: Actor) -> set[str]:
        """Notes which patient each moved record belongs to, so that their erasure reaches the history that it left.

        Returns the history that is to be erased now, because that patient's chart has been erased or lost.
        """
        moves = [move._replace(to=self._last_chart(move)) for move in self._moves.values()]
        remnants.note_moves(moves)
        return remnants.of({move.to for move in moves if not ledger.permissions(actor, move.to).exists})

    def _last_chart(self, move: Move) -> str:
        passed = {move.left}
        while move.to in self._moves and move.to not in passed:
            passed.add(move.to)
            move = self._moves[move.to]
        return owner_of(move.to)


def _amend(edit: Edit, record: RecordMetadata, cut: Collection[str], codes: set[str]) -> None:
    """Stores a version without what was cut, and with these security labels, unless the latest is so already."""
    resource, latest = edit.content(record), record.versions[-1]
    resource = without(resource, cut) if cut else resource
    meta = next(iter(elements(resource, "meta")), {})
    added = [
        {"system": ACT_CODE if one == NOPAT else CONFIDENTIALITY, "code": one}
        for one in sorted(codes - restrictions(record))
    ]
    security = elements(meta, "security")
    if added := [label for label in added if label not in security]:
        resource["meta"] = meta | {"security": security + added}
    if (digest := digest_of(resource)) == latest.digest:
        return
    meanings = {link.key: link.means for link in record.links}
    submission = Submission(resource, "", neighbours=meanings, derived=record.derived, record=record.id)
    edit.add_version(record.id, submission, encode(resource), digest)
    edit.written[record.id] = None
    # What was cut may have given it a label that the rest still needs. The operator's version grants no more access.
    made = edit.records[record.id]
    versions = (*record.versions, replace(made.versions[-1], may_assign=latest.may_assign))
    edit.records[record.id] = replace(made, versions=versions, carried=made.carried | record.categories)


def _with_labels(record: RecordMetadata, labels: frozenset[str]) -> RecordMetadata:
    """It only adds categories. One that was cleared may have been cleared for a version that is lost."""
    if labels <= record.categories:
        return record
    *earlier, latest = record.versions
    categories = record.categories | labels
    if latest.corrected is not None:
        latest = replace(latest, corrected=categories)
    return replace(
        record, versions=(*earlier, latest), carried=categories, correction=correction_of(record, categories)
    )
