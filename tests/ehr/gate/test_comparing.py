"""Whatever is changed behind the log's back is found, and projections are rebuilt."""

import re
from types import SimpleNamespace

import pytest
from django.apps import apps
from django.db import connection
from msgspec.structs import replace

from audit.models import Event
from audit.tree import LogDamaged
from ehr import gate
from ehr.gate.store import comparing
from ehr.gate.store.comparing import compare_with_log
from ehr.models.records import Batch, Body, Chart, Record
from policies import ledger
from policies import models as m
from policies.actors import operator
from policies.editing import versions
from policies.engine import default_policy
from policies.engine.events import HoldSet
from policies.engine.replay import TABLES
from policies.ledger import reconciling
from privacy.keys.record_key import record_key
from privacy.models import DataKey
from tests import ward

pytestmark = pytest.mark.django_db

records, bodies = Record.inside_the_gate, Body.inside_the_gate


def quietly(done, total):
    assert 0 < done <= total


def compare():
    return [str(one) for one in compare_with_log(operator(), quietly)]


def rebuild():
    return [str(one) for one in reconciling.rebuild(by=operator(), progress=quietly)]


def hold(chart, held):
    with ledger.transaction(operator(), chart.id) as chains:
        chains[chart.id].record("hold", changes=[HoldSet(held)])


@pytest.fixture
def it():
    """Something in every projection, and a record with two versions, of which the first row was kept."""
    chart = ward.admit(ward.observation("weight", 1e-7), ward.claim("bill", visit="visit"), ward.note("note"))
    other = ward.admit()
    old = {key: records.get(id=chart[key]) for key in ("weight", "bill")}
    chart.add(ward.observation("weight", 73), ward.encounter("visit", reasonCode=[ward.HIV]))
    doctor = ward.user("doctor", chart, username="dana", password="a long synthetic passphrase", groups=["icu"])
    gate.write(doctor, [gate.CorrectLabels("DocumentReference", chart["note"], ["HIV"])])
    ward.consent(chart, "deny", doctor, categories=("HIV",))
    ward.withdraw(ward.consent(chart, "deny", doctor))
    hold(chart, True), hold(other, True), hold(other, False)
    versions.publish(by=operator(), policy=replace(default_policy(), emergency_minutes=60), base=1)
    versions.propose(by=operator(), policy=default_policy(), base=2)
    return SimpleNamespace(chart=chart, other=other, doctor=doctor, old=old, weight=chart["weight"])


def test_an_honest_database_has_no_difference_even_while_a_write_is_staged(it):
    Batch.inside_the_gate.create(id=7, started=0)
    bodies.create(record=it.weight, version=3, batch=7, sealed=b"staged")
    bodies.create(record=f"{it.chart.id}-new", version=1, batch=7, sealed=b"staged")
    assert compare() == rebuild() == []


PROJECTIONS = {
    "account .*: it differs from the log in role": lambda it: m.Account.objects.filter(id=it.doctor.id).update(
        role="admin"
    ),
    "account operator: .* in is_active": lambda it: m.Account.objects.filter(id="operator").update(is_active=False),
    "account x: .* not in the log": lambda it: m.Account.objects.create(id="x", username="x", role="doctor"),
    "account .* missing": lambda it: m.Account.objects.filter(id=it.doctor.id).delete(),
    "organisation .* in kind": lambda it: m.Organisation.objects.filter(kind="insurer").update(kind="partner"),
    "policy 2: .* in text": lambda it: m.PolicyVersion.objects.filter(version=2).update(text="not a policy"),
    "policy 9: .* not in the log": lambda it: m.PolicyVersion.objects.create(version=9, text="{}", time=0),
    "proposal operator: .* missing": lambda it: m.Proposal.objects.all().delete(),
    "relationship care user:x: .* not in the log": lambda it: m.Relationship(it.other.id, "user:x", "care").save(),
    "patient nobody, relationship": lambda it: m.Relationship("nobody", "user:x", "care").save(),
    "relationship care .* in end": lambda it: m.Relationship.objects.filter(tie="care").update(end=1),
    "consent .* missing": lambda it: m.Consent.objects.all().delete(),
    "consent .* in provision": lambda it: m.Consent.objects.update(provision='{"effect":"permit"}'),
    "hold or erasure: .* missing": lambda it: m.Retention.objects.update(held=False),
    "hold or erasure: .* not in the log": lambda it: m.Retention(it.other.id, erased_under=1).save(),
}


@pytest.mark.parametrize("expected", PROJECTIONS)
def test_a_changed_projection_is_listed_and_then_rebuilt(it, expected):
    PROJECTIONS[expected](it)
    [difference] = compare()
    assert re.search(expected, difference)
    assert rebuild() == [difference]
    assert compare() == []


def test_a_rebuild_keeps_credentials_and_restores_enforcement(it):
    for model in (m.Consent, m.Relationship, m.Retention, m.PolicyVersion, m.Proposal):
        model.objects.all().delete()
    m.Account.objects.update(role="gone", organisation=None, groups="", is_active=False)
    m.Organisation.objects.all().delete()
    rebuild()
    assert m.Account.objects.get(username="dana").check_password("a long synthetic passphrase")
    assert ward.seen(it.doctor, it.chart) == {"p", "weight"}
    assert compare() == []


