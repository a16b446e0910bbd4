"""A backup comes back whole, and what happened after it is not quietly undone."""

import shutil
import threading
from pathlib import Path

import pytest
from django.apps import apps
from django.conf import settings
from django.db import connection
from msgspec.structs import replace

from audit import signing
from ehr.disclosure.transfers import is_required, require_transfers
from ehr.models import Review
from ehr.models.records import Record
from ehr.workflows.emergency import break_glass
from mlops.federation import peers
from policies import budgets, ledger
from policies.actors import Actor, operator
from policies.engine import VERSION
from policies.engine.events import Requested
from policies.models import Account, Client
from policies.oauth import clients
from tests import partner, ward
from tests.installation import Installation
from tests.wardkey.backup.operating import fill, problems_in_the_log, records_seen, wardkey
from wardkey.backup import archive, schema, tables


def live_through_a_day(folder):
    """A backup made under load, and then an erasure, a withdrawal, a revoked key, a release and a new patient."""
    folder, ids, stop = Path(folder), fill(), threading.Event()
    (folder / "early-checkpoint").write_text(wardkey("audit", "checkpoint"))
    revoked, kept = (partner.register(partner.pem(partner.new_key()), name) for name in ("Riverside", "Hillside"))
    ids |= {"revoked": revoked, "kept": kept, "riverside": Account.objects.get(id=revoked).organisation_id}
    for name, digit in (("Dropped", "a"), ("Trusted", "b")):
        peers.introduce(by=operator(), name=name, key=digit * 64)

    def read():
        while not stop.is_set():
            records_seen(ids["doctor"], ids["staying"])
        connection.close()

    (reader := threading.Thread(target=read)).start()
    try:
        said = wardkey("backup", folder / "backup")
    finally:
        stop.set()
        reader.join()
    assert "verified backup" in said, said
    assert records_seen(ids["partner"], ids["sharing"]) == 2
    wardkey("erase", "approve", ids["leaving"], "--yes")
    ward.withdraw(ids["consent"])
    peers.remove(by=operator(), name="Dropped")
    clients.revoke(by=operator(), client=revoked)
    require_transfers(by=operator(), organisation=ids["riverside"], required=True)
    with ledger.organisation(operator()) as home:
        budgets.set_budget(home, "ward", epsilon=1000)
        assert budgets.request(home, Requested("spent", "ward", "statistic", 300), {})
    ids["new"] = ward.admit().id
    wardkey("audit", "export", folder / "export")
    (folder / "checkpoint").write_text(wardkey("audit", "checkpoint"))
    return ids | {"key": str(signing.signer().key)}


@pytest.fixture(scope="module")
def day(tmp_path_factory):
    """Always on SQLite, so that with DATABASE_URL set these tests restore from SQLite to PostgreSQL."""
    folder = tmp_path_factory.mktemp("day")
    source = Installation(folder / "home")
    source.env.pop("DATABASE_URL", None)
    source.run("init")
    yield folder, source.call(live_through_a_day, str(folder))
    source.remove()


@pytest.fixture
def spare(day, tmp_path):
    """A new machine, with the keys and nothing else."""
    spare = Installation(tmp_path / "spare")
    shutil.copytree(day[0] / "home" / "keys", spare.home / "keys")
    yield spare
    spare.remove()


def restore_and_look(ids, scratch, *attempts):
    said = [wardkey("restore", *arguments) for arguments in attempts]
    assert not said[-1].startswith("failed"), said[-1]
    break_glass(by=Actor(ids["doctor"], "test"), patient=ids["staying"], reason="New rows get new ids")
    return {
        "said": said,
        "doctor": [records_seen(ids["doctor"], ids[name]) for name in ("staying", "leaving", "sharing")],
        "partner": records_seen(ids["partner"], ids["sharing"]),
        "account": Account.objects.filter(username="odalys").exists(),
        "client keys": [len(Client.objects.get(account=ids[name]).keys) for name in ("revoked", "kept")],
        "peers": [one.name for one in peers.others()],
        "asymmetric": is_required(ids["riverside"]),
        "reviews": Review.objects.filter(kind="emergency").count(),
        "budget": budgets.remaining(operator(), "ward").epsilon if "--log" in attempts[-1] else None,
        "problems": problems_in_the_log(scratch),
        "key": str(signing.signer().key),
        "compared": wardkey("audit", "compare"),
        "again": wardkey("restore", *attempts[-1]),
    }


