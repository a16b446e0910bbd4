"""Comparing the tables with the log, and rebuilding them from it, while Wardkey runs.

Both take one chain at a time, so memory grows with the largest chain's state and not with the log. A chain is compared
with no lock. If something differs, it is compared again under its lock, since an act may have committed meanwhile.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from django.db.models import Exists, OuterRef, QuerySet
from django.db.transaction import atomic

from audit import chains as audit_chains
from audit.models import Event as Stored
from audit.tlog.entry import ORGANISATION
from audit.tree import LogDamaged
from policies import ledger
from policies.actors import Actor
from policies.engine.replay import TABLES, Row, Table
from policies.ledger import projection, restores
from policies.ledger.chain_reader import Difference, Follower, Replayed, lost_events
from policies.ledger.state import ChainState, State
from privacy.models import DataKey

Progress = Callable[[int, int], None]


class Check(NamedTuple):
    """A comparison of other data that is stored for each chain, such as its records, with the log."""

    compare: Callable[[Replayed], Iterable[Difference]]
    owners: Sequence[tuple[QuerySet[Any], str]]  # its tables, each with the column that names a chain


class _Mismatch(NamedTuple):
    table: Table
    key: Row
    logged: Row | None
    stored: Row | None

    def on(self, chain: str) -> Difference:
        if self.logged is None:
            problem = "it is in the table, and not in the log"
        elif self.stored is None:
            problem = "it is in the log, and missing from the table"
        else:
            columns = zip(self.table.columns, self.logged, self.stored, strict=True)
            problem = f"it differs from the log in {', '.join(name for name, a, b in columns if a != b)}"
        return Difference(chain, self.table.noun, " ".join(map(str, self.key)), problem)


def compare(*, by: Actor, progress: Progress, also: Check) -> Iterator[Difference]:
    gaps = restores.gaps()
    home = Follower(ORGANISATION, gaps).catch_up()
    with _logged(by, home, "read-log", {"compared with the tables": True}):
        pass
    yield from lost_events()

    def differences(log: Replayed) -> list[Difference]:
        return [*(one.on(log.chain) for one in _mismatches(log)), *also.compare(log)]

    for follower in _chains(home, progress, also.owners, gaps):
        found = differences(follower.log)
        if found:
            with _locked(follower):
                found = differences(follower.log)
        yield from follower.differences + found


def rebuild(*, by: Actor, progress: Progress) -> Iterator[Difference]:
    """Yields each difference once it is mended. A damaged chain is left alone, and raises `LogDamaged` at the end."""
    home = Follower(ORGANISATION).catch_up()
    if home.damaged or next(lost_events(), None):
        raise LogDamaged("the log is damaged, so nothing was rebuilt; `wardkey audit compare` says where")
    with _logged(by, home, "rebuild", {}):
        mended = _mend(home.log)
    yield from mended
    damaged = 0
    for follower in _chains(None, progress):
        mended = []
        if not follower.damaged and any(_mismatches(follower.log)):
            with _locked(follower):
                mended = _mend(follower.log)
        damaged += follower.damaged
        yield from mended
    if damaged:
        raise LogDamaged(f"damaged chains were left alone ({damaged:,}); `wardkey audit compare` says which")


@contextmanager
def _locked(follower: Follower, *, everything: bool = False) -> Iterator[None]:
    with atomic(durable=True):
        audit_chains.lock([follower.log.chain], change_organisation=everything)
        follower.catch_up()
        yield


@contextmanager
def _logged(by: Actor, home: Follower, act: str, details: ledger.Details) -> Iterator[None]:
    """Judges the act by the log's own state, since the tables that `ledger` would ask are what is in doubt."""
    refusal = None
    with _locked(home, everything=act == "rebuild"):
        world, key = home.log.world, DataKey.objects.get(owner=ORGANISATION)
        own = {ORGANISATION: ChainState(home.head, (bytes(key.wrapped), key.master))}
        chain = ledger.Chain(
            ORGANISATION, by, State(world.policy, world.policy_version, world.accounts.get(by.id), own, home.head.seq)
        )
        try:
            chain.record(act, details=details)
        except ledger.Refused as error:
            refusal = error
            chain.record_refusal(act, {**details, "refused": error.reason})
        else:
            yield
    if refusal:
        raise refusal


def _chains(
    home: Follower | None,
    progress: Progress,
    owners: Sequence[tuple[QuerySet[Any], str]] = (),
    gaps: Sequence[restores.Gap] = (),
) -> Iterator[Follower]:
    """Every chain of the log, and then every name that has rows in a table and no chain."""
    if home:
        yield home.catch_up()
    total = Stored.objects.filter(seq=0).count()
    for done, chain in enumerate(_distinct(Stored.objects.all(), "chain"), 1):
        if chain != ORGANISATION:
            yield Follower(chain, gaps).catch_up()
        progress(done, max(done, total))
    seen = set()
    projected = [(projection.all_rows(table), "patient") for table in TABLES if table.of_patient]
    for rows, column in [*projected, *owners]:
        chainless = rows.filter(~Exists(Stored.objects.filter(chain=OuterRef(column))))
        for chain in _distinct(chainless, column):
            if chain not in seen:
                seen.add(chain)
                yield Follower(chain).catch_up()


def _distinct(rows: QuerySet[Any], column: str) -> Iterator[str]:
    names = rows.order_by(column).values_list(column, flat=True)
    name = names.first()
    while name is not None:
        yield name
        name = names.filter(**{f"{column}__gt": name}).first()


def _mismatches(log: Replayed) -> Iterator[_Mismatch]:
    for table in TABLES:
        if table.of_patient == (log.chain != ORGANISATION):
            sides = projection.logged_rows(table, log.world, log.chain), projection.stored_rows(table, log.chain)
            logged, stored = ({key: row for key, row in side.items() if row != table.blank} for side in sides)
            for key in sorted(logged.keys() | stored.keys()):
                if logged.get(key) != stored.get(key):
                    yield _Mismatch(table, key, logged.get(key), stored.get(key))


def _mend(log: Replayed) -> list[Difference]:
    mismatches = list(_mismatches(log))
    for one in mismatches:
        if one.logged is not None:
            projection.store(one.table, log.chain, {one.key: one.logged})
    for one in reversed(mismatches):
        if one.logged is None:
            projection.delete(one.table, log.chain, [one.key])
    return [one.on(log.chain) for one in mismatches]
