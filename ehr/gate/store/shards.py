"""One piece of a view's index: the ids of some visible records, with a cell for each of them in each column."""

from collections.abc import Collection, Mapping, Sequence
from functools import cache, cached_property
from itertools import compress
from typing import Any

import msgspec
from msgspec import Raw
from msgspec.msgpack import Decoder, encode

from ehr.fhir.search import Position, Query
from ehr.metadata.columns import columns_of

Row = Mapping[str, Any]  # a cell for each column


class Shard(msgspec.Struct, array_like=True, dict=True):
    """Laid out so that a search decodes little more than it finds.

    A column is kept as its distinct cells and, for each id, the number of its cell.
    """

    type: str
    size: int = 0
    joined_ids: str = ""  # in order, and all of one length
    columns: dict[str, Raw] = {}

    @cached_property
    def ids(self) -> list[str]:
        return self.joined_ids.split()

    def cells(self, column: str, rows: Sequence[int] | None = None) -> list[Any]:
        """One for each id, or for each of these rows."""
        if rows is None or 4 * len(rows) > self.size:
            distinct, numbers = self._column(column)
            return [distinct[numbers[row]] for row in rows] if rows is not None else [distinct[n] for n in numbers]
        encoded, numbers = _decoders(Raw)[1].decode(self.columns[column])
        decode = _decoders(columns_of(self.type)[column].cell_type)[0].decode
        return [decode(encoded[numbers[row]]) for row in rows]

    def changed(self, columns: Collection[str], dropped: Collection[str], added: Mapping[str, Row]) -> "Shard":
        """With these columns. Unless it has them all already, each of its ids must be among the dropped."""
        ids = sorted({*self.ids}.difference(dropped).union(added))
        shard = Shard(self.type, len(ids), "".join(f"{id_} " for id_ in ids), {})
        for column in columns:
            cells = dict(zip(self.ids, self.cells(column), strict=True)) if column in self.columns else {}
            cells |= {id_: row[column] for id_, row in added.items()}
            distinct: dict[Any, int] = {}
            numbers = [distinct.setdefault(cells[id_], len(distinct)) for id_ in ids]
            shard.columns[column] = Raw(encode((list(distinct), numbers)))
        return shard

    def matching(self, query: Query) -> list[Position]:
        """In order of id."""
        if not self.size:
            return []
        rows: Sequence[int] = range(self.size)
        # A short column has few distinct cells, so it narrows the field cheaply.
        for column, holds in sorted(query.conditions, key=lambda one: len(self.columns[one.column])):
            if len(rows) == self.size:
                distinct, numbers = self._column(column)
                rows = list(compress(rows, map(list(map(holds, distinct)).__getitem__, numbers)))
            elif rows:
                rows = list(compress(rows, map(holds, self.cells(column, rows))))
        values = [list(map(order.value_of, self.cells(order.column, rows))) for order in query.order] if rows else []
        width = len(self.joined_ids) // self.size
        ids = (self.joined_ids[row * width : (row + 1) * width - 1] for row in rows)
        return [Position(self.type, found[0], found[1:]) for found in zip(ids, *values, strict=True)]

    def _column(self, column: str) -> tuple[list[Any], list[int]]:
        decoder = _decoders(columns_of(self.type)[column].cell_type)[1]
        return decoder.decode(self.columns[column]) if self.size else ([], [])


@cache
def _decoders(cell_type: Any) -> "tuple[Decoder[Any], Decoder[tuple[list[Any], list[int]]]]":
    """For one cell, and for a column."""
    return Decoder(cell_type), Decoder(tuple[list[cell_type], list[int]])