def test_a_newer_export_keeps_the_erasure_the_withdrawal_the_revocation_and_the_spent_budget(day, spare, tmp_path):
    folder, ids = day
    arguments = [f"{folder}/backup", "--log", f"{folder}/export", "--checkpoint", f"{folder}/checkpoint"]
    found = spare.call(restore_and_look, ids, str(tmp_path), arguments)
    assert (found["doctor"], found["partner"], found["account"], found["reviews"]) == ([2, 0, 2], 1, False, 2)
    assert found["budget"] == 700
    assert (found["client keys"], found["asymmetric"], found["peers"]) == ([0, 1], True, ["Trusted"])
    [said] = found["said"]
    assert f"Erased again: {ids['leaving']}" in said and ids["new"] in said and "Warning" not in said
    assert found["problems"] == []
    assert "agree with the log" in found["compared"]
    assert found["key"] != ids["key"]
    assert (folder / "checkpoint").read_text().strip() in said
    assert "overwrites nothing" in found["again"]


def test_a_newer_checkpoint_alone_stops_the_restore_until_the_loss_is_accepted(day, spare, tmp_path):
    folder, ids = day
    cut = tmp_path / "cut"
    cut.write_bytes(b"".join((folder / "export").read_bytes().splitlines(keepends=True)[:-5]))
    arguments = [f"{folder}/backup", "--checkpoint", f"{folder}/checkpoint"]
    attempts = [f"{folder}/backup", "--log", str(cut)], arguments, [*arguments, "--accept-loss"]
    found = spare.call(restore_and_look, ids, str(tmp_path), *attempts)
    truncated, refused, accepted = found["said"]
    assert "does not verify" in truncated and "nothing was restored" in refused and "Warning" in accepted
    assert (found["doctor"], found["partner"], found["account"], found["problems"]) == ([2, 2, 2], 2, True, [])
    assert found["key"] != ids["key"]


def test_with_nothing_from_after_the_backup_a_restore_waits_until_the_loss_is_accepted(day, spare, tmp_path):
    folder, ids = day
    backup = f"{folder}/backup"
    attempts = [backup], [backup, "--checkpoint", f"{folder}/early-checkpoint"], [backup, "--accept-loss"]
    found = spare.call(restore_and_look, ids, str(tmp_path), *attempts)
    *refused, accepted = found["said"]
    assert all(one.startswith("failed") and "--accept-loss" in one for one in refused), refused
    assert "Warning: no export or checkpoint from after the backup" in accepted
    assert (found["doctor"], found["problems"]) == ([2, 2, 2], [])


def as_if_by_another_version(backup, scratch):
    def restore(name, **changes):
        with Path(backup).open("rb") as source, (path := Path(scratch) / name).open("wb") as target:
            header = (reader := archive.Reader(source)).header
            manifest = replace(reader.manifest, **changes)
            archive.write(target, header.id, header.time, header.master, manifest, reader)
        return wardkey("restore", path, "--accept-loss")

    said = [restore(app, migrations=[*schema.latest(), (app, "9999_later")]) for app in ("ehr", "mfa")]
    return [*said, restore("rules", engine=VERSION + 1)], connection.introspection.table_names()


def test_a_backup_from_a_later_version_is_refused_as_that(day, spare, tmp_path):
    said, stored = spare.call(as_if_by_another_version, f"{day[0]}/backup", str(tmp_path))
    assert all("a later version" in one for one in said) and stored == []
    assert "mfa.9999_later" in said[1]


def test_a_keys_folder_that_another_wardkey_may_use_is_left_alone_unless_the_operator_agrees(day, spare, tmp_path):
    spare.env["WARDKEY_KEYS"] = str(keys := (spare.home / "keys").rename(tmp_path / "keys"))
    before = (keys / "log.key").read_bytes()
    assert "add --yes" in spare.run("restore", day[0] / "backup", check=False).stderr
    assert (keys / "log.key").read_bytes() == before
    spare.run("restore", day[0] / "backup", "--yes", "--accept-loss")
    assert (keys / "log.key").read_bytes() != before


