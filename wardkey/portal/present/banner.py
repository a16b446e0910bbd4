"""The patient's identity, for the banner above every chart page and for a row in a list of patients."""

from dataclasses import dataclass, replace
from datetime import date
from typing import Literal

from ehr.fhir.clinical.denials import denied_by
from ehr.fhir.codec import Resource
from ehr.fhir.elements import codes, first, text, values
from wardkey.portal.present import modifiers, status
from wardkey.portal.present.chart import Chart
from wardkey.portal.present.dates import age, when
from wardkey.portal.present.status import Badge
from wardkey.portal.present.values import address, name_of
from wardkey.portal.present.wording import joined, words

BANNER_TYPES = frozenset({"Patient", "AllergyIntolerance"})


@dataclass(frozen=True, slots=True)
class Identity:
    id: str
    name: str
    born: str
    age: str
    sex: str
    mrn: str
    ssn: str
    phone: str
    address: str
    deceased: str
    warnings: tuple[Badge, ...] = ()


@dataclass(frozen=True, slots=True)
class Banner:
    patient: Identity
    allergy_state: Literal["present", "denied", "unrecorded", "hidden"]
    allergies: str


def identity(patient: Resource, today: date) -> Identity:
    born, died = when(patient, "birthDate"), when(patient, "deceasedDateTime")
    deceased = bool(text(patient, "deceasedDateTime")) or first(patient, "deceasedBoolean") is True
    until = died.on if deceased else today
    phones = [item for item in values(patient, "telecom") if text(item, "system") == "phone" and _in_use(item)]
    return Identity(
        id=text(patient, "id"),
        name=name_of(patient) or "Name not recorded",
        born=born.day,
        age=age(born.on, until) if born.on and until else "",
        sex=words(text(patient, "gender")),
        mrn=_identifier(patient, "MR"),
        ssn=_identifier(patient, "SS", "http://hl7.org/fhir/sid/us-ssn"),
        phone=_first_value(phones),
        address=next((address(item) for item in values(patient, "address") if _in_use(item)), ""),
        deceased=f"Died {died.day}" if died else "Deceased" if deceased else "",
        warnings=modifiers.warnings(patient),
    )


def banner(chart: Chart) -> Banner:
    patient = identity(next(iter(chart.of("Patient")), {}), chart.today)
    if "Patient" not in chart.readable:  # as for a former insurer, who keeps only its claims
        patient = replace(patient, name="Name not shown to you")
    if "AllergyIntolerance" not in chart.readable:
        return Banner(patient, "hidden", "Not shown to your role")
    live = list(filter(status.current, chart.of("AllergyIntolerance")))
    if real := [item for item in live if not denied_by(item)]:
        real.sort(key=lambda item: "high" not in codes(item, "criticality"))
        return Banner(patient, "present", joined(*(_allergen(chart, item) for item in real)))
    if live:
        return Banner(patient, "denied", joined(*(_allergen(chart, item) for item in live)))
    ended = any(not status.void(item) for item in chart.of("AllergyIntolerance"))
    return Banner(patient, "unrecorded", "None active; see past allergies" if ended else "None recorded")


def _allergen(chart: Chart, allergy: Resource) -> str:
    name = modifiers.with_cautions(chart.entry(allergy).title, allergy)
    return f"{name} (high risk)" if "high" in codes(allergy, "criticality") else name


def _in_use(contact: object) -> bool:
    return "old" not in codes(contact, "use")


def _identifier(patient: Resource, type_code: str, system: str | None = None) -> str:
    found = [i for i in values(patient, "identifier") if type_code in codes(i, "type") or text(i, "system") == system]
    return _first_value(found)


def _first_value(items: list[object]) -> str:
    return next(filter(None, (text(item, "value") for item in items)), "")
