"""The consents and proxies that end soon, for the privacy officer."""

from typing import Literal, NamedTuple

from ehr import gate
from ehr.fhir.codec import Resource
from ehr.oversight.admission import admit
from policies import ledger
from policies.actors import Actor
from policies.engine import links
from policies.models import Consent, Relationship

PAGE = 50
_DETAILS = {"types": ["Consent"]}


class Expiry(NamedTuple):
    end: int
    what: Literal["consent", "proxy"]
    patient: Resource


class Expiries(NamedTuple):
    endings: list[Expiry]  # soonest first
    more: bool


def ending_soon(actor: Actor, *, days: int, start: int = 0) -> Expiries:
    """Returns one page. The reading is logged in the chain of each patient on it. Raises `Refused`."""
    with ledger.organisation(actor) as home:
        now = home.record("read-reviews", details={"ending within days": days}).time
    soon = {"end__gt": now, "end__lte": now + days * 86_400_000}
    proxies = Relationship.objects.filter(tie="proxy", **soon).values_list("end", "patient")
    # A proxy's terms are a consent that ends with them, and the two make one line.
    own = Consent.objects.filter(**soon).exclude(id__startswith=links.BORROWED)
    due = own.values_list("end", "patient").union(proxies).order_by("end", "patient")
    rows = list(due[start : start + PAGE + 1])
    ids = tuple({patient for _, patient in rows[:PAGE]})
    if not ids:
        return Expiries([], more=False)
    listed = gate.read(actor, gate.Patients(gate.Criteria(among=ids), count=PAGE))
    patients = {one["id"]: one for one in listed.patients}
    with ledger.transaction(actor, *patients) as chains:
        told = {id_ for id_, chain in chains.items() if admit(chain, "search", "consent", _DETAILS)}
    of_proxies = set(proxies.filter(patient__in=told))
    endings = [
        Expiry(end, "proxy" if (end, patient) in of_proxies else "consent", patients[patient])
        for end, patient in rows[:PAGE]
        if end and patient in told
    ]
    return Expiries(endings, len(rows) > PAGE)
