"""Whether to offer the correction of a record's labels. The gate decides afresh when one is sent."""

from ehr import gate
from ehr.fhir.codec import Resource
from ehr.fhir.types import kind_of
from policies import ledger
from policies.actors import Actor


def may_label(actor: Actor, resource: Resource) -> bool:
    patient, kind = gate.owner_of(resource["id"]), kind_of(resource)
    chain = ledger.unlocked(actor, patient)[patient]
    role = chain.situation.role
    return (
        bool(role and role.clinical) and kind not in ("identity", "consent") and kind in chain.verdicts("write").kinds
    )
