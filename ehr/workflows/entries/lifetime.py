"""Dates that can't be true of a patient: in the future, before their birth or after their death.

A date may be only a year or a month. It is refused only if no day of it could be meant.
"""

from datetime import date

from django.utils.timezone import get_default_timezone, localdate

from ehr import gate
from ehr.fhir.codec import Resource
from ehr.fhir.dates import span
from ehr.fhir.elements import text
from ehr.periods import day_of
from ehr.workflows.saving import CareError
from policies.actors import Actor


def local_date(record: Resource, path: str) -> str:
    """Returns the year, month or day at the path, in the hospital's time zone. It is empty if there is none."""
    written = text(record, path)
    try:
        start, _ = span(written, get_default_timezone())
        return day_of(start).isoformat() if "T" in written else written
    except (ValueError, OverflowError):
        return ""


def is_before(one: str, other: str) -> bool:
    """Whether the first date ends before the second begins. It is False if either is unknown."""
    shared = min(len(one), len(other))
    return one[:shared] < other[:shared]


def past(day: date | str | None, field: str) -> str | None:
    """Returns the date in FHIR's format. Raises `CareError` if it is in the future."""
    if day and is_before(str(localdate()), str(day)):
        raise CareError("That is in the future.", field)
    return str(day) if day else None


def check_born(by: Actor, patient: str, day: date | str, field: str, *, and_alive: bool = False) -> None:
    [person] = gate.read(by, gate.Record("Patient", patient)).resources
    if is_before(str(day), local_date(person, "birthDate")):
        raise CareError("That is before the patient was born. Check the date, and that this is the right chart.", field)
    if and_alive and is_before(local_date(person, "deceasedDateTime"), str(day)):
        raise CareError("That is after the patient died. Check the date, and that this is the right chart.", field)
