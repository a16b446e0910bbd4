"""Changing who works when: shifts on a ward, and cover for a colleague."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Literal, NamedTuple

from msgspec.structs import replace

from audit import sql
from policies import ledger
from policies.actors import Actor
from policies.engine.events import HOME, WARD, AccountSet, Duty, Period, RotaSet
from policies.engine.policy import Policy
from policies.engine.rules.ward_rules import CARERS, LONGEST_PERIOD, MOST_PERIODS
from policies.engine.wards import valid_duties
from policies.ledger import Chain
from policies.models import Account, Rota
from policies.wards.wards import WardError

_HOUR = 3_600_000
LONGEST_SHIFT = 72 * _HOUR  # a weekend on call
KEPT = 48 * _HOUR  # after its end, a shift leaves the rota at its next change. The log keeps it.
_ROTAS_IN_AN_EVENT = 100

Outcome = Literal["created", "unchanged", "removed", "past"]


class Shift(NamedTuple):
    account: str
    ward: str
    start: int
    end: int


class Replacing(NamedTuple):
    """Which stored shifts give way to new ones: those of these accounts, on these wards, that start in the period."""

    accounts: Collection[str] = ()
    wards: Collection[str] = ()
    period: Period = (0, 0)


def unfit(account: Account, policy: Policy) -> str | None:
    """Returns why the account can have no shifts or cover, or None if it can."""
    role = policy.roles.get(account.role)
    if not account.is_active:
        return f"the account {account.username} is not active"
    if account.organisation_id != HOME or role is None or "care" not in role.ties_for():
        return f"{account.username} has the role {account.role}, which has no patients in its care"
    return None


def check_shift(start: int, end: int) -> None:
    if end <= start:
        raise WardError("the shift does not end after it starts; a night shift ends on the next day")
    if end - start > LONGEST_SHIFT:
        raise WardError(f"a shift lasts at most {LONGEST_SHIFT // _HOUR} hours")


class _Editor:
    """Some accounts' rotas, as a transaction changes them."""

    def __init__(self, home: Chain, ids: Collection[str]) -> None:
        self.now, self.policy, self._home = home.context.time, home.context.policy, home
        self.accounts = Account.objects.in_bulk(ids)
        if self.accounts.keys() != set(ids):
            raise WardError("there is no such user")
        stored = Rota.objects.in_bulk(ids)
        self._before = {id_: self._tidy(stored[id_].change.duties) if id_ in stored else () for id_ in ids}
        # By account, then by what it is held for and the colleague, if any.
        self.duties = {id_: {(one.holder, one.colleague): one for one in own} for id_, own in self._before.items()}

    def fit(self, id_: str) -> AccountSet:
        if reason := unfit(self.accounts[id_], self.policy):
            raise WardError(reason)
        return self.accounts[id_].as_logged

    def _tidy(self, duties: Iterable[Duty]) -> tuple[Duty, ...]:
        """A member whose shifts have all passed is still on the rota, and so has no access."""
        recent = (replace(one, periods=_joined(p for p in one.periods if p[1] > self.now - KEPT)) for one in duties)
        kept = (one for one in recent if one.periods or not one.colleague)
        return tuple(sorted(kept, key=lambda one: (one.colleague, one.holder)))

    def save(self) -> None:
        rotas = [RotaSet(id_, self._tidy(own.values())) for id_, own in sorted(self.duties.items())]
        changed = [rota for rota in rotas if rota.duties != self._before[rota.account]]
        for rota in changed:
            if sum(max(1, len(duty.periods)) for duty in rota.duties) > MOST_PERIODS:
                raise WardError(f"{self.accounts[rota.account].username} would have over {MOST_PERIODS:,} shifts ahead")
        for some in sql.chunks(changed, _ROTAS_IN_AN_EVENT):
            self._home.record("set-rota", changes=some)


@contextmanager
def _editing(by: Actor, accounts: Collection[str]) -> Iterator[_Editor]:
    ledger.require(ledger.permissions(by), "set-rota")  # before every other act is made to wait
    with ledger.organisation(by, change=True) as home:
        home.record("read-rota")
        editor = _Editor(home, accounts)
        yield editor
        editor.save()


def _joined(periods: Iterable[Period]) -> tuple[Period, ...]:
    """Sorts the periods, and merges those that overlap."""
    joined: list[Period] = []
    for start, end in sorted(periods):
        if joined and start < joined[-1][1]:
            start, end = joined[-1][0], max(end, joined.pop()[1])
        joined.append((start, end))
    return tuple(joined)


