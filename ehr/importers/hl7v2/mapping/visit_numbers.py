"""Which stored visit a message is about. A discharge that missed its visit would leave a ward's access open."""

from typing import NamedTuple

from ehr.fhir.elements import Element
from ehr.importers.hl7v2.datatypes import people
from ehr.importers.hl7v2.mapping.numbers import RecordNumber, key_of, real_id
from ehr.importers.hl7v2.mapping.part import PatientPart
from ehr.importers.hl7v2.mapping.places import ENDED
from ehr.importers.hl7v2.memory import Memory
from ehr.importers.hl7v2.message import Field

ADMISSIONS = frozenset({"A01", "A04", "A05", "A14"})


class Visit(NamedTuple):
    key: str
    memory: Memory
    identifier: Element

    @property
    def is_known(self) -> bool:
        return "status" in self.memory.notes


def visit_key(number: Field, type_: str, patient: RecordNumber) -> str:
    """For a visit's or an account's number. If it names no authority, it takes that of the patient's number."""
    return key_of(type_, number.get(), people.authority_of(number[4]) or patient.authority)


def cited_visit(part: PatientPart) -> Visit | None:
    """By its number, or else by its account's."""
    return _numbered(part, part.first("PV1")[19], "VN") or _numbered(part, part.segments[0][18], "AN")


def visit_of_event(part: PatientPart) -> Visit:
    """Senders give a visit its number late, change it, or leave it out. It is the same visit all the same."""
    pv1, notes = part.first("PV1"), part.memory.notes
    visit, account = _numbered(part, pv1[19], "VN"), real_id(part.segments[0][18])
    if visit is None or not visit.is_known:
        by_account, latest = _numbered(part, part.segments[0][18], "AN"), _latest(part)
        earlier = [_numbered(part, part.first("MRG")[5], "VN"), by_account]
        if visit is None and _goes_on(part, latest, account):
            earlier.append(latest)
        known = next((one for one in earlier if one and one.is_known), None)
        if visit and known and (known is earlier[0] or "number" not in known.memory.notes):
            visit.memory.notes["same as"] = known.key
            visit = known._replace(identifier=visit.identifier)
        elif visit is None:
            visit = known or by_account or _next(part, latest)
    if part.memory.accepts("visit", None, part.when):
        notes["visit"] = visit.key
    said = {"number": real_id(pv1[19]) and "yes", "account": account and key_of(account), "admitted": pv1[44].get()}
    visit.memory.notes |= {name: value for name, value in said.items() if value}
    return visit


def _numbered(part: PatientPart, number: Field, type_: str) -> Visit | None:
    if not real_id(number):
        return None
    key = visit_key(number, type_, part.number)
    key = part.recall(key).notes.get("same as", key)
    return Visit(key, part.recall(key), people.extended_identifier(number, type_, part.number.system))


def _latest(part: PatientPart) -> Visit | None:
    key = part.memory.notes.get("visit")
    return Visit(key, part.recall(key), {}) if key else None


def _goes_on(part: PatientPart, latest: Visit | None, account: str) -> bool:
    """Whether a message with no visit number is about the patient's latest visit."""
    if latest is None or latest.memory.notes["patient"] != part.origin:
        return False
    notes, admitted = latest.memory.notes, part.first("PV1")[44].get()
    if account and notes.get("account", key_of(account)) != key_of(account):
        return False
    is_another = notes.get("status") in ENDED or (admitted and notes.get("admitted", admitted) != admitted)
    return not (part.event in ADMISSIONS and is_another and not part.when.precedes(part.memory.stamps["visit"]))


def _next(part: PatientPart, latest: Visit | None) -> Visit:
    key = key_of(part.origin, "visit after", latest and latest.key)
    return Visit(key, part.recall(key), {})
