"""The master key under a real Vault's transit engine: in, out, through an outage, and through a restore."""

import base64
import json
import os
import shutil
import signal
from contextlib import contextmanager
from pathlib import Path

import hvac
import pytest
import requests
from django.conf import settings

from audit.keyfiles import KeyFileError
from privacy.keys import masters
from privacy.keys.cipher import Keys
from tests.installation import Installation, fetch, free_port, wait_for
from tests.programs import Authority, program, running
from tests.wardkey.backup.operating import fill, problems_in_the_log, records_seen, wardkey, wardkey_json
from tests.wardkey.serving.processes import children, descendants, still_running

KEY = "transit/wardkey"
POLICY = """
path "transit/keys/wardkey" { capabilities = ["read"] }
path "transit/encrypt/wardkey" { capabilities = ["update"] }
path "transit/decrypt/wardkey" { capabilities = ["update"] }
"""  # as docs/guides/keep-keys-in-vault.md gives it


class Vault:
    def __init__(self, address, authority):
        session = requests.Session()
        session.trust_env, session.verify = False, authority
        self.root = root = hvac.Client(address, token="", session=session)
        made = root.sys.initialize(1, 1)
        root.token, self._share = made["root_token"], made["keys"][0]
        self._unseal()
        root.sys.enable_secrets_engine("transit")
        root.secrets.transit.create_key("wardkey")
        self.variables = {
            "VAULT_ADDR": address,
            "VAULT_CACERT": authority,
            "VAULT_TOKEN": self.token("wardkey", POLICY),
        }

    def token(self, name, policy):
        self.root.sys.create_or_update_policy(name, policy)
        return self.root.auth.token.create(policies=[name])["auth"]["client_token"]

    def _unseal(self):
        self.root.sys.submit_unseal_key(self._share)
        wait_for(lambda: self.root.sys.read_health_status().status_code == 200)

    @contextmanager
    def sealed(self):
        self.root.sys.seal()
        try:
            yield
        finally:
            self._unseal()


@pytest.fixture(scope="module")
def vault(tmp_path_factory):
    command, folder, port = program("vault", "conda-forge"), tmp_path_factory.mktemp("vault"), free_port()
    authority = Authority(folder)
    certificate, key = authority.issue("localhost")
    listener = {"address": f"127.0.0.1:{port}", "tls_cert_file": certificate, "tls_key_file": key}
    config = {
        "storage": {"inmem": {}},
        "listener": {"tcp": listener},
        "disable_mlock": True,
        "disable_clustering": True,
    }
    (folder / "vault.json").write_text(json.dumps(config))
    with running([command, "server", f"-config={folder}/vault.json"], port, folder / "log", env={"HOME": str(folder)}):
        yield Vault(f"https://localhost:{port}", authority.file)


@pytest.fixture
def here(vault, settings, tmp_path, monkeypatch):
    """This process has a keys folder of its own, and Vault's variables."""
    settings.WARDKEY_KEYS, settings.WARDKEY_VAULT_KEY = tmp_path, KEY
    for name in [name for name in os.environ if name.startswith("VAULT_")]:
        monkeypatch.delenv(name)
    for name, value in vault.variables.items():
        monkeypatch.setenv(name, value)
    return monkeypatch


def files(keys):
    return [json.loads(path.read_text()) for path in sorted(keys.glob("master-*.key"))]


def forget():
    """As a new process would begin."""
    masters.in_memory.clear()
    masters._ring.cache_clear()


def is_healthy(url):
    try:
        return fetch(f"{url}/health")[0] == 200
    except OSError:
        return False


def test_a_serving_wardkey_has_its_key_wrapped_outlasts_an_outage_and_gets_it_back(installation, vault):
    ids, keys = installation.call(fill), installation.home / "keys"
    [clear] = files(keys)
    installation.env |= vault.variables
    installation.run("keys", "wrap", KEY)
    assert not [path for path in keys.iterdir() if clear["key"] in path.read_text()]
    assert files(keys)[0]["wrapped"].startswith("vault:v") and (keys / "master-1.key").stat().st_mode & 0o077 == 0
    assert installation.json("keys", "status")["keys"][0]["vault"] == KEY
    doctor = next(one["name"] for one in installation.json("user", "list")["users"] if one["id"] == ids["doctor"])
    token = installation.run("token", doctor).stdout.strip()

    with installation.serve("serve", "--web-processes", "2") as url, vault.sealed():
        (keys / "touched").touch()  # each process reads the folder again
        assert {fetch(f"{url}/fhir/Patient/{ids['staying']}", token)[0] for _ in range(12)} == {200}
        [web] = children(installation.server.pid, "web")
        crashed = [*descendants(web), *children(installation.server.pid, "worker")]
        for process in crashed:
            os.kill(process, signal.SIGKILL)
        wait_for(lambda: not still_running(crashed) and is_healthy(url))
        for command in (["serve", "--port", free_port()], ["keys", "unwrap", "--yes"]):
            failed = installation.run(*command, check=False)
            assert failed.returncode == 1 and len(failed.stderr.splitlines()) == 1
            assert "master key 1 is wrapped by Vault" in failed.stderr and "sealed" in failed.stderr

    assert "add --yes" in installation.run("keys", "unwrap", check=False).stderr
    installation.run("keys", "unwrap", "--yes")
    assert files(keys) == [clear]
    with vault.sealed():
        assert installation.call(records_seen, ids["doctor"], ids["staying"]) == 2


