"""Finds the directory's records by reference: practitioners, organisations and places, which belong to no patient."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from ehr.fhir.references import target_of
from ehr.fhir.types import CHART_TYPES
from ehr.gate.store import blind_index
from ehr.gate.store.labels import with_current_labels
from ehr.gate.store.records import RecordStore
from ehr.metadata.ids import in_directory, record_id
from ehr.metadata.records import Link, RecordMetadata
from ehr.metadata.resolving import Wanted
from policies.accounts.organisations import organisation_id
from policies.engine.terms import OrganisationKind
from privacy.keys.cipher import Keys
from privacy.models import organisation_keys


class Directory:
    """As one write sees it: what is stored, and what arrives with that write."""

    def __init__(self, arriving: Iterable[RecordMetadata] = (), store: RecordStore | None = None) -> None:
        self._store = store
        self._arriving = {metadata.id: metadata for metadata in arriving}
        self._terms = defaultdict(set)
        for term, id_ in blind_index.directory_entries(self._arriving.values()):
            self._terms[term].add(id_)
        self.organisations: dict[tuple[OrganisationKind, str], str] = {}  # the payers and pharmacies that were named

    def look_up(self, wanted: Collection[Wanted]) -> dict[Wanted, RecordMetadata]:
        if not wanted:
            return {}
        terms = {one: [blind_index.directory_term(one[0], name) for name in target_of(one[1]).names] for one in wanted}
        for one, some in terms.items():
            some += filter(None, [blind_index.organisation_term(target_of(one[1]).names[0])])
        stored = blind_index.owners([term for some in terms.values() for term in some])
        ids = {}
        for one, some in terms.items():
            candidates = (self._terms.get(term, set()).union(stored.get(term, ())) for term in some)
            own_id = target_of(one[1]).id
            found = {own_id} if in_directory(own_id) else next(filter(None, candidates), set())
            if len(found) == 1:
                [ids[one]] = found
        records = (self._store or RecordStore(organisation_keys())).by_id(set(ids.values()) - self._arriving.keys())
        known = {id_: record.metadata for id_, record in records.items()} | self._arriving
        return {one: known[id_] for one, id_ in ids.items() if id_ in known}

    def matching(self, source: str, searches: Collection[str]) -> dict[str, list[RecordMetadata]]:
        """The stored records that each search by identifier finds."""
        terms = {one: blind_index.directory_term(source, target_of(one).names[0]) for one in searches}
        ids = blind_index.owners(terms.values())
        records = RecordStore(organisation_keys()).by_id(id_ for some in ids.values() for id_ in some)
        return {one: [records[id_].metadata for id_ in ids.get(term, ())] for one, term in terms.items()}

    def links(self, records: Sequence[RecordMetadata]) -> list[tuple[Link, ...]]:
        """Of each directory record. They are resolved when it is read, so they never go stale."""
        found = self.look_up({(record.source, link.means) for record in records for link in record.links})

        def resolved(source: str, link: Link) -> Link:
            target = found.get((source, link.means))
            return replace(link, type=target.type, id=target.id, found=True, name=target.name) if target else link

        return [tuple(resolved(record.source, link) for link in record.links) for record in records]

    def around(self, keys: Keys, edition: int | None = None) -> "_Surroundings":
        return _Surroundings(self, keys, edition)


@dataclass(frozen=True)
class _Surroundings:
    directory: Directory
    keys: Keys
    edition: int | None  # of the vocabulary, if the caller knows it

    def look_up(self, wanted: Collection[Wanted]) -> Mapping[Wanted, RecordMetadata]:
        return with_current_labels(self.directory.look_up(wanted), self.edition)

    def future_id(self, source: str, name: str, key: str) -> str:
        return record_id(self.keys if name in CHART_TYPES else organisation_keys(), source, name, key)

    def organisation(self, kind: OrganisationKind, name: str) -> str:
        named = self.directory.organisations
        if (kind, name) not in named:
            named[kind, name] = organisation_id(kind, name)
        return f"org:{named[kind, name]}"
