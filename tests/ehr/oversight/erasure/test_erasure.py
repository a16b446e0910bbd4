"""After erasure nothing of the patient can be read or found, and nobody else is touched."""

import pytest
from django.apps import apps
from django.contrib.sessions.models import Session
from django.test import Client

from audit import signing
from audit.tlog.statements import Statement
from ehr import gate
from ehr.gate.reader import ChartReader
from ehr.gate.store import records
from ehr.importers.importer import import_records
from ehr.notifications import read_notifications
from ehr.oversight.erasure.register import certificate
from ehr.oversight.erasure.requests import (
    ask_erasure,
    decline_erasure,
    erase,
    erasure_status,
    readmit,
    set_hold,
    withdraw_erasure,
)
from ehr.oversight.erasure.rules import ERASURE_RULES, Deleted, DeletedWithAccount
from ehr.oversight.reviews import ReviewError
from ehr.workflows.emergency import break_glass
from policies import ledger
from policies.actors import operator
from policies.engine.events import RelationshipEnded
from policies.oauth.tokens import bearer_of, issue_token
from tests import ward
from tests.ward import account_of, admit, claim, condition, consent, seen, user

pytestmark = pytest.mark.django_db


@pytest.fixture
def chart():
    return admit(condition("asthma"), claim("bill"))


@pytest.fixture
def officer():
    return user("privacy-officer")


def erased(patient, officer):
    ask_erasure(by=operator(), patient=patient)
    erase(by=officer, patient=patient)


def rows_that_mention(text):
    return {
        model._meta.label: rows
        for model in apps.get_models()
        if (rows := [row for row in model._base_manager.values_list() if any(text in str(value) for value in row)])
    }


def test_every_model_says_what_erasure_does_to_it():
    """If this fails for a model that you added, give it a line in ehr/oversight/erasure/rules.py."""
    assert set(ERASURE_RULES) == {model._meta.label for model in apps.get_models()}
    for label, fate in ERASURE_RULES.items():
        if isinstance(fate, Deleted | DeletedWithAccount):
            assert not apps.get_model(label)._base_manager.filter(**{fate.column: "nobody"}).exists()


def test_only_the_log_and_the_record_of_erasure_still_hold_the_id(chart, officer):
    doctor = user("doctor", chart)
    user("patient", chart)
    consent(chart, "deny", doctor)
    break_glass(by=doctor, patient=chart.id, reason="Collapse")
    records.store_bodies([records.NewBody(f"{chart.id}-{'f' * 16}", 1, 7, b"staged, and never published")])
    assert seen(doctor, chart.add(condition("later")))  # which leaves a view and a link index
    assert {"ehr.Body", "ehr.Lookup", "ehr.Notification", "ehr.Part", "ehr.Review"} < set(rows_that_mention(chart.id))
    erased(chart.id, officer)
    assert set(rows_that_mention(chart.id)) == {"audit.Event", "policies.Retention"}


def test_nobody_reads_finds_or_writes_the_chart_again(chart, officer):
    doctor = user("doctor", chart)
    erased(chart.id, officer)
    assert seen(doctor, chart) == seen(officer, chart) == set()
    assert gate.read(doctor, gate.LookUp(gate.Criteria("Quennell"))).total == 0
    for attempt in (
        lambda: break_glass(by=doctor, patient=chart.id, reason="Collapse"),
        lambda: chart.add(condition("later")),
        lambda: erase(by=officer, patient=chart.id),
    ):
        with pytest.raises(gate.Refused):
            attempt()


def test_a_read_that_an_erasure_overtakes_gets_nothing_and_leaves_no_view(chart, officer, monkeypatch):
    doctor, erasing, open_listed = user("doctor", chart), [chart.id], ChartReader.open_listed

    def overtaken(reader, wanted):
        found = open_listed(reader, wanted)
        while erasing:
            erased(erasing.pop(), officer)
        return found

    monkeypatch.setattr(ChartReader, "open_listed", overtaken)
    assert (seen(doctor, chart), erasing) == (set(), [])
    assert set(rows_that_mention(chart.id)) == {"audit.Event", "policies.Retention"}


def test_a_namesake_is_untouched(chart, officer):
    namesake = admit(condition("asthma"))
    patient = user("patient", namesake, name="Odalys Quennell")
    before = rows_that_mention(namesake.id)
    erased(chart.id, officer)
    assert {label: len(rows) for label, rows in rows_that_mention(namesake.id).items()} == {
        label: len(rows) for label, rows in before.items()
    }
    assert seen(patient, namesake) == {"p", "asthma"}
    assert gate.read(officer, gate.Patients(gate.Criteria("Quennell"))).total == 1
    assert account_of(patient).display_name == "Odalys Quennell"


