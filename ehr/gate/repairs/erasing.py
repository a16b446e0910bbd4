"""Erasing the history that a patient's records have left in other charts, by a move or an undone merge."""

from collections import defaultdict
from collections.abc import Collection
from functools import reduce

from msgspec.structs import replace

from ehr.fhir.codec import encode
from ehr.fhir.digests import digest_of
from ehr.gate.changes.edits import Edit
from ehr.gate.repairs.locked import editing
from ehr.gate.store import records, remnants
from ehr.gate.store.records import RecordStore
from ehr.metadata.ids import owner_of
from ehr.metadata.people import person_of
from ehr.metadata.records import Person, RecordMetadata, Version
from ehr.metadata.resolving import is_parent
from ehr.metadata.submissions import Submission
from policies import ledger
from policies.actors import Actor
from policies.engine import links

ACT = "erase-history"


def charts_with(actor: Actor, ids: Collection[str]) -> dict[str, list[str]]:
    """Groups the ids by chart. It leaves out records that are back in that chart, as they belong to its patient."""
    by_chart = defaultdict(list)
    for id_ in sorted(ids):
        by_chart[owner_of(id_)].append(id_)
    chains = ledger.unlocked(actor, *by_chart) if by_chart else {}
    stored = {name: RecordStore(chain.keys).by_id(by_chart[name]) for name, chain in chains.items() if chain.exists}
    left = {name: [id_ for id_, one in found.items() if one.metadata.withdrawn] for name, found in stored.items()}
    return {name: own for name, own in left.items() if own}


def erase_remnants(actor: Actor, ids: Collection[str]) -> None:
    """`ids` are what `remnants.left_by` gave before the patient's own charts were destroyed."""
    for chart, own in charts_with(actor, ids).items():
        with editing(actor, chart, act=ACT, details={}) as edits:
            blank(edits[chart], own)
    remnants.forget(ids)


def blank(edit: Edit, ids: Collection[str]) -> None:
    """Empties every version of these records, and of the files that only they cite."""
    edit.fetch(ids)
    parts = {link.id for id_ in ids for link in edit.records[id_].links if is_parent(edit.records[id_], link)}
    edit.fetch(parts)
    gone = {*ids}
    gone |= {id_ for id_ in parts if id_ in edit.records and gone.issuperset(edit.records[id_].parents)}
    records.delete_bodies(gone)
    for id_ in sorted(gone):
        _blank(edit, edit.records[id_])
    _forget_national_ids(edit)


def _blank(edit: Edit, record: RecordMetadata) -> None:
    """Empties the record, but keeps its source id and its labels, so that records which cite it stay withheld."""
    empty = {"resourceType": record.type}
    versions = [Version(digest_of(empty), one.saved, one.by, one.imported, withdrawn=True) for one in record.versions]
    made = edit.extractor.metadata(
        record.id, Submission(empty, record.key, record.source, record.url), versions[0], None
    )
    made = replace(
        made, versions=(), kind=record.kind, revised=record.revised, void=True, marks=record.marks, findings=(),
        carried=record.categories,
    )  # fmt: skip
    edit.append(made, ((one, encode(empty)) for one in versions))


def _forget_national_ids(edit: Edit) -> None:
    """Removes the national ids that a merge added to the chart's mask, except those of its own patient."""
    edit.fetch([edit.chain.name])
    patient = edit.records[edit.chain.name]
    if patient.person is None:
        return
    contents = (edit.content(replace(patient, versions=patient.versions[: n + 1])) for n in range(patient.version))
    own: Person | None = reduce(lambda earlier, one: person_of(one, earlier), contents, None)
    linked = links.linked(edit.chain.context.relationships)
    chains = ledger.unlocked(edit.chain.actor, *linked).values() if linked else ()
    others = (RecordStore(one.keys).by_id([one.name])[one.name].metadata.person for one in chains if one.exists)
    known = frozenset().union(*(one.secrets for one in (own, *others) if one))
    edit.records[patient.id] = replace(patient, person=replace(patient.person, secrets=patient.person.secrets & known))
