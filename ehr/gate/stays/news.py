"""Finds in a patient's log whether anything shows that an open stay is still going on."""

from audit.models import Event
from ehr.gate.store.records import RecordStore
from policies.engine.events import AssignmentSet, RecordsWritten
from policies.ledger import Chain
from policies.ledger.history import decode

_ACTS = ("write", "prescribe", "admit", "assign", "carry-assignments")


def has_news(chain: Chain, stay: str, since: int) -> bool:
    """Whether, since that time, reception has confirmed the stay, its ward has written in the chart, or someone has
    written its Encounter or a record that cites it. A read is no news, or a curious reader could keep a stay open.
    """
    holders = (one.holder for one in chain.context.assignments if one.record == stay)
    wards, store = {holder.partition(":")[2] for holder in holders}, RecordStore(chain.keys)
    events = Event.objects.filter(chain=chain.name, act__in=_ACTS, outcome="permit", time__gte=since)
    for event in map(decode, events.order_by("-seq").values_list("data", flat=True).iterator()):
        assigned = [one.record for one in event.changes if isinstance(one, AssignmentSet)]
        written = [id_ for one in event.changes if isinstance(one, RecordsWritten) for id_, _, _ in one.records]
        if (
            event.act == "admit"
            or stay in (*assigned, *written)
            or (event.decided and not wards.isdisjoint(event.decided.wards))
            or any(stay in one.metadata.encounters for one in store.by_id(written).values())
        ):
            return True
    return False
