"""A view: what one audience gets of a chart, kept sealed, so that a read need not redact it again.

For each type of record a view has an index of the visible records, in shards, and their ready bytes, in blocks. Ids are
random, so their first bits deal them evenly into both. A part is made when a read first needs it. After a write, the
next read makes again only the records whose `revision` has risen. A view decides nothing: it is found by a hash of
the verdicts, which are worked out afresh for every request.
"""

import re
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import msgspec

from ehr.fhir.search import Position
from ehr.gate.rendering import ReleasedRecord, Renderer
from ehr.gate.store.parts import HEADER, Parts
from ehr.gate.store.records import RecordStore
from ehr.gate.store.shards import Shard

_RECORDS_IN_A_BLOCK = 48  # at most, on average, when a type's section is made. It is made again at three times that.
_BLOCK_BITS = 4  # a shard covers 16 blocks
_LARGEST_IN_A_BLOCK = 32 * 2**10  # bytes. A larger record is redacted each time, so that every block stays small.
_WORTH_A_BLOCK = 3  # of its records in one answer. Redacting more than that takes longer than opening the block.
_RECORDS_AT_ONCE = 500
_UNFINISHED = -1  # in place of a revision. Such a section counts as missing.
_ID = re.compile(r"(?:\w+-)?[0-9a-f]{16}")


class _Section(msgspec.Struct, array_like=True):
    """What the header says of one type."""

    revision: int  # of the chart that its parts are true of
    bits: int  # of an id, which give the number of its block
    counts: list[int]  # of the visible records in each shard
    blocks: set[int]  # that have been made

    def block_of(self, id_: str) -> int:
        return int(id_[-16:], 16) >> 64 - self.bits

    def shard_of(self, id_: str) -> int:
        return self.block_of(id_) >> _BLOCK_BITS


class _Place(NamedTuple):
    type: str
    number: int


_HEADER = msgspec.msgpack.Decoder(dict[str, _Section])
_SHARD, _BLOCK = msgspec.msgpack.Decoder(Shard), msgspec.msgpack.Decoder(list[ReleasedRecord])


