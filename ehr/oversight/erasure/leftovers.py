"""Charts that outlived a linked chart's erasure. 0.1.0 erased only the chart on which the request was made."""

from audit.models import Event
from ehr.oversight.erasure.requests import open_request, waiting_requests
from policies import ledger
from policies.actors import Actor
from policies.engine import links
from policies.ledger import linked_charts


def queue_leftover(actor: Actor, patient: str) -> None:
    """Opens an erasure request for such a chart, in the name of the original requester. Safe to repeat."""
    linked = links.linked(ledger.unlocked(actor, patient)[patient].context.relationships)
    erased = [name for name, chain in ledger.unlocked(actor, *linked).items() if not chain.exists] if linked else []
    asked = Event.objects.filter(chain__in=erased, act="ask-erasure", outcome="permit").order_by("id").last()
    if asked is None:
        return
    with linked_charts.transaction(actor, patient) as chains:
        about = {"reason": "", "role": asked.role, "erased": asked.chain}
        if patient != min(chains) or waiting_requests(chains):
            return  # one request covers all that are left
        if open_request(chains, patient, f"after {asked.chain}", about, asker=asked.actor):
            chains[patient].record("upgrade-chart", details={"queued for erasure": True})
