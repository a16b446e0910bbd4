"""The verdict on every class of record at once. The gate filters by this table, logs it, and the verifier redoes it.

The table covers every kind and label, whether or not the patient has such records, so it tells nothing about them.
"""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property, lru_cache
from itertools import islice
from typing import NamedTuple

from policies.engine.decide import Decider, Decision, Request
from policies.engine.grid import EVERY_LABEL, Grid, union
from policies.engine.policy import Policy
from policies.engine.terms import ADDRESSED, KINDS, UNRELEASED, Field, Kind

Row = Mapping[Kind, int]  # for each kind, a mask of the labels that are permitted; a kind with none is left out

_ROWS_IN_A_GRID = 1024  # bounds the memory that the verifier needs for the longest tables of version 1
# From version 2 an event lists only so many of the rows that records add, so that no chart can make its events large.
_MOST_FURTHER_ROWS, _MOST_SELECTORS_IN_ONE = 32, 8


class _Table(NamedTuple):
    rows: Mapping[frozenset[str], Row]
    grounds: frozenset[Decision]  # the permits and restrictions, and the denials of each row that has neither


def _decide_rows(policy: Policy, request: Request, sets: Sequence[frozenset[str]]) -> _Table:
    rows: dict[frozenset[str], Row] = {}
    grounds: set[Decision] = set()
    for start in range(0, len(sets), _ROWS_IN_A_GRID):
        grid = Grid(some := sets[start : start + _ROWS_IN_A_GRID])
        decider = Decider(policy, request, grid)
        by_kind = {kind: decider.decide(kind) for kind in KINDS}
        permits = {kind: union(cells for one, cells in by_kind[kind] if one.permit) for kind in KINDS}
        for number, matched in enumerate(some):
            rows[matched] = {kind: labels for kind, cells in permits.items() if (labels := grid.row(cells, number))}
        decisions = [pair for pairs in by_kind.values() for pair in pairs]
        reached = grid.rows_with(union(cells for one, cells in decisions if one.permit or one.restriction))
        grounds.update(one for one, cells in decisions if one.permit or one.restriction or cells & ~reached)
    return _Table(rows, frozenset(grounds))


class _FirstRows:
    """All that follows from the rules alone: the rows for no selector, for each one, and for all of them."""

    def __init__(self, policy: Policy, request: Request) -> None:
        role = policy.role(request.role)
        self.selectors = frozenset(
            part.selector for _, root in request.consents for part in root.walk() if part.selector
        )
        self.minds_addressee = role is not None and any(rule.addressed for rule in role.rules)
        sets = {frozenset(), self.selectors, *(frozenset({selector}) for selector in self.selectors)}
        if self.minds_addressee:
            sets |= {matched | {ADDRESSED} for matched in sets}
        if request.awaits_release:
            sets.add(frozenset({UNRELEASED}))
        self.rows, grounds = _decide_rows(policy, request, list(sets))
        self.fields = frozenset[Field]().union(*(one.fields for one in grounds))
        self.kinds = frozenset[Kind]().union(*self.rows.values())
        self.rules = frozenset(one.rule for one in grounds)
        self.restricted = any(one.restriction for one in grounds)

    @cached_property
    def digest(self) -> bytes:
        rows = sorted((sorted(matched), sorted(row.items())) for matched, row in self.rows.items())
        return hashlib.sha256(repr((rows, sorted(self.fields), self.restricted)).encode()).digest()


_first_rows = lru_cache(maxsize=512)(_FirstRows)


class Verdicts:
    """One row for each set of selectors that a record can match.

    Sets of selectors are too many to list. The table starts with those that follow from the rules alone, and gains a
    row when a record turns out to match another set. The attributes never depend on which records exist.
    """

    def __init__(self, policy: Policy, request: Request) -> None:
        self.policy, self.request = policy, request
        first = _first_rows(policy, request)
        self.selectors, self.minds_addressee, self.restricted = first.selectors, first.minds_addressee, first.restricted
        self.fields, self.kinds, self.rules = first.fields, first.kinds, first.rules
        self._first, self._from_rules = first.rows, first
        self._further: dict[frozenset[str], Row] = {}

    @property
    def digest(self) -> bytes:
        """Two requests have one digest if their first rows, fields and restriction are equal, whoever makes them."""
        return self._from_rules.digest

    @property
    def oversees(self) -> bool:
        """Whether nothing could be withheld from this reader, not even someone else's consent.

        Only such a reader gets a chart's whole log and its ties: a clinic's name, a pharmacy's tie or a consent's
        existence can each give withheld care away.
        """
        return not self.restricted and self.permitted("consent", frozenset()) == EVERY_LABEL

    def permitted(self, kind: Kind, matched: frozenset[str]) -> int:
        """The mask of the labels that are permitted on such a record."""
        row = self._first.get(matched)
        if row is None:
            if matched not in self._further:
                self.add_rows([matched])
            row = self._further[matched]
        return row.get(kind, 0)

    def add_rows(self, sets: Iterable[frozenset[str]]) -> None:
        new = [matched for matched in sets if matched not in self._first and matched not in self._further]
        self._further |= _decide_rows(self.policy, self.request, new).rows

    def table(self) -> dict[str, Row]:
        """The rows as they are logged, each under its selectors, sorted and joined by spaces."""
        further: Iterable[tuple[frozenset[str], Row]] = self._further.items()
        if self.request.engine >= 2:
            further = islice((one for one in further if len(one[0]) <= _MOST_SELECTORS_IN_ONE), _MOST_FURTHER_ROWS)
        return {" ".join(sorted(matched)): row for matched, row in (*self._first.items(), *further)}
