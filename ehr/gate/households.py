"""Comparing patients with the staff who opened their charts. Only the names of the shared traits leave the gate."""

from collections.abc import Collection, Mapping

from ehr.fhir.codec import decode
from ehr.gate import vault
from ehr.oversight.alerts.households import Resident, Trait, shared
from policies import ledger
from policies.actors import Actor

_STEP = 250


def shared_traits(actor: Actor, visitors: Mapping[str, Collection[Resident]]) -> dict[tuple[str, Resident], set[Trait]]:
    """`visitors` is by patient. Logged once, in the organisation's chain. Raises `Refused`."""
    with ledger.organisation(actor) as home:
        home.record("screen-log", details={"patients compared with staff": len(visitors)})
    found: dict[tuple[str, Resident], set[Trait]] = {}
    for ids in vault.chunks(visitors, _STEP):
        keys = {name: chain.keys for name, chain in ledger.unlocked(actor, *ids).items() if chain.exists}
        for patient, record in vault.identities(keys.values()).items():
            identity = decode(vault.open_body(keys[patient], record))
            found |= {(patient, one): traits for one in visitors[patient] if (traits := shared(one, identity))}
    return found