def erase_for_good(scratch):
    ids, scratch = fill(), Path(scratch)
    wardkey("backup", scratch / "old")
    wardkey("erase", "approve", ids["leaving"], "--yes")
    settings.WARDKEY_VAULT_KEY = ""  # an operator's shell may lack it
    wardkey("keys", "rotate")
    wardkey("backup", scratch / "new")
    wardkey("keys", "retire", "--backup", scratch / "new", "--yes")
    final = wardkey_json("erase", "list")["erased"][0]["final"]
    return ids, final, wardkey("backup", "--verify", scratch / "old"), problems_in_the_log(scratch)


def test_a_key_that_never_lay_in_clear_is_rotated_backed_up_retired_and_restored(vault, tmp_path):
    first, second = Installation(tmp_path / "first"), Installation(tmp_path / "second")
    try:
        first.env |= vault.variables | {"WARDKEY_VAULT_KEY": KEY}
        first.run("init")
        assert [one["format"] for one in files(first.home / "keys")] == [2]
        ids, final, old_backup, problems = first.call(erase_for_good, str(tmp_path))
        assert (final, problems, "needs master key 1" in old_backup) == (True, [], True)
        assert [(one["version"], one["format"]) for one in files(first.home / "keys")] == [(2, 2)]

        shutil.copytree(first.home / "keys", second.home / "keys")
        restore = "restore", tmp_path / "new", "--log", tmp_path / "checked.log"
        assert "VAULT_ADDR is not set" in second.run(*restore, check=False).stderr
        second.env |= vault.variables
        second.run(*restore)
        assert [second.call(records_seen, ids["doctor"], ids[one]) for one in ("staying", "leaving")] == [2, 0]
    finally:
        first.remove()
        second.remove()


def test_wrapping_again_under_a_rotated_transit_key_ends_every_earlier_copy(vault, here, tmp_path):
    transit = vault.root.secrets.transit
    transit.create_key("turning")
    here.setenv("VAULT_TOKEN", vault.root.token)
    masters.create(1)
    masters.store_again(1, "transit/turning")
    wrapped, copy = masters.wrap(keys := Keys.generate("someone"), 1), (tmp_path / "master-1.key").read_text()
    transit.rotate_key("turning")
    masters.store_again(1, "transit/turning")
    transit.update_key_configuration("turning", min_decryption_version=2)
    forget()
    assert masters.unwrap("someone", wrapped, 1)._secret == keys._secret
    (tmp_path / "master-1.key").write_text(copy)
    forget()
    with pytest.raises(KeyFileError, match="too old"):
        masters.unwrap("someone", wrapped, 1)


def test_a_process_keeps_its_key_when_another_wraps_it_and_lets_go_when_it_is_destroyed(vault, here, tmp_path):
    masters.create(1, masters._InClear(1, secret := os.urandom(32)))
    wrapped = masters.wrap(Keys.generate("someone"), 1)
    ciphertext = vault.root.secrets.transit.encrypt_data("wardkey", base64.b64encode(secret).decode())["data"]
    stored = {"transit_key": KEY, "wrapped": ciphertext["ciphertext"], "fingerprint": masters._fingerprint(secret)}
    (tmp_path / "master-1.key").write_text(json.dumps({"format": 2, "version": 1, **stored}))
    os.utime(tmp_path, (1, 1))
    here.delenv("VAULT_ADDR")
    masters.unwrap("someone", wrapped, 1)
    (tmp_path / "master-1.key").unlink()
    masters.load_all()
    assert secret not in masters.in_memory.values()


def test_approle_and_a_token_in_a_file_that_is_renewed_both_work(vault, here, tmp_path):
    masters.create(1)
    (renewed := tmp_path / "token").write_text("expired")
    here.delenv("VAULT_TOKEN")
    here.setenv("VAULT_TOKEN_FILE", str(renewed))
    forget()
    with pytest.raises(KeyFileError, match="refuses the token"):
        masters.load_all()
    renewed.write_text(vault.variables["VAULT_TOKEN"] + "\n")
    masters.load_all()

    here.delenv("VAULT_TOKEN_FILE")
    vault.root.sys.enable_auth_method("approle")
    roles = vault.root.auth.approle
    roles.create_or_update_approle("wardkey", token_policies=["wardkey"])
    here.setenv("VAULT_ROLE_ID", roles.read_role_id("wardkey")["data"]["role_id"])
    here.setenv("VAULT_SECRET_ID", roles.generate_secret_id("wardkey")["data"]["secret_id"])
    forget()
    masters.load_all()
    assert len(masters.in_memory) == 1


def test_a_mistake_is_named_and_leaves_the_file_and_vault_as_they_were(vault, here, tmp_path):
    masters.create(1, masters._InClear(1, os.urandom(32)))
    before, port = files(tmp_path), vault.variables["VAULT_ADDR"].rpartition(":")[2]
    one_way = vault.token("one-way", POLICY.replace("decrypt/wardkey", "decrypt/other"))
    for cause, name, variables in [
        ("has no transit key transit/wardkye", "transit/wardkye", {"VAULT_TOKEN": vault.root.token}),
        ("give its mount too", "wardkey", {}),
        ("refuses the token", KEY, {"VAULT_TOKEN": one_way}),
        ("neither VAULT_TOKEN", KEY, {"VAULT_TOKEN": ""}),
        ("check VAULT_CACERT", KEY, {"VAULT_CACERT": ""}),
        ("VAULT_CACERT names no file", KEY, {"VAULT_CACERT": str(tmp_path / "lost")}),
        ("can't be reached", KEY, {"VAULT_ADDR": f"https://localhost:{free_port()}"}),
        ("must start with https", KEY, {"VAULT_ADDR": f"ftp://localhost:{port}"}),
    ]:
        for variable, value in (vault.variables | variables).items():
            here.setenv(variable, value)
        with pytest.raises(KeyFileError, match=cause):
            masters.store_again(1, name)
    assert files(tmp_path) == before
    assert "wardkye" not in vault.root.secrets.transit.list_keys()["data"]["keys"]
