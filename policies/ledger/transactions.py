"""The one way to act: lock, read the state, judge, log, project, commit.

    with ledger.transaction(actor, patient) as chains:
        chains[patient].record("relate", changes=[...])

Whatever else the block writes commits with its events or not at all. A refusal undoes the block, is logged in a
transaction of its own, and only then reaches the caller.
"""

import sqlite3
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property
from typing import Any, NoReturn

import msgspec
import psycopg
from django.db import InterfaceError, OperationalError, connection
from django.db.transaction import atomic

from audit import chains as audit_chains
from audit import sql
from audit.tlog.entry import ORGANISATION, Outcome
from policies import clock
from policies.actors import NOBODY, Actor
from policies.engine import Verdicts
from policies.engine.acts import ACTS, FOUNDING, NOT_PERMITTED, actor_denial, denial_reason
from policies.engine.context import DecisionContext
from policies.engine.events import (
    AccountChange,
    AccountSet,
    BudgetChange,
    Change,
    Event,
    PolicyProposed,
    PolicySet,
    account_of,
)
from policies.engine.replay import Patient
from policies.engine.terms import Action, Kind, Power
from policies.ledger.account_requests import with_accounts
from policies.ledger.budget_tables import budget_ledger_for
from policies.ledger.projection import project
from policies.ledger.state import State, read_state
from policies.models import Proposal
from privacy.keys import masters
from privacy.keys.cipher import Keys

Details = Mapping[str, Any]

_encode = msgspec.json.Encoder(order="deterministic").encode
_NO_DETAILS: Details = {}
_PADDING = 64  # sealed details grow in steps, so that their length says little
_LONGEST_CHAIN_NAME = 32
_noted: ContextVar[dict[str, dict[str, int]] | None] = ContextVar("noted", default=None)
_changed: ContextVar[bool] = ContextVar("changed", default=False)


class Refused(Exception):
    """The act was not allowed, or its patient does not exist. Users must not be able to tell which.

    `reason` is for those entitled to know, such as an administrator or the operator. It holds no patient data.
    """

    def __init__(self, reason: str, chain: str, act: str, kinds: Collection[Kind], details: Details) -> None:
        super().__init__(reason)
        self.reason, self.chain, self.act, self.kinds, self.details = reason, chain, act, kinds, details
        self.restricted = False  # the actor reaches this patient, and may be told that a restriction applies


class CommitUnknown(OperationalError):
    """The database failed while it was committing, so the transaction may or may not have been stored."""


class Permissions:
    """What one actor may do on one chain. It holds no key, so it opens nothing and logs nothing as permitted."""

    def __init__(self, name: str, actor: Actor, state: State) -> None:
        own = state.chains[name]
        self.name, self.actor, self.exists = name, actor, own.key is not None
        self.sealed_terms = own.sealed_terms
        self.context = DecisionContext(
            clock.time_of_next(clock.now(), own.head.time), state.policy, state.policy_version, state.actor,
            own.relationships, own.consents, own.held,
        )  # fmt: skip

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

    def require(self, act: str, kinds: Collection[Kind] | None = None) -> None:
        """Raises `Refused`, and logs that, before any work is spent on an act that can't be permitted."""
        if reason := self.denial(act, kinds):
            with logging_refusals(self.actor):
                self.refuse(act, reason, kinds=kinds or ())

    def refuse(
        self, act: str, reason: str, *, kinds: Collection[Kind] = (), details: Details = _NO_DETAILS
    ) -> NoReturn:
        raise Refused(reason, self.name, act, kinds, details)

    def supposing(self, context: DecisionContext, purpose: str | None = None) -> "Permissions":
        """The same chain for another account or under other rules, to ask the engine what they would get."""
        other = Permissions.__new__(Permissions)
        other.name, other.exists, other.sealed_terms, other.context = self.name, self.exists, self.sealed_terms, context
        other.actor = Actor(context.actor.id if context.actor else NOBODY, "supposed", purpose)
        return other


