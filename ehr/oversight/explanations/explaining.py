"""Why someone can or can't see a patient's records.

An explanation gives the verdict for every label, and never looks at which labels a record has or which records a chart
holds. So it is the same whether or not anything sensitive exists.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import NamedTuple

from ehr.gate.access import ChartAccess
from ehr.gate.reader import ChartReader
from ehr.gate.reading import Asked, ChartQuery
from policies import ledger
from policies.actors import Actor
from policies.engine import Decision, RecordClass, Request, Role, decide
from policies.engine.events import RelationshipSet
from policies.engine.terms import ADDRESSED, KINDS, LEVELS, UNRELEASED, Action, Field, Kind


class Case(NamedTuple):
    """Records that the rules can't tell apart, but for their labels."""

    kind: Kind
    addressed: bool  # to the person asked about
    picked_by: frozenset[str]  # selectors of consents, each CONSENT.NUMBER
    decisions: Mapping[str, Decision]  # by level and by category


@dataclass(frozen=True)
class Explanation:
    policy_version: int
    request: Request
    role: Role | None  # None if the account is inactive, or its role is not in the policy
    relationships: list[RelationshipSet]  # the person's with this patient, in force or not
    fields: frozenset[Field]
    cases: list[Case]


@dataclass
class Explain(ChartQuery[Explanation | None]):
    """What the gate would decide now if `account` asked: on each kind of record, or on the one that `record` names.

    The answer is None if the patient has no such record.
    """

    patient: str
    account: str
    _: KW_ONLY
    purpose: str | None = None
    action: Action = "read"
    record: str = ""
    releases = False

    @property
    def asked(self) -> Asked:
        details = {"about": self.account, "purpose": self.purpose, "action": self.action, "record": self.record[:64]}
        return Asked(self.patient, "explain", ["consent"], details)

    def answer(self, chart: ChartReader) -> Explanation | None:
        theirs = ledger.permissions(Actor(self.account, "explanation", self.purpose), self.patient)
        access = chart.access.of(theirs, self.action)
        if not self.record:
            return _explained(access, _classes(access))
        metadata = chart.metadata_of(self.record)
        return _explained(access, [(metadata.kind, access.matched(metadata))]) if metadata else None


def _explained(access: ChartAccess, classes: Iterable[tuple[Kind, frozenset[str]]]) -> Explanation:
    context, request = access.permissions.context, access.verdicts.request
    labels = {level: level for level in LEVELS} | access.tokens
    cases = [
        Case(
            kind,
            ADDRESSED in matched,
            matched - {ADDRESSED, UNRELEASED},
            {name: decide(context.policy, request, RecordClass(kind, one, matched)) for name, one in labels.items()},
        )
        for kind, matched in classes
    ]
    relationships = [one for one in context.relationships if one.holder in request.handles]
    return Explanation(context.policy_version, request, context.role, relationships, access.verdicts.fields, cases)


def _classes(access: ChartAccess) -> Iterator[tuple[Kind, frozenset[str]]]:
    for picked_by in [frozenset[str](), *(frozenset({name}) for name in sorted(access.verdicts.selectors))]:
        for kind in KINDS:
            yield kind, picked_by
            if access.verdicts.minds_addressee:
                yield kind, picked_by | {ADDRESSED}
