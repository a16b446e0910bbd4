"""A process that freezes in a transaction holds up the hospital for a limited time, and readiness shows it."""

import json
import os
import signal
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress

import pytest

from tests.installation import Installation, fetch, wait_for
from tests.wardkey.serving.processes import descendants

REASON = {"resourceType": "Parameters", "parameter": [{"name": "reason", "valueString": "Found unconscious"}]}
HOLD = """
import django, os, signal, sys, time; django.setup()
from django.db import connection
from policies import ledger
from policies.actors import operator
with ledger.organisation(operator(), change=True):
    print(flush=True)
    while sys.argv[1] == "busy":
        connection.cursor().execute("SELECT 1")
        time.sleep(0.1)
    os.kill(os.getpid(), signal.SIGSTOP)
"""


def prepare():
    from django.test import Client

    from policies.actors import operator
    from policies.oauth.tokens import issue_token
    from tests.hospital import sign_in_fully
    from tests.ward import account_of, admit, user

    doctor, browser = account_of(user("doctor")), Client()
    user("nurse", username="leaver")
    sign_in_fully(browser, doctor)
    return admit().id, issue_token(by=operator(), account=doctor), f"sessionid={browser.cookies['sessionid'].value}"


def deactivate():
    from policies.accounts.users import change_account
    from policies.actors import operator
    from policies.models import Account

    change_account(by=operator(), account=Account.objects.get(username="leaver"), active=False)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    wardkey = Installation(tmp_path_factory.mktemp("frozen") / "home")
    wardkey.env |= {"DJANGO_SETTINGS_MODULE": "tests.wardkey.serving.settings", "WARDKEY_STALL_SECONDS": "3"}
    wardkey.run("init")
    wardkey.patient, wardkey.token, wardkey.cookie = wardkey.call(prepare)
    with wardkey.serve("serve", "--web-processes", "1") as wardkey.url:
        yield wardkey
    wardkey.remove()


def break_glass(site):
    return fetch(f"{site.url}/fhir/Patient/{site.patient}/$break-glass", site.token, REASON)


@contextmanager
def holding_everything(site, how):
    with subprocess.Popen([sys.executable, "-c", HOLD, how], env=site.env, stdout=subprocess.PIPE) as holder:
        try:
            holder.stdout.readline()
            yield
        finally:
            holder.kill()


def test_the_glass_breaks_behind_a_suspended_command(site):
    with holding_everything(site, "suspended"):
        assert break_glass(site)[0] == 200


def test_a_lock_that_is_never_given_up_means_not_ready_and_a_clear_503(site):
    with holding_everything(site, "busy"):
        status, body = fetch(f"{site.url}/health/ready")
        assert (status, json.loads(body)["database"]) == (503, False)
        status, body = break_glass(site)
        assert (status, json.loads(body)["issue"][0]["code"]) == (503, "transient")
        status, body = fetch(f"{site.url}/patients/{site.patient}/", headers={"Cookie": site.cookie})
        assert (status, b"Wardkey is not available" in body) == (503, True)
    assert break_glass(site)[0] == 200


def test_another_programs_lock_on_sqlite_means_503_and_costs_no_process(site):
    if site.database:
        pytest.skip("the database is not SQLite")
    with closing(sqlite3.connect(site.home / "wardkey.sqlite3", timeout=60)) as other:
        other.execute("BEGIN IMMEDIATE")
        assert (break_glass(site)[0], fetch(f"{site.url}/health/ready")[0]) == (503, 503)
    assert "froze" not in site.log.read_text()


def test_a_process_that_computes_for_longer_than_a_frozen_one_may_wait_keeps_its_transaction(site):
    assert fetch(f"{site.url}/compute/6")[0] == 200


def test_a_frozen_web_process_loses_its_transaction_and_is_replaced(site):
    def is_frozen():
        family = ",".join(map(str, descendants(site.server.pid)))
        return "T" in subprocess.run(["ps", "-o", "stat=", "-p", family], capture_output=True, text=True).stdout

    def is_served():
        with suppress(OSError):
            return break_glass(site)[0] == 200

    with ThreadPoolExecutor(1) as pool:
        pool.submit(fetch, f"{site.url}/freeze")
        try:
            wait_for(lambda: is_frozen() or "froze" in site.log.read_text())
            site.call(deactivate)
            assert wait_for(is_served)
            assert "froze" in site.log.read_text()
        finally:
            for process in descendants(site.server.pid):
                with suppress(ProcessLookupError):
                    os.kill(process, signal.SIGCONT)
