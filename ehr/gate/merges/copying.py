"""Copying records from one chart into another, with their versions and labels, and with their links kept whole.

A record's id is keyed to its chart, so a copy has another. Its source, type and key stay, by which its source finds it.
"""

from collections.abc import Collection, Mapping

from msgspec.structs import replace

from ehr.fhir.references import target_of
from ehr.gate.changes.edits import Edit
from ehr.gate.store.records import RecordStore
from ehr.gate.store.remnants import Move
from ehr.metadata.ids import owner_of, record_id
from ehr.metadata.records import Link, RecordMetadata, Version
from ehr.provisions.selectors import Selector
from privacy.keys.cipher import Keys


def copy_records(origin: Edit, target: Edit, records: Collection[RecordMetadata], *, home: bool) -> dict[str, str]:
    """Returns the id of each copy. With `home`, a copy remembers the chart that it came from, to go back there."""
    keys = _free_keys(origin.chain.name, target, records)
    ids = {one.id: record_id(target.store.keys, one.source, one.type, keys[one.id]) for one in records}
    target.fetch(ids.values())
    renamed = ids | {origin.chain.name: target.chain.name}
    for record in records:
        held = target.records.get(ids[record.id])
        if held and record.withdrawn:
            target.deleted_elsewhere += [held.id] if held.withdrawn else []
            continue
        links = tuple(_relinked(link, renamed) for link in record.links)
        copy = replace(
            record, id=ids[record.id], key=keys[record.id], links=links, versions=held.versions if held else ()
        )
        if any(_is_cut(link, origin.chain.name, renamed) for link in record.links):
            copy = replace(copy, carried=record.carried | record.categories)  # what lent it a label may stay behind
        numbers = [record.version] if held else range(1, record.version + 1)
        target.append(copy, (_version(origin, target, record, number, home) for number in numbers))
        target.written[copy.id] = None
        target.copied.add(copy.id)
        if record.withdrawn:
            target.copied_history[copy.id] = record.id
        else:
            origin.moves.append(Move(record.id, copy.id))
    return ids


def transfer_records(origin: Edit, target: Edit, records: Collection[RecordMetadata]) -> dict[str, str]:
    """For a merge or its undoing. Returns the id of each copy."""
    copies = copy_records(origin, target, records, home=True)
    for record in records:
        if not record.withdrawn:
            origin.withdraw(record.id)
    return copies


def note_deletions(survivor: Edit, retired: Edit, homes: Collection[str]) -> None:
    """When a merge is undone, what was deleted meanwhile stays in the survivor, though it is the other patient's."""
    deleted = [one for one in survivor.records.values() if one.withdrawn and home_of(one, or_withdrawn=True) in homes]
    survivor.moves += [Move(one.id, retired.chain.name, is_certain=False) for one in deleted]
    own_key = _beside_another("", retired.chain.name)
    ids = [record_id(retired.store.keys, one.source, one.type, one.key.removesuffix(own_key)) for one in deleted]
    retired.fetch(ids)
    retired.deleted_elsewhere += [id_ for id_ in ids if id_ in retired.records and retired.records[id_].withdrawn]


def home_of(record: RecordMetadata, *, or_withdrawn: bool = False) -> str:
    """The retired chart that the record came from or was sent for, since it last entered the one that it is in."""
    for version in reversed(record.versions[:-1] if or_withdrawn and record.withdrawn else record.versions):
        if version.withdrawn or version.home:
            return "" if version.withdrawn else version.home
    return ""


def selectors_after_merge(terms: Mapping[str, Selector], consent: str, own: Keys, other: Keys) -> dict[str, Selector]:
    """A retired chart's consent as another chart borrows it: what names a record names its copy there too."""
    store = RecordStore(own)
    named = {id_ for one in terms.values() for id_ in one.instances | one.related | one.dependents}
    stored = {id_: one.metadata for id_, one in store.by_id({*named, consent}).items()}
    identities = {id_: (one.source, one.type, one.key) for id_, one in stored.items()}
    if consent in stored:  # it can name a record that is yet to come
        source = stored[consent].source or store.by_id([own.owner])[own.owner].metadata.source
        for name, key, _ in (target_of(link.means) for link in stored[consent].links if not link.found):
            identities.setdefault(record_id(own, source, name, key), (source, name, key))

    def keys_of_copy(key: str) -> set[str]:
        """As `_free_keys` may choose them."""
        plain = key.removesuffix(_beside_another("", other.owner))
        return {key, plain, _beside_another(plain, own.owner)}

    copies = {
        id_: {record_id(other, source, name, one) for one in keys_of_copy(key)}
        for id_, (source, name, key) in identities.items()
    } | {own.owner: {other.owner}}

    def widened(ids: frozenset[str]) -> frozenset[str]:
        return ids.union(*(copies.get(id_, ()) for id_ in ids))

    return {
        name: replace(
            one, instances=widened(one.instances), related=widened(one.related), dependents=widened(one.dependents)
        )
        for name, one in terms.items()
    }


def _free_keys(origin: str, target: Edit, records: Collection[RecordMetadata]) -> dict[str, str]:
    """Two patients' records can have one id in their source. Then the copy takes another, and neither is lost."""
    keys = {one.id: one.key.removesuffix(_beside_another("", target.chain.name)) for one in records}
    ids = {one.id: record_id(target.store.keys, one.source, one.type, keys[one.id]) for one in records}
    target.fetch(ids.values())
    for record in records:
        if (held := target.records.get(ids[record.id])) and not held.withdrawn and not record.withdrawn:
            keys[record.id] = _beside_another(keys[record.id], origin)
    return keys


def _beside_another(key: str, chart: str) -> str:
    return f"{key}!{chart}"  # no source's id has this character


def _relinked(link: Link, renamed: Mapping[str, str]) -> Link:
    means = f"{link.type}/{renamed[link.id]}" if link.found and link.id in renamed else link.means
    return Link(link.element, link.key, means, identifier=link.identifier)


def _is_cut(link: Link, origin: str, renamed: Mapping[str, str]) -> bool:
    return link.found and owner_of(link.id) == origin and link.id not in renamed


def _version(origin: Edit, target: Edit, record: RecordMetadata, number: int, home: bool) -> tuple[Version, bytes]:
    """The latest is dated now, so that whoever asks the target for what is new gets it."""
    version = record.versions[number - 1]
    if number == record.version:
        came_from = home_of(record) or origin.chain.name
        remembered = came_from if home and came_from != target.chain.name else ""
        version = replace(version, saved=target.chain.context.time, home=remembered)
    return version, origin.body_of(replace(record, versions=record.versions[:number]))
