"""Updates the stored status of prescriptions and referrals that ended without a write, such as by their date.

Access ends on time without this, since a tie has its own end, and pages go by the date. It is for the stored status,
which the API, searches and exports go by.
"""

from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta

from ehr.fhir.types import kinds_of
from ehr.gate.changes.edits import Edit
from ehr.gate.changes.records import Change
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
    """Returns False if it must be tried again. It is safe to repeat, and logs no event if nothing changes."""
    try:
        with suppress(Refused, Unreadable):  # it has been erased, or is damaged
            write(_ACTOR, [_CatchUp(patient)])
    except WriteContention:
        return False
    return True


def catch_up_due() -> None:
    """Catches up with some of the charts that are due. The scheduler calls it every few seconds."""
    today = day_of(clock.now())
    due = blind_index.owners([blind_index.due_term(today - timedelta(days)) for days in range(_DAYS_BACK)])
    for term, patient in [(term, one) for term, patients in due.items() for one in patients][:_CHARTS_AT_ONCE]:
        if catch_up(patient):
            blind_index.update({(term, patient)}, set())
