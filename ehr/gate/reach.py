"""The charts that a search with no patient goes through."""

from collections.abc import Collection, Iterable, Iterator

from ehr.gate import vault
from ehr.gate.access import ChartAccess
from ehr.gate.release import kinds_of, must_be_told
from policies import ledger
from policies.actors import Actor
from policies.engine.terms import Tie
from policies.models import Relationship

_STEP = 100


def patients_reached(actor: Actor, types: Collection[str], first: str = "") -> Iterator[str]:
    """In order of id, from `first` on: the charts in which the actor may read those types, or is to be told why not.

    It is decided with no lock, and releases nothing: each chart is still to be asked for.
    """
    kinds = kinds_of(types)
    with ledger.organisation(actor) as home:
        home.record("find-patients", details={"types": sorted(types)})
    role, account = home.context.role, home.context.actor
    assert role and account  # or the act would have been refused
    ties = {tie for rule in role.rules if "read" in rule.actions and kinds & set(rule.kinds) for tie in rule.ties}
    everyone = "staff" in ties & home.context.ties
    last = first[:-1]
    while ids := vault.patients_after(last, _STEP) if everyone else _tied_after(last, account.handles, ties):
        for chain in ledger.unlocked(actor, *ids).values():
            if chain.name >= first and chain.exists:
                access = ChartAccess(chain, "read")
                if not kinds.isdisjoint(access.verdicts.kinds) or must_be_told(access):
                    yield chain.name
        last = ids[-1]


def _tied_after(last: str, holders: Iterable[str], ties: Iterable[Tie]) -> list[str]:
    tied = Relationship.objects.filter(holder__in=holders, tie__in=ties, patient__gt=last)
    return list(tied.order_by("patient").values_list("patient", flat=True).distinct()[:_STEP])
