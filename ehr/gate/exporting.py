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
from ehr.gate.access import ChartAccess
from ehr.gate.directory import read_directory
from ehr.gate.reading import admitted_to_read
from ehr.gate.release import kinds_of, log_release, must_be_told
from policies import ledger
from policies.actors import Actor
from policies.engine.context import DecisionContext
from policies.engine.terms import Tie
from policies.ledger.interval import Interval
from privacy.keys.cipher import Keys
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
        access = admitted_to_read(chains[patient], "search", kinds, details)
        keys, grounds = access.chain.keys, _grounds(access)
        stored = vault.by_type(keys, {*types, "Patient"}, bodies=True)
        records = _visible(access, stored, types)
        if interval:
            records = _news(access, stored.values(), records, interval, through)
        log_release(access, "search", kinds, details, (record.metadata for record in records))
    shown, event = _shown(access, records), access.chain.head.seq - 1
    return Packed(_sealed(keys, export, grounds, shown, lambda some: write(some, patient, event)), must_be_told(access))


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
        access = admitted_to_read(chains[owner], "search", kinds, details)
        parcel = _opened(access.chain.keys, export, name, sealed)
        if parcel.grounds == _grounds(access):
            versions = " ".join(parcel.versions).encode()
            access.chain.record("search", details=details, kinds=kinds, verdicts=access.verdicts, released=versions)
            return parcel.content
        records = _visible(access, vault.by_id(access.chain.keys, {owner, *_ids(parcel)}, bodies=True), [name])
        log_release(access, "search", kinds, details, (record.metadata for record in records))
    return write(_shown(access, records), owner, access.chain.head.seq - 1)


def _details(export: str, types: Collection[str]) -> dict[str, object]:
    return {"types": None if CHART_TYPES.issubset(types) else sorted(types), "export": export}


def _visible(access: ChartAccess, stored: Mapping[str, vault.Sealed], types: Collection[str]) -> list[vault.Sealed]:
    access.know(record.metadata for record in stored.values())
    records = [one for _, one in sorted(stored.items()) if one.metadata.type in types and access.shows(one.metadata)]
    access.follow(record.metadata for record in records)
    return records


def _shown(access: ChartAccess, records: Sequence[vault.Sealed]) -> list[Resource]:
    return [access.show(record.metadata, vault.open_body(access.chain.keys, record)) for record in records]


def _rules(access: ChartAccess) -> bytes:
    chain = access.chain
    rules = chain.context.policy_version, access.verdicts.request, chain.sealed_terms
    return hashlib.sha256(msgspec.msgpack.encode(rules, order="deterministic")).digest()


def _grounds(access: ChartAccess) -> bytes:
    """Any write or relabelling raises the chart's revision."""
    return _rules(access) + vault.revision(access.chain.name).to_bytes(8)


def _news(
    access: ChartAccess,
    known: Collection[vault.Sealed],
    records: list[vault.Sealed],
    interval: Interval,
    through: Tie | None,
) -> list[vault.Sealed]:
    passed = interval.of(access.chain.name, access.chain.context.time)
    same = [record for record in records if record.metadata.id not in passed.written]
    for earlier in _other_sights(access, passed.contexts):
        if through and through not in earlier.verdicts.request.ties:
            return records
        earlier.know(record.metadata for record in known)
        same = [record for record in same if earlier.shows(record.metadata)]
        earlier.follow(record.metadata for record in same)
        bodies = ((record, vault.open_body(access.chain.keys, record)) for record in same)
        same = [one for one, body in bodies if earlier.show(one.metadata, body) == access.show(one.metadata, body)]
    old = {record.metadata.id for record in same}
    return [record for record in records if record.metadata.id not in old]


def _other_sights(
    access: ChartAccess, contexts: Sequence[tuple[DecisionContext, Mapping[str, bytes]]]
) -> Iterator[ChartAccess]:
    """One for each set of rules that is not today's. They are for comparing: nothing is released on them."""
    met = {_rules(access)}
    for context, terms in contexts:
        chain = copy(access.chain)
        chain.context, chain.sealed_terms = context, dict(terms)
        if (rules := _rules(earlier := ChartAccess(chain, "read"))) not in met:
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
