"""Finding assignments across charts, to narrow a search. The engine still decides on each chart."""

from collections.abc import Collection

from django.db.models import Q, QuerySet

from policies.engine.context import DecisionContext
from policies.engine.events import WARD
from policies.engine.terms import Tie
from policies.engine.wards import on_duty
from policies.models import Assignment, Relationship


def counting(context: DecisionContext) -> QuerySet[Assignment]:
    """Returns the assignments that have not ended, or are still in their handover."""
    return Assignment.objects.filter(Q(end=None) | Q(end__gt=context.time - context.policy.handover))


def assigned_patients(context: DecisionContext, ties: Collection[Tie]) -> set[str]:
    """The patients with whom the actor may have one of these ties, through an assignment or by covering for someone."""
    account = context.actor
    if account is None or {"care", "order", "inpatient"}.isdisjoint(ties):
        return set()
    holders = on_duty(account, context.rota, context.time, context.policy.handover)
    lent = holders - account.handles
    held = Q(holder__in=holders) | Q(holder__startswith=WARD) if "inpatient" in ties else Q(holder__in=holders)
    found = set(counting(context).filter(held).values_list("patient", flat=True))
    return found.union(Relationship.objects.filter(holder__in=lent, tie="care").values_list("patient", flat=True))
