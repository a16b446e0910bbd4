"""`wardkey serve`, as real processes."""

import json
import os
import shutil
import signal
import sqlite3
import subprocess
from contextlib import closing, contextmanager, suppress
from http.client import HTTPException
from urllib.parse import urlsplit

import pytest

from tests.ehr.jobs.kinds import MARKER
from tests.installation import Installation, fetch, free_port, wait_for
from tests.wardkey.serving.processes import children, descendants, still_running

ALL_READY = {"database": True, "keys": True, "worker": True, "sequencer": True}


@contextmanager
def founded(folder):
    wardkey = Installation(folder / "a home")
    wardkey.env["DJANGO_SETTINGS_MODULE"] = "tests.wardkey.serving.settings"
    wardkey.run("init")
    yield wardkey
    wardkey.remove()


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with founded(tmp_path_factory.mktemp("running")) as wardkey, wardkey.serve() as wardkey.url:
        yield wardkey


@pytest.fixture(scope="module")
def stopped(tmp_path_factory):
    with founded(tmp_path_factory.mktemp("stopped")) as wardkey:
        yield wardkey


def ask(url, body=None):
    return json.loads(fetch(url, body=body)[1])


def health(url):
    try:
        return ask(f"{url}/health")
    except (OSError, HTTPException):
        return {}


def queue(url, kind, **arguments):
    """Returns a function that waits until the job has the given values, and then returns all of them."""
    job_id = ask(f"{url}/queue/{kind}", arguments or None)["id"]

    def reaches(**wanted):
        return wait_for(lambda: (job := ask(f"{url}/watch/{job_id}")).items() >= wanted.items() and job)

    return reaches


def test_health_names_each_part(running):
    status, body = fetch(f"{running.url}/health")
    assert (status, json.loads(body)) == (200, ALL_READY)


def test_a_job_runs_in_the_worker_process(running):
    job = queue(running.url, "add", numbers=[1, 2, 3])(state="done")
    [worker] = children(running.server.pid, "worker")
    assert (job["result"], job["done"], job["total"]) == ({"sum": 6, "process": worker}, 3, 3)


def test_a_job_outlives_its_lease_while_its_worker_lives(running, tmp_path):
    long = queue(running.url, "wait", folder=str(tmp_path))
    long(state="running", done=1, total=2)
    # A second job's message is published again only after a whole lease has passed and a sweep has run.
    assert running.call(_republished, ask(f"{running.url}/queue/add", {"numbers": []})["id"])
    (tmp_path / "go").touch()
    assert long(state="done")["attempt"] == 1


def _republished(job_id):
    from ehr.jobs.models import Job, lease_ms

    return wait_for(lambda: (job := Job.objects.get(id=job_id)).due > job.created + 1.5 * lease_ms())


def test_a_killed_worker_is_replaced_and_its_job_finished(running, tmp_path):
    job = queue(running.url, "wait", folder=str(tmp_path))
    job(state="running", done=1)
    [first] = children(running.server.pid, "worker")
    os.kill(first, signal.SIGKILL)
    wait_for(lambda: health(running.url) == ALL_READY | {"worker": False})
    assert fetch(f"{running.url}/logged-act")[0] == 200

    job(state="running", attempt=2, done=1)
    (tmp_path / "go").touch()
    assert job(state="done")["done"] == 2
    [second] = children(running.server.pid, "worker")
    assert {path.name for path in tmp_path.iterdir()} == {str(first), str(second), "go"}
    assert "the worker process ended with status -9" in running.log.read_text()


@pytest.mark.parametrize("part", ["web", "scheduler"])
def test_a_killed_part_is_replaced_and_leaves_no_orphan(running, part):
    [first] = children(running.server.pid, part)
    family = [first, *descendants(first)]
    assert part != "web" or len(family) > 2
    os.kill(first, signal.SIGKILL)
    wait_for(lambda: not still_running(family))
    assert len(wait_for(lambda: children(running.server.pid, part))) == 1
    wait_for(lambda: health(running.url) == ALL_READY)


def test_health_fails_while_the_master_key_is_off_the_disk(running):
    key = running.home / "keys" / "master-1.key"
    away = key.rename(running.home / "away")
    try:
        wait_for(lambda: health(running.url) == ALL_READY | {"keys": False})
        assert fetch(f"{running.url}/health")[0] == 503
    finally:
        away.rename(key)


def test_the_text_of_an_error_reaches_neither_log_nor_job(running):
    job = queue(running.url, "fail", how="bug")(state="failed")
    with suppress(HTTPException):
        fetch(f"{running.url}/broken-stream")
    wait_for(lambda: "builtins.KeyError" in (log := running.log.read_text()) and "raised an exception" in log)
    assert MARKER not in running.log.read_text() + job["cause"]


@pytest.mark.skipif(bool(os.environ.get("REDIS_URL")), reason="Redis keeps no delivered messages")
def test_delivered_messages_are_pruned(running):
    queue(running.url, "add", numbers=[1])(state="done")
    with closing(sqlite3.connect(running.home / "broker.sqlite3", timeout=30)) as broker:
        assert wait_for(lambda: broker.execute("SELECT count(*) FROM kombu_message").fetchall() == [(0,)])


def test_a_port_that_another_wardkey_has_is_refused_in_one_line(running):
    port = urlsplit(running.url).port
    done = running.run("serve", "--port", port, check=False)
    assert done.returncode == 1
    assert done.stderr.count("\n") == 1
    assert f"port {port} can't be used (address already in use); choose another with --port" in done.stderr


@pytest.mark.parametrize(("sent", "status"), [(signal.SIGINT, 0), (signal.SIGKILL, -signal.SIGKILL)])
def test_no_process_outlives_the_server(stopped, sent, status):
    with stopped.serve("serve", "--web-processes", "2") as url:
        wait_for(lambda: f"Wardkey is ready at {url}/" in stopped.log.read_text())
        family = descendants(stopped.server.pid)
        assert len(family) >= 5
        stopped.server.send_signal(sent)
        assert stopped.server.wait(60) == status
        wait_for(lambda: not still_running(family))
    assert "ERROR" not in stopped.log.read_text()


@contextmanager
def redis(port, folder):
    command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--dir", folder, "--save", ""]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as server:
        try:
            yield server
        finally:
            server.kill()


@pytest.mark.skipif(not (os.environ.get("REDIS_URL") and shutil.which("redis-server")), reason="REDIS_URL is not set")
def test_requests_are_served_and_jobs_kept_while_redis_is_down(tmp_path):
    port = free_port()
    with founded(tmp_path) as wardkey:
        wardkey.env["REDIS_URL"] = f"redis://127.0.0.1:{port}"
        with redis(port, tmp_path) as first, wardkey.serve() as url:
            first.kill()
            wait_for(lambda: health(url) == ALL_READY | {"worker": False})
            assert fetch(f"{url}/logged-act")[0] == 200
            job = queue(url, "add", numbers=[1, 2])
            job(state="queued")
            with redis(port, tmp_path):
                assert job(state="done")["result"]["sum"] == 3
                assert health(url) == ALL_READY
