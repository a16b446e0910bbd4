from decimal import Decimal

import pytest

from ehr import gate
from ehr.workflows import billing, insurer
from ehr.workflows.queues.answering import NotWaiting
from ehr.workflows.queues.listing import QueuedTask, WorkQueue
from ehr.workflows.saving import CareError
from tests import ward


def unbilled(at):
    return gate.read(at.billing, WorkQueue("unbilled")).tasks


def test_an_encounter_waits_for_billing_from_when_it_is_closed_until_it_is_billed(at):
    at.open()
    visit = at.visit("Asthma", reason="Migraine")
    [task] = unbilled(at)
    assert task.record["id"] == visit
    assert "Migraine" not in ward.as_text(task.record)
    at.claim(visit)
    assert unbilled(at) == []
    with pytest.raises(NotWaiting):
        billing.mark_self_paid(by=at.billing, encounter=visit, after=2, charge=Decimal(1))


def test_a_claim_leaves_out_a_diagnosis_that_the_insurer_may_not_see(at):
    claim = at.claim(at.visit("Asthma", "HIV disease"))
    sent = ward.as_text(gate.read(at.insurer, QueuedTask("claims", claim)).record)
    assert "Asthma" in sent
    assert "HIV" not in sent and "B20" not in sent


def test_the_claim_for_a_sensitive_visit_reaches_the_insurer_only_with_consent(at):
    visit = at.visit(reason="HIV disease")
    assert [payer.barred for payer in gate.read(at.billing, QueuedTask("unbilled", visit)).payers] == [True]
    at.claim(visit)
    assert gate.read(at.insurer, WorkQueue("claims")).total == 0
    ward.consent(at.patient, "permit", at.insurer, categories=("HIV",))
    assert gate.read(at.insurer, WorkQueue("claims")).total == 1


def test_an_insurer_answers_its_own_claims_once_and_pays_no_more_than_was_charged(at):
    answer = {"claim": at.claim(at.visit(), "120.00"), "after": 1}
    with pytest.raises(gate.Refused):
        insurer.approve(by=ward.user("insurer", org="Other Mutual"), paid=Decimal(1), **answer)
    with pytest.raises(CareError, match="no more than was charged"):
        insurer.approve(by=at.insurer, paid=Decimal("120.01"), **answer)
    insurer.approve(by=at.insurer, paid=Decimal(96), **answer)
    with pytest.raises(NotWaiting):
        insurer.deny(by=at.insurer, reason=insurer.REASONS[0], **answer)
    [result] = gate.read(ward.user("patient", at.patient), gate.Search(at.patient, ["ExplanationOfBenefit"])).resources
    assert result["payment"]["amount"] == {"value": Decimal("96.00"), "currency": "USD"}


def test_a_denied_encounter_is_billed_again_and_charged_once(at):
    visit = at.visit()
    denied = at.claim(visit)
    insurer.deny(by=at.insurer, claim=denied, after=1, reason=insurer.REASONS[0])
    assert [task.denied for task in unbilled(at)] == [True]
    own = billing.mark_self_paid(by=at.billing, encounter=visit, after=2, charge=Decimal(120))
    bills = gate.read(at.billing, gate.Search(at.patient, ["Claim"])).resources
    assert {one["id"]: one["status"] for one in bills} == {denied: "cancelled", own: "active"}
    assert unbilled(at) == []
