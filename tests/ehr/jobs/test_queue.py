"""Jobs, with this process standing in for the worker."""

import fcntl
import os
import threading

import pytest
from django.db import transaction
from django.db.models import F

from ehr.jobs import attempts, broker, sweeper
from ehr.jobs.kinds import JobFailed, job
from ehr.jobs.models import Job
from ehr.jobs.queue import LARGEST_ORDER, enqueue, find_job, run_now
from policies.accounts.users import add_account, change_account
from policies.actors import Actor, operator
from policies.clock import now
from policies.ledger import Refused
from tests.ehr.jobs import kinds


@pytest.fixture(autouse=True)
def _known_jobs(db, settings):
    settings.WARDKEY_JOBS = [kinds.__name__]


@pytest.fixture
def messages():
    """A function that empties the real broker's queue and returns the arguments of its messages."""

    def drain():
        with broker.app.connection_for_read() as connection, connection.channel() as channel:
            channel.queue_declare(name := broker.queue_name("short"))
            return [one.decode()[0] for one in iter(lambda: channel.basic_get(name, no_ack=True), None)]

    drain()
    return drain


def unseen(done, total):
    pass


def let_pass(milliseconds):
    Job.objects.update(due=F("due") - milliseconds, created=F("created") - milliseconds)


def test_a_command_runs_its_job_in_its_own_process_and_sees_the_progress():
    seen = []
    result = run_now(kinds.add, operator(), lambda *progress: seen.append(progress), numbers=[2, 3])
    assert result == {"sum": 5, "process": os.getpid()}
    assert seen == [(1, 2), (2, 2)]
    stored = Job.objects.get()
    assert (stored.state, stored.done, stored.total, stored.result) == ("done", 2, 2, result)


def test_the_message_holds_the_id_alone_and_waits_for_the_commit(messages, django_capture_on_commit_callbacks):
    with django_capture_on_commit_callbacks(execute=True):
        job_id = enqueue(kinds.fail, operator(), how=kinds.MARKER)
        assert messages() == []
    assert messages() == [[job_id]]
    assert kinds.MARKER.encode() not in bytes(Job.objects.get().sealed_order)


def test_a_job_is_undone_with_the_transaction_that_asked_for_it():
    with transaction.atomic():
        enqueue(kinds.add, operator(), numbers=[])
        transaction.set_rollback(True)
    assert not Job.objects.exists()


def test_a_message_that_arrives_twice_runs_its_job_once():
    job_id = enqueue(kinds.add, operator(), numbers=[1])
    claimed = attempts.claim(job_id)
    assert attempts.claim(job_id) is None
    attempts.perform(claimed)
    assert attempts.claim(job_id) is None
    assert attempts.claim("unknown") is None


def test_a_job_acts_as_whoever_asked_and_for_their_purpose():
    account = add_account(by=operator(), username="vera", role="verifier")
    logged = run_now(kinds.read_log, Actor(account.id, "portal", "HLEGAL"), unseen)
    assert (logged["actor"], logged["purpose"]) == (account.id, "HLEGAL")
    assert logged["via"] == f"job test-read-log {Job.objects.get().id}, asked for by way of portal"


def test_authority_is_judged_when_the_job_runs_and_not_when_it_is_queued():
    account = add_account(by=operator(), username="vera", role="verifier")
    job_id = enqueue(kinds.read_log, Actor(account.id, "portal"))
    change_account(by=operator(), account=account, active=False)
    with pytest.raises(Refused):
        attempts.perform(attempts.claim(job_id))
    assert Job.objects.get().cause == "the account that asked for this job may not do what it needs"


def test_a_row_edited_to_name_another_actor_does_not_run():
    job_id = enqueue(kinds.read_log, Actor("nobody", "portal"))
    Job.objects.update(actor="operator")
    with pytest.raises(Exception, match="does not decrypt"):
        attempts.perform(attempts.claim(job_id))


def test_only_whoever_asked_finds_a_job():
    job_id = enqueue(kinds.add, Actor("ann", "portal"), numbers=[])
    assert find_job(Actor("ann", "API"), job_id).state == "queued"
    assert find_job(operator(), job_id) is None
    assert find_job(Actor("ann", "API"), "\0") is None


