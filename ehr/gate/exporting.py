"""A chart sealed for a bulk export, and the second decision that is made when it is fetched."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from copy import copy
from typing import NamedTuple

import msgspec

from audit.tlog.entry import ORGANISATION
from ehr.fhir.codec import Resource
from ehr.fhir.types import CHART_TYPES
from ehr.gate import vault
from ehr.gate.directory import read_directory
from ehr.gate.reading import admitted_to_read
from ehr.gate.release import kinds_of, log_release, must_be_told
from ehr.gate.sight import Sight
from policies import ledger
from policies.actors import Actor
from policies.engine.terms import Tie
from policies.interval import Interval
from policies.situation import Situation
from privacy.cipher import Keys
from privacy.models import organisation_keys

# Makes what the recipient gets from records of one type, their owner, and the patient's event that released them.
Writer = Callable[[Sequence[Resource], str, int | None], bytes]


class Packed(NamedTuple):
    parcels: Mapping[str, bytes]  # by type, sealed under the owner's key
    restricted: bool


class _Parcel(msgspec.Struct, array_like=True):
    grounds: bytes  # what the decision rested on
    versions: list[str]  # each as ID/VERSION
    content: bytes


def pack_chart(
    actor: Actor,
    patient: str,
    export: str,
    types: Collection[str],
    write: Writer,
    *,
    interval: Interval | None = None,
    through: Tie | None = None,
) -> Packed:
    """What the actor may see of those types. Raises `Refused`.

    With an `interval`, a record is left out if it was not written in it, and the actor would have been shown just the
    same at every moment of it, with the tie `through` if that is given.
    """
    kinds, details = kinds_of(types), _details(export, types)
    with ledger.transaction(actor, patient) as chains:
        sight = admitted_to_read(chains[patient], "search", kinds, details)
        keys, grounds = sight.chain.keys, _grounds(sight)
        stored = vault.by_type(keys, {*types, "Patient"}, bodies=True)
        records = _visible(sight, stored, types)
        if interval:
            records = _news(sight, stored.values(), records, interval, through)
        log_release(sight, "search", kinds, details, (record.facts for record in records))
    shown, event = _shown(sight, records), sight.chain.head.seq - 1
    return Packed(_sealed(keys, export, grounds, shown, lambda some: write(some, patient, event)), must_be_told(sight))


def pack_directory(export: str, resources: Sequence[Resource]) -> Mapping[str, bytes]:
    """Only their ids are kept, and the directory is read again when they are fetched."""
    return _sealed(organisation_keys(), export, b"", resources, lambda resources: b"")


def unpack(
    actor: Actor, owner: str, export: str, types: Collection[str], name: str, sealed: bytes, write: Writer
) -> bytes:
    """The parcel of the type `name`, as the rules stand now. Raises `Refused`.

    It is given as it was packed only if the rules and the chart are as they were. Otherwise its records are read again.
    The event names all of the export's `types`, so that the log does not show which of them the patient has.
    """
    if owner == ORGANISATION:
        ids = _ids(_opened(organisation_keys(), export, name, sealed))
        return write(read_directory(actor, name, ids), owner, None)
    kinds, details = kinds_of(types), _details(export, types) | {"download": True}
    with ledger.transaction(actor, owner) as chains:
        sight = admitted_to_read(chains[owner], "search", kinds, details)
        parcel = _opened(sight.chain.keys, export, name, sealed)
        if parcel.grounds == _grounds(sight):
            versions = " ".join(parcel.versions).encode()
            sight.chain.record("search", details=details, kinds=kinds, verdicts=sight.verdicts, released=versions)
            return parcel.content
        records = _visible(sight, vault.by_id(sight.chain.keys, {owner, *_ids(parcel)}, bodies=True), [name])
        log_release(sight, "search", kinds, details, (record.facts for record in records))
    return write(_shown(sight, records), owner, sight.chain.head.seq - 1)


def _details(export: str, types: Collection[str]) -> dict[str, object]:
    return {"types": None if CHART_TYPES.issubset(types) else sorted(types), "export": export}


def _visible(sight: Sight, stored: Mapping[str, vault.Sealed], types: Collection[str]) -> list[vault.Sealed]:
    sight.know(record.facts for record in stored.values())
    records = [one for _, one in sorted(stored.items()) if one.facts.type in types and sight.shows(one.facts)]
    sight.follow(record.facts for record in records)
    return records


def _shown(sight: Sight, records: Sequence[vault.Sealed]) -> list[Resource]:
    return [sight.show(record.facts, vault.open_body(sight.chain.keys, record)) for record in records]


def _rules(sight: Sight) -> bytes:
    chain = sight.chain
    rules = chain.situation.policy_version, sight.verdicts.request, chain.sealed_terms
    return hashlib.sha256(msgspec.msgpack.encode(rules, order="deterministic")).digest()


def _grounds(sight: Sight) -> bytes:
    """Any write or relabelling raises the chart's revision."""
    return _rules(sight) + vault.revision(sight.chain.name).to_bytes(8)


def _news(
    sight: Sight, known: Collection[vault.Sealed], records: list[vault.Sealed], interval: Interval, through: Tie | None
) -> list[vault.Sealed]:
    passed = interval.of(sight.chain.name, sight.chain.situation.time)
    same = [record for record in records if record.facts.id not in passed.written]
    for earlier in _other_sights(sight, passed.situations):
        if through and through not in earlier.verdicts.request.ties:
            return records
        earlier.know(record.facts for record in known)
        same = [record for record in same if earlier.shows(record.facts)]
        earlier.follow(record.facts for record in same)
        bodies = ((record, vault.open_body(sight.chain.keys, record)) for record in same)
        same = [one for one, body in bodies if earlier.show(one.facts, body) == sight.show(one.facts, body)]
    old = {record.facts.id for record in same}
    return [record for record in records if record.facts.id not in old]


def _other_sights(sight: Sight, situations: Sequence[tuple[Situation, Mapping[str, bytes]]]) -> Iterator[Sight]:
    """One for each set of rules that is not today's. They are for comparing: nothing is released on them."""
    met = {_rules(sight)}
    for situation, terms in situations:
        chain = copy(sight.chain)
        chain.situation, chain.sealed_terms = situation, dict(terms)
        if (rules := _rules(earlier := Sight(chain, "read"))) not in met:
            met.add(rules)
            yield earlier


def _sealed(
    keys: Keys, export: str, grounds: bytes, shown: Sequence[Resource], write: Callable[[list[Resource]], bytes]
) -> dict[str, bytes]:
    by_type = defaultdict(list)
    for resource in shown:
        by_type[resource["resourceType"]].append(resource)
    parcels = {}
    for name, resources in by_type.items():
        versions = sorted(f"{one['id']}/{one['meta']['versionId']}" for one in resources)
        parcel = msgspec.msgpack.encode(_Parcel(grounds, versions, write(resources)))
        parcels[name] = keys.records.seal(parcel, _place(export, name))
    return parcels


def _opened(keys: Keys, export: str, name: str, sealed: bytes) -> _Parcel:
    return msgspec.msgpack.decode(keys.records.open(sealed, _place(export, name)), type=_Parcel)


def _place(export: str, name: str) -> str:
    return f"export/1/{export}/{name}"  # 1 is the parcel's format


def _ids(parcel: _Parcel) -> set[str]:
    return {version.partition("/")[0] for version in parcel.versions}
