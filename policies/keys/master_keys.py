"""Rotating the master key while Wardkey runs, moving it into Vault or out, and retiring the old ones.

A rotation has no state of its own. The organisation's key names the master key in use, and any data key under an
older one is work still to do, so a rotation that was killed at any point is finished by running it again.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from django.db import connection
from django.db.models import Count
from django.db.transaction import atomic

from audit import models as audit
from audit.tlog.entry import ORGANISATION
from policies import ledger
from policies.actors import Actor
from policies.engine.events import MasterKeyChanged
from policies.keys.backups import Backup, logged_backups
from policies.ledger import history
from privacy.keys import masters
from privacy.models import DataKey

_BATCH = 200  # data keys in one transaction


class KeyStateError(ValueError):
    """The keys are not in a state that allows this. The message says what to do first."""


class KeyState(NamedTuple):
    current: int
    wrapping: Mapping[int, int]  # how many data keys each master key wraps
    on_disk: frozenset[int]
    announced: frozenset[int]  # those that the log says were taken into use
    retired: frozenset[int]  # those that the log says were destroyed

    @property
    def behind(self) -> int:
        """The data keys that a rotation has yet to reach."""
        return sum(count for version, count in self.wrapping.items() if version != self.current)

    @property
    def newest(self) -> int:
        """It is above `current` if a rotation was killed before its first commit, or a backup has been restored."""
        return max({self.current} | self.on_disk | self.announced)

    def surviving(self, up_to: int) -> list[int]:
        """A key counts as destroyed only if the log says so and its file is gone. A missing file may be mislaid."""
        return [version for version in range(1, up_to + 1) if version in self.on_disk or version not in self.retired]


def current_master() -> int:
    return DataKey.objects.values_list("master", flat=True).get(owner=ORGANISATION)


def newest_master() -> int:
    """Returns the highest master key version that any transaction has used, even one that was rolled back."""
    return max({current_master(), *masters.versions(), *(change.version for change in _logged_changes())})


def key_state() -> KeyState:
    changes = _logged_changes()
    return KeyState(
        current=current_master(),
        wrapping=dict(DataKey.objects.values_list("master").annotate(count=Count("owner"))),
        on_disk=frozenset(masters.versions()),
        announced=frozenset(change.version for change in changes),
        retired=frozenset(change.version for change in changes if change.retired),
    )


def _logged_changes() -> list[MasterKeyChanged]:
    events = audit.Event.objects.filter(act="change-master-key", outcome="permit").values_list("data", flat=True)
    changes = (change for data in events for change in history.decode(data).changes)
    return [change for change in changes if isinstance(change, MasterKeyChanged)]


def rotate(*, by: Actor, progress: Callable[[int, int], None] = lambda done, total: None) -> int:
    """Wraps every data key under a new master key, or finishes a rotation that was cut off. Returns the key in use."""
    if key_state().behind:
        with ledger.organisation(by) as home:
            home.record("change-master-key", details={"resumed": True})
    else:
        _take_new_master(by)
    state, done, last = key_state(), 0, ""
    behind = DataKey.objects.filter(master__lt=state.current).order_by("owner")
    while keys := list(behind.filter(owner__gt=last)[:_BATCH]):
        _rewrap(keys, state.current)
        done, last = done + len(keys), keys[-1].owner
        progress(done, state.behind)
    return state.current


def _take_new_master(by: Actor) -> None:
    generated = masters.generate()
    # With every other act waiting, no new patient's key is wrapped by the master that this leaves behind.
    with ledger.organisation(by, change=True) as home:
        version = newest_master() + 1
        home.record("change-master-key", changes=[MasterKeyChanged(version, retired=False)])
        masters.create(version, generated)
        DataKey.objects.filter(owner=ORGANISATION).update(master=version, wrapped=masters.wrap(home.keys, version))


def _rewrap(keys: list[DataKey], version: int) -> None:
    """Needs no chain's lock: the data key stays the same, and an update can't bring back a row that was erased."""
    rows = [(version, masters.wrap(key.unwrap(), version), key.owner, key.master) for key in keys]
    update = "UPDATE privacy_datakey SET master = %s, wrapped = %s WHERE owner = %s AND master = %s"
    with atomic(durable=True), connection.cursor() as cursor:
        cursor.executemany(update, rows)


def store_under(*, by: Actor, transit_key: str | None) -> list[int]:
    """Wraps every master key with this key in Vault, or unwraps them if it is None. Returns their versions.

    The keys stay the same, so Wardkey keeps serving. If it is cut off, running it again finishes the job.
    """
    masters.load_all()
    with ledger.organisation(by) as home:
        home.record("change-master-key", details={"to be wrapped by": transit_key})
    for version in (versions := masters.versions()):
        masters.store_again(version, transit_key)
    return versions


class Retirement(NamedTuple):
    versions: list[int]
    ends: list[Backup]


def plan_retirement(verified: str) -> Retirement:
    """`verified` is the id of a backup that the caller has just read back whole."""
    state, backups = key_state(), logged_backups()
    if state.behind:
        raise KeyStateError("a rotation is unfinished; run `wardkey keys rotate`")
    versions = state.surviving(state.current - 1)
    if not versions:
        raise KeyStateError("there is no old master key to retire; run `wardkey keys rotate` first")
    backup = next((one for one in backups if one.id == verified), None)
    if backup is None:
        raise KeyStateError("this database's log does not know that backup; make a new one with `wardkey backup`")
    if backup.oldest_master < state.current:
        raise KeyStateError(
            f"that backup needs master key {backup.oldest_master}, so retiring would end it; make a new one with"
            " `wardkey backup`"
        )
    return Retirement(versions, [one for one in backups if one.oldest_master in versions])


def retire(*, by: Actor, verified: str) -> Retirement:
    """Destroys every master key before the one in use. If it is cut off, running it again finishes the job."""
    with ledger.organisation(by) as home:
        plan = plan_retirement(verified)
        changes = [MasterKeyChanged(version, retired=True) for version in plan.versions]
        home.record("change-master-key", changes=changes, details={"backup": verified})
    for version in plan.versions:
        masters.destroy(version)
    return plan
