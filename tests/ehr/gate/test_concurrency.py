"""Real commits from many threads, on SQLite or on the PostgreSQL that DATABASE_URL names."""

import threading
from concurrent.futures import ThreadPoolExecutor

from django.db import connection

from ehr import gate
from ehr.importers.importer import import_records
from policies.engine.events import ConsentEnded, ConsentSet
from tests import ward
from tests.wardkey.verifier.logs import check, exported, messages

READERS, WITHDRAWALS, IMPORTERS = 6, 20, 6


def at_once(*tasks):
    start = threading.Barrier(len(tasks))

    def run(task):
        start.wait()
        try:
            return task()
        finally:
            connection.close()

    with ThreadPoolExecutor(len(tasks)) as pool:
        return list(pool.map(run, tasks))


def read_while_consent_changes():
    """For each read in log order: whether the consent stood at that point, and whether its reader got the record."""
    chart = ward.admit(ward.condition("hiv", ward.HIV))
    patient, partners = ward.user("patient", chart), [ward.user("partner", chart) for _ in range(READERS)]
    done, has_read = threading.Event(), threading.Event()

    def change():
        try:
            for _ in range(WITHDRAWALS):
                permit = ward.consent(chart, "permit", categories=("HIV",), by=patient)
                wait_for_a_read()
                ward.withdraw(permit, by=patient)
                wait_for_a_read()
        finally:
            done.set()

    def wait_for_a_read():
        has_read.clear()
        assert has_read.wait(60)

    def reader(actor):
        got = []
        while not done.is_set():
            got.append("hiv" in ward.seen(actor, chart))
            has_read.set()
        return iter(got)

    _, *results = at_once(change, *(lambda actor=actor: reader(actor) for actor in partners))
    got = {actor.id: result for actor, result in zip(partners, results, strict=True)}
    stands, reads = False, []
    for event in ward.events(chart):
        for change_ in event.changes:
            stands = isinstance(change_, ConsentSet) if isinstance(change_, ConsentSet | ConsentEnded) else stands
        if event.act == "search":
            reads.append((stands, next(got[event.actor])))
    return reads, messages(check(exported()))


def test_no_read_logged_after_a_withdrawal_was_permitted_by_the_withdrawn_consent(installation):
    reads, problems = installation.call(read_while_consent_changes)
    assert {tuple(read) for read in reads} == {(True, True), (False, False)}
    assert problems == ""


def import_one_patient_at_once():
    shared = [ward.patient(), ward.condition("hiv", ward.HIV), ward.resource("Practitioner", "gp")]
    lots = [
        [*shared, ward.prescription(f"pills-{n}", reasonReference=[ward.ref("Condition/hiv")]), ward.claim(f"bill-{n}")]
        for n in range(IMPORTERS)
    ]
    reports = at_once(*(lambda lot=lot: import_records(ward.operator(), lot) for lot in lots))
    [patient] = {id_ for report in reports for id_ in report.patients}
    totals = [gate.read(ward.user(role, patient), gate.Search(patient)).total for role in ("patient", "partner")]
    return [report.as_json() for report in reports], totals, messages(check(exported()))


def test_concurrent_imports_of_one_patient_make_one_chart_and_lose_nothing(installation):
    reports, totals, problems = installation.call(import_one_patient_at_once)
    assert [one for report in reports for one in report["rejected"]] == []
    assert [sum(report[what] for report in reports) for what in ("created", "updated")] == [3 + 2 * IMPORTERS, 0]
    assert totals == [2 + 2 * IMPORTERS, 1]
    assert problems == ""
