"""The default policy and the effect of consents, as the manual states them."""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

from benchmarks.hospital.model.facts import Span
from benchmarks.hospital.model.medicine import CATEGORIES
from benchmarks.hospital.model.population import Record
from benchmarks.hospital.model.state import Block, Chart, Choice, Hide, Reader, Share

_CLAIMS = frozenset({"Claim", "ExplanationOfBenefit"})
_CLINICAL = frozenset({
    "AllergyIntolerance", "Condition", "DiagnosticReport", "DocumentReference", "Encounter", "Immunization",
    "MedicationRequest", "Observation", "Procedure",
})  # fmt: skip


class Role(NamedTuple):
    types: frozenset[str]  # beside the Patient
    fields: tuple[str, ...] = ()
    needs_consent: bool = False  # for any sensitive category
    is_clinical: bool = False  # is told of restrictions, and always gets allergies
    is_above_consent: bool = False


ROLES = {
    "doctor": Role(_CLINICAL, ("contact",), is_clinical=True),
    "nurse": Role(_CLINICAL, ("contact",), is_clinical=True),
    "partner": Role(_CLINICAL, ("contact",), needs_consent=True, is_clinical=True),
    "pharmacist": Role(frozenset({"AllergyIntolerance", "MedicationRequest"}), is_clinical=True),
    "reception": Role(frozenset({"Coverage"}), ("contact",), needs_consent=True),
    "billing": Role(_CLAIMS | {"Coverage"}, ("money",)),
    "insurer": Role(_CLAIMS | {"Coverage"}, ("ssn", "money"), needs_consent=True),
    "medical-records": Role(frozenset({"DocumentReference"})),
    "privacy-officer": Role(frozenset({"Consent"}), is_above_consent=True),
    "patient": Role(_CLINICAL | _CLAIMS | {"Coverage", "Consent"}, ("contact", "ssn", "money"), is_above_consent=True),
}


class View(NamedTuple):
    """What a reader gets of a chart at one moment."""

    records: list[Record]
    reach: str = ""  # such as "care" or "emergency"; empty if the reader is turned away from the whole chart
    denied: frozenset[str] = frozenset()  # categories
    fields: tuple[str, ...] = ()
    is_told_of_restriction: bool = False


def views(reader: Reader, chart: Chart, span: Span) -> list[View]:
    """Each view that could be right at some moment of the span. There is one, unless a change overlaps it."""
    stored = [(addition.records, addition.stored.during(span)) for addition in list(chart.additions)]
    certain = [*chart.history, *(one for records, states in stored if states == {True} for one in records)]
    doubtful = [one for records, states in stored if len(states) > 1 for one in records]
    situations = product(
        _reaches(reader, chart, span),
        chart.choices.during(span),
        chart.reviewed_notes.during(span),
        [certain, certain + doubtful] if doubtful else [certain],
    )
    return [_view(reader, *situation) for situation in situations]


def on_duty(reader: Reader, ward: str, span: Span) -> set[bool]:
    duties = (duty for duty in list(reader.duties) if duty.ward == ward)
    return _either(*(_both(duty.is_member.during(span), duty.is_on_shift.during(span)) for duty in duties))


def _view(
    reader: Reader, reach: str, choices: frozenset[Choice], reviewed: frozenset[str], chart: list[Record]
) -> View:
    role = ROLES[reader.role]
    if reach == "emergency" or role.is_above_consent:
        choices = frozenset()
    if not reach or Block(reader.name) in choices:
        return View([])
    denied = frozenset(
        category
        for category in CATEGORIES
        if Hide(category) in choices or (role.needs_consent and Share(category, reader.role) not in choices)
    )
    types = _CLAIMS if reach == "former insurer" else role.types | {"Patient"}
    if reader.app_chart:
        types &= reader.app_types

    def is_shown(record: Record) -> bool:
        if record.type not in types:
            return False
        if reader.role == "insurer" and record.type != "Patient" and record.addressee != reader.organisation:
            return False
        if record.category in denied:
            return record.type == "AllergyIntolerance" and role.is_clinical
        return not (denied and record.type == "DocumentReference" and record.key not in reviewed)

    return View(list(filter(is_shown, chart)), reach, denied, role.fields, role.is_clinical and bool(denied))


def _reaches(reader: Reader, chart: Chart, span: Span) -> set[str]:
    """How the reader may reach the chart during the span. The empty string stands for not at all."""
    is_open = _both(reader.is_active.during(span), chart.exists.during(span))
    if True not in is_open or reader.app_chart not in (None, chart):
        return {""}
    return {*_ties(reader, chart, span), *([""] if False in is_open else [])}


def _ties(reader: Reader, chart: Chart, span: Span) -> Iterator[str]:
    def held(*kinds: str) -> set[bool]:
        own = (tie for tie in list(chart.ties) if tie.kind in kinds and tie.holder == reader.name)
        return _either(*(tie.holds.during(span) for tie in own))

    def addressed(type_: str) -> list[Record]:
        return [one for one in chart.history if one.type == type_ and one.addressee == reader.organisation]

    match reader.role:
        case "doctor" | "nurse":
            stays = (tie for tie in list(chart.ties) if tie.kind == "ward")
            by_ward = (_both(tie.holds.during(span), on_duty(reader, tie.holder, span)) for tie in stays)
            for in_emergency, in_care in product(held("emergency"), _either(held("attending"), *by_ward)):
                yield "emergency" if in_emergency else "care" if in_care else ""
        case "partner":
            yield from ("referral" if holds else "" for holds in held("referral"))
        case "pharmacist":
            yield "pharmacy" if any(one.current for one in addressed("MedicationRequest")) else ""
        case "insurer":
            is_member = any(one.current for one in addressed("Coverage"))
            yield "member" if is_member else "former insurer" if addressed("Claim") else ""
        case "patient":
            yield "self" if reader.own_chart is chart else ""
        case _:
            yield "staff"


def _both(first: set[bool], second: set[bool]) -> set[bool]:
    return {one and other for one in first for other in second}


def _either(*possibilities: set[bool]) -> set[bool]:
    return {any(map(min, possibilities)), any(map(max, possibilities))}