class Chain(Permissions):
    """One chain as it stands for one actor, with what it takes to append to it."""

    def __init__(self, name: str, actor: Actor, state: State) -> None:
        super().__init__(name, actor, state)
        self._state, self._organisation_seq = state.chains[name], state.organisation_seq
        self.head = self._state.head
        self.holds_everything = False
        self.permitted_at: int | None = None  # the latest act that this transaction has logged as permitted
        self.changed = False  # whether this transaction has logged an event with changes

    @cached_property
    def keys(self) -> Keys:
        if self._state.key is None:
            raise LookupError("this chain has no key")
        return masters.unwrap(self.name, *self._state.key)

    def begin(self, keys: Keys) -> None:
        """Opens the chain of a new patient, whose keys the caller stores in this transaction."""
        self.keys, self.exists = keys, True

    def record(
        self,
        act: str,
        *,
        changes: Sequence[Change] = (),
        details: Details = _NO_DETAILS,
        kinds: Collection[Kind] = (),
        verdicts: Verdicts | None = None,
        released: bytes | None = None,
    ) -> Event:
        """Logs the act as permitted and applies its changes, or refuses it. `released` is committed to, not kept."""
        if not self.exists:
            self.refuse(act, "no such patient", kinds=kinds, details=details)
        if act == "publish-policy":
            proposals = {one.by: PolicyProposed(one.base, one.text) for one in Proposal.objects.all()}
            self.context = self.context._replace(proposals=proposals)
        if changes and isinstance(changes[0], BudgetChange):
            self.context = self.context._replace(budget_ledger=budget_ledger_for(changes[0]))
        if accounts := {account_of(one) for one in changes if isinstance(one, AccountChange)}:
            self.context = with_accounts(self.context, accounts)
        event = self._permitted(act, kinds, details, verdicts, tuple(changes), released)
        if not self.holds_everything and any(isinstance(change, AccountSet | PolicySet) for change in changes):
            raise RuntimeError("an account or the policy changes only while every other act waits (`change=True`)")
        self.append(event)
        self.permitted_at = event.seq
        return event

    def record_if_next(
        self, act: str, *, details: Details, kinds: Collection[Kind], verdicts: Verdicts | None, released: bytes | None
    ) -> bool:
        """For a chain from `unlocked`: logs an act that changes nothing, in a transaction of one statement.

        False, with nothing logged, if this chain or the organisation's has had another event since it was read.
        """
        # The check that `atomic(durable=True)` makes.
        if connection.atomic_blocks and not connection.atomic_blocks[-1]._from_testcase:  # type: ignore[attr-defined]
            raise RuntimeError("an event must commit by itself, or a rollback could undo it after its records had left")
        event = self._permitted(act, kinds, details, verdicts, (), released)
        if (head := audit_chains.append_if_next(event, _encode(event), self._organisation_seq)) is None:
            return False
        self.head, self.permitted_at = head, event.seq
        _note(self.actor, [self])
        return True

    def is_as_it_was(self, earlier: "Chain", action: Action | None) -> bool:
        """Whether an answer that was worked out on `earlier` still holds: the rules and the records are the same."""

        def grounds(chain: Chain) -> object:
            context = chain.context
            request = context.request(action, chain.purpose(action)) if action else None
            return chain.exists, context.policy_version, context.actor, request

        if grounds(self) != grounds(earlier):
            return False
        since = "SELECT DISTINCT act FROM audit_event WHERE chain = %s AND seq >= %s AND outcome = 'permit'"
        acts = () if self.head == earlier.head else sql.rows(since, [self.name, earlier.head.seq])
        return not any(act == FOUNDING or ACTS[act].changes for (act,) in acts)

    def _permitted(
        self,
        act: str,
        kinds: Collection[Kind],
        details: Details,
        verdicts: Verdicts | None,
        changes: tuple[Change, ...],
        released: bytes | None,
    ) -> Event:
        event = self._event(act, "permit", kinds, details, verdicts, changes, released)
        if reason := denial_reason(self.context, event):
            self.refuse(act, reason, kinds=kinds, details=details)
        return event

    def record_refusal(self, act: str, details: Details, kinds: Collection[Kind] = ()) -> None:
        self.append(self._event(act, "deny", kinds, details))

    def append(self, event: Event) -> None:
        self.head = audit_chains.append(event, _encode(event))
        project(event)
        self.changed |= bool(event.changes)
        if event.changes and self.name != ORGANISATION:
            self._follow(event.changes)

    def _follow(self, changes: Sequence[Change]) -> None:
        """The next event of this transaction must meet the state that its replay will."""
        before = self.context
        ties = {(one.tie, one.holder): one for one in before.relationships}
        patient = Patient(ties, dict(before.consents), dict(self.sealed_terms), before.held)
        for change in changes:
            patient.apply(change)
        self.sealed_terms = patient.sealed_terms
        self.context = before._replace(
            relationships=list(patient.relationships.values()), consents=patient.consents, held=patient.held,
            erased=patient.erased_under is not None,
        )  # fmt: skip

    def _event(
        self,
        act: str,
        outcome: Outcome,
        kinds: Collection[Kind],
        details: Details,
        verdicts: Verdicts | None = None,
        changes: tuple[Change, ...] = (),
        released: bytes | None = None,
    ) -> Event:
        action = ACTS[act].action if self.name != ORGANISATION else None
        if verdicts and verdicts.request != self.context.request(verdicts.request.action, self.purpose(action)):
            raise RuntimeError("these verdicts are stale or for another purpose, and would fail replay for ever")
        verdicts = verdicts or (self.verdicts(action) if action else None)
        account, place = self.context.actor, f"event/{self.head.seq}"
        text = _encode({"via": self.actor.via, **details})
        return Event(
            v=self.context.engine,
            chain=self.name,
            seq=self.head.seq,
            prev=self.head.prev,
            time=self.context.time,
            act=act,
            outcome=outcome,
            actor=self.actor.id,
            role=account.role if account else "",
            purpose=self.purpose(action),
            decided=self.context.decided(verdicts, kinds) if verdicts else None,
            released=None if released is None else self.keys.commitment(place, released),
            changes=changes,
            sealed=self.keys.details.seal(text + b" " * (-len(text) % _PADDING), place),
        )


