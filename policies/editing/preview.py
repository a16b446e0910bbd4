"""Which recent decisions would come out differently under another policy.

Each is decided twice, under the policy in force and under the other, with the account, ties and consents of its time.
"""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from msgspec.structs import replace

from audit.models import Event as Stored
from audit.tlog.entry import ORGANISATION
from policies import ledger
from policies.actors import Actor
from policies.editing import wording
from policies.engine import Policy, Verdicts
from policies.engine.acts import ACTS
from policies.engine.context import DecisionContext
from policies.engine.events import Event, RecordsWritten, RelationshipSet
from policies.engine.grid import mask
from policies.engine.replay import World
from policies.engine.rules.denial import actor_denial
from policies.engine.terms import ADDRESSED, NORMAL, Field, Kind
from policies.ledger.history import changes_to, decode

DAYS = 30
MOST_FOR_A_ROLE = 1000


class ChangedDecisions(NamedTuple):
    """Decisions that would change in the same way. It names no patient."""

    role: str
    act: str
    effect: str
    decisions: int
    people: int
    patients: int
    latest: int


class Preview(NamedTuple):
    examined: int
    shifts: list[ChangedDecisions]

    @property
    def changed(self) -> int:
        return sum(shift.decisions for shift in self.shifts)


class _Answer(NamedTuple):
    permit: bool
    classes: dict[tuple[str, Kind], int]  # the labels permitted, by row and kind
    fields: frozenset[Field]


def preview(*, by: Actor, policy: Policy) -> Preview:
    """Looks at the latest decisions of each role that the change can touch."""
    with ledger.organisation(by) as home:
        home.record("read-log", details={"preview of a policy": True})
    current, since = home.context.policy, home.context.time - DAYS * 86_400_000
    affects_all = current.research != policy.research
    roles = [name for name, role in current.roles.items() if affects_all or role != policy.roles.get(name)]
    events = [event for role in roles for event in _recent(role, since)]
    alike: dict[tuple[str, str, str], list[Event]] = defaultdict(list)
    for event, context in _in_their_time(events):
        was = _answer(event, context._replace(policy=current), event.purpose)
        would = _answer(event, context._replace(policy=policy), _purpose(event, current, policy))
        if effect := _effect(was, would):
            alike[event.role, event.act, effect].append(event)
    shifts = [
        ChangedDecisions(
            *key,
            decisions=len(some),
            people=len({event.actor for event in some}),
            patients=len({event.chain for event in some} - {ORGANISATION}),
            latest=max(event.time for event in some),
        )
        for key, some in alike.items()
    ]
    return Preview(len(events), sorted(shifts, key=lambda shift: (shift.role, -shift.decisions, shift.effect)))


def _recent(role: str, since: int) -> Iterator[Event]:
    acts = [name for name, act in ACTS.items() if act.action or act.power]
    stored = Stored.objects.filter(role=role, time__gte=since, act__in=acts).order_by("-time")
    for data in stored.values_list("data", flat=True)[:MOST_FOR_A_ROLE].iterator(50):
        event = decode(data)
        # A request for a patient who does not exist is logged on the organisation's chain, and no policy permits it.
        if (ACTS[event.act].chain == "organisation") == (event.chain == ORGANISATION):
            yield replace(event, changes=(), sealed=None)


def _in_their_time(events: Iterable[Event]) -> Iterator[tuple[Event, DecisionContext]]:
    def order(event: Event) -> tuple[int, int]:
        return event.time, event.seq

    asked = sorted(events, key=order)
    # An event names its ties, so a patient's chain is read only for the terms of their consents.
    chains = {ORGANISATION} | {event.chain for event in asked if event.decided and event.decided.consents}
    changes = [[_without_records(event) for event in changes_to(chain)] for chain in chains]
    world, marked = World(), [[(order(event), True, event) for event in some] for some in changes]
    # An event was judged before its own changes were applied.
    for _, is_change, event in heapq.merge([(order(e), False, e) for e in asked], *marked, key=lambda one: one[:2]):
        if is_change:
            world.apply(event)
        else:
            yield event, world.context(event.actor, event.chain, event.time)


def _without_records(event: Event) -> Event:
    return replace(event, changes=tuple(one for one in event.changes if not isinstance(one, RecordsWritten)))


def _purpose(event: Event, current: Policy, other: Policy) -> str:
    """The log does not say whether a purpose was chosen, so a role's default is mapped to its new default."""
    follows = event.role in other.roles and event.purpose == current.roles[event.role].purposes[0]
    return other.roles[event.role].purposes[0] if follows else event.purpose


def _answer(event: Event, context: DecisionContext, purpose: str) -> _Answer:
    decided = event.decided
    refused = _Answer(False, {}, frozenset())
    # The context has no ties here. No policy changes them, so the one that the act needs is taken as held.
    needed = ACTS[event.act].through
    held = [RelationshipSet(needed, f"user:{event.actor}")] if needed else []
    if actor_denial(context._replace(relationships=held), event.act, event.chain):
        return refused
    if decided is None:
        return refused._replace(permit=True)
    request = context.request(decided.action, purpose)._replace(ties=frozenset(decided.ties))
    verdicts = Verdicts(context.policy, request)
    # Both policies are asked about the same rows, though only one of them may mind the addressee.
    rows = {frozenset(row.split()) - {ADDRESSED} for row in decided.verdicts}
    classes = {
        (" ".join(sorted(matched)), kind): labels
        for row in rows
        for matched in (row, row | {ADDRESSED})
        for kind in decided.kinds
        if (labels := verdicts.permitted(kind, matched))
    }
    reached = {kind for _, kind in classes}
    if not reached or (decided.action == "write" and event.outcome == "permit" and reached != set(decided.kinds)):
        return refused
    return _Answer(True, classes, frozenset() if decided.action == "write" else verdicts.fields)


def _effect(was: _Answer, would: _Answer) -> str:
    if was.permit != would.permit:
        return "Would be allowed." if would.permit else "Would be refused."
    sides = (("also", _beyond(would, was)), ("no longer", _beyond(was, would)))
    return " ".join(f"Would {how} get {wording.listed(what)}." for how, what in sides if what)


def _beyond(one: _Answer, other: _Answer) -> list[str]:
    extra: dict[Kind, int] = defaultdict(int)
    for (row, kind), labels in one.classes.items():
        extra[kind] |= labels & ~other.classes.get((row, kind), 0)
    ordinary = {kind for kind, labels in extra.items() if labels & mask([NORMAL])}
    sensitive = ["sensitive records"] if any(labels for kind, labels in extra.items() if kind not in ordinary) else []
    return [*wording.KINDS.each(ordinary), *sensitive, *wording.FIELDS.each(one.fields - other.fields)]
