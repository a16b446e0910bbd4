"""A request and its approval cover all of one person's charts: no fewer, and none that the approver has not seen."""

import re
import shutil

import pytest
from django.test import Client

from ehr import gate
from ehr.importers.importer import import_records
from ehr.notifications import read_notifications
from ehr.oversight.erasure import requests
from ehr.oversight.erasure.destruction import destroy
from ehr.oversight.erasure.leftovers import queue_leftover
from ehr.oversight.erasure.register import certificate, read_register
from ehr.oversight.erasure.requests import (
    ask_erasure,
    decline_erasure,
    erase,
    erasure_status,
    set_hold,
    withdraw_erasure,
)
from ehr.oversight.reviews import ReviewError
from ehr.workflows.duplicates import unlink
from policies import ledger
from policies.actors import operator
from policies.engine.events import Erased
from policies.keys.master_keys import newest_master
from policies.models import Account
from tests import desks, ward
from tests.ehr.oversight.erasure.test_erasure import rows_that_mention
from tests.installation import Installation
from tests.ward import account_of, admit, condition, seen, user
from tests.wardkey.backup.operating import wardkey, wardkey_json
from tests.wardkey.verifier.logs import check, exported, messages

pytestmark = pytest.mark.django_db


@pytest.fixture
def officer():
    return user("privacy-officer")


@pytest.fixture
def link(officer):
    clerk = user("reception")
    return lambda one, other: desks.link(clerk, officer, one.id, other.id)


@pytest.fixture
def pair(link):
    one, other = admit(condition("asthma")), admit(condition("asthma"), given="Odalis")
    link(one, other)
    return one, other


def remaining(officer, *charts):
    return [chart for chart in charts if seen(officer, chart)]


def signed_in(actor):
    client = Client()
    client.force_login(account_of(actor))
    return client


def approve(client, page):
    [charts] = re.findall(r'name="charts" value="([^"]*)"', page.text)
    return client.post(page.request["PATH_INFO"], {"charts": charts, "verified": "on", "free": "on"}, follow=True)


def test_every_chart_that_links_lead_to_is_erased_with_its_accounts(pair, link, officer):
    (one, other), third, namesake = pair, admit(), admit()
    link(other, third)
    accounts = [user("patient", one), user("patient", third), user("proxy", one, other)]
    parent = user("proxy", other, namesake)
    ask_erasure(by=accounts[0], patient=one.id)
    erase(by=officer, patient=one.id)
    assert [found["id"] for found in gate.read(officer, gate.Patients(gate.Criteria("Quennell"))).patients] == [
        namesake.id
    ]
    assert [account_of(actor).is_active for actor in (*accounts, parent)] == [False, False, False, True]
    assert {erasure.patient for erasure in read_register(by=officer).erasures} == {one.id, other.id, third.id}
    for chart in (one, other, third):
        assert set(rows_that_mention(chart.id)) == {"audit.Event", "policies.Retention"}
        assert certificate(by=officer, patient=chart.id).count("Linked chart, also erased") == 2
    assert messages(check(exported())) == ""


def test_each_chart_stays_out_of_its_import_until_it_is_readmitted(pair, officer):
    ask_erasure(by=operator(), patient=pair[0].id)
    erase(by=officer, patient=pair[0].id)
    for chart in pair:
        assert not import_records(operator(), [ward.patient()], source=chart.source).patients
        requests.readmit(by=operator(), source=chart.source, key="p")
        assert import_records(operator(), [ward.patient()], source=chart.source).patients


def test_a_hold_on_any_chart_stops_the_erasure_of_all(pair, officer):
    one, other = pair
    ask_erasure(by=user("patient", one), patient=one.id)
    set_hold(by=officer, patient=other.id, held=True, reason="Case 12")
    assert f"{other.id} is under a legal hold" in wardkey("erase", "approve", one.id, "--yes")
    assert "Erase for good" not in signed_in(officer).get(f"/patients/{one.id}/erasure/approve/").text
    assert remaining(officer, *pair) == [one, other]


def test_a_failure_in_the_second_chart_leaves_the_first(pair, officer, monkeypatch):
    def failing(patient):
        if patient == pair[1].id:
            raise OSError("the disk is full")
        return destroy(patient)

    ask_erasure(by=operator(), patient=pair[0].id)
    monkeypatch.setattr(requests, "destroy", failing)
    with pytest.raises(OSError, match="disk"):
        erase(by=officer, patient=pair[0].id)
    assert remaining(officer, *pair) == list(pair)


def test_the_holder_of_a_linked_chart_is_told_and_can_withdraw_the_request(pair, officer):
    asker, other = (user("patient", chart) for chart in pair)
    ask_erasure(by=asker, patient=pair[0].id)
    assert "request to erase" in read_notifications(by=other)[0].text
    with pytest.raises(ReviewError, match="waiting already"):
        ask_erasure(by=other, patient=pair[1].id)
    withdraw_erasure(by=other, patient=pair[1].id)
    with pytest.raises(ReviewError, match="no request"):
        erase(by=officer, patient=pair[0].id)


def test_whoever_asked_on_one_chart_does_not_approve_on_another(pair, officer):
    ask_erasure(by=officer, patient=pair[0].id)
    with pytest.raises(gate.Refused, match="their own act"):
        erase(by=officer, patient=pair[1].id)


