"""Rotation survives being killed, and an erasure is final only once the old master keys are gone."""

import os
import secrets
import signal
from pathlib import Path

import pytest
from django.conf import settings
from django.db import connection

from audit.keyfiles import KeyFileError
from policies.actors import operator
from policies.keys.master_keys import key_state, rotate
from privacy.keys import masters
from privacy.keys.cipher import Keys
from privacy.models import DataKey, store_keys
from tests import ward
from tests.wardkey.backup.operating import (
    fill,
    problems_in_the_log,
    problems_of,
    records_seen,
    wardkey,
    wardkey_json,
)


def many_keys():
    store_keys(*(Keys.generate(secrets.token_hex(8)) for _ in range(450)))
    return fill(), secrets_held()


def secrets_held():
    return {key.owner: key.unwrap()._secret.hex() for key in DataKey.objects.all()}


def rotate_until_killed(updates):
    """Dies by SIGKILL inside a transaction, just after that many updates of the keys' table."""

    def die(execute, sql, *arguments):
        nonlocal updates
        result = execute(sql, *arguments)
        updates -= sql.startswith("UPDATE") and "privacy_datakey" in sql
        if not updates:
            os.kill(os.getpid(), signal.SIGKILL)
        return result

    with connection.execute_wrapper(die):
        rotate(by=operator())


def look_and_finish(ids, scratch):
    midway = key_state()
    found = {"seen": records_seen(ids["doctor"], ids["staying"]), "secrets": secrets_held()}
    found["admitted under"] = DataKey.objects.get(owner=ward.admit().id).master
    wardkey("backup", backup := Path(scratch) / "midway")
    found["retire"] = wardkey("keys", "retire", "--backup", backup, "--yes")
    wardkey("keys", "rotate")
    found |= {"after": secrets_held(), "wrapping": list(key_state().wrapping), "log": problems_in_the_log(scratch)}
    return found | {"midway": [midway.current, midway.wrapping[3]]}


def test_a_rotation_killed_twice_loses_no_key_and_is_finished_by_running_it_again(installation, tmp_path):
    ids, before = installation.call(many_keys)
    script = (
        "import django; django.setup(); from tests.policies.keys.test_master_keys import *; rotate_until_killed({})"
    )
    # First with the new key's file written and nothing committed, then in the second batch.
    for updates in (1, 3):
        assert installation.python("-c", script.format(updates), check=False).returncode == -signal.SIGKILL
    found = installation.call(look_and_finish, ids, str(tmp_path))
    assert (found["midway"], found["seen"], found["admitted under"]) == ([3, 201], 2, 3)
    assert found["secrets"] == before and found["after"].items() >= before.items()
    assert "rotation is unfinished" in found["retire"]
    assert (found["wrapping"], found["log"]) == ([3], [])


def erase_and_retire(scratch):
    ids, old, new, said = fill(), Path(scratch) / "old", Path(scratch) / "new", {}

    def final():
        return wardkey_json("erase", "list")["erased"][0]["final"]

    wardkey("backup", old)
    wardkey("keys", "rotate")
    wardkey("erase", "approve", ids["leaving"], "--yes")
    said["old backup"] = wardkey("keys", "retire", "--backup", old, "--yes")
    wardkey("backup", new)
    said["plan"] = wardkey("keys", "retire", "--backup", new)
    kept = masters.versions()
    wardkey("keys", "retire", "--backup", new, "--yes")
    finals = [final()]
    said["status"] = wardkey("keys", "status")
    wardkey("keys", "rotate")
    wardkey("backup", newest := Path(scratch) / "newest")
    (second := settings.WARDKEY_KEYS / "master-2.key").rename(aside := Path(scratch) / "aside")
    finals.append(final())  # mislaid is not destroyed
    wardkey("keys", "retire", "--backup", newest, "--yes")
    finals.append(final())
    (certificate := Path(scratch) / "certificate").write_text(wardkey("erase", "certificate", ids["leaving"]))
    said["ended"] = wardkey("backup", "--verify", old)
    aside.rename(second)
    finals.append(final())  # nor is a key that has been put back
    problems = problems_of(certificate) + problems_in_the_log(scratch)
    seen = records_seen(ids["doctor"], ids["staying"])
    return said | {"certificate": certificate.read_text(), "facts": [kept, finals, problems, seen]}


def test_an_erasure_is_final_only_when_every_master_that_wrapped_the_key_is_destroyed(installation, tmp_path):
    said = installation.call(erase_and_retire, str(tmp_path))
    assert said["facts"] == [[1, 2], [False, False, True, False], [], 2]
    assert "needs master key 1" in said["old backup"] and "needs master key 1" in said["ended"]
    assert f"{tmp_path}/old" in said["plan"] and f"{tmp_path}/new" not in said["plan"] and "add --yes" in said["plan"]
    assert "Next: wardkey keys rotate" in said["status"]
    assert "Status: final" in said["certificate"]


def test_a_process_lets_go_of_a_master_key_that_another_has_destroyed(settings, tmp_path):
    settings.WARDKEY_KEYS = tmp_path
    masters.create(1)
    os.utime(tmp_path, (0, 0))
    wrapped = masters.wrap(Keys.generate("someone"), 1)
    (tmp_path / "master-1.key").unlink()
    with pytest.raises(KeyFileError):
        masters.unwrap("someone", wrapped, 1)
