"""What someone else would see of a chart. The asker gets their own copies of the records, and nothing more."""

from dataclasses import dataclass

from ehr.gate import vault
from ehr.gate.access import ChartAccess
from ehr.gate.audience import Reach, reach_of
from ehr.gate.onlookers import Onlookers
from ehr.gate.release import Release, kinds_of, log_release, refuse, release
from ehr.metadata.records import RecordMetadata
from policies import ledger
from policies.actors import Actor
from policies.engine.terms import ADDRESSED


@dataclass(frozen=True, slots=True)
class Preview:
    release: Release  # the asker's own view of the chart
    shown: frozenset[str]  # the ids of those records that the other would get
    reach: Reach


class _AnyAddressee(ChartAccess):
    """A role is nobody's insurer or pharmacy in particular, so it gets what any of them would."""

    def matched(self, metadata: RecordMetadata) -> frozenset[str]:
        return super().matched(metadata) | {ADDRESSED}


def preview(actor: Actor, patient: str, handle: str) -> Preview:
    """`handle` is a `Reach`'s, or any `user:ID` or `role:NAME`. It tells of consents, so it is for their readers."""
    kinds, details = kinds_of(None), {"of": handle[:100]}
    with ledger.transaction(actor, patient) as chains:
        own = ChartAccess(chains[patient], "read")
        onlooker = Onlookers(own).find(handle) if own.chain.exists and "consent" in own.verdicts.kinds else None
        if onlooker is None:
            refuse(own, "preview", "the rules do not permit it, or there is no such person", kinds, details)
        keys = own.chain.keys
        stored = vault.by_type(keys, None, bodies=True)
        own.know(record.metadata for record in stored.values())
        visible = [record for _, record in sorted(stored.items()) if own.shows(record.metadata)]
        theirs = (_AnyAddressee if onlooker.supposed else ChartAccess)(onlooker.chain, "read")
        shown = frozenset(record.metadata.id for record in visible if theirs.shows(record.metadata))
        own.follow(record.metadata for record in visible)
        log_release(own, "preview", kinds, details, (record.metadata for record in visible))
    resources = [own.show(record.metadata, vault.open_body(keys, record)) for record in visible]
    return Preview(release(own, resources, len(resources)), shown, reach_of(onlooker))
