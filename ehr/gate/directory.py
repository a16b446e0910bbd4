"""The directory: practitioners, organisations, places and definitions, which belong to no patient."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial

from msgspec.structs import replace

from audit.tlog.entry import ORGANISATION
from ehr.fhir.codec import Resource, encode
from ehr.fhir.references import target_of
from ehr.fhir.types import CHART_TYPES
from ehr.gate import index, vault
from ehr.metadata.records import Link, RecordMetadata
from ehr.metadata.resolving import Wanted
from ehr.redaction import RedactionRules, redact
from ehr.redaction.stamp import stamp
from policies import ledger
from policies.accounts.organisations import organisation_id
from policies.actors import Actor
from policies.engine.terms import Field, OrganisationKind
from privacy.keys.cipher import Keys
from privacy.models import organisation_keys

# One view for every role. A practitioner's national ids and an organisation's revenue are not in it.
_FIELDS: frozenset[Field] = frozenset({"name", "identity", "contact", "notes", "unnamed"})
_LENS = RedactionRules(_FIELDS, frozenset(), lambda link: True)
# Inside a JSON string a quote is escaped, so no text can pass for a reference.
_CITATION = re.compile(rf'"reference":"([A-Za-z]+/{ORGANISATION}-[0-9a-f]+)"'.encode())


class Directory:
    """As one write sees it: what is stored, and what arrives with that write."""

    def __init__(self, arriving: Iterable[RecordMetadata] = ()) -> None:
        self._arriving = {metadata.id: metadata for metadata in arriving}
        self._terms = defaultdict(set)
        for term, id_ in index.directory_entries(self._arriving.values()):
            self._terms[term].add(id_)
        self.organisations: dict[tuple[OrganisationKind, str], str] = {}  # the payers and pharmacies that were named

    def look_up(self, wanted: Collection[Wanted]) -> dict[Wanted, RecordMetadata]:
        if not wanted:
            return {}
        terms = {one: [index.directory_term(one[0], name) for name in target_of(one[1]).names] for one in wanted}
        stored = index.owners([term for some in terms.values() for term in some])
        ids = {}
        for one, some in terms.items():
            candidates = (self._terms.get(term, set()).union(stored.get(term, ())) for term in some)
            own_id = target_of(one[1]).id
            found = {own_id} if vault.in_directory(own_id) else next(filter(None, candidates), set())
            if len(found) == 1:
                [ids[one]] = found
        records = vault.by_id(organisation_keys(), set(ids.values()) - self._arriving.keys())
        known = {id_: record.metadata for id_, record in records.items()} | self._arriving
        return {one: known[id_] for one, id_ in ids.items() if id_ in known}

    def links(self, metadata: RecordMetadata) -> tuple[Link, ...]:
        """A directory record's own links are resolved when it is read, so they never go stale."""
        return _resolved(metadata, self.look_up([(metadata.source, link.means) for link in metadata.links]))

    def around(self, keys: Keys) -> "_Surroundings":
        return _Surroundings(self, keys)


@dataclass(frozen=True)
class _Surroundings:
    directory: Directory
    keys: Keys

    def look_up(self, wanted: Collection[Wanted]) -> Mapping[Wanted, RecordMetadata]:
        return self.directory.look_up(wanted)

    def future_id(self, source: str, name: str, key: str) -> str:
        return vault.record_id(self.keys if name in CHART_TYPES else organisation_keys(), source, name, key)

    def organisation(self, kind: OrganisationKind, name: str) -> str:
        named = self.directory.organisations
        if (kind, name) not in named:
            named[kind, name] = organisation_id(kind, name)
        return f"org:{named[kind, name]}"


def read_directory(actor: Actor, types: str | Collection[str], ids: Collection[str] | None = None) -> list[Resource]:
    """The directory's records of one type or several: those of the ids that exist, or all."""
    names = [types] if isinstance(types, str) else sorted(types)
    with ledger.organisation(actor) as home:
        records = _stored(home.keys, names, ids)
        released = " ".join(f"{record.metadata.id}/{record.metadata.version}" for record in records)
        home.record("read-directory", details={"types": names}, released=released.encode())
    return _opened(home.keys, records)


def cited_in_directory(resources: Sequence[Resource]) -> set[str]:
    """Each as `Type/id`. The records are as the gate released them."""
    return {found.decode() for found in _CITATION.findall(encode(resources))}


def with_all_cited(actor: Actor, references: Collection[str], types: Collection[str]) -> list[Resource]:
    """Those of the records that have these types, and what they cite in turn. Raises `Refused`."""
    return _followed(references, types, partial(read_directory, actor))


def cited_by(resources: Sequence[Resource], types: Collection[str]) -> list[Resource]:
    """It decides nothing and takes no lock: its caller is the gate's, and has asked and logged in a patient's chain."""
    if not types or not (references := cited_in_directory(resources)):
        return []
    keys = organisation_keys()
    return _followed(references, types, lambda names, ids: _opened(keys, _stored(keys, names, ids)))


def _followed(
    references: Collection[str], types: Collection[str], read: Callable[[set[str], Collection[str]], list[Resource]]
) -> list[Resource]:
    found: list[Resource] = []
    asked, waiting = set[str](), set(references)
    while named := {id_: name for name, _, id_ in (one.partition("/") for one in waiting) if name in types}:
        found += (step := read({*named.values()}, named))
        asked |= waiting
        waiting = cited_in_directory(step) - asked
    return found


def _stored(keys: Keys, types: Collection[str], ids: Collection[str] | None) -> list[vault.Sealed]:
    stored = vault.by_type(keys, types, bodies=True) if ids is None else vault.by_id(keys, ids, bodies=True)
    return [record for _, record in sorted(stored.items()) if record.metadata.type in types]


def _opened(keys: Keys, records: Sequence[vault.Sealed]) -> list[Resource]:
    found = Directory().look_up({(one.metadata.source, link.means) for one in records for link in one.metadata.links})
    return [_shown(one.metadata, vault.open_body(keys, one), found) for one in records]


def _resolved(metadata: RecordMetadata, found: Mapping[Wanted, RecordMetadata]) -> tuple[Link, ...]:
    return tuple(
        replace(link, type=target.type, id=target.id, found=True, name=target.name)
        if (target := found.get((metadata.source, link.means)))
        else link
        for link in metadata.links
    )


def _shown(metadata: RecordMetadata, body: bytes, found: Mapping[Wanted, RecordMetadata]) -> Resource:
    resource = redact(body, replace(metadata, links=_resolved(metadata, found)), _LENS)
    return stamp(
        resource, metadata, _FIELDS, frozenset(), datetime.fromtimestamp(metadata.versions[-1].saved / 1000, UTC)
    )


def practitioner_id(source: str, name: str) -> str | None:
    """The directory's id for a practitioner, given their id in the source, an identifier such as an NPI, or that id."""
    wanted = [(source, f"Practitioner/{name}"), (source, f"Practitioner?identifier={name}")]
    found = Directory().look_up(wanted)
    return next((found[one].id for one in wanted if one in found and found[one].type == "Practitioner"), None)
