"""The owner of the database, its triggers, its code and the log's key tries to hide something."""

import pytest
from django.db import connection

from audit import sequencer
from audit.models import Event, Leaf, SignedCheckpoint
from policies import clock, ledger
from policies.engine import VERSION, Provision, Verdicts, default_policy, read_policy
from policies.engine.context import DecisionContext
from policies.engine.events import HOME, AccountSet, Erased, HoldSet, PolicySet, RelationshipSet
from policies.ledger import chain as chain_module
from policies.models import Account, Consent, PolicyVersion, Relationship, Retention
from tests.audit import ward
from tests.wardkey.verifier.logs import check, events_of, exported, forged, history, messages


@pytest.fixture
def scene(db):
    doctor, patient = history()
    assert check(exported()).ok
    return doctor, patient


@pytest.fixture
def unguarded(scene):
    """The test's rollback brings the triggers back."""
    with connection.cursor() as cursor:
        for table in ("audit_event", "audit_leaf", "audit_signedcheckpoint"):
            if connection.vendor == "postgresql":
                cursor.execute(f"DROP TRIGGER {table}_append_only ON {table}")
            else:
                cursor.execute(f"DROP TRIGGER {table}_no_update")
                cursor.execute(f"DROP TRIGGER {table}_no_delete")


def line_of(event):
    return Leaf.objects.get(event=event).position + 2


def test_an_edited_event_is_caught_with_its_place(scene, unguarded):
    doctor, patient = scene
    event = Event.objects.get(chain=patient, seq=2)
    Event.objects.filter(id=event.id).update(data=bytes(event.data).replace(b'"read"', b'"search"', 1))
    assert doctor.encode() in bytes(event.data)
    found = messages(check(exported()))
    assert f"(chain {patient}, event 3): the event does not follow from line {line_of(event)}" in found
    assert "are not those that the log's key signed" in found


def test_an_edit_to_the_last_event_of_a_chain_is_placed_between_two_checkpoints(scene, unguarded):
    event = Event.objects.latest("id")
    Event.objects.filter(id=event.id).update(data=bytes(event.data).replace(b'"read"', b'"search"', 1))
    assert f"lines {line_of(event) - 3} to {line_of(event)} are not those" in messages(check(exported()))


@pytest.mark.parametrize("sequenced", [True, False])
def test_a_deleted_event_is_caught(scene, unguarded, sequenced):
    assert ward.read(*scene)
    if sequenced:
        sequencer.sequence()
    with connection.cursor() as cursor:
        cursor.execute("DELETE FROM audit_event WHERE id = %s", [Event.objects.latest("id").id])
    assert "and the file has only" in messages(check(exported()))


def test_an_inserted_event_is_caught(scene):
    copy = Event.objects.get(chain=scene[1], seq=2)
    copy.id, copy.seq = None, 99
    copy.save()
    assert "repeated or out of order" in messages(check(exported()))


def test_reordered_events_are_caught_even_in_different_chains(scene, unguarded):
    last, before = Leaf.objects.order_by("-position")[:2]
    assert last.event.chain != before.event.chain
    for position, event in ((last.position, 0), (before.position, last.event_id), (last.position, before.event_id)):
        Leaf.objects.filter(position=position).update(event_id=event)
    assert "are not those that the log's key signed" in messages(check(exported()))


def test_a_log_rolled_back_to_an_earlier_checkpoint_is_caught_by_a_later_one(scene, unguarded):
    kept = sequencer.sequence()
    SignedCheckpoint.objects.filter(size=kept.size).delete()
    Leaf.objects.filter(position__gte=sequencer.latest().size).delete()
    assert check(exported()).ok
    assert "it was cut short" in messages(check(exported(), since=kept))


def test_a_log_rewritten_under_the_real_key_is_caught_only_by_an_earlier_checkpoint(scene):
    kept = sequencer.sequence()
    assert ward.read(*scene)
    assert check(exported(), since=kept).since == kept.size
    rewritten = forged(event for event in events_of(exported()) if event["outcome"] != "deny")
    alone = check(rewritten)
    assert alone.ok
    assert "could have made this file from nothing" in alone.not_proved[0]
    assert "the log was rewritten" in messages(check(rewritten, since=kept))


