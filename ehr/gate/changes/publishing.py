"""The locked part of a write: decide on the state as it now is, log, and store."""

from audit import sql
from ehr import review_queue
from ehr.gate.access import ChartAccess
from ehr.gate.changes.consequences import Consequences
from ehr.gate.changes.corrections import correction_details
from ehr.gate.changes.dating import redate_if_overtaken
from ehr.gate.changes.edits import Edit
from ehr.gate.changes.uploaded import report_consents
from ehr.gate.store import blind_index, link_index, records, remnants
from ehr.gate.store.charts import advance
from ehr.gate.store.labels import tally_unknown
from ehr.metadata.submissions import Submission
from policies.engine import links
from policies.engine.acts import ACTS
from policies.engine.events import Change, RecordsWritten
from policies.engine.terms import Kind
from policies.ledger import Chain, Details
from privacy.models import store_keys

_RECORDS_IN_AN_EVENT = 1000


class Stale(Exception):
    """The edit was worked out on records, a directory or value sets that have changed since."""

    def __init__(self, owner: str) -> None:
        self.owner = owner


def publish(worked_out: Consequences, chain: Chain, act: str, details: Details, *, new: bool) -> None:
    edit, redone = worked_out.edit, worked_out.redone
    if new:
        chain.begin(edit.store.keys)
    elif not chain.exists:
        chain.refuse(act, "no such patient", details=details)
    if links.merged_into(chain.context.relationships) != links.merged_into(edit.chain.context.relationships):
        raise Stale(chain.name)
    if not worked_out.sealed:
        return
    identity = edit.records.get(chain.name)
    origin = blind_index.patient_term(identity.source, f"Patient/{identity.key}") if identity else chain.name
    if not advance(chain.name, edit.revision, blind_index.token(origin), ends_views=redone is None):
        raise Stale(chain.name)
    if new:
        store_keys(edit.store.keys)
    redate_if_overtaken(worked_out, chain)
    logged = (one.logged for one in worked_out.sealed)
    written = [RecordsWritten(tuple(chunk)) for chunk in sql.chunks(logged, _RECORDS_IN_AN_EVENT)]
    if edit.is_chart:
        _log_chart(worked_out, chain, act, details, written)
        tally_unknown(edit.store, edit.before.values(), edit.records.values(), whole=edit.is_whole)
    else:
        for one in written:
            chain.record("write-directory", changes=[one], details=details)
    records.store_metadata(worked_out.sealed, edit.revision + 1)
    records.touch(redone or (), edit.revision + 1)
    blind_index.update(*worked_out.index_entries)
    remnants.note_moves(edit.moves)
    remnants.note_copies(edit.copied_history)
    if worked_out.link_index:
        worked_out.link_index.save(chain.head.seq)
    elif edit.is_chart and len(edit.records) >= link_index.BUILT_AHEAD_FROM:
        link_index.ask_for(chain.name)
    if worked_out.consents.changes:
        report_consents(chain)
    for consent in worked_out.consents.doubts:
        review_queue.queue_doubtful_consent(chain, consent)


def _log_chart(
    worked_out: Consequences, chain: Chain, act: str, details: Details, written: list[RecordsWritten]
) -> None:
    edit = worked_out.edit
    following: list[Change] = [*worked_out.consents.changes, *worked_out.ties.changes(chain)]
    if act == "write" and any(map(_is_prescription, edit.written.values())):
        act = "prescribe"
    access = ChartAccess(chain, action, edit.store) if (action := ACTS[act].action) else None
    kinds = _permitted_kinds(edit, access, act, details) if access else set()
    # What changes later decisions goes in the last event, so that all of them were decided on one state.
    for one in written:
        ids, is_last = (id_ for id_, _, _ in one.records), one is written[-1]
        said = {**details, **correction_details(edit, act, ids, worked_out.cuts, is_last=is_last)}
        changes = [one, *following] if is_last else [one]
        chain.record(act, changes=changes, details=said, kinds=kinds, verdicts=access.verdicts if access else None)


def _is_prescription(submission: Submission | None) -> bool:
    return submission is not None and submission.type == "MedicationRequest" and not submission.imported


def _permitted_kinds(edit: Edit, access: ChartAccess, act: str, details: Details) -> set[Kind]:
    """The actor must be allowed to write each record as it was and as it will be, and to see what they amend."""
    versions = [chart[id_] for id_ in edit.written for chart in (edit.before, edit.records) if id_ in chart]
    if edit.answered and ACTS[act].action == "read":
        versions = [edit.answered]
    kinds: set[Kind] = {metadata.kind for metadata in versions} or {"identity"}
    by_hand = {id_ for id_, one in edit.written.items() if not (one and one.imported)} - edit.copied
    amended = [edit.before[id_] for id_ in by_hand if id_ in edit.before]
    if not all(map(access.permits, versions)) or (
        amended and not all(map(access.of(access.permissions).shows, amended))
    ):
        access.permissions.refuse(act, "the rules do not permit it", kinds=kinds, details=details)
    return kinds
