"""Reading only what a page shows. A presenter sorts and counts by the view's columns, and opens the rows that it picks."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from typing import Any, TypeVar

from ehr.fhir.codec import Resource
from ehr.fhir.search import Position
from ehr.fhir.types import kinds_of
from ehr.gate.queries.records import Release
from ehr.gate.reader import ChartReader
from ehr.gate.reading import Asked, ChartQuery
from ehr.gate.rendering import ReleasedRecord
from ehr.metadata.columns import REFERENCES

_T = TypeVar("_T")


class LazyChart:
    """The records of some types that the reader may see. Any other is in no answer, as if it did not exist."""

    def __init__(self, chart: ChartReader, types: Collection[str] | None) -> None:
        self._chart, self._listed = chart, set[str]()
        self.readable = frozenset(chart.readable())
        self.types = frozenset(chart.readable(types))
        self.opened: dict[str, ReleasedRecord] = {}

    def rows(self, types: Collection[str], *columns: str) -> list[tuple[Any, ...]]:
        """For each record its type, its id and its cell in each of these `ehr.metadata.columns`. None is opened."""
        view, names = self._chart.view, sorted(self.types.intersection(types))
        view.prepare(names, columns)
        self._listed.update(names)
        rows: list[tuple[Any, ...]] = []
        for name in names:
            for shard in view.shards(name):
                rows += zip([name] * len(shard.ids), shard.ids, *map(shard.cells, columns), strict=True)
        return rows

    def citing(self, name: str, id_: str) -> list[tuple[str, str]]:
        """The type and id of each record that refers to this one."""
        return [row[:2] for row in self.rows(self.types, REFERENCES) if f"{name}/{id_}" in row[2]]

    def open(self, wanted: Iterable[tuple[str, str]]) -> list[Resource]:
        """By type and id. What is missing or withheld is left out."""
        wanted = [(name, id_) for name, id_ in wanted if name in self.types]
        closed = {id_: name for name, id_ in wanted if id_ not in self.opened}
        listed = [
            Position(name, id_)
            for id_, name in closed.items()
            if name in self._listed and self._chart.view.has(name, id_)
        ]
        others = [id_ for id_, name in closed.items() if name not in self._listed]
        records = self._chart.open_listed(listed) if listed else []
        records += self._chart.open(others, types=self.types) if others else []
        self.opened |= {record.id: record for record in records}
        return [one.resource for name, id_ in wanted if (one := self.opened.get(id_)) and one.type == name]


@dataclass
class Browse(ChartQuery[tuple[Release, _T]]):
    """What `present` makes of a chart, and the records that it opened, under one event.

    Which rows a page opens depends on those that it has seen, so this query alone holds a function. It may run twice,
    so it must have no other effect, and must not keep the chart.
    """

    patient: str
    types: Collection[str] | None
    present: Callable[[LazyChart], _T]

    @property
    def asked(self) -> Asked:
        details = {"types": None if self.types is None else sorted(self.types)}
        return Asked(self.patient, "search", kinds_of(self.types), details)

    def answer(self, chart: ChartReader) -> tuple[Release, _T]:
        presented = self.present(lazy := LazyChart(chart, self.types))
        return Release.of(chart, [record for _, record in sorted(lazy.opened.items())]), presented
