"""Dates a write's new versions so that a client that polls by `meta.lastUpdated` does not miss them.

A version is first dated when its write is prepared, before any lock is taken. A poll that reads the chart between that
moment and the commit can't find the version, and its next poll would begin after the version's date.
"""

from msgspec.structs import replace

from ehr.gate.changes.consequences import Consequences
from policies.ledger import Chain

# A poll leaves no event in a chart that is new, or that a search for patients has passed over. For those, this bounds
# how much older than the locked transaction a date can be.
_LONGEST_PREPARATION_MS = 5000


def redate_if_overtaken(worked_out: Consequences, locked: Chain) -> None:
    """Gives the new versions the present time if anyone has used the chart meanwhile, or the write has been slow.

    Other writes keep their dates, because their metadata would have to be encrypted again while the locks are held.
    """
    edit = worked_out.edit
    begun, now = edit.chain.context.time, locked.context.time
    if now <= begun or (locked.head == edit.chain.head and now - begun <= _LONGEST_PREPARATION_MS):
        return
    new = {(body.record, body.version) for body in edit.bodies}
    for place, sealed in enumerate(worked_out.sealed):
        id_, latest, _ = sealed.logged
        if (id_, latest) in new:
            # A version that is copied from another chart's history keeps the date that it had there.
            versions = tuple(
                replace(one, saved=now) if (id_, number) in new and one.saved == begun else one
                for number, one in enumerate(edit.records[id_].versions, 1)
            )
            edit.records[id_] = replace(edit.records[id_], versions=versions)
            worked_out.sealed[place] = edit.store.seal_metadata(edit.records[id_])
