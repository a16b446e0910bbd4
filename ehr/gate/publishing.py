"""The locked part of a write: decide on the state as it now is, log, and store."""

from collections.abc import Collection

from audit.tlog.entry import ORGANISATION
from ehr.gate import index, reviews, vault
from ehr.gate.access import ChartAccess
from ehr.gate.edits import Edit
from ehr.metadata.submissions import Submission
from ehr.metadata.ties import DERIVED_TIES, derived_ties
from policies.engine.acts import ACTS
from policies.engine.events import Change, RecordsWritten, RelationshipEnded
from policies.engine.terms import Kind
from policies.ledger import Chain, Details
from privacy.models import store_keys

_RECORDS_IN_AN_EVENT = 1000


class Stale(Exception):
    """The edit was worked out on records, a directory or value sets that have changed since."""

    def __init__(self, owner: str) -> None:
        self.owner = owner


def authorise(chain: Chain, act: str, kinds: Collection[Kind], details: Details) -> None:
    """Refuses whoever could make no such write here, whatever it holds."""
    act = "write-directory" if chain.name == ORGANISATION and act == "write" else act
    role, (on, power, action, *_) = chain.context.role, ACTS[act]
    if not chain.exists or (on == "organisation") != (chain.name == ORGANISATION):
        chain.refuse(act, "no such patient", kinds=kinds, details=details)
    if role is None or (power and power not in role.powers):
        chain.refuse(act, "the role may not do this", kinds=kinds, details=details)
    if action and chain.verdicts(action).kinds.isdisjoint(kinds):
        chain.refuse(act, "the rules do not permit it", kinds=kinds, details=details)


def publish(edit: Edit, chain: Chain, act: str, details: Details, *, new: bool) -> None:
    if new:
        chain.begin(edit.keys)
    elif not chain.exists:
        chain.refuse(act, "no such patient", details=details)
    if not edit.changed:
        return
    identity = edit.records.get(chain.name)
    origin = index.patient_term(identity.source, f"Patient/{identity.key}") if identity else chain.name
    if not vault.advance(chain.name, edit.revision, index.token(origin)):
        raise Stale(chain.name)
    if new:
        store_keys(edit.keys)
    if edit.is_chart:
        _log_chart(edit, chain, act, details)
    else:
        for written in _written(edit):
            chain.record("write-directory", changes=[written], details=details)
    vault.store_metadata(edit.changed)
    index.update(*edit.index_entries())
    for consent in edit.doubts:
        reviews.queue_doubtful_consent(chain, consent)


def _written(edit: Edit) -> list[RecordsWritten]:
    return [
        RecordsWritten(tuple(chunk)) for chunk in vault.chunks((f.logged for f in edit.changed), _RECORDS_IN_AN_EVENT)
    ]


def _log_chart(edit: Edit, chain: Chain, act: str, details: Details) -> None:
    if act == "write" and any(map(_is_prescription, edit.written.values())):
        act = "prescribe"
    access = ChartAccess(chain, action) if (action := ACTS[act].action) else None
    kinds = _permitted_kinds(edit, access, act, details) if access else set()
    *first, last = _written(edit)
    # What changes later decisions goes in the last event, so that all of them were decided on one state.
    events: list[list[Change]] = [[one] for one in first]
    for changes in (*events, [last, *edit.consents, *_tie_changes(edit, chain)]):
        chain.record(act, changes=changes, details=details, kinds=kinds, verdicts=access.verdicts if access else None)


def _is_prescription(submission: Submission | None) -> bool:
    return submission is not None and submission.type == "MedicationRequest" and not submission.imported


def _permitted_kinds(edit: Edit, access: ChartAccess, act: str, details: Details) -> set[Kind]:
    """The actor must be allowed to write each record as it was and as it will be, and to see what they amend."""
    versions = [chart[id_] for id_ in edit.written for chart in (edit.before, edit.records) if id_ in chart]
    if edit.answered and ACTS[act].action == "read":
        versions = [edit.answered]
    kinds: set[Kind] = {metadata.kind for metadata in versions} or {"identity"}
    amended = [
        edit.before[id_] for id_, one in edit.written.items() if id_ in edit.before and not (one and one.imported)
    ]
    if not all(map(access.permits, versions)) or (
        amended and not all(map(ChartAccess(access.chain, "read").shows, amended))
    ):
        access.chain.refuse(act, "the rules do not permit it", kinds=kinds, details=details)
    return kinds


def _tie_changes(edit: Edit, chain: Chain) -> list[Change]:
    held = {one for one in chain.context.relationships if one.tie in DERIVED_TIES}
    due = derived_ties(edit.records, chain.context.time)
    ended = {(one.tie, one.holder) for one in held} - {(one.tie, one.holder) for one in due}
    return [
        *(RelationshipEnded(*one) for one in sorted(ended)),
        *sorted(due - held, key=lambda one: (one.tie, one.holder)),
    ]
