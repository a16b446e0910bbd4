"""A chart for a presenter, from records in memory. Its cells come from the real columns, and nothing is withheld."""

from datetime import UTC, date

from ehr.fhir.types import KINDS_OF
from ehr.metadata.columns import ENCOUNTERS, columns_of
from wardkey.portal.present.chart import Chart

TODAY = date(2026, 1, 15)


class _InMemory:
    def __init__(self, resources):
        self.resources = {(one["resourceType"], one["id"]): one for one in resources}
        self.types = {name for name, _ in self.resources}

    def rows(self, types, *columns, encounter=""):
        for (name, id_), resource in self.resources.items():
            if name in types:
                made_in, *cells = (columns_of(name)[one].cell_of(resource, UTC) for one in (ENCOUNTERS, *columns))
                if encounter in made_in:
                    yield name, id_, *cells

    def open(self, wanted):
        return [self.resources[one] for one in wanted if one in self.resources]


def chart_of(resources, readable=KINDS_OF):
    return Chart((), readable=readable, today=TODAY, lazy=_InMemory(resources))
