import json

import pytest

from audit import receipts, sequencer
from audit.models import Event
from audit.receipts import receipt
from tests.audit import ward
from tests.wardkey.verifier.logs import check, history, messages


@pytest.fixture
def patient(db, monkeypatch):
    monkeypatch.setattr(receipts, "_BATCH", 4)
    return history()[1]


def test_a_receipt_proves_each_event_of_one_chain_and_shows_no_other(patient):
    lines = list(receipt(patient))
    report = check(lines)
    assert (report.ok, report.events, report.replayed) == (True, Event.objects.filter(chain=patient).count(), 0)
    assert {json.loads(line)["event"]["chain"] for line in lines[1:]} == {patient}
    assert any("the decisions followed the rules" in limit for limit in report.not_proved)


def test_no_event_can_be_left_out_not_even_the_last(patient):
    lines = list(receipt(patient))
    for index in range(1, len(lines)):
        assert "was signed for 6 events, and has 5" in messages(check(lines[:index] + lines[index + 1 :]))


def test_an_edited_event_has_no_proof(patient):
    *lines, last = receipt(patient)
    assert "not shown to be in the signed log" in messages(check([*lines, last.replace(b"deny", b"permit")]))


def test_another_patients_events_do_not_pass_under_this_ones_header(db):
    one, other = ward.admit(), ward.admit()
    assert f"is for the chain {one}" in messages(check([next(receipt(one)), list(receipt(other))[1]]))


def test_an_earlier_checkpoint_is_not_silently_ignored(patient):
    assert "only a whole log" in messages(check(receipt(patient), since=sequencer.sequence()))
