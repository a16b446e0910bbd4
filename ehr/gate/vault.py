"""Sealing, storing and opening records. It decides nothing: its callers are the gate's, and have asked first."""

import secrets
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple, TypeVar

from django.db import connection
from psycopg.pq import Format

from audit.tlog.entry import ORGANISATION
from ehr.metadata import records as facts_format
from ehr.metadata.records import RecordMetadata
from privacy.keys.cipher import Keys

_T = TypeVar("_T")
MOST_IDS = 2000  # in one statement

_FACTS = "SELECT r.id, r.version, r.facts, NULL FROM ehr_record r WHERE "
_JOINED = "ehr_record r LEFT JOIN ehr_body b ON b.record = r.id AND b.version = r.version AND b.batch = r.batch"
_WITH_BODIES = f"SELECT r.id, r.version, r.facts, b.sealed FROM {_JOINED} WHERE "
_BODIES = f"SELECT r.id, b.sealed FROM {_JOINED} WHERE "


class Sealed(NamedTuple):
    """A record's facts, opened, with its latest content still sealed, if that was asked for."""

    metadata: RecordMetadata
    body: bytes | None


class NewBody(NamedTuple):
    record: str
    version: int
    batch: int
    sealed: bytes


def new_patient_id() -> str:
    """Random, so that nothing leads from a person to their chain once their key is gone."""
    return secrets.token_hex(8)


def record_id(keys: Keys, source: str, name: str, key: str) -> str:
    """Begins with its owner's id. Two patients' records never share one, whatever ids their source gave them."""
    return f"{keys.owner}-{keys.pseudonym('record', chr(0).join((source, name, key)))[:8].hex()}"


def owner_of(record: str) -> str:
    return record.partition("-")[0]


def in_directory(record: str) -> bool:
    return owner_of(record) == ORGANISATION


def chunks(items: Iterable[_T], size: int = MOST_IDS) -> Iterator[list[_T]]:
    remaining = iter(items)
    while chunk := list(islice(remaining, size)):
        yield chunk


def rows_among(sql: str, values: Collection[Any], *before: Any) -> list[tuple[Any, ...]]:
    """`sql` ends in the column that must have one of the values. With an array, PostgreSQL keeps one plan."""
    if connection.vendor == "postgresql":
        return rows(f"{sql} = ANY(%s)", [*before, list(values)])
    return rows(f"{sql} IN ({', '.join(['%s'] * len(values))})", [*before, *values])


def rows(sql: str, arguments: Sequence[Any]) -> list[tuple[Any, ...]]:
    with connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            cursor.cursor.format = Format.BINARY  # or ciphertext travels as hexadecimal text
        cursor.execute(sql, arguments)
        found: list[tuple[Any, ...]] = cursor.fetchall()
    return found


def execute_many(sql: str, arguments: Sequence[Sequence[Any]]) -> None:
    if arguments:
        with connection.cursor() as cursor:
            cursor.executemany(sql, arguments)


def _opened(keys: Keys, found: Iterable[tuple[Any, ...]]) -> dict[str, Sealed]:
    unseal, decode = keys.records.open, facts_format.decode
    return {
        id_: Sealed(decode(unseal(metadata, f"{id_}/{version}/facts")), body) for id_, version, metadata, body in found
    }


def by_type(keys: Keys, types: Collection[str] | None, *, bodies: bool = False) -> dict[str, Sealed]:
    """The owner's records of those types, or of all."""
    sql = (_WITH_BODIES if bodies else _FACTS) + "r.owner = %s"
    return _opened(
        keys, rows(sql, [keys.owner]) if types is None else rows_among(f"{sql} AND r.type", types, keys.owner)
    )


def by_id(keys: Keys, ids: Iterable[str], *, bodies: bool = False) -> dict[str, Sealed]:
    """Those of the ids that are the owner's records."""
    found: dict[str, Sealed] = {}
    for chunk in chunks(id_ for id_ in ids if owner_of(id_) == keys.owner and id_.isprintable()):
        found |= _opened(keys, rows_among(f"{_WITH_BODIES if bodies else _FACTS}r.id", chunk))
    return found


