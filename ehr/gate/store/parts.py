"""Sealed pieces of derived data: the views of a chart, and its link index.

They are sealed under the owner's record key, so they die with an erasure. One that is missing or damaged is made again.
"""

import hashlib
import threading
from collections.abc import Collection
from pathlib import Path
from typing import Any

import msgspec
from zstandard import ZstdCompressor, ZstdDecompressor

from audit import sql
from ehr.gate.store.records import RecordStore
from privacy.keys.cipher import Unreadable

HEADER = ""  # the name of the part that says what the others of its family hold
LINKS = "links"  # the family of the link index. Every other family is a view.
MOST_VIEWS = 8  # of one chart
_SELECT = "SELECT name, sealed, 0, 0 FROM ehr_part WHERE owner = %s AND family = %s AND name"
_encode = msgspec.msgpack.Encoder().encode


def _digest_of_code(*packages: str) -> str:
    files = (path for name in packages for path in sorted((Path(__file__).parents[2] / name).rglob("*")))
    return hashlib.sha256(b"".join(path.read_bytes() for path in files if path.suffix in (".py", ".toml"))).hexdigest()


# A part opens only for the code that made it, so that no fix to the redactor is undone by a view from before the fix.
_CODE = _digest_of_code("fhir", "gate", "marks", "metadata", "provisions", "redaction")


class _Zstd(threading.local):
    """Making either costs more than using it, and neither may be shared between threads."""

    def __init__(self) -> None:
        self.compressor, self.decompressor = ZstdCompressor(level=1), ZstdDecompressor()


_zstd = _Zstd()


class Parts:
    """One family of one owner. What is `put` can be read back at once, and is stored by `save`."""

    def __init__(self, store: RecordStore, family: str) -> None:
        self._store, self._family = store, family
        self._fetched: dict[str, bytes | None] = {}
        self.unsaved: dict[str, bytes] = {}

    def begin(self, names: Collection[str] = ()) -> tuple[int, int]:
        """Fetches the header and these afresh, with the chart's `revision` and `views_from` of the same moment."""
        test, arguments = sql.one_of([HEADER, *names])
        chart = "SELECT NULL, NULL, revision, views_from FROM ehr_chart WHERE id = %s"
        rows = sql.rows(f"{_SELECT} {test} UNION ALL {chart}", [*self._key, *arguments, self._store.owner])
        self._fetched = dict.fromkeys([HEADER, *names]) | {name: sealed for name, sealed, *_ in rows if sealed}
        return next(((revision, views_from) for _, sealed, revision, views_from in rows if not sealed), (0, 0))

    def fetch(self, names: Collection[str]) -> None:
        """In one statement, those that are not at hand."""
        wanted = [name for name in names if name not in self._fetched and name not in self.unsaved]
        self._fetched |= dict.fromkeys(wanted)
        self._fetched |= {name: sealed for name, sealed, *_ in sql.rows_among(_SELECT, wanted, *self._key)}

    def get(self, name: str, decoder: "msgspec.msgpack.Decoder[Any]", layout: int = 0) -> Any:
        """None if it is missing or damaged, or was put with another `layout`."""
        if name not in self._fetched and name not in self.unsaved:
            self.fetch([name])
        try:
            packed = self._store.cipher.open(
                self.unsaved.get(name) or self._fetched[name] or b"", self._place(name, layout)
            )
        except Unreadable:
            return None
        return decoder.decode(_zstd.decompressor.decompress(packed))

    def put(self, name: str, value: object, layout: int = 0) -> None:
        packed = _zstd.compressor.compress(_encode(value))
        step = max(256, 1 << len(packed).bit_length() >> 3)  # padded, so that its length says little of its content
        self.unsaved[name] = self._store.cipher.seal(packed + bytes(-len(packed) % step), self._place(name, layout))

    def save(self, seq: int) -> None:
        """Under the owner's lock, once the parts are known to be true of the chart as it is. `seq` dates them."""
        rows = [(*self._key, name, seq, sealed) for name, sealed in self.unsaved.items()]
        replacing = "ON CONFLICT (owner, family, name) DO UPDATE SET saved = excluded.saved, sealed = excluded.sealed"
        sql.insert_many("ehr_part (owner, family, name, saved, sealed)", rows, replacing)
        self.unsaved = {}

    def drop_oldest_views(self) -> None:
        """Each change of a consent or the policy can leave a view behind that nobody will ask for again."""
        views = "SELECT family FROM ehr_part WHERE owner = %s AND name = '' AND family <> %s"
        oldest = f"{views} ORDER BY saved DESC LIMIT 1000 OFFSET {MOST_VIEWS}"
        owner = self._store.owner
        sql.execute(f"DELETE FROM ehr_part WHERE owner = %s AND family IN ({oldest})", [owner, owner, LINKS])

    @property
    def _key(self) -> tuple[str, str]:
        return self._store.owner, self._family

    def _place(self, name: str, layout: int) -> str:
        return f"part/{_CODE}/{self._family}/{name}/{layout}"