def test_requests_that_were_made_before_the_link_are_declined_together(link, officer):
    charts = admit(), admit()
    for chart in charts:
        ask_erasure(by=operator(), patient=chart.id)
    link(*charts)
    decline_erasure(by=officer, patient=charts[0].id, reason="Kept by law")
    assert read_register(by=officer).requests == []


def test_a_link_made_while_the_officer_reads_the_page_brings_the_page_back(pair, link, officer):
    late, client = admit(given="Latecomer"), signed_in(officer)
    ask_erasure(by=operator(), patient=pair[0].id)
    page = client.get(f"/patients/{pair[0].id}/erasure/approve/")
    assert "Odalis" in page.text and "Latecomer" not in page.text
    link(pair[1], late)
    again = approve(client, page)
    assert "Nothing was erased" in again.text and "Latecomer" in again.text and "not named in the request" in again.text
    assert len(remaining(officer, *pair, late)) == 3
    approve(client, again)
    assert remaining(officer, *pair, late) == []


def test_a_chart_that_was_unlinked_since_the_request_is_shown_and_stays(pair, officer):
    client = signed_in(officer)
    ask_erasure(by=operator(), patient=pair[0].id)
    page = client.get(f"/patients/{pair[0].id}/erasure/approve/")
    unlink(by=officer, patient=pair[1].id, reason="Twins")
    again = approve(client, page)
    assert "Odalis" in again.text and "Unlinked since the request" in again.text
    approve(client, again)
    assert remaining(officer, *pair) == [pair[1]]
    assert pair[1].id not in certificate(by=officer, patient=pair[0].id)


def test_the_command_names_the_charts_and_asks_for_them_once_links_have_changed(pair, link, officer):
    (one, other), late = pair, admit()
    ask_erasure(by=officer, patient=one.id)
    assert other.id in wardkey("erase", "list") and other.id in wardkey("erase", "approve", one.id)
    assert wardkey_json("erase", "list")["charts"] == {one.id: [one.id, other.id]}
    link(one, late)
    refusal = wardkey("erase", "approve", one.id, "--yes")
    assert late.id in refusal and len(remaining(officer, *pair, late)) == 3
    wardkey("erase", "approve", one.id, "--yes", "--charts", *refusal.partition("--charts")[2].split())
    assert remaining(officer, *pair, late) == []


def test_charts_that_0_1_0_left_behind_come_before_the_officer_once(pair, link, officer):
    (one, other), third, bystander = pair, admit(), admit()
    link(one, third)
    ask_erasure(by=(asker := user("privacy-officer")), patient=one.id)
    with ledger.transaction(officer, one.id) as chains:  # as 0.1.0 erased
        chains[one.id].record("erase", changes=[Erased(newest_master())])
        destroy(one.id)
    assert f"NOT erased: {other.id}" in certificate(by=officer, patient=one.id)
    for chart in (other, third, bystander) * 2:
        queue_leftover(operator(), chart.id)
    [request] = read_register(by=officer).requests
    assert one.id in signed_in(officer).get(f"/reviews/{request.id}/").text
    assert set(erasure_status(by=officer, patient=other.id).charts) == {other.id, third.id}
    with pytest.raises(gate.Refused, match="their own act"):
        erase(by=asker, patient=other.id)
    erase(by=officer, patient=other.id)
    assert remaining(officer, other, third, bystander) == [bystander]
    assert "NOT erased" not in certificate(by=officer, patient=one.id)
    assert messages(check(exported())) == ""


def erase_a_pair_after_a_backup(folder):
    one, other, officer = admit(), admit(), user("privacy-officer")
    parent = user("proxy", one, other)
    wardkey("backup", f"{folder}/backup")
    desks.link(user("reception"), officer, one.id, other.id)
    ask_erasure(by=operator(), patient=one.id)
    erase(by=officer, patient=one.id)
    wardkey("audit", "export", f"{folder}/export")
    return [one.id, other.id], parent.id


def restore_and_look(folder, charts, parent):
    wardkey("restore", f"{folder}/backup", "--log", f"{folder}/export")
    tables = sorted({table for chart in charts for table in rows_that_mention(chart)})
    return tables, Account.objects.get(id=parent).is_active


def test_a_restore_that_catches_up_erases_each_chart_again(installation, tmp_path):
    erased, spare = installation.call(erase_a_pair_after_a_backup, str(tmp_path)), Installation(tmp_path / "spare")
    shutil.copytree(installation.home / "keys", spare.home / "keys")
    try:
        tables, parent_is_active = spare.call(restore_and_look, str(tmp_path), *erased)
    finally:
        spare.remove()
    assert (tables, parent_is_active) == (["audit.Event", "policies.Retention"], False)


@pytest.mark.parametrize("order", [min, max])
def test_an_erasure_waits_for_the_decision_on_a_reported_duplicate(officer, order):
    charts = [admit().id, admit().id]
    desks.report_duplicate(user("reception"), *charts)
    ask_erasure(by=operator(), patient=order(charts))
    with pytest.raises(ReviewError, match="decide that first"):
        erase(by=officer, patient=order(charts))
    assert all(chain.exists for chain in ledger.unlocked(officer, *charts).values())


def test_the_command_names_the_linked_charts_whichever_one_it_is_given(officer, pair):
    ask_erasure(by=officer, patient=pair[0].id)
    assert pair[0].id in wardkey("erase", "approve", pair[1].id)