def test_the_accounts_of_patient_and_proxies_lose_name_session_and_token(chart, officer):
    sibling = admit(key="s", given="Tam")
    patient = user("patient", chart, username="odalys.quennell", name="Odalys Quennell")
    former = user("proxy", chart, username="ex.quennell", name="Ex Quennell")
    parent = user("proxy", chart, sibling, username="parent", name="Pat Quennell")
    with ledger.transaction(operator(), chart.id) as chains:
        ended = RelationshipEnded("proxy", f"user:{former.id}")
        chains[chart.id].record("name-proxy", changes=[ended], kinds=["consent"])
    token = issue_token(by=operator(), account=account_of(patient))
    for actor in (patient, former, parent):
        Client().force_login(account_of(actor))
    erased(chart.id, officer)
    assert rows_that_mention("quennell") == {}
    assert [(one.display_name, one.is_active) for one in map(account_of, (patient, former, parent))] == [
        (patient.id, False), (former.id, False), ("Pat Quennell", True),
    ]  # fmt: skip
    assert [one.get_decoded()["_auth_user_id"] for one in Session.objects.all()] == [parent.id]
    assert bearer_of(token) is None


def test_it_takes_a_request_and_a_second_person(chart, officer):
    with pytest.raises(ReviewError, match="no request"):
        erase(by=officer, patient=chart.id)
    ask_erasure(by=officer, patient=chart.id)
    with pytest.raises(gate.Refused, match="their own act"):
        erase(by=officer, patient=chart.id)
    with pytest.raises(gate.Refused):
        erase(by=(patient := user("patient", chart)), patient=chart.id)
    assert seen(patient, chart) == {"p", "asthma", "bill"}
    erase(by=operator(), patient=chart.id)
    assert seen(officer, chart) == set()


def test_a_legal_hold_stops_it_until_it_is_lifted(chart, officer):
    ask_erasure(by=user("patient", chart), patient=chart.id)
    set_hold(by=officer, patient=chart.id, held=True, reason="Case 12")
    with pytest.raises(gate.Refused, match="legal hold"):
        erase(by=officer, patient=chart.id)
    set_hold(by=officer, patient=chart.id, held=False, reason="Settled")
    erase(by=officer, patient=chart.id)
    assert seen(officer, chart) == set()


def test_neither_a_proxy_nor_another_patient_asks_or_learns_of_a_request(chart):
    for actor in (user("proxy", chart), user("patient", admit()), user("doctor", chart)):
        for verb in (ask_erasure, erasure_status, withdraw_erasure):
            with pytest.raises(gate.Refused):
                verb(by=actor, patient=chart.id)


def test_a_declined_or_withdrawn_request_erases_nothing_and_can_be_made_again(chart, officer):
    ask_erasure(by=(patient := user("patient", chart)), patient=chart.id)
    with pytest.raises(ReviewError, match="waiting already"):
        ask_erasure(by=patient, patient=chart.id)
    decline_erasure(by=officer, patient=chart.id, reason="Kept for ten years by law")
    assert erasure_status(by=patient, patient=chart.id).request.conclusion.note == "Kept for ten years by law"
    assert "declined" in read_notifications(by=patient)[0].text
    ask_erasure(by=officer, patient=chart.id)
    withdraw_erasure(by=patient, patient=chart.id)
    with pytest.raises(ReviewError, match="no request"):
        erase(by=operator(), patient=chart.id)


def test_the_certificate_is_signed_and_not_final_while_the_master_key_lives(chart, officer):
    with pytest.raises(gate.Refused):
        certificate(by=officer, patient=chart.id)
    erased(chart.id, officer)
    kind, body = Statement.open(certificate(by=officer, patient=chart.id), signing.signer().key)
    assert kind == "erasure-certificate"
    assert chart.id in body and "Status: not yet final" in body and "Quennell" not in body


@pytest.mark.parametrize("in_a_bundle", [True, False])
def test_the_same_file_does_not_bring_them_back_until_they_are_readmitted(officer, in_a_bundle):
    files = [ward.patient(), condition("asthma")]
    if in_a_bundle:
        files = [{"resourceType": "Bundle", "type": "collection", "entry": [{"resource": one} for one in files]}]
    [first] = import_records(operator(), files).patients
    erased(first, officer)
    again = import_records(operator(), [*files, ward.patient("other", "Tam", "Reyes")])
    assert list(again.patients.values()) == ["other"]
    assert any("has been erased" in remark.reason for remark in again.rejected)
    readmit(by=operator(), source="default", key="p")
    [second] = import_records(operator(), files).patients
    assert second != first
