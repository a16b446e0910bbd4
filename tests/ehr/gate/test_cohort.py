"""Who is in a cohort, with which records, and what the log shows of it."""

import json
from datetime import date

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils.timezone import localdate

from ehr.consent.drafting import Days, Named
from ehr.gate.cohorts import reading
from ehr.gate.cohorts import summaries as summarising
from ehr.gate.store.records import RecordStore
from ehr.jobs import attempts
from ehr.jobs.models import Job
from ehr.oversight.access_log import read_log
from ehr.oversight.erasure.requests import ask_erasure, erase
from ehr.oversight.reports.disclosures import accountable, accounting
from mlops.datasets import catalogue
from mlops.datasets.rows import load
from mlops.releases import reports, requesting
from policies import budgets, ledger
from policies.actors import operator
from policies.engine import cohorts
from policies.engine.events import Charged, CohortRead, Requested
from policies.engine.rules import budget_rules
from policies.engine.rules.budget_rules import RECORDS
from policies.ledger import reconciling
from policies.models import Budget, CohortPart, Spending
from tests.mlops.research import agree, ask, exact, set_budget, swab
from tests.ward import HIV, admit, condition, consent, encounter, events, ref, user, withdraw
from tests.wardkey.verifier.logs import check, exported

HAS_HIV = {"name": "hiv", "constraints": {"enum": ["no", "yes"]}, "source": {"of": "record", "codes": ["86406008"]}}


@pytest.fixture
def researcher(db):
    set_budget()
    return user("researcher")


def problems():
    return [one.message for one in check(exported()).problems.listed]


def summaries():
    with connection.cursor() as cursor:
        cursor.execute("SELECT owner, sealed FROM ehr_summary")
        return {owner: bytes(sealed) for owner, sealed in cursor.fetchall()}


def test_only_those_who_agreed_to_statistics_are_counted_whoever_asks(researcher, monkeypatch):
    monkeypatch.setattr(reading, "BATCH", 2)
    monkeypatch.setattr(cohorts, "MEMBERS_IN_AN_EVENT", 2)
    for _ in range(3):
        agree(admit())
    admit()
    agree(admit(), statistics=False)
    agree(admit(), statistics=False, training=True)
    consent(admit(), "permit", purposes=("HRESCH",), validity=Days(date(2020, 1, 1), date(2021, 1, 1)))
    assert exact(researcher) == exact(operator()) == {"": 3}
    assert problems() == []


def test_training_reads_those_who_agreed_to_training(researcher):
    agree(admit())
    agree(admit(gender="male"), statistics=False, training=True)
    with ledger.organisation(researcher) as home:
        assert budgets.request(home, Requested("run", RECORDS, "training", 3_000_000, 10**7), {})
    assert load(researcher, catalogue.find(researcher, "medical-costs"), "run")["sex"].tolist() == [1]
    assert problems() == []


def test_a_patient_who_withdraws_is_absent_from_what_was_queued_before(researcher):
    agree(admit())
    given = agree(admit())
    before = ask(researcher, "medical-costs", epsilon="1000").release
    queued = ask(researcher, "medical-costs", epsilon="1001", queued=True).release
    withdraw(given)
    attempts.perform(attempts.claim(Job.objects.get(state="queued").id))
    assert requesting.read(researcher, queued.id).outcome.answer.cells[0].value == 1
    # Computing it again would show, by the difference, that someone had left.
    assert ask(researcher, "medical-costs", epsilon="1000").release.outcome == before.outcome
    assert before.outcome.answer.cells[0].value == 2
    assert problems() == []


def test_a_withdrawal_during_the_read_is_honoured(researcher, monkeypatch):
    agree(admit())
    given, real = agree(admit()), reading._log

    def late(*arguments):
        withdraw(given)
        return real(*arguments)

    monkeypatch.setattr(reading, "_log", late)
    assert exact(researcher) == {"": 1}
    assert problems() == []


def test_a_consent_that_bars_one_researcher_bars_only_them(researcher):
    agree(chart := admit())
    consent(chart, "deny", researcher)
    assert (exact(user("researcher")), exact(researcher)) == ({"": 1}, {})


def test_withheld_categories_and_encounters_are_not_used(researcher):
    catalogue.define(by=researcher, name="hiv", document=json.dumps({"fields": [HAS_HIV]}).encode())
    agree(admit(condition("hiv", HIV)))
    agree(admit(condition("hiv", HIV)), withheld=("HIV",))
    agree(chart := admit(encounter("visit"), condition("hiv", HIV, encounter=ref("Encounter/visit"))))
    assert exact(researcher, "hiv", by=("hiv",)) == {"yes": 2}
    consent(chart, "deny", purposes=("HRESCH",), encounters=(Named(f"Encounter/{chart['visit']}"),))
    assert exact(researcher, "hiv", by=("hiv",)) == {"yes": 1, "no": 1}
    assert problems() == []


