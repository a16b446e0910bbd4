"""Refuses a change of state that its table does not list, or that the writer's role may not make.

Imports and feeds are not checked, since their source is the authority on its own records. A state is judged from the
record alone, so a refusal can't reveal a dispensing record or an insurer's answer that is hidden from the writer.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from ehr.gate.dependents.dependents import Dependents
from ehr.metadata.records import RecordMetadata
from ehr.metadata.states import bills, encounters, prescriptions, referrals
from ehr.metadata.summaries import ListSummary
from policies.states import State

_PROVISIONAL = ("draft", "unknown")  # a record with such a status can take any state, as a new record can


class _Table(NamedTuple):
    noun: str
    advice: str
    states: Mapping[Any, State]
    state_of: Callable[[RecordMetadata], str]


def _summary(record: RecordMetadata) -> ListSummary:
    return record.summary or ListSummary()


_TABLES = {
    "Encounter": _Table("an encounter", "open another", encounters.STATES, encounters.state_of),
    "MedicationRequest": _Table(
        "a prescription", "write another", prescriptions.STATES, lambda one: prescriptions.state_of(one, ())
    ),
    "ServiceRequest": _Table(
        "a referral", "make another", referrals.STATES, lambda one: referrals.state_of(_summary(one))
    ),
    "Claim": _Table("a bill", "file another", bills.STATES, lambda one: bills.state_of(one, ())),
}


def check(dependents: Dependents) -> None:
    for before, after, by_source in dependents.changed(*_TABLES):
        if before is None or by_source or before.withdrawn or after.withdrawn:
            continue
        is_other_order = after.type == "ServiceRequest" and not referrals.is_letter(before)
        if not is_other_order and _summary(before).state not in _PROVISIONAL:
            _check_move(dependents, _TABLES[after.type], before, after)


def _check_move(dependents: Dependents, table: _Table, before: RecordMetadata, after: RecordMetadata) -> None:
    old, status = table.state_of(before), _summary(after).state
    new = status if status in _PROVISIONAL else table.state_of(after)
    if new == old or not dependents.edit.written.get(after.id):
        return
    if not table.states[old].allows(new):
        dependents.refuse(after, f"{table.noun} can't go from '{old}' to '{new}'; {table.advice} if one is needed")
    elif (act := table.states[old].moves[new]) != "write" and not dependents.edit.chain.can(act):
        dependents.edit.chain.refuse("write", f"that change of state needs the power '{act}'", kinds=[after.kind])
