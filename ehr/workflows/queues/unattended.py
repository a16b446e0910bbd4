"""Finds the declined prescriptions that wait for no doctor, because the patient's last doctor has since left."""

from contextlib import suppress
from dataclasses import replace

from ehr.gate.dependents.prescriptions import ask_for_a_doctor
from ehr.gate.lookups import charts_with_work
from ehr.gate.reader import ChartReader
from ehr.metadata.queues import ANYONE, TYPES, waiting
from ehr.periods import day_of
from policies import ledger
from policies.actors import operator
from privacy.keys.cipher import Unreadable


def ask_for_doctors() -> None:
    """The scheduler calls it, since a doctor can lose a patient with no write to the chart, as when a stay ends."""
    scheduler = replace(operator(), via="scheduler")
    for patient in sorted(charts_with_work("declined", [ANYONE])):
        # A damaged chart must not hold up the others.
        with suppress(Unreadable), ledger.transaction(scheduler, patient) as chains:
            chain = chains[patient]
            records = ChartReader(chain, "read").metadata(TYPES["declined"]) if chain.exists else {}
            for one in waiting(records, day_of(chain.context.time).isoformat()):
                if one.queue == "declined":
                    ask_for_a_doctor(chain, one.record)
