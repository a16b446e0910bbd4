"""Sorts an import by patient on disk, so that memory holds one chart at a time whatever the files' order.

All of it is sealed under a key that exists only in this process, in a file that has no name.
"""

import sqlite3
from collections.abc import Iterable
from enum import IntEnum

import msgspec

from ehr.importers.synthea import Row
from ehr.metadata.submissions import Place
from privacy.keys.cipher import Keys


class Turn(IntEnum):
    """What others refer to is stored before them."""

    DIRECTORY = 0
    PATIENTS = 1
    RECORDS = 2
    CONSENTS = 3


class Text(msgspec.Struct, array_like=True, tag=True):
    place: Place
    json: bytes
    derived: bool = False


class TableRow(msgspec.Struct, array_like=True, tag=True):
    row: Row


Item = Text | TableRow
_encode, _decode = msgspec.msgpack.Encoder().encode, msgspec.msgpack.Decoder(Item).decode


class Spool:
    def __init__(self) -> None:
        self._keys = Keys.generate("spool")
        self._database = sqlite3.connect("")
        self._database.executescript(
            "PRAGMA journal_mode = OFF; CREATE TABLE item (lot, turn, size, sealed); CREATE TABLE identity (token)"
        )
        self.size = 0

    def close(self) -> None:
        self._database.close()

    def add(self, lot: str, turn: Turn, item: Item) -> None:
        """Items of one lot come back together, in the earliest of their turns."""
        data = _encode(item)
        self.size += len(data)
        row = (self._keys.pseudonym("lot", lot)[:12], turn, len(data), self._keys.details.seal(data, ""))
        self._database.execute("INSERT INTO item VALUES (?, ?, ?, ?)", row)

    def count(self, identities: Iterable[tuple[str, str]]) -> None:
        # Python's hash is keyed anew in each process. A collision only makes a record be compared with more versions.
        self._database.executemany("INSERT INTO identity VALUES (?)", ((hash(one),) for one in identities))

    def repeated(self) -> set[int]:
        """The hashes of the identities that were counted more than once."""
        return {
            token for (token,) in self._database.execute("SELECT token FROM identity GROUP BY 1 HAVING count(*) > 1")
        }

    def lots(self) -> list[tuple[bytes, int]]:
        """Each lot, with its size."""
        self._database.execute("CREATE INDEX by_lot ON item (lot, turn, size)")
        in_turn = "SELECT lot, sum(size) FROM item GROUP BY lot ORDER BY min(turn), min(rowid)"
        return self._database.execute(in_turn).fetchall()

    def items(self, lot: bytes) -> list[Item]:
        found = self._database.execute("SELECT sealed FROM item WHERE lot = ? ORDER BY rowid", [lot])
        return [_decode(self._keys.details.open(sealed, "")) for (sealed,) in found]
