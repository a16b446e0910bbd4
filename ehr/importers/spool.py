"""Sorts an import by patient on disk, so that memory holds one chart at a time whatever the files' order.

All of it is sealed under a key that exists only in this process, in a file that has no name.
"""

import sqlite3
from collections.abc import Iterable
from enum import IntEnum

import msgspec

from ehr.fhir.codec import decode, encode
from ehr.importers.entries import ImportEntry
from ehr.importers.synthea import Row
from ehr.metadata.submissions import Place
from privacy.keys.cipher import Keys


class Priority(IntEnum):
    """The order in which groups are stored, so that a record comes after those that it refers to."""

    DIRECTORY = 0
    PATIENTS = 1
    RECORDS = 2
    CONSENTS = 3
    UNOWNED = 4  # what names no patient, and takes the one of a stored record
    DELETIONS = 5


class Parsed(msgspec.Struct, array_like=True, tag=True):
    """The entries of one document, each with its resource as JSON."""

    encoded: list[tuple[bytes, str, str, str, Place, str, str]]
    is_bundle: bool = False
    derived: bool = False

    @classmethod
    def of(cls, entries: Iterable[ImportEntry], *, is_bundle: bool = False, derived: bool = False) -> "Parsed":
        return cls([(encode(one.resource), *one[1:]) for one in entries], is_bundle, derived)

    def entries(self) -> list[ImportEntry]:
        return [ImportEntry(decode(one[0]), *one[1:]) for one in self.encoded]


class TableRow(msgspec.Struct, array_like=True, tag=True):
    row: Row


Item = Parsed | TableRow
_encode, _decode = msgspec.msgpack.Encoder().encode, msgspec.msgpack.Decoder(Item).decode


class Spool:
    def __init__(self) -> None:
        self._keys = Keys.generate("spool")
        self._database = sqlite3.connect("")
        self._database.execute("PRAGMA journal_mode = OFF")
        self._database.execute("CREATE TABLE item (label, priority, size, sealed)")
        self._database.execute("CREATE TABLE identity (token)")
        self.size = 0

    def close(self) -> None:
        self._database.close()

    def add(self, group: str, priority: Priority, item: Item) -> None:
        """Items of one group are returned together. A group takes the earliest priority among its items."""
        data = _encode(item)
        self.size += len(data)
        row = (self._keys.pseudonym("group", group)[:12], priority, len(data), self._keys.details.seal(data, ""))
        self._database.execute("INSERT INTO item VALUES (?, ?, ?, ?)", row)
        if isinstance(item, Parsed):
            # Python keys its hash anew in each process. After a collision a record is only compared with more versions.
            tokens = [(hash((name, key)),) for _, name, key, *_ in item.encoded]
            self._database.executemany("INSERT INTO identity VALUES (?)", tokens)

    def repeated(self) -> set[int]:
        """The hashes of each (type, key) that was added more than once."""
        rows = self._database.execute("SELECT token FROM identity GROUP BY 1 HAVING count(*) > 1")
        return {token for (token,) in rows}

    def groups(self) -> list[tuple[bytes, int]]:
        """Returns each group with its size, in the order in which they are to be stored."""
        self._database.execute("CREATE INDEX by_label ON item (label, priority, size)")
        in_order = "SELECT label, sum(size) FROM item GROUP BY label ORDER BY min(priority), min(rowid)"
        return self._database.execute(in_order).fetchall()

    def items(self, group: bytes) -> list[Item]:
        found = self._database.execute("SELECT sealed FROM item WHERE label = ? ORDER BY rowid", [group])
        return [_decode(self._keys.details.open(sealed, "")) for (sealed,) in found]
