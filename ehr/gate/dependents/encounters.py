"""Retracts the entries of a retracted encounter, and refuses new entries in it."""

from collections.abc import Callable, Iterator
from functools import partial

from ehr.fhir.status import can_be_in_error, in_error, reason_for_error
from ehr.gate.dependents.dependents import Dependents
from ehr.metadata.records import PORTAL, RecordMetadata
from ehr.metadata.states.encounters import STATES, state_of
from ehr.metadata.states.stages import answered_by

_NO_REASON = "Its encounter was entered in error"


def follow(dependents: Dependents) -> None:
    _refuse_new_entries(dependents)
    for before, after, by_source in list(dependents.changed("Encounter")):
        if before and STATES[state_of(before)].keeps_entries and not STATES[state_of(after)].keeps_entries:
            has_reason = bool(reason_for_error(dependents.edit.content(after)))
            _retract_entries(dependents, after, partial(_stays, by_source=by_source, has_reason=has_reason))


def cancelled(dependents: Dependents) -> set[str]:
    """Returns the ids of the encounters that, according to this write, did not take place."""
    return {
        after.id
        for before, after, _ in dependents.changed("Encounter")
        if before and STATES[state_of(before)].took_place > STATES[state_of(after)].took_place
    }


def _refuse_new_entries(dependents: Dependents) -> None:
    edit = dependents.edit
    for record in (edit.records[id_] for id_, one in edit.written.items() if one and not one.imported):
        before = edit.before.get(record.id)
        for id_ in {*record.encounters} - {record.id, *(before.encounters if before else ())}:
            if id_ in edit.before and not STATES[state_of(edit.records[id_])].takes_entries and not _is_struck(record):
                dependents.refuse(record, "its encounter has been marked as entered in error")


def _stays(entry: RecordMetadata, *, by_source: bool, has_reason: bool) -> bool:
    """A source retracts its own records itself. It is safer to keep an allergy unless a person says why it is wrong."""
    return (by_source and entry.source != PORTAL) or (entry.kind == "allergy" and not has_reason)


def _retract_entries(
    dependents: Dependents, encounter: RecordMetadata, stays: Callable[[RecordMetadata], bool]
) -> None:
    edit = dependents.edit
    reason, writable = reason_for_error(edit.content(encounter)), edit.chain.verdicts("write").kinds
    for record in list(_entries(dependents, encounter.id, stays)):
        may_write = record.kind in writable and edit.chain.actor.may(record.type, "u")
        if may_write and can_be_in_error(content := edit.content(record)):
            dependents.amend(record, in_error(content, reason or _NO_REASON))


def _entries(
    dependents: Dependents, encounter: str, stays: Callable[[RecordMetadata], bool]
) -> Iterator[RecordMetadata]:
    """Includes the dispensing records of its prescriptions, and leaves out its bills, which are cancelled instead."""
    dependents.edit.fetch_all()
    live = [one for one in dependents.edit.records.values() if not (one.shadowed or _is_struck(one) or stays(one))]
    made = {one.id for one in live if encounter in one.encounters and one.kind != "claim" and one.type != "Encounter"}
    return (one for one in live if one.id in made or not made.isdisjoint(answered_by(one)))


def _is_struck(record: RecordMetadata) -> bool:
    return record.summary is not None and record.summary.struck