def test_a_relationship_put_straight_into_its_table_is_caught(scene):
    stranger, patient = ward.hire("doctor"), scene[1]
    Relationship.objects.create(patient=patient, holder=f"user:{stranger}", tie="care")
    assert ward.read(stranger, patient)
    report = check(lines := exported())
    assert "the ties [care, staff], but the log gives [staff]" in messages(report)
    assert {(one.line, one.chain) for one in report.problems.listed} == {(len(lines), patient)}


def test_a_role_put_straight_into_its_table_is_caught(scene):
    clerk, patient = ward.hire("reception"), scene[1]
    Account.objects.filter(id=clerk).update(role="billing")
    assert ward.act(clerk, patient, "read", kinds=["claim"])
    assert "in the role 'billing', but the log gives them the role 'reception'" in messages(check(exported()))


def test_an_account_brought_back_in_its_table_is_caught(scene):
    ward.hire("doctor", scene[0], active=False)
    Account.objects.filter(id=scene[0]).update(is_active=True)
    assert ward.read(*scene)
    assert "unknown or inactive" in messages(check(exported()))


def test_a_consent_put_straight_into_its_table_is_caught(scene):
    clerk, patient = ward.hire("reception"), scene[1]
    Consent.objects.create(patient=patient, id="x", provision='{"effect":"permit","labels":["R"]}', sealed=b"")
    assert ward.act(clerk, patient, "read", kinds=["coverage"])
    assert "the consents [c1, x], but the log gives [c1]" in messages(check(exported()))


@pytest.mark.parametrize("how", ["deleted", "weakened"])
def test_a_refusal_of_consent_taken_out_of_its_table_is_caught(scene, how):
    rows = Consent.objects.filter(patient=scene[1])
    rows.delete() if how == "deleted" else rows.update(provision='{"effect":"deny","labels":["V"]}')
    assert ward.read(*scene)
    assert "records labelled [c1], which the rules deny" in messages(check(exported()))


def test_a_policy_changed_in_its_table_is_caught(scene):
    wider = default_policy().text().replace('"fields":["contact",', '"fields":["ssn","contact",')
    PolicyVersion.objects.update(text=wider)
    assert ward.read(*scene)
    assert "it released the fields [contact, identity, name, notes, ssn, unnamed]" in messages(check(exported()))


def test_a_legal_hold_lifted_in_its_table_is_caught(scene):
    officer, patient = ward.hire("privacy-officer"), scene[1]
    assert ward.act(officer, patient, "hold", HoldSet(True))
    Retention.objects.all().delete()
    assert ward.act(officer, patient, "erase", Erased(1))
    assert "under a legal hold" in messages(check(exported()))


def test_an_engine_that_ignores_consent_is_caught(scene, monkeypatch):
    def lenient(self, action, purpose):
        request = self.request(action, purpose)
        verdicts = Verdicts(self.policy, request._replace(consents=()))
        verdicts.request = request
        return verdicts

    with monkeypatch.context() as patch:
        patch.setattr(DecisionContext, "verdicts", lenient)
        assert ward.read(*scene)
    assert "it permitted identity records labelled [c1], which the rules deny" in messages(check(exported()))


def test_an_engine_that_cheats_only_on_records_that_match_several_selectors_is_caught(scene):
    doctor, patient = scene
    for name in "abc":
        ward.consent(patient, Provision("deny", selector=name), name)
    with ledger.transaction(ward.Actor(doctor, "test"), patient) as chains:
        verdicts = chains[patient].verdicts("read")
        assert not verdicts.permitted("note", frozenset("ab"))
        chains[patient].record("read", kinds=["note"], verdicts=verdicts)
    assert check(exported()).ok
    events = events_of(exported())
    events[-1]["decided"]["verdicts"]["a b"]["note"] = 8
    assert "it permitted note records that match 'a b' labelled [N]" in messages(check(forged(events)))


