"""Keeps the demo's nurses on a rota, whenever it is started and however long it runs."""

from datetime import datetime, timedelta
from typing import NamedTuple

from django.utils.timezone import localtime

from ehr import gate
from policies.actors import operator
from policies.models import Account
from policies.wards.rotas import Replacing, Shift, set_shifts, unfit
from policies.wards.wards import WardFinder

DAYS_AHEAD = 7
_MORNING, _SHIFT = 7, timedelta(hours=12)


class Nurse(NamedTuple):
    user: str
    name: str
    ward: str
    at_night: bool


NURSES = (
    Nurse("ibarra", "Noemí Ibarra", "4W", False),
    Nurse("quist", "Lars Quist", "4W", True),
    Nurse("obuya", "Wanjiru Obuya", "5E", False),
    Nurse("tierney", "Maeve Tierney", "5E", True),
    Nurse("szabo", "Bence Szabó", "AMU", False),
    Nurse("aksoy", "Defne Aksoy", "AMU", True),
)


def present_shift() -> datetime:
    """When it began. Shifts change at seven by the hospital's wall clock."""
    now = localtime()
    start = now.replace(hour=_MORNING, minute=0, second=0, microsecond=0)
    return start + (now - start) // _SHIFT * _SHIFT


def plan_shifts() -> None:
    """Plans a week from the present shift on. The user `nurse` works whichever shift that is, day or night.

    It leaves out the wards that a visitor has removed, and the nurses whom one has deactivated.
    """
    first, wards, policy = present_shift(), WardFinder(), gate.permissions(operator()).context.policy
    nurses = [*NURSES, Nurse("nurse", "", "4W", first.hour != _MORNING)]
    accounts = Account.objects.in_bulk([one.user for one in nurses], field_name="username")
    starts = [first + number * _SHIFT for number in range(2 * DAYS_AHEAD)]
    shifts = [
        Shift(account.id, ward, _milliseconds(start), _milliseconds(start + _SHIFT))
        for nurse in nurses
        if (account := accounts.get(nurse.user)) and not unfit(account, policy) and (ward := wards.find(nurse.ward))
        for start in starts
        if nurse.at_night == (start.hour != _MORNING)
    ]
    week = _milliseconds(first), _milliseconds(starts[-1] + _SHIFT)
    replacing = Replacing({one.account for one in shifts}, {one.ward for one in shifts}, week)
    set_shifts(by=operator(), shifts=shifts, replacing=replacing)


def _milliseconds(moment: datetime) -> int:
    return int(moment.timestamp()) * 1000
