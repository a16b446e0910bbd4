"""Keeps a prescription's status up to date, and notifies its pharmacy and prescriber of what they must act on."""

from collections.abc import Iterator

from django.core.cache import cache

from ehr.fhir.elements import Element, text
from ehr.fhir.orders.allergies import clashes, medicine_named
from ehr.fhir.orders.courses import with_course
from ehr.gate.dependents.dependents import Dependents
from ehr.gate.readers import addressed_staff, prescribers, readers
from ehr.metadata.records import PORTAL, RecordMetadata
from ehr.metadata.states.prescriptions import STATES, TYPES, Name, state_of
from ehr.metadata.states.stages import answered_by, answers_in
from ehr.metadata.summaries import DECLINED
from ehr.notifications import Link, notify, with_power
from ehr.periods import day_of, moment_of
from policies.ledger import Chain

_NEVER_DISPENSED = "It was never dispensed"
_NEEDS_A_DOCTOR = "A patient who has no doctor needs one. Add one to their care team."
_REMINDER_SECONDS = 30 * 86_400


def follow(dependents: Dependents) -> None:
    edit, changed = dependents.edit, list(dependents.changed(*TYPES))
    ids = {id_ for one in changed for id_ in (*answered_by(one.after), *[one.after.id] * bool(one.before))}
    if not any(one.source == PORTAL for id_ in ids if (one := edit.records.get(id_))):
        return
    edit.fetch(types=TYPES)
    had, has = answers_in(edit.before.values()), answers_in(edit.records.values())
    for record in (one for id_ in sorted(ids) if (one := edit.records.get(id_)) and _is_own(one)):
        before = edit.before.get(record.id, record)
        old, new = (
            state_of(before, had[record.id], dependents.today),
            state_of(record, has[record.id], dependents.today),
        )
        if new == "declined" and (before.stage, record.stage) == ("on-hold", "active"):
            dependents.refuse(record, "its pharmacy has declined it, so stop it and write another")
        _write_state(dependents, record, new)
        if old != new:
            _tell(dependents, before, old, new)


def catch_up(dependents: Dependents) -> None:
    for record, state in list(_own(dependents)):
        _write_state(dependents, record, state)


def warn_of_allergies(dependents: Dependents) -> None:
    """Warns of a new match between an allergy and a prescription. Only those who may see both are warned."""
    edit = dependents.edit
    changed = [one for one in dependents.changed("AllergyIntolerance") if not one.after.shadowed]
    for record, state in _own(dependents) if changed and edit.revision else ():
        if not STATES[state].in_use or record.id not in edit.before:
            continue
        cited = (link.name for link in record.links if link.element == "medicationReference")
        medicine = next(cited, "") or medicine_named(edit.content(record))
        for before, allergy, _ in changed:
            was_known = before and not before.withdrawn and clashes(medicine, [edit.content(before)])
            if not was_known and clashes(medicine, [edit.content(allergy)]):
                _warn(dependents, record, allergy.id)


def ask_for_a_doctor(chain: Chain, declined: RecordMetadata) -> None:
    """Notifies reception if no doctor can see the prescription. It repeats that at most once a month for a patient."""
    if reception := _reception_if_no_doctor(chain, declined):
        notify(chain, reception, _NEEDS_A_DOCTOR, Link("front-desk", (chain.name,)))


def _is_own(record: RecordMetadata) -> bool:
    return record.type == "MedicationRequest" and record.source == PORTAL


def _own(dependents: Dependents) -> Iterator[tuple[RecordMetadata, Name]]:
    edit = dependents.edit
    edit.fetch(edit.store.written_here("MedicationRequest"))
    own = [one for one in edit.records.values() if _is_own(one) and not one.shadowed]
    answers = answers_in(dependents.stored("MedicationDispense") if own else ())
    return ((one, state_of(one, answers[one.id], dependents.today)) for one in own)


def _write_state(dependents: Dependents, record: RecordMetadata, state: Name) -> None:
    """Stores the status that the state implies, so that a client which reads only the prescription sees it."""
    status, edit = STATES[state].status, dependents.edit
    if status and record.summary and record.summary.state in {"active", "on-hold"} - {status}:
        reason = _why_declined(dependents, record) if state == "declined" else {"text": _NEVER_DISPENSED}
        dependents.put(record, status=status, **({} if state == "finished" else {"statusReason": reason}))
    elif state == "dispensed" or (state == "waiting" and edit.catches_up):
        begun = min((day_of(one.versions[0].saved) for one in _answers(dependents, record)), default=None)
        if content := with_course(edit.content(record), begun):
            dependents.amend(record, content)


def _answers(dependents: Dependents, record: RecordMetadata) -> list[RecordMetadata]:
    return [one for one in dependents.edit.records.values() if not one.void and record.id in answered_by(one)]


def _why_declined(dependents: Dependents, record: RecordMetadata) -> Element:
    reason = text(dependents.edit.content(_answers(dependents, record)[0]), "statusReasonCodeableConcept.text")
    return {"coding": [DECLINED], "text": ": ".join(filter(None, (STATES["declined"].label, reason)))}


def _tell(dependents: Dependents, record: RecordMetadata, old: Name, new: Name) -> None:
    patient = dependents.edit.chain.name
    page = Link("record", (patient, record.type, record.id))
    if new == "declined":
        message = "A pharmacy has declined a prescription for a patient of yours."
        dependents.tell(lambda chain: prescribers(chain, record), message, page)
        desk = Link("front-desk", (patient,))
        dependents.tell(lambda chain: _reception_if_no_doctor(chain, record), _NEEDS_A_DOCTOR, desk)
    elif STATES[old].in_use and new in ("stopped", "retracted", "held"):
        # The pharmacy may lose the chart with it, and has only the time to know it by.
        sent, what = moment_of(record.versions[0].saved), {"retracted": "withdrawn as a mistake", "held": "put on hold"}
        advice = "You have dispensed it: check with the prescriber." if old == "dispensed" else "Don't dispense it."
        message = f"The prescription that was sent to you on {sent} has been {what.get(new, new)}. {advice}"
        dependents.tell_addressees(record, message, Link("dispense", (patient, record.id)))
        if record.id not in dependents.edit.written:
            message = "A prescription for a patient of yours has been retracted with its encounter."
            dependents.tell(lambda chain: prescribers(chain, record), message, page)


def _reception_if_no_doctor(chain: Chain, record: RecordMetadata) -> list[str]:
    asked = f"needs-a-doctor/{chain.keys.pseudonym('reminder', 'needs a doctor').hex()}"
    if prescribers(chain, record) or not cache.add(asked, True, _REMINDER_SECONDS):
        return []
    return readers(chain, chain.name, with_power(chain, "relate"))


def _warn(dependents: Dependents, record: RecordMetadata, allergy: str) -> None:
    patient = dependents.edit.chain.name
    message = f"A new allergy matches the prescription of {moment_of(record.versions[0].saved)}."
    page, queued = Link("record", (patient, record.type, record.id)), Link("dispense", (patient, record.id))
    dependents.tell(lambda chain: readers(chain, allergy, prescribers(chain, record)), message, page)
    dependents.tell(lambda chain: readers(chain, allergy, addressed_staff(chain, record)), message, queued)
