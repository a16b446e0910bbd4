"""The rules that run on every write to a chart. They are ordered, since one rule's change can trigger the next."""

from collections.abc import Callable
from datetime import date, timedelta

from ehr.gate.changes.edits import Edit
from ehr.gate.dependents import bills, copies, encounters, invitations, moves, prescriptions, referrals
from ehr.gate.dependents.dependents import Dependents
from ehr.metadata.records import PORTAL

_CATCHING_UP = (prescriptions.catch_up, referrals.catch_up)
_RULES: tuple[Callable[[Dependents], None], ...] = (
    moves.check,
    encounters.follow,
    copies.follow,
    prescriptions.follow,
    prescriptions.warn_of_allergies,
    referrals.follow,
    bills.follow,
    invitations.follow,
)


def follow_states(edit: Edit, resolve: Callable[[], None]) -> Dependents:
    """Runs the rules on a resolved edit, and resolves it again after each change. Raises `InvalidRecord`.

    A write that ends nothing costs no statement.
    """
    dependents = Dependents(edit)
    for rule in (*_CATCHING_UP, *_RULES) if edit.catches_up else _RULES:
        amended = len(dependents.amended)
        rule(dependents)
        if len(dependents.amended) > amended:
            resolve()
    _note_last_days(dependents)
    return dependents


def _note_last_days(dependents: Dependents) -> None:
    edit = dependents.edit
    for id_, record in edit.records.items():
        summary, before = record.summary, edit.before.get(id_)
        if record.source != PORTAL or not summary or summary.state not in ("active", "on-hold"):
            continue
        if summary.last_day and (not before or (before.summary, before.withdrawn) != (summary, record.withdrawn)):
            dependents.look_again(date.fromisoformat(summary.last_day) + timedelta(1))
        # An upgrade relabels every record, and so finds those from which nothing followed when they were written.
        is_relabelled = before and before.version == record.version and before.edition != record.edition
        if is_relabelled and (summary.last_day or record.type == "MedicationRequest"):
            dependents.look_again(dependents.day)
