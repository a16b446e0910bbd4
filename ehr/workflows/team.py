"""A patient's care team, which reception keeps."""

from datetime import date
from typing import NamedTuple

from django.db.models import Exists, OuterRef, Q, QuerySet
from django.utils.timezone import get_default_timezone, localdate

from audit.models import Event
from ehr import gate
from ehr.fhir.dates import span
from ehr.gate.dependents.catching_up import catch_up
from ehr.gate.dependents.referrals import follow_care
from ehr.gate.readers import readers
from ehr.notifications import Link, notify, with_power
from ehr.workflows.saving import CareError
from policies import ledger
from policies.actors import Actor
from policies.engine.events import HOME, RelationshipEnded, RelationshipSet
from policies.engine.policy import OPERATOR
from policies.ledger import Chain
from policies.models import Account, Assignment, Organisation, Relationship

NEW_FOR_DAYS = 7


class Member(NamedTuple):
    holder: str
    name: str
    role: str
    end: int | None


def carers(by: Actor) -> QuerySet[Account]:
    """Returns the accounts to which a patient can be assigned."""
    roles = gate.permissions(by).context.policy.roles
    caring = [name for name, role in roles.items() if "care" in role.ties_for()]
    return Account.objects.filter(role__in=caring, organisation=HOME, is_active=True, service=False)


def members(*, by: Actor, patient: str) -> list[Member]:
    with ledger.transaction(by, patient) as chains:
        chains[patient].record("read-care-team", kinds=["identity"])
    ties = _team(chains[patient])
    ids = [one.holder.partition(":")[2] for one in ties]
    named = {f"user:{one.id}": (one.display_name, one.role) for one in Account.objects.filter(id__in=ids)}
    named |= {f"org:{one.id}": (one.name, "partner hospital") for one in Organisation.objects.filter(id__in=ids)}
    return sorted((Member(one.holder, *named[one.holder], one.end) for one in ties), key=lambda one: one.name)


def assign(*, by: Actor, patient: str, clinician: str, until: date | None = None) -> None:
    if not (clinician.isprintable() and carers(by).filter(id=clinician).exists()):
        raise CareError("Choose a doctor or a nurse from the list.", "clinician")
    if until and until < localdate():
        raise CareError("That day has passed.", "until")
    with ledger.transaction(by, patient) as chains:
        chain = chains[patient]
        tie = RelationshipSet("care", f"user:{clinician}", end=end_of(until) if until else None)
        chain.record("relate", changes=[tie])
        told = readers(chain, patient, [clinician])
        notify(chain, told, "A patient has been put in your care.", Link("chart", (patient,)))
        has_referrals = bool(until) and follow_care(chain)
    if has_referrals:
        catch_up(patient)


def release(*, by: Actor, patient: str, holder: str) -> None:
    """Ends someone's care, or a referral, and the referrals that rest on it. It holds from their next request."""
    with ledger.transaction(by, patient) as chains:
        ended = [RelationshipEnded(one.tie, holder) for one in _team(chains[patient]) if one.holder == holder]
        chains[patient].record("relate", changes=ended)
        has_referrals = follow_care(chains[patient])
    if has_referrals:
        catch_up(patient)


def unassigned(by: Actor) -> dict[str, int]:
    """Returns the recently registered charts that have no care team or stay, with when each began, oldest first."""
    home = gate.permissions(by)
    time, staff = home.context.time, set(with_power(home, "relate")) - {OPERATOR}
    by_staff = Q(actor__in=staff, act="write") | Q(act="register-unidentified")
    opened = Event.objects.filter(by_staff, seq=0, outcome="permit", time__gt=time - NEW_FOR_DAYS * 86_400_000)
    cared_for = Relationship.objects.filter(Q(end=None) | Q(end__gt=time), patient=OuterRef("chain"), tie="care")
    admitted = Assignment.objects.filter(patient=OuterRef("chain"))
    return dict(opened.exclude(Exists(cared_for) | Exists(admitted)).order_by("time").values_list("chain", "time"))


def end_of(day: date) -> int:
    return span(day.isoformat(), get_default_timezone())[1]


def _team(chain: Chain) -> list[RelationshipSet]:
    time = chain.context.time
    return [one for one in chain.context.relationships if one.tie in ("care", "referral") and one.holds_at(time)]
