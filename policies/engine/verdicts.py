"""The verdict on every class of record at once. The gate filters by this table, logs it, and the verifier redoes it.

The table covers every kind and label, whether or not the patient has such records, so it tells nothing about them.
"""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import NamedTuple

from policies.engine.decide import RecordClass, Request, decide
from policies.engine.policy import Policy
from policies.engine.terms import ADDRESSED, KINDS, LABELS, Field, Kind

_BIT = {label: 1 << index for index, label in enumerate(LABELS)}
EVERY_LABEL = (1 << len(LABELS)) - 1


def mask(labels: Iterable[str]) -> int:
    return sum({_BIT[label] for label in labels})


class _Row(NamedTuple):
    permits: Mapping[Kind, int]  # a mask of the labels that are permitted; a kind with none is left out
    fields: frozenset[Field]
    rules: frozenset[str]
    restricted: bool


@lru_cache(maxsize=4096)
def _row(policy: Policy, request: Request, matched: frozenset[str]) -> _Row:
    decisions = {
        (kind, label): decide(policy, request, RecordClass(kind, label, matched)) for kind in KINDS for label in LABELS
    }
    masks = {kind: mask(label for label in LABELS if decisions[kind, label].permit) for kind in KINDS}
    rules = {decision.rule for decision in decisions.values() if decision.permit or decision.restriction}
    return _Row(
        permits={kind: bits for kind, bits in masks.items() if bits},
        fields=frozenset().union(*(decision.fields for decision in decisions.values())),
        rules=frozenset(rules or (decision.rule for decision in decisions.values())),
        restricted=any(decision.restriction for decision in decisions.values()),
    )


class Verdicts:
    """One row for each set of selectors that a record can match.

    Sets of selectors are too many to list. The table starts with those that follow from the rules alone (none, each
    one, all), and gains a row when a record turns out to match another set.
    """

    def __init__(self, policy: Policy, request: Request) -> None:
        self.policy, self.request = policy, request
        role = policy.roles.get(request.role)
        self.selectors = frozenset(
            part.selector for _, root in request.consents for part in root.walk() if part.selector
        )
        self.minds_addressee = role is not None and any(rule.addressed for rule in role.rules)
        sets = {frozenset(), self.selectors, *(frozenset({selector}) for selector in self.selectors)}
        if self.minds_addressee:
            sets |= {matched | {ADDRESSED} for matched in sets}
        self._rows = {matched: _row(policy, request, matched) for matched in sets}
        rows = self._rows.values()
        self.fields: frozenset[Field] = frozenset().union(*(row.fields for row in rows))
        self.kinds: frozenset[Kind] = frozenset().union(*(row.permits for row in rows))
        self.rules: frozenset[str] = frozenset().union(*(row.rules for row in rows))
        # Like the three above, this follows from the rules and never from which records exist.
        self.restricted = any(row.restricted for row in rows)

    def permitted(self, kind: Kind, matched: frozenset[str]) -> int:
        """The mask of the labels that are permitted on such a record."""
        row = self._rows.get(matched)
        if row is None:
            row = self._rows[matched] = _row(self.policy, self.request, matched)
        return row.permits.get(kind, 0)

    def table(self) -> dict[str, Mapping[Kind, int]]:
        """The rows used so far, each under its selectors, sorted and joined by spaces."""
        return {" ".join(sorted(matched)): row.permits for matched, row in self._rows.items()}
