"""What the doctor finds, and what production mode refuses."""

import shutil

import pytest

from privacy.keys import masters
from wardkey import installation as this
from wardkey.operations.diagnosis import examine
from wardkey.operations.safety import hazards


@pytest.fixture
def production(settings, db):
    settings.WARDKEY_PRODUCTION, settings.ALLOWED_HOSTS = True, ["wardkey.test"]
    settings.ALLAUTH_TRUSTED_PROXY_COUNT = 1
    return settings


def said(level):
    return "\n".join(one.text for one in examine() if one.level == level)


@pytest.mark.parametrize(
    ("unsafe", "named"),
    [
        ({"ALLOWED_HOSTS": ["*"]}, "WARDKEY_HOSTS"),
        ({"ALLOWED_HOSTS": ["localhost", "127.0.0.1", "[::1]"]}, "WARDKEY_HOSTS"),
        ({"ALLAUTH_TRUSTED_PROXY_COUNT": 0}, "WARDKEY_PROXIES"),
        ({"WARDKEY_METRICS_TOKEN": "secret"}, "WARDKEY_METRICS_TOKEN"),
        ({"WARDKEY_MAIL": True, "EMAIL_HOST": "mail.test"}, "EMAIL_URL"),
    ],
)
def test_production_refuses_an_unsafe_setting_by_name(production, unsafe, named):
    assert named not in " ".join(hazards())
    for name, value in unsafe.items():
        setattr(production, name, value)
    with pytest.raises(this.NotReady, match=f"production mode refuses to start: {named}"):
        this.check_for_serving()
    assert named in said("fault")


def test_production_refuses_a_key_that_others_can_read(production, tmp_path):
    production.WARDKEY_KEYS = shutil.copytree(production.WARDKEY_KEYS, tmp_path / "keys")
    (production.WARDKEY_KEYS / "master-1.key").chmod(0o644)
    assert "other users of this machine can open" in said("fault")


def test_what_is_only_unwise_is_a_warning(db):
    assert all(words in said("warning") for words in ("no witness", "no worker", "`wardkey backup` has not finished"))
    assert said("fault") == ""


def test_only_a_backup_that_finished_counts(installation, tmp_path):
    assert installation.run("backup", "/proc/backup", check=False).returncode == 1
    assert "has not finished" in installation.run("doctor", check=False).stdout
    installation.run("backup", tmp_path / "backup")
    assert "has not finished" not in installation.run("doctor", check=False).stdout


@pytest.mark.parametrize("replaced", [False, True])
def test_a_missing_or_wrong_master_key_stops_start_up_and_is_never_replaced(installation, settings, replaced):
    key = installation.home / "keys" / "master-1.key"
    key.unlink()
    if replaced:
        settings.WARDKEY_KEYS = key.parent
        masters.create(1)
    before = key.exists() and key.read_bytes()
    for command in [["serve"], ["init"]] if replaced else [["run", "worker"], ["init"], ["doctor"]]:
        done = installation.run(*command, check=False)
        assert (done.returncode, done.stderr.count("\n"), str(key) in done.stderr) == (1, 1, True)
    assert (key.exists() and key.read_bytes()) == before
