"""The label that a page shows for a prescription or a referral whose stored status would mislead."""

from ehr.fhir.codec import Resource
from ehr.metadata.states import prescriptions, referrals
from ehr.metadata.summaries import summary_of


def label_of(resource: Resource, today: str) -> str:
    """Returns the empty string for any other record."""
    name = resource.get("resourceType")
    if name not in ("MedicationRequest", "ServiceRequest"):
        return ""
    summary = summary_of(resource)
    if name == "ServiceRequest":
        state = referrals.STATES[referrals.state_of(summary, today)]
        return state.label if summary.last_day and not state.opens_chart else ""
    if summary.state in ("active", "on-hold") and summary.has_run_out(today):
        return prescriptions.STATES["finished"].label
    return prescriptions.STATES["declined"].label if summary.declined else ""
