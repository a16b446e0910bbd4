"""Why someone can or can't see a patient's records.

An explanation gives the verdict for every label, and never looks at which labels a record has or which records a chart
holds. So it is the same whether or not anything sensitive exists.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Literal, NamedTuple

from ehr.gate.access import ChartAccess
from ehr.gate.reader import ChartReader
from ehr.gate.reading import Asked, ChartQuery
from policies import ledger
from policies.actors import Actor
from policies.engine import Decision, RecordClass, Request, Role, decide
from policies.engine.context import DecisionContext
from policies.engine.events import AssignmentSet, Duty, Period, RelationshipSet
from policies.engine.terms import ADDRESSED, KINDS, LEVELS, UNRELEASED, Action, Field, Kind
from policies.engine.wards import counts_for, period_at, valid_duties


class Case(NamedTuple):
    """Records that the rules can't tell apart, but for their labels."""

    kind: Kind
    addressed: bool  # to the person asked about
    picked_by: frozenset[str]  # selectors of consents, each CONSENT.NUMBER
    decisions: Mapping[str, Decision]  # by level and by category


class Ground(NamedTuple):
    """One way in which a stay, an order or cover gives the person the patient, or would at another time."""

    held: AssignmentSet | RelationshipSet  # a relationship is a colleague's
    duty: Duty | None  # the shifts or the cover that it needs
    period: Period | None  # the one of those that is running
    lapse: Literal["", "own", "ended", "off-duty"]  # why it does not count now; "own" if they made it themselves


@dataclass(frozen=True)
class Explanation:
    policy_version: int
    request: Request
    role: Role | None  # None if the account is inactive, or its role is not in the policy
    relationships: list[RelationshipSet]  # the person's with this patient, in force or not
    fields: frozenset[Field]
    cases: list[Case]
    grounds: list[Ground]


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
        return _explained(access, [(metadata.kind, access.matcher.matched(metadata))]) if metadata else None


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
    fields, grounds = access.verdicts.fields, list(_grounds(context))
    return Explanation(context.policy_version, request, context.role, relationships, fields, cases, grounds)


def _grounds(context: DecisionContext) -> Iterator[Ground]:
    if (account := context.actor) is None:
        return
    time, handover = context.time, context.policy.handover
    duties = list(valid_duties(account, context.rota)) if context.rota else []
    lent = (one for one in context.relationships if one.tie == "care" and one.holder not in account.handles)
    held: list[AssignmentSet | RelationshipSet] = [*context.assignments, *lent]
    for one in held:
        ways: list[Duty | None] = [duty for duty in duties if duty.holder == one.holder]
        if one.holder in account.handles and not any(duty and not duty.colleague for duty in ways):
            ways.append(None)
        is_own = isinstance(one, AssignmentSet) and one.by == account.id
        counts = counts_for(one, account.id, time, handover) if isinstance(one, AssignmentSet) else one.holds_at(time)
        for duty in ways:
            period = period_at(duty, time, handover) if duty else None
            off_duty = duty is not None and period is None
            yield Ground(
                one, duty, period, "own" if is_own else "ended" if not counts else "off-duty" if off_duty else ""
            )


def _classes(access: ChartAccess) -> Iterator[tuple[Kind, frozenset[str]]]:
    for picked_by in [frozenset[str](), *(frozenset({name}) for name in sorted(access.verdicts.selectors))]:
        for kind in KINDS:
            yield kind, picked_by
            if access.verdicts.minds_addressee:
                yield kind, picked_by | {ADDRESSED}
