"""Cancels a bill whose encounter, diagnosis or coverage is retracted, and notifies billing and the payer."""

from ehr.gate.dependents import encounters
from ehr.gate.dependents.dependents import Dependents
from ehr.gate.readers import patient_if_reader, readers
from ehr.metadata.records import PORTAL, RecordMetadata
from ehr.metadata.states.bills import STATES, TYPES, Name, state_of
from ehr.metadata.states.stages import answered_by, answers_in
from ehr.notifications import Link, with_power
from ehr.periods import moment_of


def follow(dependents: Dependents) -> None:
    visits = encounters.cancelled(dependents)
    untrue = {
        one.after.id
        for one in dependents.changed("Condition", "Coverage")
        if _is_struck(one.after) > _is_struck(one.before)
    }
    ended = {
        after.id
        for before, after, by_source in dependents.changed("Claim")
        if before and after.void > before.void and (not by_source or after.source == PORTAL)
    }
    if not (visits or untrue or ended):
        return
    edit = dependents.edit
    edit.fetch(types=TYPES)
    answers = answers_in(edit.before.values())
    bills = [(one, state_of(one, answers[one.id])) for one in edit.before.values() if one.type == "Claim"]
    for bill, state in (one for one in bills if STATES[one[1]].allows("cancelled") and not one[0].shadowed):
        is_untrue = bill.source == PORTAL and any(link.id in untrue for link in bill.links)
        if bill.id in ended:
            _tell_of_cancelling(dependents, bill, state)
        elif edit.records[bill.id].void:
            continue
        elif not visits.isdisjoint(bill.encounters):
            _cancel(dependents, bill, state, "its encounter has been cancelled or retracted")
        elif not ended.isdisjoint(answered_by(bill)):
            _cancel(dependents, bill, state, "it was for the remainder of a claim that is cancelled")
        elif is_untrue and state == "submitted":
            _cancel(dependents, bill, state, "a diagnosis or the coverage on it has been retracted")
        elif is_untrue and STATES[state].with_insurer:
            _tell_billing(dependents, bill, "A diagnosis or the coverage on an answered claim has been retracted.")


def _is_struck(record: RecordMetadata | None) -> bool:
    """A record that did not exist counts as struck, since no bill can cite it."""
    return record is None or (record.summary is not None and record.summary.struck)


def _cancel(dependents: Dependents, bill: RecordMetadata, state: Name, why: str) -> None:
    dependents.put(dependents.edit.records[bill.id], status="cancelled")
    answered = " Its insurer had answered it." * (STATES[state].with_insurer and state != "submitted")
    _tell_billing(dependents, bill, f"A bill has been cancelled, since {why}.{answered}")
    _tell_of_cancelling(dependents, bill, state)


def _tell_billing(dependents: Dependents, bill: RecordMetadata, message: str) -> None:
    dependents.tell(lambda chain: readers(chain, bill.id, with_power(chain, "bill")), message, _claims(dependents))


def _tell_of_cancelling(dependents: Dependents, bill: RecordMetadata, state: Name) -> None:
    if STATES[state].with_insurer:
        advice = "Don't pay it." if state == "submitted" else "You had answered it, and may be owed a refund."
        message = f"The claim that was sent to you on {moment_of(bill.versions[0].saved)} has been cancelled. {advice}"
        link = Link("adjudicate", (dependents.edit.chain.name, bill.id))
        dependents.tell_addressees(bill, message, link)
    if state != "denied":
        message = "A bill for your care has been cancelled."
        dependents.tell(lambda chain: patient_if_reader(chain, bill.id), message, _claims(dependents))


def _claims(dependents: Dependents) -> Link:
    return Link("chart-section", (dependents.edit.chain.name, "claims"))
