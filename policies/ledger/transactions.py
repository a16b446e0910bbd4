"""The one way to act: lock, read the state, judge, log, project, commit.

    with ledger.transaction(actor, patient) as chains:
        chains[patient].record("relate", changes=[...])

Whatever else the block writes commits with its events or not at all. A refusal undoes the block, is logged in a
transaction of its own, and only then reaches the caller.
"""

import sqlite3
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager

from django.db import InterfaceError, OperationalError
from django.db.transaction import atomic

from audit import chains as audit_chains
from audit.tlog.entry import ORGANISATION
from policies.actors import Actor
from policies.engine.terms import Kind
from policies.ledger.chain import Chain
from policies.ledger.notes import note
from policies.ledger.permitting import Permissions, Refused
from policies.ledger.state import State, read_state

_LONGEST_CHAIN_NAME = 32


class CommitUnknown(OperationalError):
    """The database failed while it was committing, so the transaction may or may not have been stored."""


def permissions(actor: Actor, name: str = ORGANISATION) -> Permissions:
    """As they stand now, for a patient or for the organisation. They take no lock, and may be stale when used."""
    return Permissions(name, actor, _state(actor, [name]))


def unlocked(actor: Actor, *names: str) -> dict[str, Chain]:
    """The chains as they stand now, for working out an act before its locks are taken. To ask, use `permissions`."""
    state = _state(actor, names)
    return {name: Chain(name, actor, state) for name in names}


def _state(actor: Actor, names: Sequence[str]) -> State:
    # What can't be a chain's name finds nothing, and is kept away from the database.
    possible = [name if len(name) <= _LONGEST_CHAIN_NAME and name.isalnum() else "" for name in names]
    return read_state(actor.id, possible, actor.app.grant if actor.app else None)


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
    places = {name: chain.permitted_at for name, chain in chains.items() if chain.permitted_at is not None}
    note(actor.id, places, changed=any(chain.changed for chain in chains.values()))


def _was_rolled_back(error: Exception) -> bool:
    """The database turned the commit down, as on a full disk. An error that ends the session proves nothing."""
    cause = error.__cause__
    if diagnostic := getattr(cause, "diag", None):  # psycopg's, which a process on SQLite need not import
        return bool(diagnostic.severity_nonlocalized == "ERROR")
    return isinstance(cause, sqlite3.Error) and cause.sqlite_errorcode == sqlite3.SQLITE_FULL


def require(permissions: Permissions, act: str, kinds: Collection[Kind] | None = None) -> None:
    """Raises `Refused`, and logs that, before any work is spent on an act that can't be permitted."""
    if reason := permissions.denial(act, kinds):
        with logging_refusals(permissions.actor):
            permissions.refuse(act, reason, kinds=kinds or ())


@contextmanager
def logging_refusals(actor: Actor) -> Iterator[None]:
    """A `Refused` that leaves the block is logged, in a transaction of its own, before the caller gets it."""
    try:
        yield
    except Refused as refusal:
        if not refusal.is_logged:  # by an inner block, such as a read inside a write
            log_refusal(actor, refusal)
            refusal.is_logged = True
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
