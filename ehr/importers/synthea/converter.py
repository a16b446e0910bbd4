"""Turns checked rows into FHIR R4 resources, shaped like those of Synthea's own FHIR export."""

from collections.abc import Callable, Iterator, Sequence

from ehr.fhir.codec import Resource
from ehr.importers.report import Remark
from ehr.importers.synthea import clinical, people, results
from ehr.importers.synthea.bills import bills
from ehr.importers.synthea.chart import Chart, Directory
from ehr.importers.synthea.claims import claim_and_explanation
from ehr.importers.synthea.elements import pruned
from ehr.importers.synthea.identity import identified
from ehr.importers.synthea.rows import Converted, Row

_ONE_TO_ONE: dict[str, Callable[[Row, Chart], Resource]] = {
    "patients": people.patient,
    "encounters": clinical.encounter,
    "conditions": clinical.condition,
    "allergies": clinical.allergy,
    "careplans": clinical.care_plan,
    "medications": clinical.medication,
    "procedures": clinical.procedure,
    "immunizations": clinical.immunization,
    "devices": clinical.device,
    "supplies": clinical.supply,
}


def _converted(id_: str, row: Row, resource: Resource) -> Converted:
    return Converted(pruned({"resourceType": resource["resourceType"], "id": id_} | resource), row.file, row.line)


def _clash(row: Row, line: int) -> Remark:
    return Remark(row.file, row.line, f"ID is also that of line {line}, which says something else")


class Converter:
    """One import's conversion. Give it every directory row first, then each patient's rows."""

    def __init__(self) -> None:
        self._directory = Directory()
        self._listed: dict[tuple[str, str], Row] = {}

    def add_directory(self, row: Row) -> Converted | Remark:
        """Convert an organisation, provider or payer, and remember its name for references to it."""
        if row.patient is not None:
            raise ValueError(f"a row of {row.table} belongs to a chart")
        id_ = row.cells["ID"]
        first = self._listed.setdefault((row.file, id_), row)
        if first.cells != row.cells:
            return _clash(row, first.line)
        if row.table == "providers":
            self._directory.practitioners[id_] = row.cells["NAME"]
            return _converted(id_, row, people.practitioner(row))
        self._directory.organizations[id_] = row.cells["NAME"]
        return _converted(id_, row, people.organization(row))

    def convert_chart(self, rows: Sequence[Row]) -> Iterator[Converted | Remark]:
        """Convert all of one patient's rows, given in any order. The Patient comes first, if its row is there.

        An id comes twice only where two files give one record different content.
        """
        patients = {row.patient for row in rows}
        if len(patients) > 1 or None in patients:
            raise ValueError("a chart is the rows of exactly one patient")
        kept: list[tuple[str, Row]] = []
        lines: dict[tuple[str, str, str], int] = {}
        for id_, row in sorted(identified(rows), key=lambda pair: (pair[1].file, pair[1].line)):
            first = lines.setdefault((row.table, row.file, id_), row.line)
            if first == row.line or row.table == "imaging_studies":
                kept.append((id_, row))
            else:
                yield _clash(row, first)
        yield from self._resources(Chart(kept, self._directory))

    def _resources(self, chart: Chart) -> Iterator[Converted | Remark]:
        for table, convert in _ONE_TO_ONE.items():
            for id_, row in chart.tables[table]:
                yield _converted(id_, row, convert(row, chart))
        for id_, row, resource in (*results.observations(chart), *results.imaging_studies(chart)):
            yield _converted(id_, row, resource)
        for transition, row in chart.tables["payer_transitions"]:
            for id_, resource in people.coverages(transition, row, self._directory):
                yield _converted(id_, row, resource)
        for bill in bills(chart):
            if isinstance(bill, Remark):
                yield bill
            else:
                yield from (_converted(id_, bill.row, each) for id_, each in claim_and_explanation(bill, chart))
