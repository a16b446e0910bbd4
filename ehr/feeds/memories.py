"""Keeps what is remembered of earlier messages, sealed under the key of the chart that they were about.

It is read with no lock held. A write therefore checks that what it replaces is still what was read.
"""

from collections.abc import Iterable, Mapping
from itertools import chain
from typing import NamedTuple

from audit import sql
from ehr.gate.store import blind_index
from policies.ledger import Chain
from privacy.keys import masters
from privacy.keys.cipher import Keys
from privacy.models import DataKey

_READ = """SELECT r.token, r.version, r.sealed, r.owner, k.wrapped, k.master
    FROM feeds_remembered r JOIN privacy_datakey k ON k.owner = r.owner WHERE r.token"""
_REPLACING = """ON CONFLICT (token) DO UPDATE
    SET owner = excluded.owner, version = excluded.version, sealed = excluded.sealed
    WHERE feeds_remembered.version = excluded.version - 1"""
_AT_ONCE = 200
_PADDING = 256  # or the length would say how many results or diagnoses are listed


class ConcurrentUpdate(Exception):
    """Another transaction has written what this one read. This one must roll back and begin again."""


class _Read(NamedTuple):
    token: bytes
    version: int
    content: bytes


class Memories:
    """Reads and writes the memories of one message."""

    def __init__(self) -> None:
        self._read: dict[str, _Read] = {}
        self._keys: dict[str, Keys] = {}

    def fetch(self, names: Iterable[str]) -> None:
        """Reads those of the names that have not been read yet, in one statement."""
        wanted = {blind_index.token(f"remembered\0{name}"): name for name in names if name not in self._read}
        self._read |= {name: _Read(token, 0, b"") for token, name in wanted.items()}
        for stored, version, sealed, owner, wrapped, master in sql.rows_among(_READ, wanted):
            if owner not in self._keys:
                self._keys[owner] = masters.unwrap(owner, bytes(wrapped), master)
            token = bytes(stored)
            content = self._keys[owner].details.open(bytes(sealed), _place(token, version)).rstrip(b" ")
            self._read[wanted[token]] = _Read(token, version, content)

    def read(self, name: str) -> bytes:
        """Returns no bytes if nothing is stored under the name."""
        self.fetch([name])
        return self._read[name].content

    def write(self, entries: Mapping[str, tuple[str, bytes]], chains: Mapping[str, Chain]) -> None:
        """Each entry is the chart and the JSON for a name that has been read. Raises `ConcurrentUpdate`."""
        rows = []
        for name, (owner, content) in entries.items():
            token, version, earlier = self._read[name]
            if content != (earlier or b"{}"):
                keys = chains[owner].keys if owner in chains else _keys_of(owner)
                padded = content + b" " * (-len(content) % _PADDING)
                rows.append((token, owner, version + 1, keys.details.seal(padded, _place(token, version + 1))))
        for some in sql.chunks(sorted(rows), _AT_ONCE):  # in one order, so that two writers can't deadlock
            values = ", ".join(["(%s, %s, %s, %s)"] * len(some))
            insert = f"INSERT INTO feeds_remembered (token, owner, version, sealed) VALUES {values} {_REPLACING}"
            if sql.execute(insert, [*chain(*some)]) != len(some):
                raise ConcurrentUpdate


def _keys_of(owner: str) -> Keys:
    """For a chart that the transaction has not locked. Locking its key keeps an erasure from passing these rows."""
    if (key := DataKey.objects.select_for_update().filter(owner=owner).first()) is None:
        raise ConcurrentUpdate
    return key.unwrap()


def _place(token: bytes, version: int) -> str:
    return f"remembered/{token.hex()}/{version}"
