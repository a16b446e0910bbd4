"""Synthea's CSV export: `read_table` streams a file's rows, and a `Converter` makes FHIR R4 of them."""

from ehr.importers.synthea.converter import Converter
from ehr.importers.synthea.reader import read_table
from ehr.importers.synthea.rows import Converted, NotATable, Row

__all__ = ["Converted", "Converter", "NotATable", "Row", "read_table"]
