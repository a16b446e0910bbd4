"""Locking chains and appending to them.

Whoever decides must hold the locks from before reading the state until the commit. Then the order of event ids is an
order in which the events could have happened one at a time, and replaying them in it meets the same state.
"""

import zlib
from collections.abc import Collection

from django.db import connection

from audit.tlog.entry import LONGEST_EVENT, Entry, Head, leaf_hash

_STATE, _CHAIN = 0x574B01, 0x574B02  # classes of advisory lock
_MOST_CHAIN_LOCKS = 256  # PostgreSQL's lock table is small; past this, one lock on everything is taken


def lock(chains: Collection[str], *, change_organisation: bool = False) -> None:
    """Holds these chains, and the organisation's state (shared, unless it is to change), until the commit."""
    if connection.vendor != "postgresql":
        return  # SQLite's immediate transaction holds everything
    keys = sorted({zlib.crc32(chain.encode()) >> 1 for chain in chains})
    if change_organisation or len(keys) > _MOST_CHAIN_LOCKS:
        calls, keys = [f"pg_advisory_xact_lock({_STATE}, 0)"], []
    else:
        calls = [f"pg_advisory_xact_lock_shared({_STATE}, 0)"]
        calls += [f"pg_advisory_xact_lock({_CHAIN}, %s::integer)"] * len(keys)
    with connection.cursor() as cursor:
        cursor.execute("SELECT " + ", ".join(calls), keys)


def append(entry: Entry, data: bytes) -> Head:
    """Stores `data`, the serialised `entry`, and returns the chain's new head."""
    if len(data) > LONGEST_EVENT:  # the verifier would refuse it, and the log with it, for ever
        raise ValueError(f"an event has at most {LONGEST_EVENT >> 20} MiB")
    digest = leaf_hash(data)
    with connection.cursor() as cursor:
        cursor.execute(
            "INSERT INTO audit_event (chain, seq, time, act, outcome, actor, role, purpose, engine, hash, data)"
            " VALUES (%s, %s, %s, %s, %s, %s, %s, %s, %s, %s, %s)",
            [
                entry.chain, entry.seq, entry.time, entry.act, entry.outcome, entry.actor, entry.role, entry.purpose,
                entry.v, digest, data,
            ],
        )  # fmt: skip
    return Head(entry.seq + 1, digest.hex(), entry.time)
