"""Who is on a ward. The assignments only narrow the search: the gate decides on each patient, and logs each."""

from typing import NamedTuple

from django.db.models import Count, QuerySet

from ehr import gate
from ehr.fhir.codec import Resource
from ehr.gate.queries.patients import LARGEST_PAGE
from policies.actors import Actor
from policies.engine.events import WARD
from policies.engine.wards import on_duty
from policies.ledger import Permissions
from policies.models import Assignment
from policies.wards.assignments import counting


class Occupant(NamedTuple):
    patient: Resource
    since: int
    left: int | None  # when they left, if the handover is still running


class Census(NamedTuple):
    occupants: list[Occupant]  # in order of name
    total: int


def sees_every_ward(home: Permissions) -> bool:
    """Those who admit patients, and those whose work is with every inpatient."""
    role = home.context.role
    ties = role.ties_for("read", ["identity"]) if role else frozenset()
    return "inpatient" in ties or ("staff" in ties and "relate" in home.powers)


def wards_on_duty(home: Permissions) -> set[str]:
    context = home.context
    if context.actor is None or context.role is None or "care" not in context.role.ties_for("read"):
        return set()
    holders = on_duty(context.actor, context.rota, context.time, context.policy.handover)
    return {one.removeprefix(WARD) for one in holders if one.startswith(WARD)}


def census(*, by: Actor, ward: str, start: int = 0, count: int = LARGEST_PAGE) -> Census:
    """A ward can reveal a diagnosis, so only its staff on duty, and those who see every ward, get its list."""
    home = gate.permissions(by)
    if not (sees_every_ward(home) or ward in wards_on_duty(home)):
        return Census([], 0)
    now, stays = home.context.time, dict[str, tuple[int, int | None]]()
    for one in counting(home.context).filter(holder=WARD + ward):
        left = one.end if one.end is not None and one.end <= now else None
        if one.patient not in stays or left is None:
            stays[one.patient] = one.since, left
    found = gate.read(by, gate.Patients(gate.Criteria(among=tuple(stays)), start=start, count=count))
    return Census([Occupant(one, *stays[one["id"]]) for one in found.patients], found.total)


def occupancy() -> dict[str, int]:
    """How many patients each ward has, by its id."""
    present: QuerySet[Assignment] = Assignment.objects.filter(holder__startswith=WARD, end=None)
    counts = present.values_list("holder").annotate(patients=Count("patient", distinct=True))
    return {holder.removeprefix(WARD): patients for holder, patients in counts}