def restart_twice(folder):
    wardkey("backup", f"{folder}/backup")
    wardkey("audit", "restart", "--yes")
    ward.admit()
    wardkey("audit", "export", f"{folder}/export")
    wardkey("audit", "restart", "--yes")


def test_an_export_counts_whose_key_has_ended_since_the_backup(installation, tmp_path):
    installation.call(restart_twice, str(tmp_path))
    spare = Installation(tmp_path / "spare")
    shutil.copytree(installation.home / "keys", spare.home / "keys")
    done = spare.run("restore", tmp_path / "backup", "--log", tmp_path / "export", check=False)
    spare.remove()
    assert (done.returncode, "must be entered again" in done.stderr) == (0, True), done.stderr


def write_between_two_backups(folder):
    wardkey("backup", f"{folder}/first")
    kept = ward.admit(ward.observation("weight"))
    wardkey("backup", f"{folder}/second")
    ward.admit()
    wardkey("audit", "export", f"{folder}/export")
    return kept["weight"]


def restore_and_export(backup, export):
    wardkey("restore", backup, "--log", export)
    wardkey("audit", "export", export)


def restore_and_delete(backup, export, record):
    wardkey("restore", backup, "--log", export)
    before = wardkey("audit", "compare")
    Record.inside_the_gate.filter(id=record).delete()
    return before, wardkey("audit", "compare")


def test_a_record_that_one_restore_lost_and_a_second_brought_back_is_compared_again(installation, tmp_path):
    record, export = installation.call(write_between_two_backups, str(tmp_path)), f"{tmp_path}/export"
    first, second = Installation(tmp_path / "one"), Installation(tmp_path / "two")
    shutil.copytree(installation.home / "keys", first.home / "keys")
    first.call(restore_and_export, f"{tmp_path}/first", export)
    shutil.copytree(first.home / "keys", second.home / "keys")
    before, after = second.call(restore_and_delete, f"{tmp_path}/second", export, record)
    first.remove(), second.remove()
    assert "agree with the log" in before and f"record {record}: it has been deleted" in after


def verify_damaged(backup, scratch):
    whole, said = Path(backup).read_bytes(), {}
    middle = len(whole) // 2
    for name, data in {
        "whole": whole,
        "flipped": whole[:middle] + bytes([whole[middle] ^ 1]) + whole[middle + 1 :],
        "cut": whole[:-20],
        "longer": whole + b"\n",
        "redated": whole.replace(b'"time":1', b'"time":2', 1),
        "newer": whole.replace(b'"format":1', b'"format":2', 1),
        "empty": b"",
    }.items():
        (path := Path(scratch) / name).write_bytes(data)
        said[name] = wardkey("backup", "--verify", path)
    (settings.WARDKEY_KEYS / "master-1.key").unlink()
    return said | {"keyless": wardkey("restore", backup, "--accept-loss")}


def test_a_damaged_backup_or_a_missing_key_is_named(day, spare, tmp_path):
    said = spare.call(verify_damaged, f"{day[0]}/backup", str(tmp_path))
    causes = {
        "whole": "Patients: 3", "flipped": "damaged", "cut": "cut short", "longer": "past its end",
        "redated": "damaged", "newer": "format is not 1", "empty": "not a Wardkey backup",
        "keyless": "needs master key 1",
    }  # fmt: skip
    assert {name: text for name, text in said.items() if causes[name] not in text} == {}


def test_a_backup_shows_no_user_name_or_id(day):
    data = (day[0] / "backup").read_bytes()
    assert b"odalys" not in data and day[1]["staying"].encode() not in data


def test_every_table_is_copied_but_those_that_are_named():
    left_out = {model._meta.label for model in set(apps.get_models()) - set(tables.copied_models())}
    assert left_out == {
        "audit.Unsealed", "auth.Group", "auth.Permission", "contenttypes.ContentType", "ehr.Part", "exports.Export",
        "exports.Parcel", "jobs.Piece", "policies.Challenge", "policies.Letter", "policies.Token",
        "sessions.Session", "mlops.Participation", "sending.SentForm", "smart.AppToken",
    }  # fmt: skip
