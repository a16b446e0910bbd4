from contextlib import suppress

import pytest

from ehr import gate
from ehr.workflows import charting, insurer, pharmacy, prescribing
from ehr.workflows.entries.clinical import Allergy
from ehr.workflows.queues.answering import NotWaiting
from ehr.workflows.queues.listing import WorkQueue
from tests import desks, ward
from tests.ehr.gate.test_concurrency import at_once
from tests.wardkey.verifier.logs import check, exported, messages

RACERS, ROUNDS = 4, 3


def waiting(actor, queue):
    return [task.record["id"] for task in gate.read(actor, WorkQueue(queue)).tasks]


def test_a_prescription_is_dispensed_once(at):
    prescription = at.prescribe()
    assert waiting(at.pharmacist, "prescriptions") == [prescription]
    pharmacy.dispense(by=at.pharmacist, prescription=prescription, after=1)
    with pytest.raises(NotWaiting):
        pharmacy.dispense(by=ward.user("pharmacist"), prescription=prescription, after=1)
    assert waiting(at.pharmacist, "prescriptions") == []
    assert gate.read(at.doctor, gate.Search(at.patient, ["MedicationDispense"])).total == 1


def race():
    """How many got through in each race, how many answers are stored, and the log's problems."""
    at = desks.staffed()
    pharmacists = [ward.user("pharmacist") for _ in range(RACERS)]

    def winners(act, racers):
        def run(racer):
            with suppress(NotWaiting):
                return act(racer)

        return sum(map(bool, at_once(*(lambda one=one: run(one) for one in racers))))

    won = []
    for prescription in [at.prescribe() for _ in range(ROUNDS)]:
        won += [winners(lambda by, id_=prescription: pharmacy.dispense(by=by, prescription=id_, after=1), pharmacists)]
    visit = at.visit()
    won += [winners(lambda _: at.claim(visit), range(RACERS))]
    [claim] = waiting(at.insurer, "claims")
    won += [
        winners(lambda by: insurer.deny(by=by, claim=claim, after=1, reason=insurer.REASONS[0]), [at.insurer] * RACERS)
    ]
    owner, types = ward.user("patient", at.patient), ("MedicationDispense", "Claim", "ExplanationOfBenefit")
    return won, [gate.read(owner, gate.Search(at.patient, [name])).total for name in types], messages(check(exported()))


def test_of_those_who_dispense_bill_or_decide_at_once_one_gets_through(installation):
    assert installation.call(race) == [[1] * (ROUNDS + 2), [ROUNDS, 1, 1], ""]


def test_a_stopped_prescription_leaves_the_queue_and_is_not_dispensed(at):
    prescription, other = at.prescribe(), at.prescribe()  # with which the pharmacy keeps the chart
    prescribing.stop(by=at.doctor, prescription=prescription, after=1)
    assert waiting(at.pharmacist, "prescriptions") == [other]
    for version in (1, 2):
        with pytest.raises(NotWaiting):
            pharmacy.dispense(by=at.pharmacist, prescription=prescription, after=version)


def test_a_declined_prescription_goes_back_to_its_prescriber(at):
    prescription, _ = at.prescribe(), at.prescribe()
    pharmacy.decline(by=at.pharmacist, prescription=prescription, after=1, reason="Out of stock")
    assert waiting(at.doctor, "declined") == [prescription]
    assert waiting(ward.user("doctor", at.patient), "declined") == []
    with pytest.raises(NotWaiting):
        pharmacy.dispense(by=at.pharmacist, prescription=prescription, after=1)


def test_only_a_doctor_prescribes_and_only_the_chosen_pharmacy_dispenses(at):
    rival, nurse = ward.user("pharmacist", org="Other Pharmacy"), ward.user("nurse", at.patient)
    at.prescribe(pharmacy=ward.account_of(rival).organisation_id)  # so that it reaches the chart
    prescription = at.prescribe()
    assert prescription not in waiting(rival, "prescriptions")
    for actor in (rival, at.doctor):
        with pytest.raises(gate.Refused):
            pharmacy.dispense(by=actor, prescription=prescription, after=1)
    with pytest.raises(gate.Refused):
        desks.Desks(**vars(at) | {"doctor": nurse}).prescribe()


def test_an_allergy_to_the_medicines_family_must_be_confirmed(at):
    charting.record(by=at.doctor, patient=at.patient, entry=Allergy(substance="Penicillin"))
    with pytest.raises(prescribing.Allergic, match="Penicillin"):
        at.prescribe("Amoxicillin 500 mg tablet")
    confirmed = at.prescribe("Amoxicillin 500 mg tablet", despite_allergy=True)
    assert waiting(at.pharmacist, "prescriptions") == [confirmed]