def permissions(actor: Actor, name: str = ORGANISATION) -> Permissions:
    """As they stand now, for a patient or for the organisation. They take no lock, and may be stale when used."""
    return Permissions(name, actor, _state(actor, [name]))


def unlocked(actor: Actor, *names: str) -> dict[str, Chain]:
    """The chains as they stand now, for working out an act before its locks are taken. To ask, use `permissions`."""
    state = _state(actor, names)
    return {name: Chain(name, actor, state) for name in names}


def _state(actor: Actor, names: Sequence[str]) -> State:
    # What can't be a chain's name finds nothing, and is kept away from the database.
    return read_state(actor.id, [name if len(name) <= _LONGEST_CHAIN_NAME and name.isalnum() else "" for name in names])


@contextmanager
def transaction(actor: Actor, *names: str, change_organisation: bool = False) -> Iterator[dict[str, Chain]]:
    committing = False
    try:
        with logging_refusals(actor), atomic(durable=True):
            audit_chains.lock(names, change_organisation=change_organisation)
            chains = unlocked(actor, *names)
            for chain in chains.values():
                chain.holds_everything = change_organisation
            yield chains
            committing = True
    except (OperationalError, InterfaceError) as error:
        if committing and not _was_rolled_back(error):
            raise CommitUnknown("the database failed during a commit, which may or may not have been stored") from error
        raise
    _note(actor, chains.values())


def _note(actor: Actor, committed: Collection[Chain]) -> None:
    if any(chain.changed for chain in committed):
        _changed.set(True)
    if (events := _noted.get()) is not None:
        places = {chain.name: chain.permitted_at for chain in committed if chain.permitted_at is not None}
        events.setdefault(actor.id, {}).update(places)


def _was_rolled_back(error: Exception) -> bool:
    """The database turned the commit down, as on a full disk. An error that ends the session proves nothing."""
    cause = error.__cause__
    if isinstance(cause, psycopg.Error):
        return cause.diag.severity_nonlocalized == "ERROR"
    return isinstance(cause, sqlite3.Error) and cause.sqlite_errorcode == sqlite3.SQLITE_FULL


@contextmanager
def noting() -> Iterator[None]:
    """Within it, `noted` gives the place of an account's latest permitted act in each chain, once it is committed."""
    token, changed = _noted.set({}), _changed.set(False)
    try:
        yield
    finally:
        _noted.reset(token)
        _changed.reset(changed)


def noted(account: str) -> Mapping[str, int]:
    return (_noted.get() or {}).get(account, {})


def has_changed() -> bool:
    """Whether an event with changes has been committed since `noting` began."""
    return _changed.get()


@contextmanager
def logging_refusals(actor: Actor) -> Iterator[None]:
    """A `Refused` that leaves the block is logged, in a transaction of its own, before the caller gets it."""
    try:
        yield
    except Refused as refusal:
        log_refusal(actor, refusal)
        raise


def log_refusal(actor: Actor, refusal: Refused) -> None:
    details = {**refusal.details, "refused": refusal.reason}
    with transaction(actor, refusal.chain) as chains:
        if chains[refusal.chain].exists:
            return chains[refusal.chain].record_refusal(refusal.act, details, refusal.kinds)
    # No erasure reaches the organisation's chain, so what was typed about the patient is left out.
    details = {"refused": refusal.reason, "patient": refusal.chain[:64]}
    with transaction(actor, ORGANISATION) as chains:
        return chains[ORGANISATION].record_refusal(refusal.act, details)


@contextmanager
def organisation(actor: Actor, *, change: bool = False) -> Iterator[Chain]:
    """The organisation's chain. With `change`, every other act waits until this one has committed."""
    with transaction(actor, ORGANISATION, change_organisation=change) as chains:
        yield chains[ORGANISATION]


def open_details(event: Event, keys: Keys) -> dict[str, Any]:
    if event.sealed is None:
        return {}
    return msgspec.json.decode(keys.details.open(event.sealed, f"event/{event.seq}"), type=dict[str, Any])
