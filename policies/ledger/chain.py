"""Judging an act and appending its event to one chain."""

from collections.abc import Collection, Sequence
from functools import cached_property
from typing import Any

import msgspec
from django.db import connection

from audit import chains as audit_chains
from audit import sql
from audit.tlog.entry import ORGANISATION, Outcome
from policies.actors import Actor
from policies.engine import Verdicts
from policies.engine.acts import ACTS, FOUNDING
from policies.engine.events import (
    AccountChange,
    AccountSet,
    AppSet,
    BudgetChange,
    Change,
    Event,
    GrantEnded,
    PolicyProposed,
    PolicySet,
    RotaSet,
    account_of,
)
from policies.engine.replay import Patient
from policies.engine.rules import app_rules, group_rules
from policies.engine.rules.denial import denial_reason
from policies.engine.terms import Action, Kind
from policies.ledger.account_requests import with_accounts, with_apps, with_mappings
from policies.ledger.budget_tables import budget_ledger_for
from policies.ledger.notes import note, origin
from policies.ledger.permitting import NO_DETAILS, Details, Permissions
from policies.ledger.projection import project
from policies.ledger.state import State
from policies.models import Proposal
from privacy.keys import masters
from privacy.keys.cipher import Keys

_encode = msgspec.json.Encoder(order="deterministic").encode
_ORGANISATION_WIDE = AccountSet | RotaSet | PolicySet | AppSet | GrantEnded
_PADDING = 64  # sealed details grow in steps, so that their length says little


class Chain(Permissions):
    """One chain as it stands for one actor, with what it takes to append to it."""

    def __init__(self, name: str, actor: Actor, state: State) -> None:
        super().__init__(name, actor, state)
        self._state, self._organisation_seq = state.chains[name], state.organisation_seq
        self.head, self.outdated = self._state.head, self._state.outdated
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
        details: Details = NO_DETAILS,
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
        if changes and act in group_rules.ACTS:
            self.context = with_mappings(self.context)
        if act in app_rules.ACTS:
            self.context = with_apps(self.context, changes)
        if accounts := {account_of(one) for one in changes if isinstance(one, AccountChange)}:
            self.context = with_accounts(self.context, accounts)
        event = self._permitted(act, kinds, details, verdicts, tuple(changes), released)
        if not self.holds_everything and any(isinstance(one, _ORGANISATION_WIDE) for one in changes):
            raise RuntimeError("what every chart's decisions rest on changes only while others wait (`change=True`)")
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
        note(self.actor.id, {self.name: event.seq}, changed=False)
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
        through = self.context.delegation
        # An app is given nothing outside its scopes, whatever was asked for, and the event says so.
        given = through.reads.intersection(kinds) if through and ACTS[act].action == "read" else kinds
        event = self._event(act, "permit", given, details, verdicts, changes, released)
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
        patient.assignments = {(one.record, one.holder): one for one in before.assignments}
        for change in changes:
            patient.apply(change)
        self.sealed_terms = patient.sealed_terms
        self.context = before._replace(
            relationships=list(patient.relationships.values()), consents=patient.consents, held=patient.held,
            erased=patient.erased_under is not None, assignments=list(patient.assignments.values()),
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
        text = _encode({"via": self.actor.via, **origin(account), **details})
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
            app=self.actor.app.id if self.actor.app else "",
            grant=self.actor.app.grant if self.actor.app else 0,
            decided=self.context.decided(verdicts, kinds) if verdicts else None,
            released=None if released is None else self.keys.commitment(place, released),
            changes=changes,
            sealed=self.keys.details.seal(text + b" " * (-len(text) % _PADDING), place),
        )


def open_details(event: Event, keys: Keys) -> dict[str, Any]:
    if event.sealed is None:
        return {}
    return msgspec.json.decode(keys.details.open(event.sealed, f"event/{event.seq}"), type=dict[str, Any])
