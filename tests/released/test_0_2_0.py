"""What 0.2.0 stored is upgraded or restored, and what it left open can still be used."""

import json
import os
import sqlite3
from contextlib import closing

import pytest
from django.db import connection
from django.test import override_settings

from policies import clock
from policies.accounts.invitations import redeem
from policies.engine import VERSION
from tests import ward
from tests.marks import REFERENCE
from tests.mlops import research
from tests.released.frozen import V0_2_0, verified
from tests.released.opening import SOUND, actor, look_around, ordinary_chart
from tests.wardkey.api.calling import Api
from tests.wardkey.backup.operating import wardkey

FROZEN, MANIFEST = V0_2_0, V0_2_0.manifest
CHECKPOINT = FROZEN.folder / "checkpoint.txt"


def upgrade_and_use(folder):
    """A minute after the frozen log ends, when nothing has expired yet."""
    clock.now = lambda: MANIFEST["ended"] + 60_000
    found = {"before": wardkey("audit", "key"), "init": wardkey("init") + wardkey("init")}
    with override_settings(ALLOWED_HOSTS=["testserver"]):
        partner = Api(None, MANIFEST["token"])
        files = partner.get(MANIFEST["export"]).body["output"]
        found["bulk"] = b"".join(partner.client.get(file["url"]).getvalue() for file in files).decode()
    found["invited"] = redeem(code=MANIFEST["invitation"], username="locum", password=MANIFEST["password"]).role
    found["counted"] = research.exact(actor(FROZEN, "researcher"), "covid-surveillance", by=("sex", "covid"))
    found |= look_around(FROZEN, "records-in-home.json", folder)
    with override_settings(ALLOWED_HOSTS=["testserver"]):
        found["searches"] = _search_around_a_write(partner)
    return found | {"compared again": wardkey("audit", "compare").strip()}


def _search_around_a_write(partner):
    """The write gives the visit a sensitive reason, which must reach the records that 0.2.0 linked to it."""
    chart, doctor = ordinary_chart(FROZEN), Api(actor(FROZEN, "doctor"))

    def search():
        path = f"Observation?patient={chart.id}&code=29463-7&date=2023"
        [patient] = partner.found("Patient?family=Synthetic-ordinary")
        found = {"doctor": doctor.found(path), "partner": partner.found(path.replace(chart.id, patient["id"]))}
        return {reader: sorted(chart.keys_of(resources)) for reader, resources in found.items()}

    chart.add(ward.observation("today"))
    before = search()
    chart.add(ward.encounter("visit", reasonCode=[ward.DEPRESSION]), ward.observation("later", 80))
    return [before, search()]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("upgraded")


@pytest.fixture(scope="module")
def found(folder):
    return FROZEN.home(folder / "home").call(upgrade_and_use, str(folder))


def test_every_version_reads_back_and_people_sign_in_once_it_is_upgraded(found):
    assert "run `wardkey init` to upgrade" in found["before"] and "is ready" in found["init"]
    assert {name: found[name] for name in SOUND} == SOUND


def test_the_old_token_downloads_the_export_that_was_waiting(found):
    then, now = FROZEN.read("bulk.ndjson").decode(), found["bulk"]
    assert then and REFERENCE.split(now) == REFERENCE.split(then)  # each download has its own disclosure reference


def test_the_old_invitation_opens_its_account(found):
    assert found["invited"] == "doctor"


def test_a_release_counts_what_it_did(found):
    assert found["counted"] == MANIFEST["counted"] == {"positive/female": 1}


def test_searches_follow_a_write_that_relabels_old_records(found):
    before, after = found["searches"]
    assert before == {"doctor": ["today", "weight"], "partner": ["today", "weight"]}
    assert after == {"doctor": ["later", "today", "weight"], "partner": ["later", "today"]}
    assert found["compared again"] == SOUND["compared"]


def test_the_log_verifies_across_versions_and_has_one_upgrade_that_touches_no_chart(found, folder):
    report = verified(folder / "today.log", MANIFEST["log_key"], since=CHECKPOINT)
    assert report.problems.listed == []
    assert list(report.versions) == [2, VERSION]
    assert json.loads((folder / "today.log").read_text().splitlines()[report.versions[VERSION] - 1])["act"] == "upgrade"
    assert [(act, count) for (_, act, _), count in report.tallies.items() if "upgrade" in act] == [("upgrade", 1)]


def test_a_process_of_that_version_can_log_nothing_after_the_upgrade(found, folder, tmp_path):
    def log_as_it_did(home):
        columns = "chain, seq, time, act, outcome, actor, role, purpose, engine, hash, data"
        with closing(sqlite3.connect(home / "wardkey.sqlite3")) as database:
            database.execute(
                f"INSERT INTO audit_event ({columns}) VALUES ('new', 0, 0, '', '', '', '', '', 2, x'', x'')"
            )

    log_as_it_did(FROZEN.home(tmp_path / "not-upgraded").home)
    with pytest.raises(sqlite3.IntegrityError, match="a later Wardkey"):
        log_as_it_did(folder / "home")


def test_the_frozen_log_verifies_under_the_rules_of_its_time(tmp_path):
    report = verified(FROZEN.unpacked("export.log", tmp_path), MANIFEST["log_key"], since=CHECKPOINT)
    assert (report.problems.listed, list(report.versions), report.since) == ([], [2], report.events)


def restore_and_use(folder):
    said = wardkey("restore", FROZEN.folder / "backup.wardkey", "--log", FROZEN.unpacked("export.log", folder))
    assert "failed" not in said, said
    return look_around(FROZEN, "records-in-home.json", folder) | {"database": connection.vendor}


@pytest.fixture
def database(request, monkeypatch):
    if request.param == "sqlite":
        monkeypatch.delenv("DATABASE_URL", raising=False)
    elif not os.environ.get("DATABASE_URL"):
        pytest.skip("DATABASE_URL names no PostgreSQL server")
    return request.param


@pytest.mark.parametrize("database", ["sqlite", "postgresql"], indirect=True)
def test_the_backup_is_restored(database, spare, tmp_path):
    found = spare.call(restore_and_use, str(tmp_path))
    assert {name: found[name] for name in SOUND} == SOUND and found["database"] == database
    report = verified(tmp_path / "today.log", found["key"])
    assert (report.problems.listed, list(report.versions)) == ([], [2, VERSION])
