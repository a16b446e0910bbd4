"""What every workflow's page does: refuse users who could never save, and show why a save failed."""

from collections.abc import Callable
from typing import Any

from django import forms
from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponse

from ehr import gate
from ehr.metadata.ids import owner_of
from ehr.workflows.entries.clinical import Allergy
from ehr.workflows.prescribing import medicines_matching
from ehr.workflows.queues.answering import NotWaiting
from ehr.workflows.saving import CareError, FormEntry
from policies import ledger
from policies.actors import Actor
from policies.engine.terms import Kind
from policies.ledger import Permissions

_NOT_ALLOWED = (
    "Nothing was saved: you may not add this to this chart. It may be in a category that the patient"
    " withholds from you."
)
_NOT_WAITING = "Nothing was saved: this has just been changed, or dealt with by someone else."


def admit(actor: Actor, patient: str, act: str, kind: Kind) -> Permissions:
    """Raises `Refused`, and logs the refusal, unless the actor may do the act in this chart."""
    permissions = gate.permissions(actor, patient)
    ledger.require(permissions, act, [kind])
    return permissions


def own(patient: str, record: str) -> str:
    """Raises 404 unless the record is this patient's, so that none appears under another patient's banner."""
    if owner_of(record) != patient:
        raise Http404
    return record


def warn_of_prescriptions(request: HttpRequest, actor: Actor, patient: str, saved: FormEntry) -> None:
    """Tells whoever has recorded an allergy which current prescriptions it matches."""
    if isinstance(saved, Allergy) and (names := medicines_matching(actor, patient, saved.into({}))):
        messages.warning(request, f"This allergy matches a current prescription: {'; '.join(names)}. Have it reviewed.")


def attempt(form: forms.Form, save: Callable[[dict[str, Any]], HttpResponse | None]) -> HttpResponse | None:
    """Saves a valid form. Returns None if the form must be shown again, after adding the reason to its errors."""
    if not form.is_valid():
        return None
    try:
        return save(dict(form.cleaned_data))
    except CareError as error:
        form.add_error(error.field if error.field in form.fields else None, str(error))
    except (NotWaiting, gate.WriteContention):
        form.add_error(None, _NOT_WAITING)
    except gate.Refused:
        form.add_error(None, _NOT_ALLOWED)
    return None
