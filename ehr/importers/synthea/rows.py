"""The values that pass between the reader, the converter and their caller."""

import msgspec

from ehr.fhir.codec import Resource


class Row(msgspec.Struct, frozen=True):
    """One checked row. `cells` holds the known columns that have a value, each in its one normal spelling."""

    table: str
    file: str
    line: int
    cells: dict[str, str]

    @property
    def patient(self) -> str | None:
        """The source's id for the patient; None for organisations, providers and payers."""
        return self.cells.get("ID" if self.table == "patients" else "PATIENT")


class Converted(msgspec.Struct):
    """A resource, and the first row that it was made from."""

    resource: Resource
    file: str
    line: int


class NotATable(Exception):
    """The file is none of Synthea's tables."""
