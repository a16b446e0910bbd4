"""After a restore, moves records to where the replayed merges and undone merges had left them."""

from collections import defaultdict
from collections.abc import Collection

from ehr.fhir.references import target_of
from ehr.fhir.subjects import replacements
from ehr.gate import source_lookups
from ehr.gate.changes.edits import KEPT_BY_A_RETIRED_CHART, Edit
from ehr.gate.merges import merging
from ehr.gate.merges.copying import home_of, note_deletions, transfer_records
from ehr.gate.repairs import erasing
from ehr.gate.repairs.locked import editing
from ehr.gate.store.records import RecordStore
from ehr.metadata.records import RecordMetadata
from policies import ledger
from policies.actors import Actor
from policies.engine import links
from policies.engine.events import RelationshipEnded

_DETAILS = {"after a restore": True}


def take_back_from_erased(actor: Actor, charts: Collection[str]) -> None:
    """Restores from a chart's history the records that were merged into a chart which has since been erased."""
    for name in (name for name in sorted(charts) if ledger.permissions(actor, name).exists):
        with editing(actor, name, act=merging.BY_A_SOURCE, details=_DETAILS) as edits:
            if (was := _pointed_to(edits[name])) and not ledger.permissions(actor, was).exists:
                _take_back(edits[name])


def follow_merges(actor: Actor, charts: Collection[str]) -> list[str]:
    """Moves the records of these charts. Returns the charts that are unmerged because their survivor was lost."""
    chains = {name: one for name, one in ledger.unlocked(actor, *sorted(charts)).items() if one.exists}
    orphans = []
    for name, chain in chains.items():
        if (into := links.merged_into(chain.context.relationships)) and not ledger.permissions(actor, into).exists:
            mark = links.retired_for(into)
            chain.record(merging.BY_A_SOURCE, changes=[RelationshipEnded(mark.tie, mark.holder)], details=_DETAILS)
            orphans.append(name)
    for name, chain in chains.items():
        stored = RecordStore(chain.keys).by_type(None).values()
        _send_home(actor, name, [one.metadata for one in stored if one.metadata.type not in KEPT_BY_A_RETIRED_CHART])
    for name, chain in chains.items():
        into = links.merged_into(chain.context.relationships)
        with editing(actor, name, *filter(None, [into]), act=merging.BY_A_SOURCE, details=_DETAILS) as edits:
            if _pointed_to(edits[name]) != into:
                merging.point(edits[name], into)
            if into:
                merging.pass_on_protections(edits[name], edits[into])
    return orphans


def _pointed_to(edit: Edit) -> str | None:
    """Returns the id of the surviving chart that the restored Patient names, if any."""
    edit.fetch([edit.chain.name])
    said = replacements(edit.content(edit.records[edit.chain.name]))
    return next((target_of(key).id for key, survives in said if survives), None)


def _take_back(edit: Edit) -> None:
    edit.fetch_all()
    merge = [one.batch for one in edit.records[edit.chain.name].versions if not one.imported][-1:]
    for record in [one for one in edit.records.values() if one.withdrawn and one.versions[-1].batch in merge]:
        edit.restore(record.id)


def _send_home(actor: Actor, chart: str, records: Collection[RecordMetadata]) -> None:
    """Moves each record to the chart that it was written for or, if that was merged, to its last survivor."""
    homes = {one.id: home_of(one, or_withdrawn=True) or chart for one in records}
    survivors, by_place = source_lookups.survivors({chart, *homes.values()}), defaultdict(list)
    for record in records:
        by_place[survivors.get(homes[record.id], homes[record.id])].append(record.id)
    for place, ids in sorted(by_place.items()):
        if place == chart:
            continue
        if not ledger.permissions(actor, place).exists:  # the merge was undone, and that patient then erased
            with editing(actor, chart, act=erasing.ACT, details=_DETAILS) as edits:
                erasing.blank(edits[chart], ids)
            continue
        with editing(actor, chart, place, act=merging.BY_A_SOURCE, details=_DETAILS) as edits:
            origin = edits[chart]
            origin.fetch_all()
            moving = [origin.records[id_] for id_ in ids]
            if chart not in survivors:
                note_deletions(origin, edits[place], {homes[id_] for id_ in ids})
                moving = [one for one in moving if not one.withdrawn]
            transfer_records(origin, edits[place], moving)
