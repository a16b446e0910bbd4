"""What 0.1.0 stored comes under today's rules, and what it logged is still judged by its own."""

import json
import sqlite3
from contextlib import closing

import pytest

from policies import clock
from policies.engine import VERSION
from tests.released.frozen import V0_1_0, verified

FROZEN, MANIFEST = V0_1_0, V0_1_0.manifest


@pytest.fixture(scope="module")
def upgraded(tmp_path_factory):
    wardkey = FROZEN.home(tmp_path_factory.mktemp("rules") / "home")
    wardkey.run("init")
    return wardkey


def use_the_charts():
    """Just after the frozen log ends, by the true clock of that day."""
    from ehr import gate
    from ehr.workflows import emergency
    from policies import ledger
    from policies.actors import Actor, operator
    from policies.engine import cohorts

    clock.now = lambda: MANIFEST["ended"] + 60_000
    patients, actors = MANIFEST["patients"], {name: Actor(id_, "test") for name, id_ in MANIFEST["accounts"].items()}

    def observations():
        found = gate.read(actors["patient-nopat"], gate.Search(patients["nopat"], ["Observation"])).resources
        return sorted(one["id"] for one in found)

    before = observations()
    gate.write(actors["doctor"], [gate.ReleaseToPatient("Observation", MANIFEST["records"]["nopat"]["held"], 1)])
    context = ledger.unlocked(operator(), patients["mltraining"])[patients["mltraining"]].context
    consents = tuple(context.consents.values())
    return {
        "before": before,
        "after": observations(),
        "uses": [one for one in ("STATISTICS", "TRAINING") if cohorts.admits(context, consents, one)],
        "emergency": emergency.break_glass(by=actors["nurse"], patient=patients["fast-clock"], reason="collapsed"),
    }


def test_stored_charts_come_under_the_new_rules_and_the_log_replays_under_both(upgraded, tmp_path):
    found, records = upgraded.call(use_the_charts), MANIFEST["records"]["nopat"]
    assert (found["before"], found["after"]) == ([records["open"]], sorted([records["open"], records["held"]]))
    assert found["uses"] == ["STATISTICS"]
    assert found["emergency"] < MANIFEST["fast_clock_event"]
    upgraded.run("audit", "export", tmp_path / "log")
    report = verified(tmp_path / "log", MANIFEST["log_key"])
    assert report.ok, report.problems.listed
    assert list(report.versions) == [1, VERSION]
    assert json.loads((tmp_path / "log").read_text().splitlines()[report.versions[VERSION] - 1])["act"] == "upgrade"


def test_a_process_of_the_old_version_can_log_nothing_after_the_upgrade(upgraded):
    columns = "chain, seq, time, act, outcome, actor, role, purpose, hash, data"  # all that 0.1.0 writes
    database = sqlite3.connect(upgraded.home / "wardkey.sqlite3")
    with closing(database), pytest.raises(sqlite3.IntegrityError, match="a later Wardkey"):
        database.execute(f"INSERT INTO audit_event ({columns}) VALUES ('new', 0, 0, '', '', '', '', '', x'', x'')")


def test_nothing_is_served_while_an_upgrade_that_was_cut_off_is_unfinished(upgraded):
    with closing(sqlite3.connect(upgraded.home / "wardkey.sqlite3")) as database, database:
        database.execute("DELETE FROM audit_bookmark WHERE follower = 'upgrade'")
    assert "run `wardkey init`" in upgraded.run("serve", check=False).stderr
    upgraded.run("init")
    upgraded.run("audit", "compare")


def test_a_log_whose_consents_were_past_what_the_old_verifier_replayed_verifies(tmp_path):
    report = verified(FROZEN.unpacked("long-consents.log", tmp_path), MANIFEST["long_consents"]["log_key"])
    assert report.ok, report.problems.listed
    assert report.replayed == report.events


def upgrade_beside_a_worker():
    from tests.wardkey.backup.operating import wardkey
    from wardkey.serving.presence import present

    with present("worker"):
        return wardkey("init")


def test_an_upgrade_waits_for_the_old_parts_ends_unapproved_codes_and_passes_a_damaged_key(tmp_path):
    wardkey, damaged = FROZEN.home(tmp_path / "home"), MANIFEST["patients"]["modifier"]
    invite = "INSERT INTO policies_invitation (account_id, digest, expires, proof, tries) VALUES (?, ?, 9e15, '', 0)"
    with closing(sqlite3.connect(wardkey.home / "wardkey.sqlite3")) as database:
        with database:
            database.executemany(invite, [(MANIFEST["accounts"][name], name) for name in ("nurse", "patient-nopat")])
            database.execute("UPDATE privacy_datakey SET wrapped = zeroblob(61) WHERE owner = ?", [damaged])
        assert "stop all of its parts" in wardkey.call(upgrade_beside_a_worker)
        assert damaged in wardkey.run("init").stderr
        assert database.execute("SELECT digest FROM policies_invitation").fetchall() == [("patient-nopat",)]
        assert database.execute("SELECT * FROM policies_token").fetchall() == []
