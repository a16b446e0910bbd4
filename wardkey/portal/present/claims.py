"""Claims joined with the insurer's answers to them, so that nothing is counted twice."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from django.core.paginator import Page

from ehr.fhir.codec import Resource
from ehr.fhir.elements import codes, first, number, text, values
from ehr.fhir.modifiers import unknown_modifiers
from ehr.fhir.status import state_of
from ehr.workflows.billing import SELF_PAY
from wardkey.portal.present import modifiers, status
from wardkey.portal.present.chart import Chart, RecordLine, dated, key, kind, path
from wardkey.portal.present.dates import when
from wardkey.portal.present.listing import Query, paged
from wardkey.portal.present.status import Badge
from wardkey.portal.present.values import Money, money, total
from wardkey.portal.present.wording import concept, joined, words

CLAIMS_PER_PAGE = 25
# HL7's, CARIN's and Blue Button's names for what the insurer paid.
_SERVICED = ("servicedDate", "servicedPeriod")
_PAID = ("benefit", "paidtoprovider", "line_prvdr_pmt_amt")
_OUTCOMES = {
    "complete": Badge("Processed", "success"),
    "partial": Badge("Partly processed", "warning"),
    "queued": Badge("Queued", "info"),
    "error": Badge("Error", "danger"),
}
_DECISIONS = {"approved": Badge("Approved", "success"), "denied": Badge("Denied", "danger")}

Case = Sequence[Resource]  # a claim if it was released, then the answers to it, newest first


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
    standing: Badge
    denial: str  # the insurer's reason
    diagnoses: str
    lines: tuple[Line, ...]
    charged: Money | None
    paid: Money | None
    sources: tuple[tuple[str, str], ...]


@dataclass(frozen=True)
class Claims:
    claims: tuple[Claim, ...]
    page: "Page[Case]"
    counted: int
    left_out: int
    charged: str
    paid: str


def claims(chart: Chart, query: Query) -> Claims:
    cases = _cases(chart)
    counted = [case for case in cases if not _uncounted(case[0])]
    page = paged(cases, query, CLAIMS_PER_PAGE)
    return Claims(
        claims=tuple(_claim(chart, case) for case in page.object_list),
        page=page,
        counted=len(counted),
        left_out=len(cases) - len(counted),
        charged=total(map(_charged, counted)),
        paid=total(_paid(_answer(case)) for case in counted),
    )


def _cases(chart: Chart) -> list[Case]:
    cases = {key(claim): [claim] for claim in chart.of("Claim")}
    answers = chart.of("ExplanationOfBenefit", "ClaimResponse")
    for answer in sorted(answers, key=lambda item: (bool(_uncounted(item)), -when(item, "created").seconds)):
        cases.setdefault(text(answer, "claim.reference", "request.reference") or key(answer), []).append(answer)
    return sorted(cases.values(), key=lambda case: dated(case[0]).seconds, reverse=True)


def _uncounted(resource: Resource) -> str:
    """The reason why this claim does not count as a demand for payment, or the empty string."""
    if state_of(resource) in ("cancelled", "draft"):
        return words(state_of(resource))
    if (use := text(resource, "use")) in ("preauthorization", "predetermination"):
        return status.void(resource) or words(use)
    return status.void(resource) or ("Has a modifier" if unknown_modifiers(resource) else "")


def _answer(case: Case) -> Resource | None:
    return next((item for item in case if text(item, "resourceType") != "Claim" and not _uncounted(item)), None)


def _amount(adjudications: list[Any], categories: tuple[str, ...]) -> Money | None:
    for item in adjudications:
        if any(code.rpartition("/")[2] in categories for code in codes(item, "category")):
            return money(item, "amount")
    return None


def _charged(case: Case) -> Money | None:
    if stated := money(case[0], "total") or _amount(values(_answer(case) or case[0], "total"), ("submitted",)):
        return stated
    nets = list(filter(None, map(money, values(case[0], "item.net"))))
    if len({net.currency for net in nets}) != 1:
        return None
    return Money(sum((net.amount for net in nets[1:]), nets[0].amount), nets[0].currency)


def _paid(answer: Resource | None) -> Money | None:
    return money(answer, "payment.amount") or _amount(values(answer, "total"), _PAID)


def _claim(chart: Chart, case: Case) -> Claim:
    claim, answer = case[0], _answer(case)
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
                paid=_amount(values(decision, "adjudication"), _PAID),
            )
        )
    decision_code = text(answer, "adjudication.category.coding.code")
    if reason := _uncounted(claim):
        standing = Badge(reason, "danger" if status.void(claim) else "warning")
    elif text(claim, "insurance.coverage.display") == SELF_PAY:
        standing = Badge("Self-paid")
    else:
        standing = _DECISIONS.get(decision_code) or _OUTCOMES.get(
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
        standing=standing,
        denial=text(answer, "disposition") if decision_code == "denied" else "",
        diagnoses=joined(*diagnoses, by=", "),
        lines=tuple(lines),
        charged=_charged(case),
        paid=_paid(answer),
        sources=tuple((kind(text(item, "resourceType")), path(item)) for item in case if path(item)),
    )