def with_bodies(records: Sequence[Sealed]) -> list[Sealed]:
    """For facts that were fetched without them in this transaction."""
    bodies: dict[str, bytes] = {}
    for chunk in chunks(record.metadata.id for record in records):
        bodies |= dict(rows_among(f"{_BODIES}r.id", chunk))
    return [Sealed(record.metadata, bodies.get(record.metadata.id)) for record in records]


def identities(keys: Collection[Keys]) -> dict[str, Sealed]:
    """The Patient record of each of these owners."""
    owners = {one.owner: one for one in keys}
    found: dict[str, Sealed] = {}
    for chunk in chunks(owners):
        for row in rows_among(f"{_WITH_BODIES}r.id", chunk):
            found |= _opened(owners[row[0]], [row])
    return found


def whole_chart(keys: Keys) -> dict[str, RecordMetadata]:
    return {id_: record.metadata for id_, record in by_type(keys, None).items()}


def open_body(keys: Keys, record: Sealed) -> bytes:
    return keys.records.open(record.body or b"", f"{record.metadata.id}/{record.metadata.version}")


def open_version(keys: Keys, metadata: RecordMetadata, version: int) -> bytes:
    found = rows(
        "SELECT sealed FROM ehr_body WHERE record = %s AND version = %s AND batch = %s",
        [metadata.id, version, metadata.versions[version - 1].batch],
    )
    return keys.records.open(found[0][0] if found else b"", f"{metadata.id}/{version}")


def seal_body(keys: Keys, metadata: RecordMetadata, body: bytes) -> NewBody:
    sealed = keys.records.seal(body, f"{metadata.id}/{metadata.version}")
    return NewBody(metadata.id, metadata.version, metadata.versions[-1].batch, sealed)


def store_bodies(bodies: Sequence[NewBody]) -> None:
    execute_many("INSERT INTO ehr_body (record, version, batch, sealed) VALUES (%s, %s, %s, %s)", bodies)


class NewMetadata(NamedTuple):
    row: tuple[str, str, str, int, int, bytes]
    logged: tuple[str, int, str]  # as in `RecordsWritten`


def commitment(keys: Keys, metadata: RecordMetadata, encoded: bytes) -> str:
    """The facts hold the labels and every version's digest, so this binds the whole record."""
    return keys.commitment(f"{metadata.id}/{metadata.version}", encoded)


def seal_metadata(keys: Keys, metadata: RecordMetadata) -> NewMetadata:
    encoded = facts_format.encode(metadata)
    sealed = keys.records.seal(encoded, f"{metadata.id}/{metadata.version}/facts")
    return NewMetadata(
        (metadata.id, keys.owner, metadata.type, metadata.version, metadata.versions[-1].batch, sealed),
        (metadata.id, metadata.version, commitment(keys, metadata, encoded)),
    )


def store_metadata(changed: Sequence[NewMetadata]) -> None:
    execute_many(
        "INSERT INTO ehr_record (id, owner, type, version, batch, facts) VALUES (%s, %s, %s, %s, %s, %s)"
        " ON CONFLICT (id) DO UPDATE SET version = excluded.version, batch = excluded.batch, facts = excluded.facts",
        [one.row for one in changed],
    )


def revision(owner: str) -> int:
    """0 for a chart that has had no write."""
    return next((number for (number,) in rows("SELECT revision FROM ehr_chart WHERE id = %s", [owner])), 0)


def advance(owner: str, revision: int, origin: bytes) -> bool:
    """Moves a chart on from `revision`. False if another write has done so, or has opened a chart of that origin."""
    with connection.cursor() as cursor:
        if revision:
            cursor.execute(
                "UPDATE ehr_chart SET revision = revision + 1 WHERE id = %s AND revision = %s", [owner, revision]
            )
        else:
            cursor.execute(
                "INSERT INTO ehr_chart (id, origin, revision) VALUES (%s, %s, 1) ON CONFLICT DO NOTHING",
                [owner, origin],
            )
        return bool(cursor.rowcount)


def patients_after(last: str, count: int) -> list[str]:
    sql = "SELECT id FROM ehr_chart WHERE id > %s AND id <> %s ORDER BY id LIMIT %s"
    return [id_ for (id_,) in rows(sql, [last, ORGANISATION, count])]
