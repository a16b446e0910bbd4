"""Write valid FHIR Consents from the plain choices that a form collects."""

from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
from typing import Any, NamedTuple

from ehr.fhir.codec import Resource
from ehr.fhir.systems import ACT_CODE, LOINC
from ehr.provisions import codes
from ehr.provisions.clauses import Effect
from ehr.provisions.codes import coding, concept
from ehr.provisions.reading import read
from policies.engine.terms import RESEARCH, lineage

_POLICY = "urn:wardkey:policy"  # FHIR asks for a base policy; this one is the organisation's own
_RESEARCH_USES = (codes.STATISTICS, codes.TRAINING)


class Named(NamedTuple):
    """A recipient, author or record, with its name. `target` is a handle such as `user:ID`, or `Type/ID`."""

    target: str
    display: str = ""


class Days(NamedTuple):
    """Both days are included, and None leaves that side open."""

    first: date | None = None
    last: date | None = None


class Scan(NamedTuple):
    content_type: str
    content: bytes
    title: str = ""


ALWAYS = Days()


@dataclass(frozen=True, kw_only=True)
class Draft:
    """Choices are ANDed, and an empty one is no limit; `records` and `encounters` together are one choice.

    A draft is about seeing and using records, so none stops a clinician from writing in the chart.
    """

    effect: Effect
    signed: date
    recipients: tuple[Named, ...] = ()
    purposes: tuple[str, ...] = ()
    categories: tuple[str, ...] = ()
    types: tuple[str, ...] = ()
    records: tuple[Named, ...] = ()
    encounters: tuple[Named, ...] = ()
    authors: tuple[Named, ...] = ()
    data_period: Days = ALWAYS
    validity: Days = ALWAYS
    only: bool = False  # a permit of some data then hides the rest; otherwise it adds to what they see
    exceptions: tuple["Draft", ...] = ()  # each has its own effect and choices, within this one's
    self_paid: bool = False
    scan: Scan | None = None

    @property
    def limits_data(self) -> bool:
        return any((self.categories, self.types, self.records, self.encounters, self.authors, *self.data_period))


def build(draft: Draft, patient: str) -> Resource:
    """Returns the patient's Consent. Raises `Unenforceable` if Wardkey could not enforce these choices."""
    provision = _root(draft)
    purposes = [purpose["code"] for purpose in provision.get("purpose", ())]
    for_research = bool(purposes) and all(RESEARCH in lineage(purpose) for purpose in purposes)
    consent = _without_blanks(
        resourceType="Consent",
        status="active",
        scope=concept(codes.CONSENT_SCOPE, "research" if for_research else "patient-privacy"),
        category=[concept(LOINC, "59284-0")],
        patient={"reference": f"Patient/{patient}"},
        dateTime=draft.signed.isoformat(),
        sourceAttachment=_attachment(draft.scan) if draft.scan else None,
        policy=[{"uri": _POLICY}],
        policyRule=concept(codes.CONSENT_POLICY, codes.SELF_PAY) if draft.self_paid else None,
        provision=provision,
    )
    read(consent)
    return consent


def research(*, statistics: bool, training: bool, signed: date, withheld: Sequence[str] = ()) -> Draft:
    """Drafts an answer on research. It denies each use that is not chosen, so it also holds under an opt-out policy."""
    uses = tuple(use for use, chosen in zip(_RESEARCH_USES, (statistics, training), strict=True) if chosen)
    refusal = Draft(effect="deny", signed=signed, purposes=(RESEARCH,))
    if not uses:
        return refusal
    exceptions = (Draft(effect="deny", signed=signed, categories=tuple(withheld)),) if withheld else ()
    return replace(refusal, exceptions=(Draft(effect="permit", signed=signed, purposes=uses, exceptions=exceptions),))


def self_pay(*, signed: date, encounters: Sequence[Named] = (), days: Days = ALWAYS) -> Draft:
    """Withholds these visits, or the care of these days, and the bills for it from every insurer."""
    return Draft(effect="deny", signed=signed, encounters=tuple(encounters), data_period=days, self_paid=True)


def _root(draft: Draft) -> dict[str, Any]:
    if draft.effect == "permit" and draft.limits_data and not draft.only:
        # A root permit of some data would deny the rest, so it goes under a general permit, which widens nothing.
        # The purposes go down with it: on the root, a research purpose would give the whole chart to research.
        addition = replace(draft, recipients=(), validity=ALWAYS)
        draft = Draft(
            effect="permit",
            signed=draft.signed,
            recipients=draft.recipients,
            validity=draft.validity,
            exceptions=(addition,),
        )
    return _provision(draft) | {"action": [concept(codes.CONSENT_ACTION, use) for use in ("access", "use", "disclose")]}


def _provision(draft: Draft) -> dict[str, Any]:
    actors = [("IRCP", one) for one in draft.recipients] + [("AUT", one) for one in draft.authors]
    # A record is withheld with whatever cites it, such as its bill; it is granted alone.
    record_meaning = "dependents" if draft.effect == "deny" else "instance"
    data = [(record_meaning, one) for one in draft.records] + [("dependents", one) for one in draft.encounters]
    return _without_blanks(
        type=draft.effect,
        period=_period(draft.validity),
        actor=[{"role": concept(codes.PARTICIPATION, role), "reference": _reference(one)} for role, one in actors],
        securityLabel=[coding(ACT_CODE, category) for category in draft.categories],
        purpose=[coding(codes.PURPOSE_SYSTEMS.get(code, codes.WARDKEY_PURPOSE), code) for code in draft.purposes],
        **{"class": [coding(codes.RESOURCE_TYPE, name) for name in draft.types]},
        dataPeriod=_period(draft.data_period),
        data=[{"meaning": meaning, "reference": _reference(one)} for meaning, one in data],
        provision=[_provision(exception) for exception in draft.exceptions],
    )


def _reference(named: Named) -> dict[str, Any]:
    if ":" in named.target:
        return _without_blanks(identifier={"system": codes.RECIPIENT, "value": named.target}, display=named.display)
    return _without_blanks(reference=named.target, display=named.display)


def _period(days: Days) -> dict[str, Any]:
    return _without_blanks(start=days.first and days.first.isoformat(), end=days.last and days.last.isoformat())


def _attachment(scan: Scan) -> dict[str, Any]:
    return _without_blanks(contentType=scan.content_type, data=b64encode(scan.content).decode(), title=scan.title)


def _without_blanks(**elements: Any) -> dict[str, Any]:
    """FHIR allows no empty element."""
    return {name: value for name, value in elements.items() if value}
