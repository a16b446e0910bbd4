"""Every act has plain words, and the officer's pages count and tell all that they should."""

import re
from pathlib import Path
from typing import get_args

import pytest
from msgspec.structs import replace

from audit.tlog.entry import ORGANISATION
from ehr import gate
from ehr.jobs import attempts
from ehr.jobs.models import Job
from ehr.oversight.erasure.requests import ask_erasure, erase
from ehr.oversight.proposals import reject_proposal
from ehr.oversight.reports import deeds
from mlops.models import Participation
from policies import ledger
from policies.actors import operator
from policies.editing import versions
from policies.engine import PolicyError
from policies.engine.acts import ACTS, FOUNDING
from policies.engine.events import Change, Credential, PolicySet
from policies.models import Account
from tests import stays, ward
from tests.installation import ROOT
from tests.mlops import runs
from wardkey import verifying
from wardkey.portal.consent import access_log
from wardkey.portal.log.acts import CHANGES, WORDS

pytestmark = pytest.mark.django_db


@pytest.fixture
def client_for(client_of):
    return lambda actor: client_of(ward.account_of(actor).username)


def test_every_act_and_every_change_has_words_of_its_own():
    assert {FOUNDING, *ACTS, *(f"set-{kind}" for kind in get_args(Credential))} - WORDS.keys() == set()
    assert len(set(WORDS.values())) == len(WORDS)
    assert {one.__struct_config__.tag for one in get_args(Change)} - CHANGES.keys() == set()


def test_every_act_on_a_patients_chain_has_words_for_the_patient():
    worded = access_log.DEEDS.keys() | set(
        re.findall(r'entry\.act == "([\w-]+)"', Path(access_log.__file__).read_text())
    )
    assert {name for name, act in ACTS.items() if act.chain == "patient"} - worded == {"read"}


def test_every_detail_of_administration_in_the_source_gives_a_deed_with_words():
    sources = (path.read_text() for top in ("ehr", "policies", "wardkey") for path in (ROOT / top).rglob("*.py"))
    logged = {one for text in sources for one in re.findall(r'"administer",.* details=\{"([^"]+)": "?([\w ]+)', text)}
    event = replace(ward.events(ORGANISATION)[0], act="administer", changes=())
    told = {one: deeds.deed_of(event, dict([one])) for one in logged}
    assert len(told) > 15
    assert {one for one, deed in told.items() if deed == "administer" or deed not in WORDS} == set()


def test_a_list_is_told_apart_from_a_chart_that_was_opened(client_for):
    chart, clerk = ward.admit(), ward.user("reception")
    client = client_for(clerk)
    client.get("/patients/"), client.get(f"/patients/{chart.id}/", follow=True)
    for reader in (ward.user("verifier"), ward.user("privacy-officer")):
        rows = client_for(reader).get(f"/log/events/?account={clerk.id}&patient={chart.id}").context["rows"]
        *opened, listed = (row["act"] for row in rows)
        assert (set(opened), listed) == ({"Read from a chart"}, "See a name in a list")


def test_who_looked_pages_by_lines_and_loses_no_entry(client_for, monkeypatch):
    monkeypatch.setattr(access_log, "LARGEST_PAGE", 7)
    monkeypatch.setattr(access_log, "_LINES", 3)
    chart = ward.admit()
    me, doctor, nurse = (ward.user(role, chart) for role in ("patient", "doctor", "nurse"))
    for reader in [nurse, *[doctor] * 30]:
        gate.read(reader, gate.Search(chart.id, ["Condition"]))
    client, pages, before = client_for(me), [], ""
    while before is not None:
        pages.append(client.get(f"/patients/{chart.id}/privacy/log/?before={before}").context)
        before = pages[-1]["log"].older
    assert ward.account_of(nurse).display_name in [look.who for look in pages[0]["looks"]]
    assert len(pages) > 1 and sum(look.times for page in pages for look in page["looks"]) == pages[0]["log"].total


def test_a_rejected_proposal_can_be_approved_by_nobody_and_the_log_replays():
    author, other = ward.user("privacy-officer"), ward.user("privacy-officer")
    version, policy, _ = versions.current_policy(by=author)
    wider = replace(policy, emergency_minutes=policy.emergency_minutes + 5)
    code = versions.propose(by=author, policy=wider, base=version)
    with pytest.raises(PolicyError, match="needs a reason"):
        reject_proposal(by=other, code=code, reason=" ")
    with pytest.raises(ledger.Refused):
        reject_proposal(by=ward.user("admin"), code=code, reason="No")
    reject_proposal(by=other, code=code, reason="Too long")
    with pytest.raises(PolicyError, match="no such proposal"):
        versions.approve(by=operator(), code=code)
    with pytest.raises(ledger.Refused, match="second approver"), ledger.organisation(other, change=True) as home:
        home.record("publish-policy", changes=[PolicySet(version + 1, wider.text())])
    assert not stays.replay_problems()


def test_a_verification_finds_a_role_that_was_slipped_into_the_database(client_for):
    verifier, clerk = ward.user("verifier"), ward.user("reception")
    Account.objects.filter(id=clerk.id).update(role="verifier")
    verifying.start(by=clerk)
    for _ in range(2):
        verifying.start(by=verifier)
    attempts.perform(attempts.claim(Job.objects.get(actor=verifier.id).id))
    page = client_for(verifier).get("/log/verification/")
    assert "do not all hold" in page.text and "No problem found" not in page.text


def test_the_officers_home_counts_what_waits_and_the_menu_adds_it_up(client_for):
    client = client_for(ward.user("privacy-officer"))
    assert "Nothing is waiting" in client.get("/", follow=True).text
    ask_erasure(by=operator(), patient=ward.admit().id)
    ward.admit(ward.condition("odd", {"coding": [{"system": "urn:local", "code": "X1"}]}))
    runs.shelved(approve=False), runs.proposed("medical-costs", name="cost", target="charges")
    Participation.objects.create(id="1", kind="joint", time=0, state="invited")
    page = client.get("/", follow=True).context
    waiting = {duty.label: count for duty, count in page["waiting"]}
    assert waiting == dict.fromkeys(
        ("Reviews", "Training plans", "Joint statistics", "Trained models", "Unknown codes"), 1
    )
    assert [item.count for item in page["navigation"] if item.count] == [5]


@pytest.mark.parametrize("name", ["medical-costs", "covid-blood-tests", "covid-surveillance"])
def test_a_definition_says_where_each_column_comes_from(client_for, name):
    page = client_for(ward.user("privacy-officer")).get(f"/research/datasets/{name}/definition/")
    assert page.context["columns"] and all(values and source for _, values, source in page.context["columns"])


def test_going_back_to_an_erasure_tells_the_officer_and_nobody_else(client_for):
    chart, officer = ward.admit(), ward.user("privacy-officer")
    ask_erasure(by=operator(), patient=chart.id)
    erase(by=officer, patient=chart.id)
    url = f"/patients/{chart.id}/erasure/approve/"
    assert "has been erased already" in client_for(officer).get(url, follow=True).text
    assert client_for(ward.user("reception")).get(url).status_code == 404


def test_only_a_patients_page_is_missing_in_words_about_patients(client_for):
    client = client_for(ward.user("privacy-officer"))
    assert ["protect patients" in client.get(url).text for url in ("/patients/0/", "/reviews/0/")] == [True, False]
