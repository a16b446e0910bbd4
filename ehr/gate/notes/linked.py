"""A patient's refusal of the note scanner in one chart holds in every chart that is linked to it."""

from ehr.gate.store.records import RecordStore
from ehr.metadata.notes import choice_of
from policies import ledger
from policies.engine import links
from policies.ledger import Permissions


def scanner_refused_elsewhere(chart: Permissions) -> bool:
    """A chart that was merged away is not asked, because its refusal passed to the survivor, where it can be undone."""
    if not (names := links.linked(chart.context.relationships)):
        return False
    linked = ledger.unlocked(chart.actor, *names).values()
    in_use = (one for one in linked if one.exists and not links.merged_into(one.context.relationships))
    return any(choice_of(RecordStore(one.keys).by_id([one.name])[one.name].metadata) is False for one in in_use)
