"""Why someone can or can't see a patient's records.

An explanation gives the verdict for every label, and never looks at which labels a record has or which records a chart
holds. So it is the same whether or not anything sensitive exists.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from ehr.gate import vault
from ehr.gate.access import ChartAccess, category_tokens
from policies import ledger
from policies.actors import Actor
from policies.engine import Decision, RecordClass, Request, Role, decide
from policies.engine.events import RelationshipSet
from policies.engine.terms import ADDRESSED, KINDS, LEVELS, UNRELEASED, Action, Field, Kind


class NoSuchRecord(LookupError):
    """The patient has no record of that id. The question has been logged."""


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


def explain(
    actor: Actor, patient: str, account: str, *, purpose: str | None = None, action: Action = "read", record: str = ""
) -> Explanation:
    """What the gate would decide now if `account` asked: on each kind of record, or on the one that `record` names."""
    details = {"about": account, "purpose": purpose, "action": action, "record": record[:64]}
    with ledger.transaction(actor, patient) as chains:
        chains[patient].record("explain", kinds=["consent"], details=details)
        access = ChartAccess(ledger.unlocked(Actor(account, "explanation", purpose), patient)[patient], action)
        stored = vault.by_id(access.chain.keys, [record]).get(record) if record else None
        classes = [(stored.metadata.kind, access.matched(stored.metadata))] if stored else list(_classes(access))
    if record and not stored:
        raise NoSuchRecord
    context, request = access.chain.context, access.verdicts.request
    labels = {level: level for level in LEVELS} | category_tokens(access.chain.keys)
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
