"""Removing an erased patient's chart, and keeping the next import from filing it again."""

from ehr.fhir.identifiers import HL7_SOURCE, other_paddings
from ehr.gate.store import blind_index
from ehr.models.records import Body, Chart, Lookup, Part, Record, Summary

# The owner of every mark, so that none says which chart it came from.
_MARKS = "erased"

ERASED = "this patient has been erased; if they are to come back, run `wardkey erase readmit` with their id in the file"


def shred(patient: str) -> None:
    """A step of the act that erases them, inside its transaction."""
    first_key = Chart.inside_the_gate.filter(id=patient).values_list("origin", flat=True)
    later_keys = Lookup.inside_the_gate.filter(owner=patient + blind_index.ALIAS).values_list("token", flat=True)
    blind_index.update(set(), {_mark(bytes(origin)) for origin in (*first_key, *later_keys)})
    Chart.inside_the_gate.filter(id=patient).delete()
    Record.inside_the_gate.filter(owner=patient).delete()
    Lookup.inside_the_gate.filter(owner__range=(patient, f"{patient}z"), owner__startswith=patient).delete()
    Part.inside_the_gate.filter(owner=patient).delete()
    Summary.inside_the_gate.filter(owner=patient).delete()
    # By the start of their ids, which finds staged bodies too. The range lets the primary key do the finding.
    Body.inside_the_gate.filter(record__range=(patient, f"{patient}z"), record__startswith=patient).delete()


def forget_derived() -> None:
    """Deletes every view and link index. Each is made again, from the records, when it is next needed."""
    Part.inside_the_gate.all().delete()


def was_erased(source: str, key: str) -> bool:
    """Whether the chart of the Patient with this id in this source has been erased."""
    return bool(blind_index.owners([term for term, _ in _marks_of(source, key)]))


def remove_mark(source: str, key: str) -> None:
    blind_index.update(_marks_of(source, key), set())


def _marks_of(source: str, key: str) -> set[blind_index.Entry]:
    """An HL7 record number is the same with other leading zeros. No birth date is kept that could tell two apart."""
    number, at, authority = key.partition("@")
    numbers = [number, *other_paddings(number)] if source == HL7_SOURCE else [number]
    return {_mark(_origin(source, one + at + authority)) for one in numbers}


def _origin(source: str, key: str) -> bytes:
    return blind_index.token(blind_index.patient_term(source, f"Patient/{key}"))


def _mark(origin: bytes) -> blind_index.Entry:
    """Keyed and one-way. It answers for an id that someone brings, and holds no name, date or chart."""
    return f"erased\0{origin.hex()}", _MARKS
