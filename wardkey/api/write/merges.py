"""A Patient that is saved with a `replaced-by` or `replaces` link asks for two charts to be merged."""

from contextlib import suppress

from ehr import gate
from ehr.fhir.codec import Resource
from ehr.fhir.references import target_of
from ehr.fhir.subjects import replacements
from ehr.gate.merges import merging
from ehr.gate.merges.linking import LinkError
from ehr.workflows import duplicates
from ehr.workflows.saving import CareError
from policies.actors import Actor

_ASKED = "A client of the API saved one of these charts as replaced by the other."
_MOST_LINKS = 5


def follow_links(actor: Actor, chart: str, patient: Resource) -> None:
    """Merges the charts if the role may import, as a feed does. Otherwise it asks the privacy officer."""
    for key, survives in replacements(patient)[:_MOST_LINKS]:
        name, other, _ = target_of(key)
        retired, survivor = (chart, other) if survives else (other, chart)
        if name != "Patient" or other == chart or not gate.permissions(actor, other).can("write", "identity"):
            continue
        # The Patient is stored, and the two may have been merged or reported already.
        with suppress(CareError, LinkError, gate.Refused, gate.WriteContention):
            if gate.permissions(actor, retired).can(merging.BY_A_SOURCE) and not merging.was_undone(retired, survivor):
                merging.merge(actor, retired, survivor, act=merging.BY_A_SOURCE, details={"source": "the API"})
            else:
                duplicates.ask_to_link(by=actor, patient=retired, other=survivor, reason=_ASKED)
