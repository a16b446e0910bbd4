"""Finds the records of a delivery that were first stored under another source.

HL7 messages are stored under the source that opened their patient's chart. After a merge or a move between the charts
of two sources, a message can update or cite a record of the other one. Its id is the same in both.
"""

from collections.abc import Collection, Iterator, Sequence

from audit.tlog.entry import ORGANISATION
from ehr.fhir.references import references_in, target_of
from ehr.fhir.types import CHART_TYPES
from ehr.gate import source_lookups
from ehr.importers.operations import Put

Name = tuple[str, str]  # a type, and an id in the source


class SharedIds:
    """With no `others`, it takes no statement and finds nothing."""

    def __init__(self, source: str, others: Collection[str], puts: Sequence[Put]) -> None:
        self._source = source
        self._holders: dict[Name, dict[str, str]] = {}  # for each record: the other source, by chart
        for other in sorted({*others} - {source}):
            names = {name for put in puts for name in ((put.type, put.key), *dict(_cited(put)).values())}
            for name, charts in source_lookups.holders(other, {one for one in names if one[0] != "Patient"}).items():
                self._holders.setdefault(name, {}).update(dict.fromkeys(charts, other))

    def holders(self, name: Name) -> list[str]:
        """The charts that hold this record under another source."""
        return sorted(self._holders.get(name, ()))

    def source_of(self, name: Name, chart: str) -> str:
        """The source under which that chart holds the record, or will hold it."""
        return self._holders.get(name, {}).get(chart, self._source)

    def meanings(self, put: Put, chart: str) -> dict[str, str]:
        """A reference is resolved within its record's source. Each that leads out of it gets Wardkey's own id."""
        if not self._holders:
            return {}
        own, found = self.source_of((put.type, put.key), chart), {}
        for reference, name in _cited(put):
            if (source := self.source_of(name, chart)) != own:
                owner = chart if name[0] in CHART_TYPES else ORGANISATION
                id_ = chart if name[0] == "Patient" else source_lookups.id_of(owner, source, *name)
                found[reference] = f"{name[0]}/{id_}"
        return found


def _cited(put: Put) -> Iterator[tuple[str, Name]]:
    targets = ((reference, target_of(reference)) for _, reference in references_in(put.resource))
    return ((reference, (target.type, target.id)) for reference, target in targets if target.id)
