"""One piece of a view's index: the ids of some visible records, with a cell for each of them in each column."""

from collections.abc import Collection, Mapping, Sequence
from functools import cache
from typing import Any

import msgspec

from ehr.fhir.search import Position, Query
from ehr.metadata.columns import columns_of

Row = Mapping[str, Any]  # a cell for each column


class Shard(msgspec.Struct, array_like=True):
    """A column is kept as its distinct cells and, for each id, the number of its cell. It is decoded only if needed."""

    type: str
    ids: list[str] = []  # in order
    columns: dict[str, msgspec.Raw] = {}

    def cells(self, column: str) -> list[Any]:
        """One for each id."""
        distinct, numbers = self._decoded(column)
        return [distinct[number] for number in numbers]

    def changed(self, columns: Collection[str], dropped: Collection[str], added: Mapping[str, Row]) -> "Shard":
        """With these columns. Unless it has them all already, each of its ids must be among the dropped."""
        ids = sorted({*self.ids}.difference(dropped).union(added))
        shard = Shard(self.type, ids, {})
        for column in columns:
            cells = dict(zip(self.ids, self.cells(column), strict=True)) if column in self.columns else {}
            cells |= {id_: row[column] for id_, row in added.items()}
            distinct: dict[Any, int] = {}
            numbers = [distinct.setdefault(cells[id_], len(distinct)) for id_ in ids]
            shard.columns[column] = msgspec.Raw(msgspec.msgpack.encode((list(distinct), numbers)))
        return shard

    def matching(self, query: Query) -> list[Position]:
        """In order of id."""
        rows: Sequence[int] = range(len(self.ids))
        # A short column has few distinct cells, so it narrows the field cheaply.
        for column, holds in sorted(query.conditions, key=lambda one: len(self.columns[one.column])) if rows else ():
            distinct, numbers = self._decoded(column) if rows else ([], [])
            if len(distinct) < len(rows):
                passed = list(map(holds, distinct))
                rows = [row for row in rows if passed[numbers[row]]]
            else:
                rows = [row for row in rows if holds(distinct[numbers[row]])]
        if not rows:
            return []
        orders = [(order.value_of, *self._decoded(order.column)) for order in query.order]
        values = [[value_of(distinct[numbers[row]]) for row in rows] for value_of, distinct, numbers in orders]
        return [Position(self.type, self.ids[row], tuple(own)) for row, *own in zip(rows, *values, strict=True)]

    def _decoded(self, column: str) -> tuple[list[Any], list[int]]:
        if not self.ids:
            return [], []
        return _decoder(columns_of(self.type)[column].cell_type).decode(self.columns[column])


@cache
def _decoder(cell_type: Any) -> "msgspec.msgpack.Decoder[tuple[list[Any], list[int]]]":
    return msgspec.msgpack.Decoder(tuple[list[cell_type], list[int]])
