"""Has prescriptions and referrals say that they have ended, where no write to the chart ended them.

Access ends on time without this, since a tie has its own end, and pages go by the date. It is for the stored status,
which the API, searches and exports go by.
"""

from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta

from ehr.fhir.types import kinds_of
from ehr.gate.changes.edits import Edit
from ehr.gate.changes.records import Change
from ehr.gate.dependents import old_retractions
from ehr.gate.reading import Asked
from ehr.gate.store import blind_index
from ehr.gate.writing import WriteContention, write
from ehr.periods import day_of
from policies import clock
from policies.actors import Actor
from policies.engine.policy import OPERATOR
from policies.ledger import Refused
from privacy.keys.cipher import Unreadable

_ACTOR = Actor(OPERATOR, "the end of a prescription or a referral")
_DAYS_BACK = 400  # for a server that has been off
_CHARTS_AT_ONCE = 20  # so that no other chore waits for long


@dataclass
class _CatchUp(Change):
    patient: str

    @property
    def asked(self) -> Asked:
        return Asked(self.patient, "write", kinds_of(["Patient"]), {"types": ["MedicationRequest", "ServiceRequest"]})

    def apply(self, edit: Edit) -> None:
        edit.catches_up = True


def catch_up(patient: str) -> bool:
    """Safe to repeat. A chart in which nothing changes gets no event. False if it is to be tried again."""
    try:
        with suppress(Refused, Unreadable):  # it has been erased, or is damaged
            write(_ACTOR, [_CatchUp(patient)])
    except WriteContention:
        return False
    return True


def catch_up_due() -> None:
    """The scheduler calls it."""
    old_retractions.queue_charts()
    today = day_of(clock.now())
    due = blind_index.owners([blind_index.due_term(today - timedelta(days)) for days in range(_DAYS_BACK)])
    for term, patient in [(term, one) for term, patients in due.items() for one in patients][:_CHARTS_AT_ONCE]:
        if catch_up(patient):
            blind_index.update({(term, patient)}, set())
