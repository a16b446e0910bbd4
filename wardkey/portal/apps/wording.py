"""An app's scopes in plain words."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import NamedTuple

from ehr.consent.phrases import plural
from ehr.fhir.search import system_and_code
from ehr.fhir.search.matching import split
from ehr.fhir.types import CHART_TYPES
from ehr.gate.filters import pairs_of
from ehr.smart import scopes
from policies.actors import ANY_TYPE
from policies.editing.wording import capital, listed
from policies.engine import Role
from policies.oauth.scopes import Scope, letters_by_type
from wardkey.portal.consent import words

_TYPES = {
    "AuditEvent": "who looked at the record",
    "Binary": "attached files",
    "Consent": "privacy choices",
    "ImagingStudy": "scans",
    "Media": "pictures and recordings",
    "MedicationAdministration": "medicines given",
    "PractitionerRole": "the roles of staff",
    "Practitioner": "the names and work details of staff",
}
_VERBS = {"r": "see", "s": "see", "c": "add", "u": "change", "d": "withdraw"}
_PLAIN = {
    scopes.OPENID: "Recognise its user the next time",
    scopes.FHIR_USER: "Learn which patient or practitioner its user is",
    scopes.ONLINE: "Go on for as long as its user is signed in",
    scopes.OFFLINE: "Go on while its user is away, if they allow that",
}


class Line(NamedTuple):
    text: str
    scopes: list[str]


def records(name: str) -> str:
    return "the whole record" if name == ANY_TYPE else _TYPES.get(name) or plural(name)


def lines(granted: Iterable[str], role: Role | None = None) -> list[Line]:
    """Returns a line for each type of record. With the user's role, a line also says what such a user would share."""
    grouped = defaultdict(list)
    for text in (one for one in granted if one not in scopes.PLAIN):
        grouped[Scope.parse(text)._replace(letters="")].append(text)
    return [Line(_sentence(scope, some, role), some) for scope, some in grouped.items()]


def sentences(granted: Collection[str], role: Role | None = None) -> list[str]:
    return [line.text for line in lines(granted, role)] + [text for one, text in _PLAIN.items() if one in granted]


def _sentence(scope: Scope, texts: list[str], role: Role | None) -> str:
    verbs = dict.fromkeys(_VERBS[one] for one in letters_by_type(map(Scope.parse, texts))[scope.type])
    what = records(scope.type)
    if scope.query:
        what += f", but only {listed(_condition(key, value) for key, value in pairs_of(scope.query))}"
    in_charts = scope.type in CHART_TYPES or scope.type == ANY_TYPE
    if scope.context == "user" and in_charts and (role is None or role.organisation):
        what += f", for every patient whom {'you' if role else 'its user'} can open"
    if role and scope.type == ANY_TYPE and "see" in verbs:
        kinds = (label for kind, label in words.KINDS.items() if role.rules_for("read", [kind]))
        what += f": {'; '.join(kinds)}"
    if role and scope.type in ("Patient", ANY_TYPE) and "see" in verbs and role.fields & {"ssn", "national-ids"}:
        what += ". That includes your address, and national ids such as your Social Security number"
    return capital(f"{listed(verbs)} {what}")


def _condition(parameter: str, value: str) -> str:
    codes = (code or system or "" for system, code in map(system_and_code, split(value, ",")))
    return f"where the {parameter.replace('-', ' ')} is {listed((one.replace('-', ' ') for one in codes), 'or')}"
