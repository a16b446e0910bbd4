"""Locking chains and appending to them.

An event is appended under the locks, and only if the state that it was decided on is still the state. Then the order of
event ids is an order in which the events could have happened one at a time, and a replay in it meets the same state.
"""

import zlib
from collections.abc import Collection

from django.db import connection

from audit import sql
from audit.tlog.entry import LONGEST_EVENT, ORGANISATION, Entry, Head, leaf_hash

_STATE, _CHAIN = 0x574B01, 0x574B02  # classes of advisory lock
_MOST_CHAIN_LOCKS = 256  # PostgreSQL's lock table is small; past this, one lock on everything is taken
_INSERT = "INSERT INTO audit_event (chain, seq, time, act, outcome, actor, role, purpose, engine, hash, data)"
_VALUES = ", ".join(["%s"] * 11)
# Not max(), for which PostgreSQL reads the whole chain if its statistics say that the chain is short.
NEXT_ORGANISATION_SEQ = (
    f"coalesce((SELECT seq + 1 FROM audit_event WHERE chain = '{ORGANISATION}' ORDER BY seq DESC LIMIT 1), 0)"
)


def lock(chains: Collection[str], *, change_organisation: bool = False) -> None:
    """Holds these chains, and the organisation's state (shared, unless it is to change), until the commit."""
    if connection.vendor != "postgresql":
        return  # SQLite's immediate transaction holds everything
    keys = sorted(set(map(_lock_key, chains)))
    if change_organisation or len(keys) > _MOST_CHAIN_LOCKS:
        calls, keys = [f"pg_advisory_xact_lock({_STATE}, 0)"], []
    else:
        calls = [f"pg_advisory_xact_lock_shared({_STATE}, 0)"]
        calls += [f"pg_advisory_xact_lock({_CHAIN}, %s::integer)"] * len(keys)
    with connection.cursor() as cursor:
        cursor.execute("SELECT " + ", ".join(calls), keys)


def append(entry: Entry, data: bytes) -> Head:
    """Stores `data`, the serialised `entry`, and returns the chain's new head. The caller holds the locks."""
    row, head = _row(entry, data)
    sql.execute(f"{_INSERT} VALUES ({_VALUES})", row)
    return head


def append_if_next(entry: Entry, data: bytes, organisation_seq: int) -> Head | None:
    """Takes the locks, appends and commits, in one statement, for a decision that was made with no lock held.

    It stores nothing, and returns None, unless the entry is still its chain's next and `organisation_seq` is still the
    organisation's. Every change is an event in one of the two, so the decision then still holds.
    """
    row, head = _row(entry, data)
    insert = f"{_INSERT} SELECT {_VALUES} WHERE"
    if connection.vendor == "postgresql":
        # A function, because a statement's own snapshot is older than the locks that it waits for.
        insert += f" audit_lock_chain({_STATE}, {_CHAIN}, %s) = %s ON CONFLICT (chain, seq) DO NOTHING RETURNING seq"
        return head if sql.rows(insert, [*row, _lock_key(entry.chain), organisation_seq]) else None
    insert += f" {NEXT_ORGANISATION_SEQ} = %s AND NOT EXISTS (SELECT 1 FROM audit_event WHERE chain = %s AND seq = %s)"
    return head if sql.execute(insert, [*row, organisation_seq, entry.chain, entry.seq]) else None


def _row(entry: Entry, data: bytes) -> tuple[list[object], Head]:
    if len(data) > LONGEST_EVENT:  # the verifier would refuse it, and the log with it, for ever
        raise ValueError(f"an event has at most {LONGEST_EVENT >> 20} MiB")
    digest = leaf_hash(data)
    columns = entry.chain, entry.seq, entry.time, entry.act, entry.outcome, entry.actor, entry.role, entry.purpose
    return [*columns, entry.v, digest, data], Head(entry.seq + 1, digest.hex(), entry.time)


def _lock_key(chain: str) -> int:
    return zlib.crc32(chain.encode()) >> 1
