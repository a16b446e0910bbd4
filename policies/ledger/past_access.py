"""Who could see a patient in a past period, worked out from the log alone."""

import heapq
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from audit.models import Event as Stored
from audit.tlog.entry import ORGANISATION
from policies import ledger
from policies.actors import Actor
from policies.engine import Verdicts
from policies.engine.context import DecisionContext
from policies.engine.events import AccountSet, Event, OrganisationSet, PolicyProposed, RecordsWritten
from policies.engine.replay import UNTOUCHED, World
from policies.engine.terms import Kind, Tie
from policies.ledger.history import changes_to


class Reach(NamedTuple):
    role: str
    ties: frozenset[Tie]
    kinds: frozenset[Kind]
    restricted: bool  # whether a consent, or the lack of one, withheld some records of those kinds


class Spell(NamedTuple):
    """A period in which one account's reach did not change."""

    account: str
    start: int
    end: int
    reach: Reach


def who_could_see(*, by: Actor, patient: str, start: int, end: int) -> list[Spell]:
    """From `start` to just before `end`, or to now. Whether anyone did look is in the patient's access log."""
    with ledger.transaction(by, patient) as chains:
        asked = chains[patient].record("explain", kinds=["consent"], details={"who could see": [start, end]})
    opened = Stored.objects.filter(chain=patient).order_by("seq").values_list("time", flat=True)[0]
    start, end = max(start, opened), min(end, asked.time + 1)
    if start >= end:
        return []
    spells: list[Spell] = []
    running: dict[str, Spell] = {}
    for time, world, accounts in _turning_points(patient, start, end):
        for account in accounts:
            reach, spell = _reach(world.context(account, patient, time)), running.get(account)
            if spell and spell.reach != reach:
                spells.append(running.pop(account)._replace(end=time))
            if reach and account not in running:
                running[account] = Spell(account, time, end, reach)
    return sorted((one for one in [*spells, *running.values()] if one.start < one.end), key=lambda one: one[:2])


def _turning_points(patient: str, start: int, end: int) -> Iterator[tuple[int, World, Iterable[str]]]:
    """Each moment at which a verdict can change, with the state at that moment and the accounts that it can touch."""
    world, due = World(), start
    for event in heapq.merge(changes_to(ORGANISATION, end), changes_to(patient, end), key=lambda event: event.time):
        while due < event.time:
            yield due, world, world.accounts
            due = _next_bound(world, patient, due, end)
        world.apply(event)
        if event.time >= start:
            yield event.time, world, _touched(world, event)
            due = min(due, _next_bound(world, patient, event.time, end))
    while due < end:
        yield due, world, world.accounts
        due = _next_bound(world, patient, due, end)


def _touched(world: World, event: Event) -> Iterable[str]:
    changes = [one for one in event.changes if not isinstance(one, RecordsWritten | OrganisationSet | PolicyProposed)]
    accounts = [one.id for one in changes if isinstance(one, AccountSet)]
    return accounts if len(accounts) == len(changes) else world.accounts


def _next_bound(world: World, patient: str, after: int, end: int) -> int:
    """Relationships and consents begin and end with no event."""
    own = world.patients.get(patient, UNTOUCHED)
    periods = [(one.start, one.end) for one in own.relationships.values()]
    periods += [(part.start, part.end) for root in own.consents.values() for part in root.walk()]
    return min([end, *(bound for period in periods for bound in period if bound is not None and bound > after)])


def _reach(context: DecisionContext) -> Reach | None:
    role, account = context.role, context.actor
    if role is None or account is None:
        return None
    ties = context.ties & role.ties_for("read")
    if not ties:
        return None
    # Handles that no consent names change no verdict. Without them, a role's accounts share the engine's cache.
    named = {handle for root in context.consents.values() for part in root.walk() for handle in part.recipients}
    requests = (context.request("read", one) for one in {*role.purposes, context.default_purpose("read")})
    tables = [Verdicts(context.policy, one._replace(handles=one.handles & named)) for one in requests]
    if reaching := [table for table in tables if table.kinds]:
        kinds = frozenset[Kind]().union(*(table.kinds for table in reaching))
        return Reach(account.role, ties, kinds, all(table.restricted for table in reaching))
    return None