def set_shifts(*, by: Actor, shifts: Sequence[Shift], replacing: Replacing = Replacing()) -> Counter[Outcome]:  # noqa: B008
    """Stores all of them or none. Someone who is not a member of the ward works those shifts as its guest."""
    given: dict[str, dict[str, set[Period]]] = defaultdict(lambda: defaultdict(set))
    for shift in shifts:
        check_shift(shift.start, shift.end)
        given[shift.account][shift.ward].add((shift.start, shift.end))
    outcomes, (first, last) = Counter[Outcome](), replacing.period
    with _editing(by, given) as editor:
        for id_, wards in given.items():
            account, duties = editor.fit(id_), editor.duties[id_]
            replaced = replacing.wards if id_ in replacing.accounts else ()
            valid = {
                one.holder: one
                for one in valid_duties(account, RotaSet(id_, tuple(duties.values())))
                if not one.colleague
            }
            for ward in {*wards, *(ward for ward in replaced if WARD + ward in valid)}:
                old = set(valid[WARD + ward].periods if WARD + ward in valid else ())
                new = {one for one in _joined(wards.get(ward, ())) if one[1] > editor.now - KEPT}
                gone = {one for one in old - new if ward in replaced and first <= one[0] < last}
                outcomes.update(created=len(new - old), unchanged=len(new & old), removed=len(gone))
                outcomes["past"] += sum(end <= editor.now - KEPT for _, end in wards.get(ward, ()))
                duties[WARD + ward, ""] = Duty(WARD + ward, _joined(old - gone | new), guest=ward not in account.wards)
    return outcomes


def remove_shift(*, by: Actor, account: str, ward: str, start: int) -> None:
    """The shift's access ends at once. A member stays on the rota, even if this was their last shift."""
    with _editing(by, [account]) as editor:
        if duty := editor.duties[account].get(key := (WARD + ward, "")):
            editor.duties[account][key] = replace(duty, periods=tuple(one for one in duty.periods if one[0] != start))


def take_off_rota(*, by: Actor, account: str, ward: str) -> None:
    """A member then reaches the ward's patients at all times, and a guest at none."""
    with _editing(by, [account]) as editor:
        editor.duties[account].pop((WARD + ward, ""), None)


def arrange_cover(*, by: Actor, account: str, colleague: str, start: int, end: int) -> None:
    """For that time the account has the colleague's own patients, and their wards when the colleague would have.

    The colleague's wards and shifts are those of this moment. It replaces any earlier cover for the same colleague.
    """
    if account == colleague:
        raise WardError("nobody covers for themselves")
    with _editing(by, [account, colleague]) as editor:
        if not max(start, editor.now) < end <= start + LONGEST_PERIOD:
            raise WardError(f"cover ends in the future, and within {LONGEST_PERIOD // (24 * _HOUR)} days of its start")
        editor.fit(account)
        away = editor.fit(colleague)
        lent = {one: [(start, end)] for one in away.handles if one.startswith(CARERS)}
        for duty in valid_duties(away, RotaSet(colleague, tuple(editor.duties[colleague].values()))):
            if not duty.colleague:
                lent[duty.holder] = [(max(a, start), min(b, end)) for a, b in duty.periods if a < end and start < b]
        kept = {key: duty for key, duty in editor.duties[account].items() if duty.colleague != colleague}
        covered = {(one, colleague): Duty(one, tuple(periods), colleague=colleague) for one, periods in lent.items()}
        editor.duties[account] = kept | covered


def end_cover(*, by: Actor, account: str, colleague: str) -> None:
    with _editing(by, [account]) as editor:
        own = editor.duties[account]
        editor.duties[account] = {key: one for key, one in own.items() if not colleague or one.colleague != colleague}


class Roster(NamedTuple):
    """Everyone who works on one ward."""

    accounts: Mapping[str, Account]
    always: list[str]  # members who are not on its rota
    shifts: Mapping[str, Duty]  # of the others, by account


class Cover(NamedTuple):
    account: Account
    colleague: Account
    start: int
    end: int


def roster(*, by: Actor, ward: str) -> Roster:
    with ledger.organisation(by) as home:
        home.record("read-rota", details={"ward": ward})
    rotas = {one.account: one.change for one in Rota.objects.filter(duties__contains=WARD + ward)}
    staff = Account.objects.filter(is_active=True)
    accounts = (staff.filter(wards__contains=ward) | staff.filter(id__in=rotas)).in_bulk()
    shifts = {
        id_: duty
        for id_, account in accounts.items()
        for duty in (valid_duties(account.as_logged, rotas[id_]) if id_ in rotas else ())
        if (duty.holder, duty.colleague) == (WARD + ward, "") and (duty.periods or ward in account.wards)
    }
    return Roster(accounts, [id_ for id_, one in accounts.items() if ward in one.wards and id_ not in shifts], shifts)


def covers(*, by: Actor) -> list[Cover]:
    """Lists the cover that has not ended, soonest first."""
    with ledger.organisation(by) as home:
        home.record("read-rota", details={"listed": "cover"})
    found = [
        (rota.account, duty.colleague, *duty.periods[0])
        for rota in Rota.objects.filter(duties__contains='"colleague"')
        for duty in rota.change.duties
        if duty.holder == f"user:{duty.colleague}" and duty.periods[0][1] > home.context.time
    ]
    people = Account.objects.in_bulk({id_ for one in found for id_ in one[:2]})
    return sorted((Cover(people[a], people[b], start, end) for a, b, start, end in found), key=lambda one: one[2:])
