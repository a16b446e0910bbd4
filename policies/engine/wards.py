"""Works out the ties that a patient's assignments and an account's rota give at one moment.

A record assigns its patient to a ward, a practitioner or a department, on the patient's chain. Wards' members and their
rotas are on the organisation's. The two meet only here, so a transfer changes nothing of any account, and a shift
begins and ends with no event.
"""

from bisect import bisect_right
from collections.abc import Collection, Iterator
from operator import itemgetter
from typing import NamedTuple

from policies.engine.events import (
    DEPARTMENT,
    HOME,
    WARD,
    AccountSet,
    AssignmentSet,
    Duty,
    Period,
    RelationshipSet,
    RotaSet,
)
from policies.engine.policy import Policy
from policies.engine.terms import Tie

_START = itemgetter(0)
_NO_TIES = frozenset[Tie]()
_CARE, _ORDER, _INPATIENT = frozenset[Tie]({"care"}), frozenset[Tie]({"order"}), frozenset[Tie]({"inpatient"})


class Involvement(NamedTuple):
    """What one account has to do with one patient at one moment, beside the relationships that it holds itself."""

    ties: frozenset[Tie] = frozenset()
    wards: tuple[str, ...] = ()  # the ids of those through which it has the patient in its care
    visiting: frozenset[str] = frozenset()  # the handles of other wards than its own, on which it is working


UNINVOLVED = Involvement()


def involvement(
    policy: Policy,
    account: AccountSet,
    rota: RotaSet | None,
    assignments: Collection[AssignmentSet],
    relationships: Collection[RelationshipSet],
    time: int,
) -> Involvement:
    """Every read asks this several times, and the verifier once, so the usual cases build no set."""
    if not (assignments or rota) or account.organisation != HOME:
        return UNINVOLVED
    handover, own = policy.handover, account.handles
    holders = on_duty(account, rota, time, handover) if rota else own
    ties, wards, visiting = _NO_TIES, UNINVOLVED.wards, UNINVOLVED.visiting
    for one in assignments:
        if (holder := one.holder) in holders and counts_for(one, account.id, time, handover):
            tie = _ORDER if holder.startswith(DEPARTMENT) else _CARE
            ties = ties | tie if ties else tie
            if holder.startswith(WARD):
                wards += (holder.removeprefix(WARD),)
    if account.role in policy.roles_for_inpatients and any(
        one.holder.startswith(WARD) and counts_for(one, account.id, time, handover) for one in assignments
    ):
        ties |= _INPATIENT
    if holders is not own and (lent := holders - own):
        visiting = frozenset(one for one in lent if one.startswith(WARD))
        if any(one.tie == "care" and one.holder in lent and one.holds_at(time) for one in relationships):
            ties |= _CARE
    return Involvement(ties, tuple(sorted(set(wards))) if len(wards) > 1 else wards, visiting)


def counts_for(assignment: AssignmentSet, account: str, time: int, handover: int) -> bool:
    """An assignment never counts for the account that made it, so nobody admits a patient to gain their own access."""
    return assignment.by != account and (assignment.end is None or time < assignment.end + handover)


def on_duty(account: AccountSet, rota: RotaSet | None, time: int, handover: int) -> frozenset[str]:
    """The account's handles, less the wards on which it is off shift, and with whatever it covers for a colleague."""
    own, working, resting = account.handles, [], []
    for duty in rota.duties if rota else ():
        if _is_valid(duty, own) and period_at(duty, time, handover):
            working.append(duty.holder)
        elif not duty.colleague:
            resting.append(duty.holder)
    return own.difference(resting).union(working) if resting or not own.issuperset(working) else own


def valid_duties(account: AccountSet, rota: RotaSet) -> Iterator[Duty]:
    return (duty for duty in rota.duties if _is_valid(duty, account.handles))


def _is_valid(duty: Duty, handles: frozenset[str]) -> bool:
    """A member's shifts lapse when they leave the ward."""
    return duty.holder in handles or duty.guest or bool(duty.colleague)


def period_at(duty: Duty, time: int, handover: int) -> Period | None:
    """The period that holds the moment, with a handover before it and after it."""
    after = bisect_right(duty.periods, time + handover, key=_START)
    return duty.periods[after - 1] if after and time < duty.periods[after - 1][1] + handover else None


def turning_points(rota: RotaSet | None, assignments: Collection[AssignmentSet], handover: int) -> Iterator[int]:
    """Yields the times at which a shift or an assignment starts or stops giving access, with no event."""
    yield from (one.end + handover for one in assignments if one.end is not None)
    for duty in rota.duties if rota else ():
        for start, end in duty.periods:
            yield from (start - handover, end + handover)
