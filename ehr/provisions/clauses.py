"""Read one FHIR provision and its exceptions into checked clauses, in which references are not yet resolved."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from ehr.fhir.systems import ACT_CODE, ACT_REASON, CONFIDENTIALITY
from ehr.provisions import codes, purposes
from ehr.provisions.elements import Element
from policies.engine.terms import LEVELS, RESEARCH, lineage

Effect = Literal["permit", "deny"]

MAX_DEPTH = 8
MAX_PROVISIONS = 100
MAX_TERMS = 2000  # entries of all lists in all provisions

_LISTS = ("actor", "action", "securityLabel", "purpose", "class", "code", "data")
CONSTRAINTS = (*_LISTS, "period", "dataPeriod")
_MEANINGS = ("instance", "related", "dependents", "authoredby")
_PURPOSE_CODE = re.compile(r"[A-Za-z0-9._-]{1,64}")


@dataclass(frozen=True)
class Clause:
    """One checked provision. Enforcement and wording both start from it, so they can't read a consent differently."""

    effect: Effect
    period: Element | None = None
    recipients: tuple[Element, ...] = ()
    purposes: tuple[str, ...] = ()
    access: frozenset[codes.Access] = frozenset()
    labels: tuple[str, ...] = ()  # levels and categories
    types: tuple[str, ...] = ()
    data: tuple[tuple[str, Element], ...] = ()  # (meaning, reference)
    authors: tuple[Element, ...] = ()
    data_period: Element | None = None
    exceptions: tuple["Clause", ...] = ()
    local_purposes: frozenset[str] = frozenset()  # those of `purposes` that are not HL7's
    self_paid: bool = False  # insurers are recipients, besides any that are named

    @property
    def selects(self) -> bool:
        return bool(self.types or self.data or self.authors or self.data_period)

    @property
    def limits_data(self) -> bool:
        return self.selects or bool(self.labels)

    @property
    def for_research(self) -> bool:
        return bool(self.purposes) and all(RESEARCH in lineage(purpose) for purpose in self.purposes)

    def walk(self) -> Iterator["Clause"]:
        yield self
        for exception in self.exceptions:
            yield from exception.walk()


def stated_effect(provision: Element) -> Effect | None:
    if (stated := provision.get("type")) is None:
        return None
    if stated.text not in ("permit", "deny"):
        raise stated.refusal("must be permit or deny")
    return "permit" if stated.text == "permit" else "deny"


def read_provision(root: Element, effect: Effect) -> Clause:
    _check_size(root)
    return _clause(root, effect)


def _check_size(root: Element) -> None:
    pending, provisions, terms = [(root, 1)], 0, 0
    while pending:
        provision, depth = pending.pop()
        provisions += 1
        terms += sum(len(provision.each(name)) for name in _LISTS)
        if depth > MAX_DEPTH:
            raise provision.refusal(f"is nested more than {MAX_DEPTH} deep")
        if provisions > MAX_PROVISIONS or terms > MAX_TERMS:
            raise root.refusal(f"holds more than {MAX_PROVISIONS} provisions or {MAX_TERMS} terms")
        pending += [(nested, depth + 1) for nested in provision.each("provision")]


def _clause(provision: Element, effect: Effect) -> Clause:
    provision.allow((*CONSTRAINTS, "type", "provision"))
    if code := provision.get("code"):
        raise code.refusal("Wardkey can't pick records by clinical code; name a category or the records")
    actors = [(_role(actor), actor["reference"].reference(by_name=True)) for actor in provision.each("actor")]
    return Clause(
        effect=effect,
        period=_period(provision.get("period")),
        recipients=tuple(reference for role, reference in actors if role != "AUT"),
        purposes=purposes.enforced(map(_purpose, provision.each("purpose")), effect),
        local_purposes=frozenset(_purpose(one) for one in provision.each("purpose") if not one.is_in(ACT_REASON)),
        access=frozenset(map(_access, provision.each("action"))),
        labels=tuple(dict.fromkeys(map(_label, provision.each("securityLabel")))),
        types=tuple(dict.fromkeys(map(_type, provision.each("class")))),
        data=tuple(map(_datum, provision.each("data"))),
        authors=tuple(reference for role, reference in actors if role == "AUT"),
        data_period=_period(provision.get("dataPeriod")),
        exceptions=tuple(_exception(nested, effect) for nested in provision.each("provision")),
    )


def _exception(provision: Element, parent: Effect) -> Clause:
    clause = _clause(provision, stated_effect(provision) or ("deny" if parent == "permit" else "permit"))
    # Such a period only frames its exceptions, so its own effect would decide an undated record the unsafe way.
    if clause.data_period and clause.effect == parent and clause.exceptions:
        raise clause.data_period.refusal("is ambiguous for undated records; put it on the exceptions themselves")
    return clause


def _period(period: Element | None) -> Element | None:
    if period:
        period.period()
    return period


def _role(actor: Element) -> str:
    actor.allow(("role", "reference"))
    role = actor["role"].concept(codes.PARTICIPATION, ("IRCP", "PRCP", "AUT", "CST"))
    if role == "CST":
        raise actor["role"].refusal("Wardkey can't limit a consent by custodian; name a recipient or an author")
    if role is None:
        raise actor["role"].refusal("must be a recipient (IRCP or PRCP) or an author (AUT)")
    return role


def _purpose(coding: Element) -> str:
    code = coding["code"].text
    if code.upper() not in codes.PURPOSE_SYSTEMS:
        if not _PURPOSE_CODE.fullmatch(code):
            raise coding["code"].refusal("must be at most 64 letters, digits, dots, dashes or underscores")
        return code
    if not coding.is_in(ACT_REASON, codes.WARDKEY_PURPOSE):
        raise coding["system"].refusal("is unknown, but its code is a standard purpose, so the meaning is ambiguous")
    return code.upper()


def _access(action: Element) -> codes.Access:
    if (code := action.concept(codes.CONSENT_ACTION, codes.ACCESS_OF)) is None:
        raise action.refusal(f"must be one of {', '.join(codes.ACCESS_OF)}")
    return codes.ACCESS_OF[code]


def _label(coding: Element) -> str:
    if level := coding.code(CONFIDENTIALITY, LEVELS):
        return level
    if code := coding.code(ACT_CODE, codes.CATEGORY_OF):
        return codes.CATEGORY_OF[code]
    raise coding.refusal("is not a confidentiality level or a category that Wardkey labels")


def _type(coding: Element) -> str:
    if (name := coding.code(codes.RESOURCE_TYPE, codes.RECORD_TYPES)) is None:
        raise coding.refusal("is not a FHIR resource type that a chart holds")
    return name


def _datum(datum: Element) -> tuple[str, Element]:
    datum.allow(("meaning", "reference"))
    if (meaning := datum["meaning"].text) not in _MEANINGS:
        raise datum["meaning"].refusal(f"must be one of {', '.join(_MEANINGS)}")
    return meaning, datum["reference"].reference()