@pytest.mark.parametrize(
    ("how", "raised", "cause"),
    [
        ("explained", JobFailed, "the value set is empty"),
        ("bug", KeyError, "an unexpected KeyError; the server's log says where"),
        ("interrupt", KeyboardInterrupt, "interrupted"),
    ],
)
def test_a_failure_ends_the_job_at_once_with_a_cause_that_quotes_no_data(how, raised, cause):
    with pytest.raises(raised):
        run_now(kinds.fail, operator(), unseen, how=how)
    assert Job.objects.values_list("state", "cause").get() == ("failed", cause)


def test_a_job_cut_off_by_the_database_is_tried_again_up_to_the_cap(messages):
    job_id = enqueue(kinds.fail, operator(), how="database")
    tries = 0
    while claimed := attempts.claim(job_id):
        tries += 1
        with pytest.raises(Exception, match="connection lost"):
            attempts.perform(claimed)
        let_pass(31_000)
        sweeper.sweep()
    assert tries == sweeper.MOST_ATTEMPTS
    assert messages() == [[job_id]] * (tries - 1)
    assert Job.objects.get().state == "failed"
    assert "cut off 3 times" in Job.objects.get().cause


def test_a_job_within_its_lease_is_left_alone(messages):
    attempts.claim(enqueue(kinds.add, operator(), numbers=[]))
    let_pass(20_000)
    sweeper.sweep()
    assert (Job.objects.get().state, messages()) == ("running", [])


def test_an_attempt_given_up_for_dead_cannot_end_its_successor():
    job_id = enqueue(kinds.add, operator(), numbers=[1])
    stalled = attempts.claim(job_id)
    let_pass(31_000)
    sweeper.sweep()
    attempts.claim(job_id)
    attempts.perform(stalled)
    assert Job.objects.values_list("state", "attempt").get() == ("running", 2)


def test_a_lost_message_is_published_again_ever_less_often(messages):
    job_id = enqueue(kinds.add, operator(), numbers=[])
    for _ in range(16):
        let_pass(31_000)
        sweeper.sweep()
    assert 4 <= len(sent := messages()) <= 5
    assert sent[0] == [job_id]


def test_ended_jobs_are_forgotten_after_thirty_days():
    run_now(kinds.add, operator(), unseen, numbers=[])
    Job.objects.update(due=now() - sweeper.KEPT_MS + 60_000)
    sweeper.sweep()
    assert Job.objects.exists()
    let_pass(60_000)
    sweeper.sweep()
    assert not Job.objects.exists()


@pytest.mark.skipif(bool(os.environ.get("REDIS_URL")), reason="Redis keeps no delivered messages")
def test_the_sqlite_broker_keeps_waiting_messages_and_no_others(messages):
    assert all(broker.publish(str(number), "short") for number in range(20))
    messages()
    broker.publish("waiting", "short")
    broker.tidy()
    with broker.app.connection_for_read() as connection, connection.default_channel.session as session:
        assert session.query(connection.default_channel.message_cls).count() == 1
    assert messages() == [["waiting"]]


@pytest.mark.skipif(bool(os.environ.get("REDIS_URL")), reason="Redis has no queues to create")
def test_no_other_part_creates_the_sqlite_brokers_queues_at_the_same_time(db, settings, monkeypatch):
    def name_if_alone(queue, name=broker.queue_name):
        with (settings.WARDKEY_HOME / "broker.lock").open("a") as lock, pytest.raises(BlockingIOError):
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        declared.append(queue)
        return name(queue)

    declared = []
    monkeypatch.setattr(broker, "queue_name", name_if_alone)
    broker.tidy()
    assert declared


def test_a_job_that_no_worker_would_find_is_refused_where_it_is_asked_for(settings):
    settings.WARDKEY_JOBS = []
    with pytest.raises(LookupError, match="WARDKEY_JOBS"):
        enqueue(kinds.add, operator(), numbers=[])


def test_two_jobs_cannot_share_a_name():
    with pytest.raises(ValueError, match="already"):
        job("test-add")(unseen)


def test_oversized_arguments_are_refused():
    with pytest.raises(ValueError, match="4 MiB"):
        enqueue(kinds.fail, operator(), how="x" * LARGEST_ORDER)
    assert not Job.objects.exists()


def test_a_schedule_that_fails_does_not_stop_the_later_ones(settings, monkeypatch):
    settings.WARDKEY_JOB_LEASE_SECONDS, stop, called = 0, threading.Event(), []
    monkeypatch.setattr(sweeper.connection, "close", lambda: None)  # which would end the test's transaction

    def failing():
        stop.set()
        raise ValueError

    sweeper.run(stop, failing, lambda: called.append("later"))
    assert called == ["later"]