@pytest.mark.parametrize("codes", [["86406008"], ["B20"], ["B2*"]])
def test_a_withheld_category_is_missing_and_not_a_no_whether_or_not_the_patient_has_it(researcher, codes):
    hiv, gout = (
        HAS_HIV | {"name": name, "source": {"of": "record", "codes": own}}
        for name, own in (("hiv", codes), ("gout", ["90560007"]))
    )
    catalogue.define(by=researcher, name="both", document=json.dumps({"fields": [hiv, gout]}).encode())
    agree(admit(condition("hiv", HIV)), withheld=("HIV",)), agree(admit(), withheld=("HIV",))
    agree(admit(), withheld=("ETH",)), agree(admit())
    assert exact(researcher, "both", by=("hiv",)) == {"no": 2}
    assert exact(researcher, "both", by=("gout",)) == {"no": 4}


@pytest.mark.parametrize(
    ("statistic", "options", "understated"),
    [
        ("count", {"by": ("comorbidities",)}, ["comorbidities"]),
        ("count", {"where": ("Comorbidities=diabetes",)}, ["comorbidities"]),
        ("proportion", {"column": "charges>100"}, ["charges"]),
        ("mean", {"column": "age", "by": ("sex",)}, []),
    ],
)
def test_an_answer_names_the_columns_that_withheld_records_lower_even_if_nobody_withholds_any(
    researcher, statistic, options, understated
):
    notes = reports.of_release(ask(researcher, "medical-costs", statistic, **options).release, 0)["notes"]
    assert [note.split("understate ")[1].split(".")[0] for note in notes if "withholds" in note] == understated


def test_a_damaged_summary_is_made_again(researcher):
    agree(admit())
    assert exact(researcher) == {"": 1}
    with connection.cursor() as cursor:
        cursor.execute("UPDATE ehr_summary SET sealed = %s", [bytes(80)])
    assert exact(researcher) == {"": 1}


def test_a_summary_spares_opening_the_chart_until_the_chart_changes(researcher, monkeypatch):
    agree(chart := admit(swab("first", positive=False)))
    agree(admit())
    assert exact(researcher, "covid-surveillance", by=("covid",)) == {"negative": 1}
    assert len({len(sealed) for sealed in summaries().values()}) == 1  # the length does not tell who was tested
    with monkeypatch.context() as patch:
        patch.delattr(RecordStore, "by_type")
        assert exact(researcher, "covid-surveillance", by=("covid",)) == {"negative": 1}
    chart.add(swab("second", day="2022-01-01"))
    assert exact(researcher, "covid-surveillance", by=("covid",), max_groups=2) == {"negative": 1, "positive": 1}


def test_erasure_takes_the_summary_and_the_patient_out(researcher):
    agree(chart := admit())
    assert (exact(researcher), list(summaries())) == ({"": 1}, [chart.id])
    ask_erasure(by=operator(), patient=chart.id)
    erase(by=user("privacy-officer"), patient=chart.id)
    assert (exact(researcher), summaries(), problems()) == ({}, {}, [])


def test_a_chart_that_is_erased_while_it_is_read_leaves_no_summary(researcher, monkeypatch):
    agree(leaving := admit()), agree(staying := admit())
    ask_erasure(by=operator(), patient=leaving.id)
    officer, store = user("privacy-officer"), summarising._store
    monkeypatch.setattr(summarising, "_store", lambda *new: (erase(by=officer, patient=leaving.id), store(*new)))
    assert (exact(researcher), list(summaries())) == ({"": 1}, [staying.id])


def test_a_first_release_takes_no_more_statements_for_more_charts(researcher):
    def statements():
        with CaptureQueriesContext(connection) as captured:
            exact(researcher, "covid-surveillance")
        return len(captured)

    agree(admit(swab("test")))
    statements()
    agree(admit(swab("test")))
    for_one = statements()
    for _ in range(5):
        agree(admit(swab("test")))
    assert statements() <= for_one


