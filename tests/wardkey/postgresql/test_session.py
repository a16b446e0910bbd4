"""Wardkey's sessions on PostgreSQL have the settings that it needs, whatever they would have been given."""

import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.installation import wait_for

pytestmark = pytest.mark.skipif(not os.environ.get("DATABASE_URL"), reason="DATABASE_URL is not set")


def read_behind_a_deactivation():
    from django.db import connection

    from ehr import gate
    from policies.accounts.users import change_account
    from policies.actors import operator
    from policies.ledger import chain
    from tests.ward import account_of, admit, user

    chart = admit()
    doctor, project, reads = user("doctor", chart), chain.project, []

    def is_waiting():
        with connection.cursor() as cursor:
            cursor.execute("SELECT 1 FROM pg_locks WHERE pg_backend_pid() = ANY(pg_blocking_pids(pid))")
            return cursor.fetchone()

    def project_once_a_read_waits(event):
        chain.project = project
        reads.append(pool.submit(gate.read, doctor, gate.Search(chart.id)))
        wait_for(is_waiting)
        project(event)

    with ThreadPoolExecutor(1) as pool:
        chain.project = project_once_a_read_waits
        change_account(by=operator(), account=account_of(doctor), active=False)
        return type(reads[0].exception()).__name__


def test_a_read_behind_a_deactivation_is_refused_at_any_default_isolation(installation):
    installation._on_server(
        f"ALTER DATABASE {installation.database} SET default_transaction_isolation = 'repeatable read'"
    )
    assert installation.call(read_behind_a_deactivation) == "Refused"
    installation.env["DATABASE_URL"] += "?isolation_level=3&options=-c%20default_transaction_isolation%3Dserializable"
    assert installation.call(read_behind_a_deactivation) == "Refused"


def pause_in_a_snapshot_and_then_outside():
    from django.db import Error, connection
    from django.db.transaction import atomic

    from wardkey.backup.tables import snapshot

    def level_after_a_pause(transaction):
        try:
            with transaction, connection.cursor() as cursor:
                cursor.execute("SELECT 1")
                time.sleep(2)
                return cursor.execute("SHOW transaction_isolation").fetchone()[0]
        except Error:
            return "ended"

    return [level_after_a_pause(snapshot()), level_after_a_pause(atomic())]


def test_only_a_backups_snapshot_may_stand_still(installation):
    installation.env["WARDKEY_STALL_SECONDS"] = "1"
    assert installation.call(pause_in_a_snapshot_and_then_outside) == ["repeatable read", "ended"]


def test_a_database_that_takes_no_writes_is_a_fault(installation):
    installation._on_server(f"ALTER DATABASE {installation.database} SET default_transaction_read_only = on")
    assert "the database takes no writes" in installation.run("doctor", check=False).stderr
