"""Reads from the log what has changed since some moment: the records that were written, and one account's access."""

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from django.db.models import Min

from audit.models import Event as Row
from audit.tlog.entry import ORGANISATION
from policies import clock
from policies.engine.acts import ACTS
from policies.engine.context import DecisionContext
from policies.engine.events import AssignmentSet, ConsentSet, Event, RecordsWritten, RelationshipSet
from policies.engine.replay import Patient, World
from policies.engine.wards import turning_points
from policies.ledger.history import changes_to

_CHANGING = [name for name, act in ACTS.items() if act.changes]


class Changes(NamedTuple):
    # Each context in which the account would have been judged, with the sealed terms of its consents.
    contexts: Sequence[tuple[DecisionContext, Mapping[str, bytes]]]
    written: set[str]  # the records that were stored or relabelled
    acts: set[str]  # that made the changes


class Interval:
    """The time from `since` on, inclusive. The organisation's chain is read once, when this is made.

    `after` is the id of an event in the log. Every change that was logged later is in the interval too, whatever time
    the clock of its machine gave it.
    """

    def __init__(self, account: str, since: int, after: int | None = None) -> None:
        # `changes_to` dates no event later than the present, so a clock that was set back must not start after it.
        self._after, world = after, World()
        self._since = self._start_in(ORGANISATION, min(since, clock.now()))
        self._contexts = {0: world.context(account, ORGANISATION, 0)._replace(rotas={})}
        for event in changes_to(ORGANISATION):
            before = _policy_and_account(world, account)
            world.apply(event)
            if _policy_and_account(world, account) != before:
                rotas = {account: world.rotas[account]} if account in world.rotas else {}
                self._contexts[event.time] = world.context(account, ORGANISATION, event.time)._replace(rotas=rotas)

    def of(self, patient: str, until: int) -> Changes:
        events = deque(changes_to(patient))
        since = self._start_in(patient, self._since)
        recent = [event for event in events if event.time >= since]
        writes = (change for event in recent for change in event.changes)
        written = {id_ for change in writes if isinstance(change, RecordsWritten) for id_, _, _ in change.records}
        turns = {*self._contexts, *(time for event in events for time in _turning_points(event))}
        assigned = [change for event in events for change in event.changes if isinstance(change, AssignmentSet)]
        for then in self._contexts.values():
            turns.update(turning_points(then.rota, assigned, then.policy.handover))
        state, contexts = Patient(), []
        for moment in [since - 1, *sorted(time for time in turns if since <= time <= until)]:
            while events and events[0].time <= moment:
                for change in events.popleft().changes:
                    state.apply(change)
            then = self._contexts[max((time for time in self._contexts if time <= moment), default=0)]
            ties, consents = list(state.relationships.values()), dict(state.consents)
            context = then._replace(
                time=moment, relationships=ties, consents=consents, assignments=list(state.assignments.values())
            )
            contexts.append((context, dict(state.sealed_terms)))
        return Changes(contexts, written, {event.act for event in recent})

    def _start_in(self, chain: str, since: int) -> int:
        """Returns `since`, or the earliest time of a change to this chain that was logged after the event."""
        if self._after is None:
            return since
        later = Row.objects.filter(chain=chain, id__gt=self._after, act__in=_CHANGING, outcome="permit")
        return min(since, later.aggregate(time=Min("time"))["time"] or since)


def _policy_and_account(world: World, account: str) -> object:
    return world.policy_version, world.accounts.get(account), world.rotas.get(account)


def _turning_points(event: Event) -> Iterator[int]:
    """When it took effect, and when any period that it set begins and ends."""
    for change in event.changes:
        if not isinstance(change, RecordsWritten):
            yield event.time
        if isinstance(change, RelationshipSet | ConsentSet):
            periods = change.provision.walk() if isinstance(change, ConsentSet) else [change]
            yield from (time for period in periods for time in (period.start, period.end) if time is not None)