def replace_body(it):
    sealed = record_key(DataKey.objects.get(owner=it.chart.id).unwrap()).seal(b'{"value":1}', f"{it.weight}/2")
    bodies.filter(record=it.weight, version=2).update(sealed=sealed)


RECORDS = {
    "rolled back to version 1; the log has version 2": lambda it: it.old["weight"].save(),
    "labels, links or digests": lambda it: it.old["bill"].save(),
    ": it has been deleted": lambda it: (
        records.filter(id=it.weight).delete(),
        bodies.filter(record=it.weight).delete(),
    ),
    "stored, and not in the log": lambda it: records.create(id="x", owner=it.other.id, version=1, batch=1),
    "patient nobody, record x": lambda it: records.create(id="x", owner="nobody", version=1, batch=1),
    ": it is corrupt": lambda it: records.filter(id=it.weight).update(facts=b"\x01" * 40),
    "in type or batch": lambda it: records.filter(id=it.weight).update(type="Claim"),
    "version 1 has been deleted": lambda it: bodies.filter(record=it.weight, version=1).delete(),
    "version 1 is corrupt": lambda it: bodies.filter(record=it.weight, version=1).update(sealed=b""),
    "version 2 has been replaced": replace_body,
    "version 3 that is not in the log": lambda it: bodies.create(record=it.weight, version=3, batch=1),
    "belongs to no stored record": lambda it: bodies.create(record="x-y", version=1, batch=1),
    "key: it has been deleted": lambda it: DataKey.objects.filter(owner=it.other.id).delete(),
    "key: no master key": lambda it: DataKey.objects.filter(owner=it.other.id).update(wrapped=b""),
    "chart: .* missing": lambda it: Chart.inside_the_gate.filter(id=it.other.id).delete(),
}


@pytest.mark.parametrize("expected", RECORDS)
def test_a_changed_record_is_listed(it, expected):
    RECORDS[expected](it)
    [difference] = compare()
    assert re.search(expected, difference)


@pytest.fixture
def events(db):
    """The events, for a database owner who has dropped the triggers."""
    drops = {
        "sqlite": ["audit_event_no_update", "audit_event_no_delete"],
        "postgresql": ["audit_event_append_only ON audit_event"],
    }
    with connection.cursor() as cursor:
        for trigger in drops[connection.vendor]:
            cursor.execute(f"DROP TRIGGER {trigger}")
    return Event.objects


def test_an_events_copied_columns_are_compared(it, events):
    events.filter(chain=it.chart.id, seq=1).update(actor="someone", outcome="deny")
    assert compare() == [f"patient {it.chart.id}, event 1: its row differs from the event in outcome, actor"]


def test_nothing_is_rebuilt_from_a_damaged_chain(it, events):
    events.filter(chain=it.chart.id, seq=3).update(data=b"{}")
    m.Relationship(it.other.id, "user:x", "care").save()
    assert f"patient {it.chart.id}, event 3: it can't be read as an event" in compare()
    with pytest.raises(LogDamaged, match="left alone"):
        rebuild()
    assert list(m.Relationship.objects.filter(tie="care").values_list("patient", flat=True)) == [it.chart.id]


def test_a_chain_that_was_cut_short_does_not_undo_its_last_change(it, events):
    events.filter(chain=it.chart.id, act="hold").delete()
    assert "it has been deleted" in compare()[0]
    with pytest.raises(LogDamaged, match="nothing was rebuilt"):
        rebuild()
    assert m.Retention.objects.get(patient=it.chart.id).held


def test_an_act_between_reading_the_log_and_the_tables_is_no_difference(it):
    """The check runs after the chain has been read, so what it does lands in the gap."""
    acted = []

    def act_once(log):
        if log.chain == it.chart.id and not acted:
            acted.append(it.chart.add(ward.observation("weight", 74)))
        return comparing._chart(log)

    assert list(reconciling.compare(by=operator(), progress=quietly, also=reconciling.Check(act_once, []))) == []
    assert acted


def test_both_need_their_power_by_the_logs_account_and_not_the_tables(it):
    m.Account.objects.filter(id=it.doctor.id).update(role="operator")
    for act, run in [
        ("read-log", compare_with_log(it.doctor, quietly)),
        ("rebuild", reconciling.rebuild(by=it.doctor, progress=quietly)),
    ]:
        with pytest.raises(gate.Refused):
            next(run)
        last = ward.events("org")[-1]
        assert (last.act, last.outcome, last.role) == (act, "deny", "doctor")


def test_every_table_of_policies_is_a_projection_or_holds_credentials_names_or_addresses():
    others = {one.__name__ for one in apps.get_app_config("policies").get_models()} - {one.model for one in TABLES}
    credentials = {"Token", "Invitation", "Client", "Assertion", "Challenge", "SingleSignOn"}
    names = {"StaffNumber"}  # no decision reads it: the log has the assignments that were made with it
    assert others == credentials | names | {"Premises", "Contact", "Letter"}
