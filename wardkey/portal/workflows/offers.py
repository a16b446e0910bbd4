"""The actions and warnings that a chart's pages offer. The gate decides again when an action is taken."""

from typing import NamedTuple

from django.urls import reverse

from ehr import gate
from ehr.fhir.codec import Resource
from ehr.fhir.elements import text
from ehr.fhir.status import is_in_error, is_void
from ehr.fhir.types import kind_of
from ehr.metadata.sizes import LONGEST_NOTE
from ehr.metadata.states import bills, referrals
from ehr.workflows import charting, duplicates, prescribing, referring
from ehr.workflows.entries.clinical import words_of
from policies.actors import Actor
from policies.ledger import Permissions
from wardkey.portal.present import status
from wardkey.portal.present.chart import Chart, RecordLine
from wardkey.portal.present.regimens import regimens
from wardkey.portal.present.tabs.lists import MEDICINES, is_taken
from wardkey.portal.present.wording import concepts, joined
from wardkey.portal.workflows import entry_forms
from wardkey.portal.workflows.fields import EntryForm
from wardkey.portal.workflows.reception_forms import DemographicsForm

_FORMS: dict[str, type[EntryForm]] = {
    "Patient": DemographicsForm,
    "Observation": entry_forms.ResultForm,
    "Condition": entry_forms.DiagnosisForm,
    "AllergyIntolerance": entry_forms.AllergyForm,
    "DocumentReference": entry_forms.DocumentForm,
}


class Safety(NamedTuple):
    """The allergies and current medicines that are shown beside the forms for prescribing and dispensing."""

    allergies: list[tuple[RecordLine, str]]
    medicines: list[tuple[RecordLine, str]]


def form_for(resource: Resource) -> type[EntryForm] | None:
    name = resource["resourceType"]
    is_text = name == "DocumentReference" and 0 < len(words_of(resource) or "") <= LONGEST_NOTE
    return entry_forms.NoteForm if is_text else _FORMS.get(name)


def act_on(resource: Resource) -> str:
    return "prescribe" if resource["resourceType"] == "MedicationRequest" else "write"


def record_actions(actor: Actor, patient: str, resource: Resource) -> list[tuple[str, str]]:
    name, id_, permissions = resource["resourceType"], resource["id"], gate.permissions(actor, patient)
    if name == "Consent" or is_in_error(resource) or not permissions.can(act_on(resource), kind_of(resource)):
        return []
    offered = [("Correct", "correct", [name, id_])] if form_for(resource) else []
    if prescribing.can_be_stopped(resource):
        offered.append(("Stop", "stop-prescription", [id_]))
    if referring.can_be_withdrawn(resource) and permissions.can(referrals.STATES["active"].moves["withdrawn"]):
        offered.append(("Withdraw", "withdraw-referral", [id_]))
    if name == "Claim" and not is_void(resource) and permissions.can(bills.STATES["submitted"].moves["cancelled"]):
        offered.append(("Correct or cancel", "bill", [id_]))
    if name in charting.RETRACTABLE:
        offered.append(("Entered in error", "mark-in-error", [name, id_]))
    return [(label, reverse(route, args=[patient, *arguments])) for label, route, arguments in offered]


def linked_charts(permissions: Permissions) -> list[str]:
    """Returns the linked charts, to clinicians and the hospital's staff only. An insurer or a proxy gets none."""
    role = permissions.context.role
    return duplicates.linked_to(permissions) if role and (role.clinical or "staff" in permissions.context.ties) else []


def safety(chart: Chart, leaving_out: str = "") -> Safety:
    def danger(allergy: Resource) -> str:
        risk = "High risk" if text(allergy, "criticality") == "high" else ""
        return joined(risk, *concepts(allergy, "reaction.manifestation"))

    medicines = [one for one in chart.listed(*MEDICINES) if is_taken(one.summary) and one.id != leaving_out]
    allergies = filter(status.current, chart.of("AllergyIntolerance"))
    return Safety(
        [(chart.entry(one), danger(one)) for one in allergies if not chart.is_contradicted(one)],
        regimens(chart, medicines),
    )
