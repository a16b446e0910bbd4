"""What 0.2.0, 0.3.0 and 0.4.0 stored is upgraded or restored, and what they left open can still be used."""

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
from tests.released.frozen import V0_2_0, V0_3_0, V0_4_0, Frozen, verified
from tests.released.opening import SOUND, actor, look_around, ordinary_chart
from tests.wardkey.api.calling import Api
from tests.wardkey.backup.operating import wardkey

RULES = {V0_2_0: 2, V0_3_0: 3, V0_4_0: 4}  # the version of the rules that each release logged under
under_earlier_rules = pytest.mark.parametrize(
    "frozen", [one for one in RULES if RULES[one] < VERSION], ids=lambda frozen: frozen.folder.name, indirect=True
)


def upgrade_and_use(version, folder):
    """A minute after the frozen log ends, when nothing has expired yet."""
    frozen = Frozen(version)
    clock.now = lambda: frozen.manifest["ended"] + 60_000
    found = {"before": wardkey("audit", "key"), "init": wardkey("init") + wardkey("init")}
    with override_settings(ALLOWED_HOSTS=["testserver"]):
        partner = Api(None, frozen.manifest["token"])
        files = partner.get(frozen.manifest["export"]).body["output"]
        found["bulk"] = b"".join(partner.client.get(file["url"]).getvalue() for file in files).decode()
    found["invited"] = redeem(
        code=frozen.manifest["invitation"], username="locum", password=frozen.manifest["password"]
    ).role
    found["counted"] = research.exact(actor(frozen, "researcher"), "covid-surveillance", by=("sex", "covid"))
    found |= look_around(frozen, "records-in-home.json", folder)
    with override_settings(ALLOWED_HOSTS=["testserver"]):
        found["searches"] = _search_around_a_write(frozen, partner)
    return found | {"compared again": wardkey("audit", "compare").strip()}


def _search_around_a_write(frozen, partner):
    """The write gives the visit a sensitive reason, which must reach the records that the release linked to it."""
    chart, doctor = ordinary_chart(frozen), Api(actor(frozen, "doctor"))

    def search():
        path = f"Observation?patient={chart.id}&code=29463-7&date=2023"
        [patient] = partner.found("Patient?family=Synthetic-ordinary")
        found = {"doctor": doctor.found(path), "partner": partner.found(path.replace(chart.id, patient["id"]))}
        return {reader: sorted(chart.keys_of(resources)) for reader, resources in found.items()}

    chart.add(ward.observation("today"))
    before = search()
    chart.add(ward.encounter("visit", reasonCode=[ward.DEPRESSION]), ward.observation("later", 80))
    return [before, search()]


@pytest.fixture(scope="module", params=RULES, ids=lambda frozen: frozen.folder.name)
def frozen(request):
    return request.param


@pytest.fixture(scope="module")
def folder(frozen, tmp_path_factory):
    return tmp_path_factory.mktemp(frozen.folder.name)


@pytest.fixture(scope="module")
def found(frozen, folder):
    return frozen.home(folder / "home").call(upgrade_and_use, frozen.folder.name, str(folder))


def test_every_version_reads_back_and_people_sign_in_once_it_is_upgraded(found):
    assert "run `wardkey init` to upgrade" in found["before"] and "is ready" in found["init"]
    assert {name: found[name] for name in SOUND} == SOUND


def test_the_old_token_downloads_the_export_that_was_waiting(frozen, found):
    then, now = frozen.read("bulk.ndjson").decode(), found["bulk"]
    assert then and REFERENCE.split(now) == REFERENCE.split(then)  # each download has its own disclosure reference


def test_the_old_invitation_opens_its_account(found):
    assert found["invited"] == "doctor"


def test_a_release_counts_what_it_did(frozen, found):
    assert found["counted"] == frozen.manifest["counted"] == {"positive/female": 1}


def test_searches_follow_a_write_that_relabels_old_records(found):
    before, after = found["searches"]
    assert before == {"doctor": ["today", "weight"], "partner": ["today", "weight"]}
    assert after == {"doctor": ["later", "today", "weight"], "partner": ["later", "today"]}
    assert found["compared again"] == SOUND["compared"]


@pytest.fixture(scope="module")
def report(frozen, found, folder):
    return verified(folder / "today.log", frozen.manifest["log_key"], since=frozen.folder / "checkpoint.txt")


def test_the_log_verifies_across_the_upgrade(frozen, report):
    assert (report.problems.listed, list(report.versions)) == ([], sorted({RULES[frozen], VERSION}))


@under_earlier_rules
def test_new_rules_log_one_upgrade_and_one_relabelling_of_each_chart(frozen, report, folder):
    assert json.loads((folder / "today.log").read_text().splitlines()[report.versions[VERSION] - 1])["act"] == "upgrade"
    assert [(act, count) for (_, act, _), count in report.tallies.items() if "upgrade" in act] == [("upgrade", 1)]
    relabelled = sum(count for (_, act, _), count in report.tallies.items() if act == "relabel")
    assert relabelled == len(frozen.manifest["patients"])


@under_earlier_rules
def test_a_process_of_that_version_can_log_nothing_after_the_upgrade(frozen, found, folder, tmp_path):
    def log_as_it_did(home):
        columns = "chain, seq, time, act, outcome, actor, role, purpose, engine, hash, data"
        values = f"'new', 0, 0, '', '', '', '', '', {RULES[frozen]}, x'', x''"
        with closing(sqlite3.connect(home / "wardkey.sqlite3")) as database:
            database.execute(f"INSERT INTO audit_event ({columns}) VALUES ({values})")

    log_as_it_did(frozen.home(tmp_path / "not-upgraded").home)
    with pytest.raises(sqlite3.IntegrityError, match="a later Wardkey"):
        log_as_it_did(folder / "home")


def test_the_frozen_log_verifies_under_the_rules_of_its_time(frozen, tmp_path):
    report = verified(
        frozen.unpacked("export.log", tmp_path), frozen.manifest["log_key"], since=frozen.folder / "checkpoint.txt"
    )
    assert (report.problems.listed, list(report.versions), report.since) == ([], [RULES[frozen]], report.events)


def restore_and_use(version, folder):
    frozen = Frozen(version)
    said = wardkey("restore", frozen.folder / "backup.wardkey", "--log", frozen.unpacked("export.log", folder))
    assert "failed" not in said, said
    return look_around(frozen, "records-in-home.json", folder) | {"database": connection.vendor}


@pytest.fixture
def database(request, monkeypatch):
    if request.param == "sqlite":
        monkeypatch.delenv("DATABASE_URL", raising=False)
    elif not os.environ.get("DATABASE_URL"):
        pytest.skip("DATABASE_URL names no PostgreSQL server")
    return request.param


@pytest.mark.parametrize("database", ["sqlite", "postgresql"], indirect=True)
def test_the_backup_is_restored(frozen, database, spare, tmp_path):
    found = spare.call(restore_and_use, frozen.folder.name, str(tmp_path))
    assert {name: found[name] for name in SOUND} == SOUND and found["database"] == database
    report = verified(tmp_path / "today.log", found["key"])
    assert (report.problems.listed, list(report.versions)) == ([], sorted({RULES[frozen], VERSION}))
