"""Claims joined with the insurer's answers to them, so that nothing is counted twice."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import inf

from django.core.paginator import Page
from django.utils.timezone import get_default_timezone

from ehr.fhir.claims import PAID, Amounts, Money, adjudicated, amounts_of, money, remainder_of
from ehr.fhir.codec import Resource
from ehr.fhir.elements import first, number, text, values
from ehr.fhir.status import is_void
from ehr.metadata.columns import AMOUNTS
from ehr.metadata.states.bills import DENIED, PART_PAID, STATES
from ehr.workflows.billing import SELF_PAY
from wardkey.portal.present import modifiers, status
from wardkey.portal.present.chart import Chart, ListItem, RecordLine, kind, path
from wardkey.portal.present.dates import when
from wardkey.portal.present.listing import Query, paged
from wardkey.portal.present.status import Badge
from wardkey.portal.present.values import total
from wardkey.portal.present.wording import concept, joined, words

CLAIMS_PER_PAGE = 25
_SERVICED = ("servicedDate", "servicedPeriod")
_OUTCOMES = {
    "complete": Badge("Processed", "success"),
    "partial": Badge("Partly processed", "warning"),
    "queued": Badge("Queued", "info"),
    "error": Badge("Error", "danger"),
}
_DECISIONS = {
    "approved": Badge("Approved", "success"),
    PART_PAID: Badge(STATES["part-paid"].label, "warning"),
    DENIED: Badge(STATES["denied"].label, "danger"),
}


@dataclass(frozen=True, slots=True)
class Line:
    service: str
    code: str
    date: str
    charge: Money | None
    paid: Money | None


@dataclass(frozen=True, slots=True)
class Claim:
    entry: RecordLine
    byline: str
    badge: Badge
    denial: str  # the insurer's reason
    diagnoses: str
    lines: tuple[Line, ...]
    charged: Money | None
    paid: Money | None
    sources: tuple[tuple[str, str], ...]
    remainder: Money | None  # what the insurer has left unpaid of a claim that it has paid some of
    bill: str  # its id, if it is a Claim that stands


@dataclass(frozen=True)
class Claims:
    claims: tuple[Claim, ...]
    page: "Page[list[ListItem]]"
    counted: int
    left_out: int
    charged: str
    paid: str


def claims(chart: Chart, query: Query) -> Claims:
    cases = _cases(chart)
    page = paged(cases, query, CLAIMS_PER_PAGE)
    chart.open(one for case in page.object_list for one in case)  # in one statement
    counted = [_sums([one.cell for one in case]) for case in cases if not case[0].cell.uncounted]
    return Claims(
        claims=tuple(claim_of(chart, chart.open(case)) for case in page.object_list),
        page=page,
        counted=len(counted),
        left_out=len(cases) - len(counted),
        charged=total(charged for charged, _ in counted),
        paid=total(paid for _, paid in counted),
    )


def case_of(chart: Chart, claim: Resource) -> Claim:
    """One claim, with its answers."""
    case = next((one for one in _cases(chart) if one[0].id == claim["id"]), None)
    return claim_of(chart, chart.open(case) if case else [claim])


def _cases(chart: Chart) -> list[list[ListItem]]:
    """Groups each visible claim with its answers. Answers that count come first, newest first."""
    cases = {f"Claim/{one.id}": [one] for one in chart.listed("Claim", column=AMOUNTS)}
    answers = chart.listed("ExplanationOfBenefit", "ClaimResponse", column=AMOUNTS)
    for answer in sorted(answers, key=lambda one: (bool(one.cell.uncounted), -(one.cell.created or -inf))):
        cases.setdefault(answer.cell.claim or answer.id, []).append(answer)
    return sorted(cases.values(), key=lambda case: case[0].seconds, reverse=True)


def _sums(case: Sequence[Amounts]) -> tuple[Money | None, Money | None]:
    """What was charged, and what was paid."""
    claim = case[0]
    for answer in case:
        if answer.decides:
            return claim.total or answer.submitted or claim.lines, answer.paid
    return claim.total or claim.submitted or claim.lines, None


def claim_of(chart: Chart, case: Sequence[Resource]) -> Claim:
    amounts = [amounts_of(one, get_default_timezone()) for one in case]
    claim, (charged, paid) = case[0], _sums(amounts)
    answer = next((one for one, own in zip(case, amounts, strict=True) if own.decides), None)
    decided = {number(item, "sequence") or number(item, "itemSequence"): item for item in values(answer, "item")}
    lines = []
    for item in values(claim, "item"):
        sequence = number(item, "sequence") or number(item, "itemSequence")
        decision = decided.get(sequence) if sequence else None
        lines.append(
            Line(
                service=concept(item, "productOrService") or "Service",
                code=text(item, "productOrService.coding.code"),
                date=(when(item, *_SERVICED) or when(decision, *_SERVICED)).day,
                charge=money(item, "net") or money(decision, "net"),
                paid=adjudicated(values(decision, "adjudication"), PAID),
            )
        )
    decision_code = text(answer, "adjudication.category.coding.code")
    if reason := words(amounts[0].uncounted):
        badge = Badge(reason, "danger" if status.void(claim) else "warning")
    elif text(claim, "insurance.coverage.display") == SELF_PAY:
        badge = Badge("Self-paid")
    else:
        badge = _DECISIONS.get(decision_code) or _OUTCOMES.get(
            text(answer, "outcome"), Badge("Answered" if answer else "Submitted", "info")
        )
    named = next(filter(None, (first(record, "insurer") for record in case)), None)
    insurer = chart.name(named, claim) or chart.names(claim, "insurance.coverage")
    diagnoses = (
        concept(item, "diagnosisCodeableConcept") or chart.name(first(item, "diagnosisReference"), claim)
        for item in values(claim, "diagnosis")
    )
    entry, of_answers = chart.entry(claim), (badge for item in case[1:] for badge in modifiers.warnings(item))
    return Claim(
        entry=replace(entry, labels=tuple(dict.fromkeys([*entry.labels, *of_answers]))),
        byline=joined(
            concept(claim, "type"),
            "No insurance" if insurer == "NO_INSURANCE" else insurer,
            chart.names(claim, "provider") or chart.names(claim, "facility"),
        ),
        badge=badge,
        denial=text(answer, "disposition") if decision_code == "denied" else "",
        diagnoses=joined(*diagnoses, by=", "),
        lines=tuple(lines),
        charged=charged,
        paid=paid,
        sources=tuple((kind(text(item, "resourceType")), path(item)) for item in case if path(item)),
        remainder=None if amounts[0].uncounted or decision_code == DENIED else remainder_of(charged, paid),
        bill=claim["id"] if claim["resourceType"] == "Claim" and not is_void(claim) else "",
    )
