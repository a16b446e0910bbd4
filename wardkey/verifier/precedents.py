"""Remembers what the rules answered, so that they are asked once for all events that differ only in names and dates.

One nurse on a care team is decided like any other, and finding that precedent is much faster than deciding again.
"""

from collections.abc import Hashable
from contextlib import suppress
from types import SimpleNamespace
from typing import Any

from msgspec import Struct

from audit.tlog.entry import ORGANISATION
from policies.engine import Provision
from policies.engine.context import DecisionContext
from policies.engine.events import HOME, Decided, Event, RecordsWritten
from policies.engine.replay import UNTOUCHED, World
from policies.engine.rules.denial import denial_reason
from policies.engine.wards import UNINVOLVED, involvement
from wardkey.verifier.renaming import Renaming, TooLarge, decide_unnamed

_MOST_PRECEDENTS, _MOST_ACTS = 2048, 64
_HIDDEN: Any = object()  # stands for a value on which a precedent must not depend


class Precedent(Struct):
    role: str  # the actor's; empty if they have no account
    decided: Decided | None  # for no kinds; None if the event has no decision, or it is too large to replay
    allowed: set[Hashable]  # the acts that the rules have allowed on such a decision


class Precedents:
    def __init__(self, world: World) -> None:
        self._world = world
        self._unnamed: dict[Hashable, Precedent] = {}
        self._named: dict[Hashable, Precedent] = {}  # for charts with consents; one look at a chart is several events

    def find(self, event: Event) -> tuple[Precedent, tuple[str, ...]]:
        """Returns the precedent, and the wards that the decision must name, which no precedent holds.

        Its keys must hold all that `DecisionContext.request` and `.role` depend on. A property test checks that.
        """
        world, decided, time = self._world, event.decided, event.time
        patient, account = world.patients.get(event.chain, UNTOUCHED), world.accounts.get(event.actor)
        handles = account.handles if account else frozenset()
        ties: tuple[str, ...] = ()
        for one in patient.relationships.values():
            if one.holder in handles and one.holds_at(time) and one.tie not in ties:
                ties += (one.tie,)
        involved, rota = UNINVOLVED, world.rotas.get(event.actor)
        if (patient.assignments or rota) and account and account.active and patient.erased_under is None:
            assignments, relationships = patient.assignments.values(), patient.relationships.values()
            involved = involvement(world.policy, account, rota, assignments, relationships, time)
        situation = (
            world.policy, world.policy_version, event.v, event.purpose, decided and decided.action,
            event.chain == ORGANISATION, patient.erased_under, ties, involved.ties,
            account and (account.role, account.active, account.organisation == HOME),
            event.app and world.delegation(event),
        )  # fmt: skip
        if not patient.consents:
            return self._unnamed.get(situation) or self._decide(situation, event, ()), involved.wards
        if involved.visiting:
            handles |= involved.visiting
        consents = tuple([(id_, root.at(time)) for id_, root in patient.consents.items()])
        if found := self._named.get((situation, handles, consents)):
            return found, involved.wards
        renaming = Renaming(consents, handles)
        key = situation, renaming.forms
        unnamed = self._unnamed.get(key) or self._decide(key, event, renaming.forms)
        found = Precedent(unnamed.role, unnamed.decided and renaming.restore(unnamed.decided), unnamed.allowed)
        return _remember(self._named, (situation, handles, consents), found), involved.wards

    def _decide(self, key: Hashable, event: Event, forms: tuple[Provision, ...]) -> Precedent:
        context, decided = self._world.before(event), None
        if event.decided:
            with suppress(TooLarge):
                decided = decide_unnamed(context, event.decided.action, event.purpose, forms)
        return _remember(self._unnamed, key, Precedent(context.actor.role if context.actor else "", decided, set()))

    def denial_reason(self, event: Event, allowed: set[Hashable]) -> str | None:
        """What `denial.denial_reason` answers. Pass the precedent's `allowed` only if the event has its decision."""
        changes, decided = event.changes, event.decided
        if changes and (len(changes) > 1 or type(changes[0]) is not RecordsWritten):
            return denial_reason(self._world.before(event), event)
        act = event.act, decided and decided.kinds, event.released is None, not changes
        if act in allowed:
            return None
        context = self._world.before(event)
        if len(allowed) < _MOST_ACTS and _is_allowed_without_names(context, event):
            allowed.add(act)
        return denial_reason(context, event)


def _remember(known: dict[Hashable, Precedent], key: Hashable, precedent: Precedent) -> Precedent:
    if len(known) == _MOST_PRECEDENTS:
        known.clear()
    known[key] = precedent
    return precedent


def _is_allowed_without_names(context: DecisionContext, event: Event) -> bool:
    """Shows the rules only what a precedent fixes. If they reach for more, such as the actor's id, it gives False."""
    decided = event.decided and SimpleNamespace(
        action=event.decided.action, kinds=event.decided.kinds,
        verdicts=SimpleNamespace(values=event.decided.verdicts.values),
    )  # fmt: skip
    state: Any = SimpleNamespace(
        role=context.role, ties=context.ties, erased=context.erased, engine=context.engine,
        delegation=context.delegation,
    )  # fmt: skip
    unnamed: Any = SimpleNamespace(
        act=event.act, purpose=event.purpose, decided=decided,
        chain=ORGANISATION if event.chain == ORGANISATION else _HIDDEN,
        released=None if event.released is None else _HIDDEN, changes=(RecordsWritten(_HIDDEN),) * len(event.changes),
    )  # fmt: skip
    try:
        return denial_reason(state, unnamed) is None
    except (AttributeError, TypeError):
        return False
