"""Puts the engine's decisions into words, with those that are alike on one line."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from ehr.metadata.labels.marks import CATEGORY_NAMES
from ehr.oversight.explanations.explaining import Case, Explanation
from policies.editing import wording
from policies.engine import Decision
from policies.engine.terms import BREAK_GLASS, NORMAL, Kind

_LOW = {"U": "Marked unrestricted", "L": "Marked low", "M": "Marked moderate"}
_LABELS = {NORMAL: "Ordinary", **CATEGORY_NAMES, "R": "Marked restricted", "V": "Marked very restricted", **_LOW}
_DEFAULTS = {
    "default:unknown": "The policy has no such role.",
    "default:research": "Research needs the patient's consent, and none covers this.",
    "default:unreleased": "The record waits for a clinician to release it to the patient.",
    "default:sensitive": "The role sees sensitive records only with the patient's consent, and none opens these.",
}


class Line(NamedTuple):
    records: str
    labels: str
    permit: bool
    why: str
    consent: str  # the name of the one that decided


class Group(NamedTuple):
    """The verdicts on all records, or on those that a consent picks out by type, visit, author or date."""

    consents: list[str]
    lines: list[Line]


def groups(explanation: Explanation, numbers: Mapping[str, int]) -> list[Group]:
    """`numbers` gives each consent's number on the page."""
    picked: dict[frozenset[str], list[Case]] = defaultdict(list)
    for case in explanation.cases:
        picked[case.picked_by].append(case)
    found = [
        Group(sorted({selector.partition(".")[0] for selector in selectors}), _lines(explanation, cases, numbers))
        for selectors, cases in picked.items()
    ]
    return [found[0], *(group for group in found[1:] if group.lines != found[0].lines)]


def _lines(explanation: Explanation, cases: list[Case], numbers: Mapping[str, int]) -> list[Line]:
    alike: dict[Line, list[Kind]] = defaultdict(list)
    for case, limit in _distinct(cases):
        labels = defaultdict(list)
        for label in _LABELS:
            if label not in _LOW or case.decisions[label] != case.decisions[NORMAL]:
                labels[case.decisions[label]].append(label)
        for decision, some in labels.items():
            source, _, name = decision.rule.partition(":")
            why = _why(explanation, case, decision, numbers)
            named = "All" if len(labels) == 1 else _named(some)
            alike[Line(limit, named, decision.permit, why, name if source == "consent" else "")].append(case.kind)
    return [
        line._replace(records=wording.capital(wording.KINDS.listed(kinds)) + line.records)
        for line, kinds in alike.items()
    ]


def _distinct(cases: list[Case]) -> Iterator[tuple[Case, str]]:
    """Records addressed to the person get a line of their own only where that makes a difference."""
    for case in cases:
        other = next((one for one in cases if one.kind == case.kind and one is not case), None)
        if other and other.decisions != case.decisions:
            yield case, " addressed to them" if case.addressed else " addressed to others"
        elif other is None or not case.addressed:
            yield case, ""


def _named(labels: Collection[str]) -> str:
    if set(labels) >= CATEGORY_NAMES.keys():
        rest = [_LABELS[one] for one in labels if one not in CATEGORY_NAMES]
        return "All sensitive" if set(labels) == {*CATEGORY_NAMES, "R", "V"} else "; ".join([*rest, "Every category"])
    return "; ".join(_LABELS[one] for one in labels)


def _why(explanation: Explanation, case: Case, decision: Decision, numbers: Mapping[str, int]) -> str:
    role, request = explanation.role, explanation.request
    source, _, name = decision.rule.partition(":")
    if role is None:
        return "The account is inactive, or the policy no longer has its role."
    if source == "consent":
        return f"The patient's consent {numbers[name]} {'allows it' if decision.permit else 'withholds them'}."
    if source == "role":
        rule = next(one for one in role.rules if one.name == name)
        usable = request.ties if request.purpose == BREAK_GLASS else request.ties - {"emergency"}
        return f"The role's rule “{name}” allows it, for {wording.TIES.listed(rule.ties & usable)}."
    if name == "purpose":
        if request.purpose == BREAK_GLASS:
            return "They have no emergency access to this patient."
        return f"The role may not act for {wording.purpose(request.purpose)}."
    if name == "no-rule":
        rules = role.rules_for(request.action, [case.kind])
        tied = [one for one in rules if not one.ties.isdisjoint(request.ties)]
        if not rules:
            return "No rule of the role allows it."
        if not tied:
            ties = wording.TIES.listed({tie for one in rules for tie in one.ties}, "or")
            return f"The role reaches only {ties}, and they have no such tie to this patient."
        if all(one.addressed for one in tied) and not case.addressed:
            return "The role reaches only what is addressed to them."
        return "Their emergency access counts only for the purpose of an emergency."
    return _DEFAULTS.get(decision.rule, decision.rule)