def test_long_charts_are_not_fetched_together(researcher, monkeypatch):
    for _ in range(3):
        agree(admit(swab("test")))
    agree(long := admit(*(swab(f"test{number}") for number in range(5))))
    batches, fetch = [], RecordStore.fetch_ahead

    def noted(stores, types, *, bodies):
        batches.append([store.owner for store in stores])
        fetch(stores, types, bodies=bodies)

    monkeypatch.setattr(summarising, "_RECORDS_AT_ONCE", 4)
    monkeypatch.setattr(RecordStore, "fetch_ahead", noted)
    assert exact(researcher, "covid-surveillance") == {"": 4}
    assert [long.id] in batches and max(map(len, batches)) == 2


def test_a_damaged_chart_takes_no_other_of_its_batch_with_it(researcher):
    charts = [admit(swab("test")) for _ in range(3)]
    for chart in charts:
        agree(chart)
    with connection.cursor() as cursor:
        cursor.execute("UPDATE ehr_record SET facts = %s WHERE id = %s", [b"\x01" + bytes(40), charts[1]["test"]])
    assert exact(researcher, "covid-surveillance") == {"": 2}
    assert summaries().keys() == {charts[0].id, charts[2].id}


def test_each_member_sees_the_use_in_their_log_and_no_other_member(researcher):
    charts = sorted((admit() for _ in range(3)), key=lambda chart: chart.id)
    agree(charts[0]), agree(charts[2])
    exact(researcher, "covid-surveillance")
    reader = user("patient", charts[0])
    log = read_log(reader, charts[0].id)
    (use,) = (entry for entry in log.entries if entry.act == "read-cohort")
    assert (use.account, use.purpose, use.details["dataset"]) == (researcher.id, "STATISTICS", "COVID-19 surveillance")
    assert use.changes == ()
    assert [entry.time for entry in log.entries] == sorted((entry.time for entry in log.entries), reverse=True)
    paged = [read_log(reader, charts[0].id, before=n, count=1).entries[0] for n in range(log.total, 0, -1)]
    assert paged == list(log.entries)
    (disclosed,) = accounting(by=reader, patient=charts[0].id, period=accountable(localdate()))
    assert (disclosed.dataset, disclosed.purpose, disclosed.times) == ("COVID-19 surveillance", "STATISTICS", 1)
    between = read_log(user("patient", charts[1]), charts[1].id)
    assert "read-cohort" not in {entry.act for entry in between.entries}


def test_the_books_are_rebuilt_from_the_log(researcher):
    agree(admit())
    exact(researcher)
    before = [list(model.objects.values()) for model in (Budget, Spending, CohortPart)]
    Budget.objects.update(epsilon=10**15), Spending.objects.all().delete(), CohortPart.objects.all().delete()
    assert len(list(reconciling.rebuild(by=operator(), progress=lambda done, total: None))) == 3
    assert [list(model.objects.values()) for model in (Budget, Spending, CohortPart)] == before


def test_replay_catches_a_cap_that_was_overspent_by_editing_the_tables(db):
    set_budget(epsilon="1")
    ask(operator(), "medical-costs", epsilon="0.7")
    Spending.objects.all().delete()
    ask(operator(), "medical-costs", epsilon="0.6")
    assert "it costs epsilon 0.6, and the budget has 0.3 left" in problems()[0]


def test_replay_catches_a_member_whose_consent_was_slipped_into_the_table(researcher):
    agree(willing := admit())
    unwilling = admit()
    with connection.cursor() as cursor:
        cursor.execute("UPDATE policies_consent SET patient = %s WHERE patient = %s", [unwilling.id, willing.id])
    assert exact(researcher) == {"": 1}
    assert problems() == [f"the cohort holds {unwilling.id}, who had not consented at position 1"]


@pytest.mark.parametrize(("position", "problem"), [(2, "which had changed since"), (9, "whose chain has 3 events")])
def test_replay_catches_a_position_before_a_withdrawal_or_past_the_chain(researcher, position, problem):
    withdraw(agree(chart := admit()))
    assert len(events(chart)) == 3
    request = ask(researcher, "medical-costs", queued=True).release.id
    with ledger.organisation(researcher) as home:
        home.record("read-cohort", changes=[CohortRead(request, cohorts.pack([(chart.id, position)]))])
    assert [problem in one for one in problems()] == [True]


def test_replay_catches_a_charge_without_approval_and_a_cohort_without_a_charge(researcher, monkeypatch):
    request = ask(researcher, "medical-costs", "extract", size=1).release.id
    with monkeypatch.context() as patch, ledger.organisation(researcher) as home:
        patch.setattr(budget_rules, "denial_reason", lambda *_: None)
        home.record("read-cohort", changes=[CohortRead(request, b"")])
        home.record("request-release", changes=[Charged(request)])
    assert [one.partition("but ")[2] for one in problems()] == [
        "the request is waiting, not charged",
        "the request needs an officer's approval",
    ]