WIDER = default_policy().text().replace('"emergency_minutes":240', '"emergency_minutes":600')


@pytest.mark.parametrize(
    ("role", "chain", "act", "change", "reason"),
    [
        ("nurse", "patient", "read", None, "the rules do not permit it"),
        ("doctor", "org", "read-log", None, "lacks the power 'audit'"),
        ("admin", "org", "administer", AccountSet("me", "doctor", HOME), "nobody changes their own role"),
        ("reception", "patient", "relate", RelationshipSet("care", "user:me"), "nobody grants themselves"),
        ("doctor", "patient", "break-glass", RelationshipSet("emergency", "user:me"), "may not last that long"),
        ("privacy-officer", "org", "publish-policy", PolicySet(2, WIDER), "needs a second approver"),
    ],
)
def test_a_gate_that_permits_despite_an_objection_is_caught(scene, monkeypatch, role, chain, act, change, reason):
    assert read_policy(WIDER).emergency_minutes == 600
    ward.hire(role, "me")
    monkeypatch.setattr(chain_module, "denial_reason", lambda *_: None)
    assert ward.act("me", scene[1] if chain == "patient" else chain, act, *filter(None, [change]), kinds=["note"])
    assert reason in messages(check(exported()))


def test_expired_access_is_caught_and_a_clock_set_back_to_hide_it_is_shown(scene, monkeypatch):
    locum, patient, then = ward.hire("doctor"), scene[1], clock.now()
    ward.relate(locum, patient, end=then + 3_600_000)
    with monkeypatch.context() as patch:
        patch.setattr(clock, "now", lambda: then + 7_200_000)
        ward.admit()
    assert ward.read(locum, patient)
    report = check(lines := exported())
    assert [(one.kind, one.line) for one in report.notices.listed] == [("clock", len(lines))]
    events = events_of(lines)
    events[-1]["time"] = then + 7_200_000
    assert "but the log gives [staff]" in messages(check(forged(events)))


def backdate(events):
    """By less than a corrected clock would. A longer step back is listed as a notice."""
    *_, before, last = (event for event in events if event["chain"] == events[-1]["chain"])
    last["time"] = before["time"] - 1


def accomplice(events):
    events[0]["changes"].append({"is": "account", "id": "x", "role": "doctor", "organisation": HOME})


@pytest.mark.parametrize(
    ("forge", "reason"),
    [
        (accomplice, "and nothing else"),
        (lambda events: events.append(events[0] | {"time": events[-1]["time"]}), "no such act"),
        (lambda events: events[-1].update(outcome="deny"), "a refusal changed or released"),
        (lambda events: events[-1].pop("decided"), "the rules do not permit it"),
        (lambda events: events[-2].pop("decided"), "does not say what was decided"),
        (lambda events: events[-1]["decided"].update(engine=1), f"by engine 1, but the event has version {VERSION}"),
        (lambda events: events[-1]["decided"].update(policy=2), "policy 1 was in force"),
        (lambda events: events[-1]["decided"].update(rules=["role:other"]), "it cites the rules"),
        (lambda events: events[-1]["decided"].update(verdicts={}), "missing or misnamed"),
        (lambda events: events[-1].update(purpose="HPAYMT"), "which the rules deny"),
        (backdate, "dated before"),
        (
            lambda events: events[-1].update(v=VERSION + 1),
            f"has version {VERSION + 1}, and this verifier knows 1 to {VERSION}",
        ),
        (
            lambda events: events[-1].update(v=VERSION + 1, novelty=1),
            f"has version {VERSION + 1}, and this verifier knows 1 to {VERSION}",
        ),
        (lambda events: events[-1].update(v=1), "falls back to version 1"),
        (lambda events: events.clear(), "the log is empty"),
    ],
)
def test_a_forged_log_must_still_follow_the_rules(scene, forge, reason):
    forge(events := events_of(exported()))
    assert reason in messages(check(forged(events)))
