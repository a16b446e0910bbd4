"""Whether to offer the correction of a record's labels, or its release. The gate decides afresh when one is sent."""

from typing import NamedTuple

from ehr import gate
from ehr.fhir.codec import Resource
from ehr.fhir.types import kind_of
from ehr.metadata.ids import owner_of
from ehr.redaction.stamp import UNRELEASED, WAITS_WITH_ANOTHER
from policies.actors import Actor


def may_label(actor: Actor, resource: Resource) -> bool:
    return gate.CorrectLabels.is_allowed(gate.permissions(actor, owner_of(resource["id"])), kind_of(resource))


class HeldBack(NamedTuple):
    """A record that the patient can't see yet."""

    with_another: bool
    may_release: bool


def waiting(actor: Actor, resource: Resource) -> HeldBack | None:
    patient, security = owner_of(resource["id"]), resource["meta"]["security"]
    if UNRELEASED not in security or resource["resourceType"] == "Patient":
        return None
    own = WAITS_WITH_ANOTHER not in security
    return HeldBack(
        not own, own and gate.ReleaseToPatient.is_allowed(gate.permissions(actor, patient), kind_of(resource))
    )
