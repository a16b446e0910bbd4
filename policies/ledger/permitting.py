"""What an actor may do on a chain, and how a refusal is raised."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any, NoReturn

from policies import clock
from policies.actors import NOBODY, Actor
from policies.engine import Verdicts
from policies.engine.acts import ACTS, NOT_PERMITTED
from policies.engine.context import DecisionContext
from policies.engine.delegation import delegation
from policies.engine.rules.denial import actor_denial
from policies.engine.terms import Action, Kind, Power
from policies.ledger.state import State
from policies.models import Account, Rota

Details = Mapping[str, Any]
NO_DETAILS: Details = {}


class Refused(Exception):
    """The act was not allowed, or its patient does not exist. Users must not be able to tell which.

    `reason` is for those entitled to know, such as an administrator or the operator. It holds no patient data.
    """

    def __init__(self, reason: str, chain: str, act: str, kinds: Collection[Kind], details: Details) -> None:
        super().__init__(reason)
        self.reason, self.chain, self.act, self.kinds, self.details = reason, chain, act, kinds, details
        self.restricted = False  # the actor reaches this patient, and may be told that a restriction applies
        self.is_logged = False


class Permissions:
    """What one actor may do on one chain. It holds no key, so it opens nothing and logs nothing as permitted."""

    def __init__(self, name: str, actor: Actor, state: State) -> None:
        own = state.chains[name]
        self.name, self.actor, self.exists = name, actor.on_chain(name), own.key is not None
        self.sealed_terms = own.sealed_terms
        self.context = DecisionContext(
            clock.time_of_next(clock.now(), own.head.time), state.policy, state.policy_version, state.actor,
            own.relationships, own.consents, own.held, assignments=own.assignments, rotas=state.rotas,
        )  # fmt: skip
        if actor.app:
            through = delegation(state.grant, actor.app.id, actor.id, name, self.context.time)
            self.context = self.context._replace(delegation=through)

    @property
    def powers(self) -> frozenset[Power]:
        return role.powers if (role := self.context.role) else frozenset()

    def purpose(self, action: Action | None = None) -> str:
        return self.actor.purpose or self.context.default_purpose(action)

    def verdicts(self, action: Action) -> Verdicts:
        return self.context.verdicts(action, self.purpose(action))

    def denial(self, act: str, kinds: Collection[Kind] | None = None) -> str | None:
        """Why the act would be refused on all of these kinds of record, whatever it holds. None if it might not be."""
        if not self.exists:
            return "no such patient"
        if reason := actor_denial(self.context, act, self.name):
            return reason
        if kinds is not None and (action := ACTS[act].action) and self.verdicts(action).kinds.isdisjoint(kinds):
            return NOT_PERMITTED
        return None

    def can(self, act: str, *kinds: Kind) -> bool:
        """Whether to offer the act. It is decided again when it is done."""
        return self.denial(act, kinds or None) is None

    def refuse(self, act: str, reason: str, *, kinds: Collection[Kind] = (), details: Details = NO_DETAILS) -> NoReturn:
        raise Refused(reason, self.name, act, kinds, details)

    def keyless(self) -> "Permissions":
        """A copy that is no more than this, even of a `Chain`."""
        copy = Permissions.__new__(Permissions)
        vars(copy).update({name: vars(self)[name] for name in ("name", "actor", "exists", "sealed_terms", "context")})
        return copy

    def supposing(self, context: DecisionContext, purpose: str | None = None) -> "Permissions":
        """The same chain for another account or under other rules, to ask the engine what they would get."""
        other = self.keyless()
        other.actor, other.context = Actor(context.actor.id if context.actor else NOBODY, "supposed", purpose), context
        return other

    def as_each(self, accounts: Iterable[Account]) -> dict[str, "Permissions"]:
        """The same chain for each of these accounts, by id. Unlike `supposing`, it knows who is on shift."""
        actors = [one.as_logged for one in accounts]
        rotas = {id_: one.change for id_, one in Rota.objects.in_bulk([one.id for one in actors]).items()}
        context = self.context._replace(rotas=rotas, delegation=None)
        return {one.id: self.supposing(context._replace(actor=one)) for one in actors}
