"""A patient's demographics, as reception enters them. National ids can be entered but are never shown again."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from datetime import date
from typing import Self

from django.utils.timezone import localdate

from ehr.fhir.codec import Resource
from ehr.fhir.elements import Element, elements, text, texts
from ehr.fhir.identifiers import bare
from ehr.workflows.entries.clinical import day_of
from ehr.workflows.entries.lifetime import is_before, local_date, past
from ehr.workflows.entries.terms import hl7
from ehr.workflows.saving import CareError, FormEntry, put

SEXES = ("female", "male", "other", "unknown")
_ADDRESS = {"city": "city", "state": "state", "postal_code": "postalCode"}
_OLDEST = 130  # years. It leaves room for 1 January 1900, which many desks enter for "unknown".
_SHORTEST_ID = 5  # a shorter one, or a word like "unknown", would be masked wherever it happened to stand in a note


@dataclass(frozen=True, kw_only=True)
class Demographics(FormEntry):
    TYPE = "Patient"
    given: str
    family: str
    born: date | None
    sex: str
    phone: str = ""
    email: str = ""
    street: str = ""
    city: str = ""
    state: str = ""
    postal_code: str = ""
    # Left empty, these keep what is on file.
    ssn: str = ""
    passport: str = ""
    licence: str = ""

    @classmethod
    def of(cls, record: Resource) -> Self:
        name, address = _main(record, "name"), _main(record, "address")
        return cls(
            given=" ".join(texts(name, "given")),
            family=text(name, "family"),
            born=day_of(record, "birthDate"),
            sex=text(record, "gender"),
            phone=text(_main(record, "telecom", "phone"), "value"),
            email=text(_main(record, "telecom", "email"), "value"),
            street=", ".join(texts(address, "line")),
            **{field: text(address, part) for field, part in _ADDRESS.items()},
        )

    def write(self, record: Resource, changed: Collection[str]) -> None:
        if "given" in changed or "family" in changed:
            if not bare(self.family):
                raise CareError("Enter the family name, or the only name.", "family")
            _update(record, "name", use="official", family=self.family, given=self.given.split(), text=None)
        if "born" in changed:
            if self.born is None:
                raise CareError("Enter the birth date.", "born")
            put(record, birthDate=past(self.born, "born"))
            _check_age(record, self.born)
        if "sex" in changed:
            if self.sex not in SEXES:
                raise CareError("Choose one.", "sex")
            put(record, gender=self.sex)
        for system in ("phone", "email"):
            if system in changed:
                _update(record, "telecom", system, value=getattr(self, system))
        if not {"street", *_ADDRESS}.isdisjoint(changed):
            parts = {part: getattr(self, field) for field, part in _ADDRESS.items()}
            _update(record, "address", line=[self.street] * bool(self.street), text=None, extension=None, **parts)
        put(record, identifier=elements(record, "identifier") + self._national_ids())

    def _national_ids(self) -> list[Element]:
        found = []
        if self.ssn:
            if not re.fullmatch(r"[0-9]{9}", digits := bare(self.ssn)):
                raise CareError("A Social Security number has nine digits.", "ssn")
            value = f"{digits[:3]}-{digits[3:5]}-{digits[5:]}"
            found.append({"type": hl7("v2-0203", "SS"), "system": "http://hl7.org/fhir/sid/us-ssn", "value": value})
        for field, code in (("passport", "PPN"), ("licence", "DL")):
            if number := getattr(self, field):
                if len(bare(number)) < _SHORTEST_ID or not any(map(str.isdecimal, number)):
                    advice = f"Enter the whole number, of at least {_SHORTEST_ID} characters, or leave it empty."
                    raise CareError(advice, field)
                found.append({"type": hl7("v2-0203", code), "value": number})
        return found


def _check_age(patient: Resource, born: date) -> None:
    died = local_date(patient, "deceasedDateTime")
    if is_before(died, born.isoformat()):
        raise CareError("That is after the patient died.", "born")
    if int(died[:4] or localdate().year) - born.year > _OLDEST and patient.get("deceasedBoolean") is not True:
        raise CareError(f"The patient would be over {_OLDEST} years old. Check the year.", "born")


def _main(record: Resource, element: str, system: str | None = None) -> Element:
    """Returns the name, address or contact that is in use and that the banner shows. It is not a copy."""
    rank = {"official": 0, "usual": 1}
    some = [one for one in elements(record, element) if one.get("use") not in ("old", "maiden")]
    some = [one for one in some if one.get("system") == system]
    return min(some, key=lambda one: rank.get(text(one, "use"), 2), default={})


def _update(record: Resource, element: str, system: str | None = None, **parts: object) -> None:
    old, items = _main(record, element, system), elements(record, element)
    new = put(dict(old), system=system, **parts)
    kept = [new] if new.keys() - {"use", "system"} else []
    place = items.index(old) if old else len(items)
    put(record, **{element: [*items[:place], *kept, *items[place + 1 :]]})
