"""A patient at each step of a day's work, made by the real verbs. Needs the `db` fixture."""

from dataclasses import dataclass
from datetime import date, timedelta
from decimal import Decimal

from django.utils.timezone import localdate

from ehr import gate
from ehr.workflows import billing, charting, duplicates, prescribing, reception, referring
from ehr.workflows.entries.clinical import Diagnosis
from ehr.workflows.entries.terms import SERVICES
from ehr.workflows.queues.listing import QueuedTask
from policies.actors import Actor
from tests import ward


@dataclass(frozen=True)
class Desks:
    """The people who deal with one patient."""

    patient: str
    reception: Actor
    doctor: Actor
    pharmacist: Actor
    billing: Actor
    insurer: Actor

    def cover(self):
        insurer = ward.account_of(self.insurer).organisation_id
        terms = {"insurer": insurer, "member_number": "M-1", "start": date(2020, 1, 1), "second_policy": True}
        return reception.record_coverage(by=self.reception, patient=self.patient, **terms)

    def open(self, reason=""):
        visit = {"service": next(iter(SERVICES)), "setting": "AMB", "reason": reason}
        return charting.open_encounter(by=self.doctor, patient=self.patient, **visit)

    def visit(self, *diagnoses, reason=""):
        """An encounter that is over, at version 2."""
        encounter = self.open(reason)
        for name in diagnoses:
            charting.record(by=self.doctor, patient=self.patient, entry=Diagnosis(diagnosis=name), encounter=encounter)
        charting.close_encounter(by=self.doctor, encounter=encounter, after=1)
        return encounter

    def prescribe(self, medicine="Lisinopril 10 mg tablet", **more):
        pharmacy = ward.account_of(self.pharmacist).organisation_id
        order = {"directions": "One daily", "quantity": Decimal(30), "days": 30, "pharmacy": pharmacy} | more
        return prescribing.prescribe(by=self.doctor, patient=self.patient, medicine=medicine, **order)

    def refer(self, to, days=30, by=None, **more):
        """To a colleague, or to the hospital of someone who works for a partner."""
        account = ward.account_of(to)
        handle = f"org:{account.organisation_id}" if account.role == "partner" else f"user:{account.id}"
        terms = {"until": localdate() + timedelta(days), "reason": "Second opinion"} | more
        return referring.refer(by=by or self.doctor, patient=self.patient, to=handle, **terms)

    def claim(self, encounter, charge="120.00"):
        task = gate.read(self.billing, QueuedTask("unbilled", encounter))
        terms = {"insurer": task.payers[0].id, "diagnoses": [one["id"] for one in task.diagnoses]}
        return billing.claim(by=self.billing, encounter=encounter, after=2, charge=Decimal(charge), **terms)


def staffed(*records, covered=True):
    """A new patient with these records, and new people at each desk."""
    chart = ward.admit(*records)
    desks = Desks(
        chart.id, *(ward.user(role, chart) for role in ("reception", "doctor", "pharmacist", "billing", "insurer"))
    )
    if covered:
        desks.cover()
    return desks


def of_hospital(hospital):
    """The showcase patient of tests/hospital.py."""
    roles = ("reception", "doctor", "pharmacist", "billing", "insurer")
    return Desks(hospital.patients["showcase"], *map(hospital.actor, roles))


def report_duplicate(clerk, one, other):
    """Returns the review's id."""
    duplicates.ask_to_link(by=clerk, patient=one, other=other, reason="Same passport photo")
    return duplicates.awaiting_officer(clerk)[-1].id


def link(clerk, officer, one, other):
    duplicates.decide(by=officer, review=report_duplicate(clerk, one, other), same=True)
    return one