class View:
    def __init__(self, store: RecordStore, renderer: Renderer, seq: int) -> None:
        """`seq` is the length of the chart's chain, as the read found it."""
        self._store, self._renderer, self._seq = store, renderer, seq
        self._parts = Parts(store, renderer.fingerprint)
        self._sections: dict[str, _Section] = {}
        self._shards: dict[_Place, Shard] = {}
        self._changed: set[str] = set()  # the types whose sections are to be saved
        self._revision: int | None = None

    def resume(self, renderer: Renderer) -> "View":
        """For a read that begins again after a write. It keeps what it had made, and brings that up to date."""
        self._renderer, self._revision = renderer, None
        return self

    def prepare(self, types: Collection[str], columns: Collection[str] = (), *, opening: float = 0) -> None:
        """Brings these types up to date, with these columns. The reader expects to open `opening` of their records."""
        revision = self._begin(types)
        while True:
            work = self._outdated(types, revision)
            places = {*work, *(self._places(types) if columns else ())}
            if not (lost := self._load(places)):
                break
            self._forget(lost)
        eager = sum(map(len, work.values())) <= opening
        for place in places:
            if not self._shard(place).columns.keys() >= {*columns}:
                work[place].update(self._shard(place).ids)
        for batch in _batches(work):
            self._remake(batch, columns, eager)
        for name in types:
            if self._sections[name].revision != revision:
                self._sections[name].revision = revision
                self._changed.add(name)

    def count(self, name: str) -> int:
        return sum(self._sections[name].counts)

    def shards(self, name: str) -> list[Shard]:
        """Of a type that has been prepared with columns."""
        return [self._shard(place) for place in self._places([name])]

    def has(self, name: str, id_: str) -> bool:
        """Whether a record is visible, of a type that has been prepared with columns."""
        if not _ID.fullmatch(id_):  # as in a reference that dangles
            return False
        ids = self._shard(_Place(name, self._sections[name].shard_of(id_))).ids
        return id_ in ids[(end := bisect_right(ids, id_)) - 1 : end]

    def page(self, types: Collection[str], last: Position | None, count: float) -> list[Position]:
        """The visible records that follow `last`: `count` or more, if there are. It opens only their shards."""
        start = last.tiebreak if last else (False, "", "")
        first = _Place(last.type, self._sections[last.type].shard_of(last.id)) if last and last.type in types else None
        places, enough = [], 0
        for place in self._places(sorted(types, key=lambda name: Position(name, "").tiebreak)):
            passed = place < first if first and place.type == first.type else Position(place.type, "").tiebreak < start
            if not passed and enough < count:
                places.append(place)
                enough += 0 if place == first else self._sections[place.type].counts[place.number]
        if lost := self._load(places):
            self._forget(lost)
            self.prepare(lost)
            return self.page(types, last, count)
        found = []
        for place in places:
            ids = self._shard(place).ids
            found += [Position(place.type, id_) for id_ in ids[bisect_right(ids, start[2]) if place == first else 0 :]]
        return found

    def open(self, wanted: Sequence[Position]) -> dict[str, ReleasedRecord]:
        """By id, those of these visible records that are in blocks, or of which a block is worth making."""
        counted = Counter([(one.type, self._sections[one.type].block_of(one.id)) for one in wanted])
        by_block = {_Place(*place): count for place, count in counted.items()}
        made = [place for place in by_block if place.number in self._sections[place.type].blocks]
        blocks = self._blocks(made)
        members = self._members([place for place in by_block if place not in blocks])
        worth = {place: ids for place, ids in members.items() if by_block[place] >= min(len(ids) / 2, _WORTH_A_BLOCK)}
        for batch in _batches(worth):
            rendered = {one.id: one for one in self._renderer.release([id_ for ids in batch.values() for id_ in ids])}
            for place, ids in batch.items():
                blocks[place] = [rendered[id_] for id_ in ids if id_ in rendered]
                self._put_block(place, blocks[place])
        return {record.id: record for block in blocks.values() for record in block}

    @property
    def unsaved(self) -> bool:
        return bool(self._changed)

    def save(self, seq: int) -> None:
        """Under the chart's lock, with the read's event at `seq`."""
        if seq != self._seq:  # another read may have saved other types since this one fetched the header
            self._parts.begin()
        stored = self._parts.get(HEADER, _HEADER)
        self._parts.put(HEADER, (stored or {}) | {name: self._sections[name] for name in self._changed})
        self._parts.save(seq)
        if stored is None:
            self._parts.drop_oldest_views()

    def _begin(self, types: Collection[str]) -> int:
        if self._revision is None:
            self._revision, views_from = self._parts.begin([_shard_name(_Place(name, 0)) for name in types])
            own = {name: self._sections[name] for name in self._changed}
            sections = (self._parts.get(HEADER, _HEADER) or {}) | own
            self._sections = {name: one for name, one in sections.items() if one.revision >= views_from}
            self._changed &= self._sections.keys()
            self._shards = {}
        return self._revision

    def _outdated(self, types: Collection[str], revision: int) -> dict[_Place, set[str]]:
        """For each shard, the records that have changed since it was made. It begins the sections that are missing."""
        made = {
            name: one.revision for name in types if (one := self._sections.get(name)) and one.revision != _UNFINISHED
        }
        behind = {name: at for name, at in made.items() if at < revision}
        changed: dict[str, Collection[str]] = {}
        for name, ids in self._store.revisions(behind, min(behind.values())).items() if behind else ():
            section, changed[name] = self._sections[name], [id_ for id_, at in ids.items() if at > behind[name]]
            if sum(section.counts) + len(changed[name]) > 3 * _RECORDS_IN_A_BLOCK << section.bits:
                del made[name]
        new = [name for name in types if name not in made]
        self._forget(new)
        stored = self._store.revisions(new)
        for name in new:
            changed[name] = stored.get(name, ())
            bits = (max(len(changed[name]) - 1, 0) // _RECORDS_IN_A_BLOCK).bit_length()
            self._sections[name] = _Section(_UNFINISHED, bits, [0] * (1 << max(bits - _BLOCK_BITS, 0)), set())
        work = defaultdict(set)
        for name, some in changed.items():
            for id_ in some:
                work[_Place(name, self._sections[name].shard_of(id_))].add(id_)
        return work

    def _forget(self, types: Collection[str]) -> None:
        """So that these types are made afresh."""
        for name in types:
            self._sections.pop(name, None)
        self._shards = {place: shard for place, shard in self._shards.items() if place.type not in types}

    def _places(self, types: Iterable[str]) -> list[_Place]:
        return [_Place(name, n) for name in types for n, count in enumerate(self._sections[name].counts) if count]

    def _load(self, places: Iterable[_Place]) -> set[str]:
        """Fetches shards in one statement. Returns the types of which one is gone."""
        wanted = [one for one in places if one not in self._shards and self._sections[one.type].counts[one.number]]
        self._parts.fetch(list(map(_shard_name, wanted)))
        found = {one: self._parts.get(_shard_name(one), _SHARD, self._sections[one.type].bits) for one in wanted}
        self._shards |= {place: shard for place, shard in found.items() if shard}
        return {place.type for place, shard in found.items() if not shard}

    def _shard(self, place: _Place) -> Shard:
        return self._shards[place] if self._sections[place.type].counts[place.number] else Shard(place.type)

    def _members(self, blocks: Sequence[_Place]) -> dict[_Place, list[str]]:
        """The ids of the visible records that belong in these blocks, whose shards are at hand."""
        members = {}
        for name, number in blocks:
            ids, block_of = self._shard(_Place(name, number >> _BLOCK_BITS)).ids, self._sections[name].block_of
            start, end = bisect_left(ids, number, key=block_of), bisect_right(ids, number, key=block_of)
            members[_Place(name, number)] = ids[start:end]
        return members

    def _blocks(self, places: Collection[_Place]) -> dict[_Place, list[ReleasedRecord]]:
        self._parts.fetch(list(map(_block_name, places)))
        found = {one: self._parts.get(_block_name(one), _BLOCK, self._sections[one.type].bits) for one in places}
        return {place: block for place, block in found.items() if block is not None}

    def _put_block(self, place: _Place, records: Iterable[ReleasedRecord]) -> None:
        section = self._sections[place.type]
        self._parts.put(_block_name(place), [r for r in records if len(r.json) <= _LARGEST_IN_A_BLOCK], section.bits)
        section.blocks.add(place.number)
        self._changed.add(place.type)

    def _remake(self, work: Mapping[_Place, Collection[str]], columns: Collection[str], eager: bool) -> None:
        """Judges and redacts these records again, for the shards that they are in and for their blocks."""
        redone: dict[_Place, set[str]] = defaultdict(set)
        for (name, _), ids in work.items():
            for id_ in ids:
                redone[_Place(name, self._sections[name].block_of(id_))].add(id_)
        blocks = self._blocks([place for place in redone if place.number in self._sections[place.type].blocks])
        needed = {place: {*columns, *self._shard(place).columns} for place in work}
        wanted = {id_: needed[place] for place, ids in work.items() for id_ in ids}
        rows, rendered = self._renderer.index(wanted, render=eager or bool(blocks))
        for place, ids in work.items():
            section = self._sections[place.type]
            shard = self._shard(place).changed(needed[place], ids, {id_: rows[id_] for id_ in ids if id_ in rows})
            self._shards[place], section.counts[place.number] = shard, shard.size
            self._parts.put(_shard_name(place), shard, section.bits)
            self._changed.add(place.type)
        for place, members in self._members(list(redone)).items():
            kept = [one for one in blocks.get(place, ()) if one.id not in redone[place]]
            if rendered is not None and (place in blocks or redone[place].issuperset(members)):
                self._put_block(place, [*kept, *(rendered[id_] for id_ in members if id_ in redone[place])])
            else:
                self._sections[place.type].blocks.discard(place.number)


def _batches(work: Mapping[_Place, Collection[str]]) -> Iterator[dict[_Place, Collection[str]]]:
    """A few hundred records at a time, so that memory does not grow with the chart."""
    batch: dict[_Place, Collection[str]] = {}
    for place, ids in work.items():
        batch[place] = ids
        if sum(map(len, batch.values())) >= _RECORDS_AT_ONCE:
            yield batch
            batch = {}
    if batch:
        yield batch


def _shard_name(place: _Place) -> str:
    return f"{place.type}/index/{place.number}"


def _block_name(place: _Place) -> str:
    return f"{place.type}/block/{place.number}"
