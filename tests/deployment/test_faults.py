"""Faults under mixed load, on the Compose file's processes if DATABASE_URL is set, and otherwise on `wardkey serve`.

The tests share one installation and run in order. The last ones check that nothing was lost on the way.
"""

import json
import os
import signal
from contextlib import ExitStack, contextmanager, suppress

import pytest

from tests.deployment.disk import small_disk
from tests.deployment.load import FAMILY, Load, drop_views, flip_a_bit, prepare, reckon
from tests.deployment.stack import AS_PROXY, CAN_RUN, PARTS, Stack
from tests.installation import Installation, fetch, wait_for
from tests.ward import SSN
from tests.wardkey.serving.processes import children, still_running

DEPLOYED = bool(os.environ.get("DATABASE_URL"))
deployed = pytest.mark.skipif(not DEPLOYED, reason="DATABASE_URL is not set")
pytestmark = pytest.mark.skipif(DEPLOYED and not CAN_RUN, reason="needs PostgreSQL's and Redis's programs")


class Served:
    def __init__(self, wardkey, url):
        self.wardkey, self.url = wardkey, url

    def kill(self, part):
        [process] = children(self.wardkey.server.pid, part)
        os.kill(process, signal.SIGKILL)
        wait_for(lambda: not still_running([process]))

    def recover(self):
        def ready():
            with suppress(OSError):
                return fetch(f"{self.url}/health")[0] == 200

        wait_for(ready)


@contextmanager
def composed(folder, disk):
    stack = Stack(folder, disk.path)
    try:
        stack.up()
        yield stack
    finally:
        stack.down()


@contextmanager
def served(folder, disk):
    wardkey = Installation(disk.path / "home")
    wardkey.log, wardkey.env["WARDKEY_JOB_LEASE_SECONDS"] = folder / "log", "4"
    wardkey.run("init")
    with wardkey.serve() as url:
        yield Served(wardkey, url)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with small_disk() as disk, (composed if DEPLOYED else served)(tmp_path_factory.mktemp("site"), disk) as site:
        site.disk = disk
        site.load = Load(site.url, AS_PROXY if DEPLOYED else {}, **site.wardkey.call(prepare))
        with ExitStack() as site.loaded:
            site.loaded.enter_context(site.load).goes_on()
            yield site


@deployed
def test_each_health_check_of_the_compose_file_passes_and_can_fail(site):
    assert all(map(site.is_healthy, PARTS))
    site.kill("trainer")
    assert not site.is_healthy("trainer")
    site.recover()


@deployed
def test_the_deployment_passes_djangos_checks_and_the_doctor(site):
    site.wardkey.run("check", "--deploy", "--fail-level", "WARNING")
    assert site.wardkey.json("doctor")["ok"]


@pytest.mark.parametrize("part", ["web", "worker", "scheduler"])
def test_work_goes_on_after_kill_9(site, part):
    site.kill(part)
    if part != "web":
        site.load.goes_on(jobs=False)
    site.recover()
    site.load.goes_on()


@deployed
def test_work_goes_on_after_postgresql_crashes(site):
    site.load.may_crash = True
    site.kill("postgres")
    site.load.stumbles()
    site.recover()
    site.load.goes_on()
    site.load.may_crash = False


@deployed
def test_charts_and_emergency_access_work_while_redis_is_down_and_jobs_outlast_its_emptying(site):
    load, failures = site.load, site.load.failures
    site.kill("redis")
    load.goes_on(jobs=False)
    reason = {"resourceType": "Parameters", "parameter": [{"name": "reason", "valueString": "Found unconscious"}]}
    assert load.ask("stranger", f"/fhir/Patient/{load.spare}/$break-glass", reason)[0] == 200
    assert load.ask("stranger", f"/fhir/Patient/{load.spare}/$everything")[0] == 200
    assert load.failures == failures
    site.recover()
    load.goes_on()


def test_a_full_disk_stops_the_answers_and_freeing_it_brings_them_back(site):
    if not site.disk.can_fill:
        pytest.skip("only root can mount a small disk")
    with site.disk.full():
        site.load.stumbles()
        wait_for(lambda: fetch(f"{site.url}/health/ready", headers=site.load.headers)[0] == 503)
        assert "the disk of" in site.wardkey.run("doctor", check=False).stderr
    site.recover()
    site.load.goes_on()


def test_a_corrupt_ciphertext_is_named_and_never_passed_over(site):
    load = site.load
    search = f"/fhir/Observation?patient={load.spare}"
    assert load.ask("doctor", search)[0] == 200
    record = site.wardkey.call(flip_a_bit, load.spare)
    status, answer = load.ask("doctor", search)
    assert (status, answer["entry"][0]["resource"]["id"]) == (200, record)  # from a view of when it was whole
    site.wardkey.call(drop_views)
    for path in (f"/fhir/Observation/{record}", search):
        status, answer = load.ask("doctor", path)
        assert (status, b"damaged" in answer) == (500, True)
    assert load.ask("doctor", f"/fhir/Patient/{load.spare}")[0] == 200
    compared = site.wardkey.run("audit", "compare", check=False)
    assert (compared.returncode, record in compared.stdout) == (1, True)
    site.wardkey.call(flip_a_bit, load.spare)


def test_afterwards_nothing_acknowledged_is_lost_or_doubled(site):
    site.loaded.close()
    load = site.load
    held = site.wardkey.call(reckon, load.patients, load.tokens["doctor"])
    assert not load.surprises
    for kind in ("written", "read", "refused"):
        assert getattr(load, kind) <= set(held[kind])
        assert len(held[kind]) == len(set(held[kind]))
    stages = list(held["stages"].values())
    assert load.released.keys() <= held["stages"].keys()
    assert held["published"] == stages.count("released")
    assert stages.count("charged") <= sum(held["causes"].values())
    assert all(held["causes"])


def test_afterwards_the_log_replays_and_matches_the_tables(site, tmp_path):
    wardkey, export = site.wardkey, tmp_path / "log"
    wardkey.run("audit", "export", export)
    key = wardkey.run("audit", "key").stdout.strip()
    verified = wardkey.python("-c", "from wardkey.verifier.cli import main; main()", export, "--key", key, "--json")
    report = json.loads(verified.stdout)
    assert (report["problems"], report["replayed"] > len(site.load.read)) == ([], True)
    wardkey.run("audit", "compare")


def test_afterwards_the_process_log_is_json_and_free_of_patient_data(site):
    text = site.wardkey.log.read_text()
    lines = [json.loads(line) for line in text.splitlines() if not line.startswith(("Wardkey is", "CommandError"))]
    assert any(line["level"] == "ERROR" for line in lines)
    assert FAMILY not in text
    assert SSN not in text
